//! A file's text, and the line that each part of it is on.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::problem::{Origin, Problem, quoted};

pub(crate) const MAX_FILE_BYTES: usize = 16 << 20;

/// Lines end in `\n`, however they were saved.
pub(crate) struct Text {
    pub(crate) content: String,
    pub(crate) origin: Origin,
    line_ends: Vec<usize>,
}

impl Text {
    /// Decodes by the byte-order mark, else by the XML declaration, else as UTF-8.
    pub(crate) fn read(path: &Path) -> Result<Text, Problem> {
        let origin = Origin::whole(path);
        let bytes = read_bounded(path).map_err(|error| origin.problem(format!("cannot be read: {error}")))?;
        let declared = match declared_encoding(&bytes) {
            None => UTF_8,
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
            Some(label) => {
                Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding).ok_or_else(
                    || origin.at_line(1).problem(format!("{} is no known encoding; save it as UTF-8", quoted(&label))),
                )?
            }
        };
        let (content, encoding, malformed) = declared.decode(&bytes);
        let content = content.replace("\r\n", "\n").replace('\r', "\n");
        let line_ends = content.match_indices('\n').map(|(offset, _)| offset).collect();
        let text = Text { content, origin, line_ends };
        // Zero bytes are what UTF-16 without a byte-order mark looks like.
        match text.content.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
            Some(offset) => {
                Err(text.origin_at(offset).problem(format!("this is not {} text; save it as UTF-8", encoding.name())))
            }
            None => Ok(text),
        }
    }

    pub(crate) fn origin_at(&self, offset: usize) -> Origin {
        self.origin.at_line(self.line_ends.partition_point(|&end| end < offset) + 1)
    }

    /// The words of each line that has any, up to a word that starts with `#`.
    pub(crate) fn rows(&self) -> impl Iterator<Item = (Origin, Vec<&str>)> {
        self.content.lines().enumerate().filter_map(|(index, line)| {
            let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            (!words.is_empty()).then(|| (self.origin.at_line(index + 1), words))
        })
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

fn declared_encoding(bytes: &[u8]) -> Option<String> {
    let declaration = bytes.strip_prefix(b"<?xml ")?.split(|&byte| byte == b'>').next()?;
    let declaration = String::from_utf8_lossy(declaration);
    Some(declaration.split_once("encoding")?.1.split(['"', '\'']).nth(1)?.to_owned())
}
