//! The launch script.
//!
//! An AM's command and values are shell text, written unescaped between double quotes, because AMs escape for exactly
//! that. Its names are checked, and whatever the node adds is quoted so that it stays text.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use heddle_conf::{LaunchSettings, is_variable_name};
use regex::{Captures, Regex};

use super::workspace::{TOKENS, Workspace};
use super::{Container, Launch, LaunchError};
use crate::layout::with_commas;
use crate::process::{BASH, MARK};

const ADD_OPENS: &str = "--add-opens=java.base/java.lang=ALL-UNNAMED --add-exports=java.base/sun.net.dns=ALL-UNNAMED \
    --add-exports=java.base/sun.net.util=ALL-UNNAMED";

/// `$NAME`, or the start of `${NAME…`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)"));
/// The only form that an operator's values expand.
static PLAIN_REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$([A-Za-z_][A-Za-z0-9_]*)"));

/// The names of the variables whose values are kept out of logs.
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)secret|passw|credential|(token|key)$"));

#[derive(Default)]
pub(super) struct Script {
    pub(super) text: Vec<u8>,
    /// For those who may read the container's logs.
    pub(super) without_secrets: Vec<u8>,
}

/// What containers can get from the daemon's surroundings.
pub(crate) struct Inheritance {
    variables: BTreeMap<OsString, OsString>,
    add_opens: &'static str,
}

impl Inheritance {
    /// Blocks briefly.
    pub(crate) fn of_this_process() -> Inheritance {
        let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
        // Hadoop's scripts set this for the daemon, to keep glibc from inflating every JVM's memory.
        variables.entry("MALLOC_ARENA_MAX".into()).or_insert_with(|| "4".into());
        let release =
            env::var_os("JAVA_HOME").and_then(|home| fs::read_to_string(Path::new(&home).join("release")).ok());
        let is_old = release.as_deref().and_then(java_version).is_some_and(|version| version < 17);
        Inheritance { variables, add_opens: if is_old { "" } else { ADD_OPENS } }
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }
}

impl Script {
    fn add(&mut self, line: &str) {
        [&mut self.text, &mut self.without_secrets]
            .into_iter()
            .for_each(|text| text.extend([line, "\n"].concat().bytes()));
    }

    /// `value` is shell text.
    fn export(&mut self, name: &str, value: &[u8]) {
        let line = |value: &[u8]| [format!("export {name}=").as_bytes(), value, b"\n"].concat();
        self.text.extend(line(value));
        self.without_secrets.extend(line(if SECRET_NAME.is_match(name) { b"'(hidden)'" } else { value }));
    }
}

pub(super) fn check_names(environment: &BTreeMap<String, String>) -> Result<(), LaunchError> {
    match environment.keys().find(|name| !is_variable_name(name)) {
        Some(name) => Err(LaunchError::VariableName(name.clone())),
        None => Ok(()),
    }
}

/// The names in `launch` must have passed [`check_names`]. `extra` joins the node's own variables.
pub(super) fn compose(
    container: &Container,
    workspace: &Workspace,
    launch: &Launch,
    extra: &[(&str, String)],
) -> Script {
    let node = &container.node;
    let (settings, inheritance) = (&node.settings.launch, &node.inheritance);
    let own: [(&str, OsString); 13] = [
        ("HADOOP_TOKEN_FILE_LOCATION", workspace.work_dir.join(TOKENS).into()),
        ("CONTAINER_ID", container.id.to_string().into()),
        ("NM_HOST", node.id.host.to_string().into()),
        ("NM_PORT", node.id.port.to_string().into()),
        ("NM_HTTP_PORT", node.web_port.to_string().into()),
        ("LOCAL_DIRS", with_commas(&workspace.app_dirs)),
        ("LOCAL_USER_DIRS", with_commas(&workspace.user_dirs.iter().map(|dir| dir.join("")).collect::<Vec<_>>())),
        ("LOG_DIRS", with_commas(&workspace.log_dirs)),
        ("USER", container.user.to_string().into()),
        ("LOGNAME", container.user.to_string().into()),
        ("HOME", settings.home.clone().into()),
        ("PWD", workspace.work_dir.clone().into()),
        (MARK, workspace.work_dir.clone().into()),
    ];
    let own: Vec<_> = own.into_iter().chain(extra.iter().map(|(name, value)| (*name, value.into()))).collect();

    let mut script = Script::default();
    script.add(&format!("#!{BASH}\nset -o pipefail -e"));
    let whitelisted = settings.env_whitelist.iter().filter(|name| is_variable_name(name));
    let inherited = whitelisted.filter_map(|name| Some((name.as_str(), inheritance.get(name)?)));
    for (name, value) in inherited.chain(own.iter().map(|(name, value)| (*name, value.as_os_str()))) {
        script.export(name, &quoted(value));
    }
    script.export("JVM_PID", b"\"$$\"");

    let log_dir = workspace.log_dir.to_string_lossy();
    let expand = |text: &str| expand_macros(text, &log_dir, inheritance.add_opens);
    let is_own = |name: &str| name == "JVM_PID" || own.iter().any(|(own, _)| *own == name);
    let asked = launch.environment.iter().map(|(name, value)| (name.clone(), expand(value))).collect();
    let mut asked = with_operators_variables(asked, settings, inheritance);
    asked.retain(|name, _| !is_own(name));
    asked.extend(node.auxiliary.variables());
    for name in dependency_order(&asked) {
        script.export(name, format!("\"{}\"", asked[name]).as_bytes());
    }
    script.add(&format!("exec {BASH} -c \"{}\"", expand(&launch.command)));
    script
}

