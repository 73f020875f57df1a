use heddle_conf::{ConfError, Loaded, RmSettings, write_properties};
use tempfile::TempDir;

/// A folder whose `yarn-site.xml` has these `key=value` words. `cs.` and `rm.` stand for the usual prefixes.
pub(crate) fn folder(words: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let properties = words.split_whitespace().map(|word| {
        let (key, value) = word.split_once('=').unwrap();
        let key = match key.split_once('.') {
            Some(("cs", rest)) => format!("yarn.scheduler.capacity.{rest}"),
            Some(("rm", rest)) => format!("yarn.resourcemanager.{rest}"),
            _ => key.to_owned(),
        };
        (key, value.replace("DIR", folder.path().to_str().unwrap()))
    });
    write_properties(&folder.path().join("yarn-site.xml"), properties).unwrap();
    folder
}

pub(crate) fn load(words: &str) -> Result<Loaded<RmSettings>, ConfError> {
    RmSettings::load(folder(words).path())
}
