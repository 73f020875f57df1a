//! Writes a file of properties that Hadoop and Heddle both read back as given.

use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

/// Variables in the values are left for the reader to expand. Fails on a character that XML cannot hold.
pub fn write_properties(
    path: &Path,
    properties: impl IntoIterator<Item = (impl Display, impl Display)>,
) -> io::Result<()> {
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<configuration>\n".to_owned();
    for (key, value) in properties {
        let (key, value) = (escape(&key.to_string())?, escape(&value.to_string())?);
        xml += &format!("  <property>\n    <name>{key}</name>\n    <value>{value}</value>\n  </property>\n");
    }
    fs::write(path, xml + "</configuration>\n")
}

fn escape(text: &str) -> io::Result<String> {
    if text.contains(|c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("XML cannot hold the text {text:?}")));
    }
    Ok(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;"))
}
