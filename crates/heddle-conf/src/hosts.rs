//! Which nodes may join: the include and exclude files.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use crate::problem::{ConfError, Problem, quoted};
use crate::reader::{Reader, SITE_FILES};
use crate::text::Text;
use crate::xml;

const INCLUDE: &str = "yarn.resourcemanager.nodes.include-path";
const EXCLUDE: &str = "yarn.resourcemanager.nodes.exclude-path";

/// Each host, with its own seconds for a graceful decommissioning if it has any.
type Hosts = BTreeMap<String, Option<i32>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostLists {
    /// Empty admits every host.
    included: Hosts,
    excluded: Hosts,
}

impl HostLists {
    /// Reads the configuration and both files afresh, for `refreshNodes`. A file that is missing is an error.
    pub fn load(folder: &Path) -> Result<HostLists, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let lists = HostLists { included: read_list(&mut reader, INCLUDE), excluded: read_list(&mut reader, EXCLUDE) };
        Ok(reader.finish(lists)?.settings)
    }

    /// Whether a node may be in the cluster. `names` are its host name and its IP addresses.
    pub fn admits(&self, names: &[impl AsRef<str>]) -> bool {
        let listed = |list: &Hosts| names.iter().any(|name| list.contains_key(&name.as_ref().to_lowercase()));
        (self.included.is_empty() || listed(&self.included)) && !listed(&self.excluded)
    }

    /// An excluded host's own time for a graceful decommissioning, if it has one. `Some(None)` is for ever.
    pub fn timeout_of(&self, names: &[impl AsRef<str>]) -> Option<Option<Duration>> {
        names.iter().find_map(|name| *self.excluded.get(&name.as_ref().to_lowercase())?).map(timeout)
    }

    /// At start-up, Hadoop does without an exclude file that nobody has made yet, and so many clusters name one.
    pub(crate) fn read(reader: &mut Reader) -> HostLists {
        let excluded = match reader.path(EXCLUDE) {
            Some(path) if path.try_exists().is_ok_and(|exists| !exists) => {
                reader.warn(EXCLUDE, format!("{} does not exist, so no node is excluded", path.display()));
                Hosts::new()
            }
            _ => read_list(reader, EXCLUDE),
        };
        HostLists { included: read_list(reader, INCLUDE), excluded }
    }
}

/// A negative number of seconds is for ever.
pub(crate) fn timeout(seconds: i32) -> Option<Duration> {
    seconds.try_into().ok().map(Duration::from_secs)
}

fn read_list(reader: &mut Reader, key: &str) -> Hosts {
    let Some(path) = reader.path(key) else { return Hosts::new() };
    let is_xml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
    let hosts = Text::read(&path).and_then(|text| if is_xml { hosts_in_xml(&text) } else { hosts_in_text(&text) });
    hosts.map_err(|problem| reader.error(key, problem)).unwrap_or_default()
}

fn hosts_in_text(text: &Text) -> Result<Hosts, Problem> {
    let mut hosts = Hosts::new();
    for (origin, words) in text.rows() {
        // Such a word matches no node, so the node that it was meant to exclude would stay.
        if let Some(word) = words.iter().find(|word| word.contains([',', ';', '<', '"'])) {
            let advice = "put one on each line, or end the name of an XML file with .xml";
            return Err(origin.problem(format!("{} is not a host; {advice}", quoted(word))));
        }
        hosts.extend(words.iter().map(|word| (word.to_lowercase(), None)));
    }
    Ok(hosts)
}

/// `<hosts><host><name>a, b</name><timeout>60</timeout></host></hosts>`
fn hosts_in_xml(text: &Text) -> Result<Hosts, Problem> {
    let mut hosts = Hosts::new();
    let document = xml::parse(text)?;
    for host in document.root_element().children().filter(|node| node.is_element()) {
        let name = host.children().find(|node| node.tag_name().name() == "name");
        let misshapen = || text.origin_at(host.range().start).problem("write this as <host><name>HOST</name></host>");
        let names = xml::content(name.ok_or_else(misshapen)?).to_lowercase();
        let seconds = host.children().find(|node| node.tag_name().name() == "timeout").map(|node| {
            let (origin, written) = (text.origin_at(node.range().start), xml::content(node));
            written
                .trim()
                .parse()
                .map_err(|_| origin.problem(format!("{} is not a number of seconds", quoted(&written))))
        });
        let seconds = seconds.transpose()?;
        hosts.extend(names.replace(',', " ").split_whitespace().map(|name| (name.to_owned(), seconds)));
    }
    Ok(hosts)
}
