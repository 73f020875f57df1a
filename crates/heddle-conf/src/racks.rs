//! Which rack each host is in, from the file that Hadoop's `TableMapping` reads.

use std::collections::HashMap;
use std::path::PathBuf;

use heddle_model::DEFAULT_RACK;

use crate::problem::quoted;
use crate::reader::Reader;
use crate::text::Text;

const MAPPING: &str = "net.topology.node.switch.mapping.impl";
const TABLE: &str = "net.topology.table.file.name";
const SCRIPT: &str = "net.topology.script.file.name";
const TABLE_MAPPING: &str = "org.apache.hadoop.net.TableMapping";
const SCRIPT_MAPPING: &str = "org.apache.hadoop.net.ScriptBasedMapping";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RackTable(HashMap<String, String>);

impl RackTable {
    /// The rack of the first of `names` that the table has. Hadoop looks a node up by its IP address.
    pub fn rack_of(&self, names: &[impl AsRef<str>]) -> &str {
        names.iter().find_map(|name| self.0.get(&name.as_ref().to_lowercase())).map_or(DEFAULT_RACK, String::as_str)
    }

    pub(crate) fn read(reader: &mut Reader) -> RackTable {
        let mapping = reader.text(MAPPING).unwrap_or_else(|| SCRIPT_MAPPING.to_owned());
        let one_rack = format!("so every node is in {DEFAULT_RACK}");
        let advice = format!("{one_rack}; set it to {TABLE_MAPPING} or {SCRIPT_MAPPING}");
        match (mapping.as_str(), reader.path(TABLE)) {
            (TABLE_MAPPING, Some(path)) => match Text::read(&path) {
                Ok(text) => return RackTable::parse(&text, reader),
                Err(problem) => reader.error(TABLE, problem),
            },
            (TABLE_MAPPING, None) => reader.warn(MAPPING, format!("{TABLE} is not set, {one_rack}")),
            (SCRIPT_MAPPING, Some(_)) => reader.warn(TABLE, format!("is ignored unless {MAPPING} is {TABLE_MAPPING}")),
            (SCRIPT_MAPPING, None) => {}
            _ => reader.warn(MAPPING, format!("Heddle cannot load {}, {advice}", quoted(&mapping))),
        }
        RackTable::default()
    }

    fn parse(text: &Text, reader: &mut Reader) -> RackTable {
        let mut racks = HashMap::new();
        for (origin, words) in text.rows() {
            match words[..] {
                [host, rack] if rack.starts_with('/') => {
                    let rack = rack.strip_suffix('/').filter(|rack| !rack.is_empty()).unwrap_or(rack);
                    racks.insert(host.to_lowercase(), rack.to_owned());
                }
                _ => reader.warn(TABLE, origin.problem("this line is ignored; write it as HOST /RACK")),
            }
        }
        RackTable(racks)
    }
}

/// The script that Hadoop's `ScriptBasedMapping` runs.
pub(crate) fn script(reader: &mut Reader) -> Option<PathBuf> {
    let in_use = reader.text(MAPPING).is_none_or(|mapping| mapping == SCRIPT_MAPPING);
    let script = reader.path(SCRIPT).filter(|_| in_use)?;
    // A bare name is looked for on the RM's own PATH.
    if script.is_absolute() && !script.exists() {
        let missing = format!("there is no file {} on this machine", script.display());
        reader.warn(SCRIPT, format!("{missing}; without it, every node is in {DEFAULT_RACK}"));
    }
    Some(script)
}