fn expand_macros(text: &str, log_dir: &str, add_opens: &str) -> String {
    let text = text.replace("<CPS>", ":").replace("<ADD_OPENS>", add_opens).replace("{{", "$").replace("}}", "");
    text.replace("<LOG_DIR>", log_dir)
}

/// The operator's value goes after the AM's, as on a search path, unless it says where the AM's belongs.
fn with_operators_variables(
    mut asked: BTreeMap<String, String>,
    settings: &LaunchSettings,
    inheritance: &Inheritance,
) -> BTreeMap<String, String> {
    for (name, template) in &settings.admin_env {
        let value = PLAIN_REFERENCE.replace_all(template, |found: &Captures| {
            let inherited = || inheritance.get(&found[1]).map(|value| value.to_string_lossy().into_owned());
            asked.get(&found[1]).cloned().or_else(inherited).unwrap_or_default()
        });
        let value = match asked.get(name) {
            Some(before) if !references(template).any(|other| other == name) => format!("{before}:{value}"),
            _ => value.into_owned(),
        };
        asked.insert(name.clone(), value);
    }
    if let Some(forced) = &settings.forced_path {
        let path = asked.entry("PATH".to_owned()).or_insert_with(|| "$PATH".to_owned());
        *path = format!("{forced}:{path}");
    }
    asked
}

/// Each name comes after those that its value refers to. A circle is broken anywhere.
fn dependency_order(variables: &BTreeMap<String, String>) -> Vec<&str> {
    let (mut order, mut visited) = (Vec::new(), HashSet::new());
    // Not recursion: the AM decides how long a chain is.
    let mut stack: Vec<(&str, bool)> = variables.keys().rev().map(|name| (name.as_str(), false)).collect();
    while let Some((name, is_ready)) = stack.pop() {
        if is_ready {
            order.push(name);
        } else if let Some(value) = variables.get(name).filter(|_| visited.insert(name)) {
            stack.push((name, true));
            stack.extend(references(value).map(|other| (other, false)));
        }
    }
    order
}

fn references(value: &str) -> impl Iterator<Item = &str> {
    REFERENCE.find_iter(value).map(|found| found.as_str().trim_start_matches(['$', '{']))
}

fn quoted(value: &OsStr) -> Vec<u8> {
    let pieces: Vec<&[u8]> = value.as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

/// From a JDK's `release` file. Java 8 calls itself 1.8.
fn java_version(release: &str) -> Option<u32> {
    let version = release.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""))?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a valid constant")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables<S: ToString>(pairs: impl IntoIterator<Item = (S, S)>) -> BTreeMap<String, String> {
        pairs.into_iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    }

    #[test]
    fn variables_follow_those_that_they_use() {
        let tangled = variables([("A", "${C:-x}/$B"), ("B", "$C$B"), ("C", "$HOME"), ("X", "$Y"), ("Y", "$X")]);
        assert_eq!(dependency_order(&tangled), ["C", "B", "A", "Y", "X"]);
    }

    #[test]
    fn a_long_chain_needs_no_deep_stack() {
        let chain = variables((0..30_000).map(|n| (format!("V{n}"), format!("$V{}", n + 1))));
        let order = dependency_order(&chain);
        assert_eq!((order.len(), order[0], order[29_999]), (30_000, "V29999", "V0"));
    }

    #[test]
    fn javas_version_is_read_in_both_schemes() {
        assert_eq!(java_version("A=\"b\"\nJAVA_VERSION=\"17.0.9\"\n"), Some(17));
        assert_eq!(java_version("JAVA_VERSION=\"1.8.0_392\"\n"), Some(1));
    }
}
