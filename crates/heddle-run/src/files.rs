//! The files that tasks find in their work directory. Each NM copies them from where they are.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use heddle_model::Time;
use heddle_wire::proto::{self, FileKind};

use crate::Args;
use crate::error::Error;

const ARCHIVE_SUFFIXES: [&str; 5] = [".zip", ".jar", ".tar", ".tar.gz", ".tgz"];
/// Hadoop's NM puts file names in a script, between double quotes and unescaped.
const SPECIAL_TO_BASH: [char; 4] = ['"', '$', '`', '\\'];

pub(crate) fn to_ship(args: &Args) -> Result<Vec<proto::NamedFile>, Error> {
    let files = args.files.iter().map(|text| (text, FileKind::File));
    let archives = args.archives.iter().map(|text| (text, FileKind::Archive));
    let mut names: HashSet<String> = HashSet::new();
    let mut shipped = Vec::new();
    for (text, kind) in files.chain(archives) {
        let (path, name) = match text.rsplit_once('#') {
            Some((path, name)) if !Path::new(text).exists() => (path, Some(name)),
            _ => (text.as_str(), None),
        };
        let refuse = |reason: String| Error::File { path: path.into(), reason };
        let file = describe(Path::new(path), name, kind).map_err(|error| refuse(error.to_string()))?;
        if !names.insert(file.name().to_owned()) {
            return Err(refuse(format!("another file is already called {:?}, so add #NAME to one", file.name())));
        }
        shipped.push(file);
    }
    Ok(shipped)
}

fn describe(path: &Path, name: Option<&str>, kind: FileKind) -> io::Result<proto::NamedFile> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(io::Error::other("it is neither a file nor a folder"));
    }
    let source = absolute(path)?.into_os_string().into_string();
    let source = source.map_err(|_| io::Error::other("its full path is not UTF-8"))?;
    let own_name = source.rsplit('/').next().unwrap_or_default();
    let name = name.unwrap_or(own_name);
    if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(io::Error::other(format!("{name:?} is not a name inside the work directory")));
    }
    if name.contains(SPECIAL_TO_BASH) || own_name.contains(SPECIAL_TO_BASH) {
        return Err(io::Error::other("its name cannot contain \", $, ` or \\"));
    }
    if kind == FileKind::Archive && !ARCHIVE_SUFFIXES.iter().any(|suffix| own_name.to_lowercase().ends_with(suffix)) {
        return Err(io::Error::other(format!("an archive's name must end in one of {}", ARCHIVE_SUFFIXES.join(" "))));
    }
    let name = name.to_owned();
    let url = proto::Url { scheme: Some("file".to_owned()), port: Some(-1), path: Some(source), ..Default::default() };
    let file = proto::LocalFile {
        source: Some(url),
        size: i64::try_from(metadata.len()).ok(),
        modified: Some(Time::from(metadata.modified()?).0),
        kind: Some(kind.into()),
        visibility: Some(proto::Visibility::Application.into()),
        ..Default::default()
    };
    Ok(proto::NamedFile { name: Some(name), file: Some(file) })
}

/// A link at the end of the path is kept, since the name that the user gave is the file's name and tells its format.
fn absolute(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => Ok(folder.canonicalize()?.join(name)),
        _ => path.canonicalize(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;
    use crate::args::tests::parse;

    fn ship(folder: &Path, options: &[(&str, &str)]) -> Result<Vec<proto::NamedFile>, String> {
        let words = options.iter().map(|(option, path)| format!("--{option}={}/{path}", folder.display()));
        to_ship(&parse(&words.chain(["true".to_owned()]).collect::<Vec<_>>()).unwrap()).map_err(|e| e.to_string())
    }

    #[test]
    fn files_are_named_and_dated() {
        let temporary = tempfile::tempdir().unwrap();
        let folder = temporary.path().canonicalize().unwrap();
        fs::create_dir(folder.join("sub")).unwrap();
        for name in ["a b.txt", "c#d", "data.TGZ"] {
            let file = fs::File::create(folder.join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
        }
        let options = [("file", "sub/../a b.txt"), ("file", "c#d"), ("file", "sub/"), ("archive", "data.TGZ#in/data")];
        let shipped = ship(&folder, &options).unwrap();
        assert_eq!(shipped.iter().map(|file| file.name()).collect::<Vec<_>>(), ["a b.txt", "c#d", "sub", "in/data"]);
        let [text, _, sub, archive] = [0, 1, 2, 3].map(|index| shipped[index].file.clone().unwrap());
        assert_eq!(
            (text.modified(), text.kind(), archive.kind()),
            (1_700_000_000_000, FileKind::File, FileKind::Archive)
        );
        assert_eq!(text.source.unwrap().path(), format!("{}/a b.txt", folder.display()));
        assert_eq!(sub.source.unwrap().path(), format!("{}/sub", folder.display()));
    }

    #[test]
    fn a_file_that_cannot_be_shipped_says_why() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a"), "").unwrap();
        for (options, reason) in [
            (&[("file", "gone")][..], "/gone\": No such file"),
            (&[("file", "a"), ("file", "./a")], "already called \"a\""),
            (&[("file", "a#../b")], "inside the work directory"),
            (&[("file", "a#")], "inside the work directory"),
            (&[("file", "a#$HOME")], "cannot contain"),
            (&[("archive", "a")], "must end in"),
        ] {
            let message = ship(folder.path(), options).unwrap_err();
            assert!(message.contains(reason), "{message}");
        }
    }
}
