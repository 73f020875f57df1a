//! Brings one resource from its source into a folder of the cache.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::Seek;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use heddle_conf::ResourceLimits;
use heddle_model::Time;
use regex::Regex;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

use super::archive::{Format, unpack};
use super::tree::Tree;
use super::{FetchError, Packing, Source, Visibility};
use crate::janitor::remove_tree;

#[derive(Clone, Debug)]
pub(super) struct Stored {
    /// The numbered folder that holds nothing but this resource.
    pub(super) folder: PathBuf,
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
}

/// Blocks. `folder` appears whole or not at all.
pub(super) fn fetch(
    source: &Source,
    folder: PathBuf,
    limits: ResourceLimits,
    cancel: &CancellationToken,
) -> Result<Stored, FetchError> {
    if !source.scheme.is_empty() && !source.scheme.eq_ignore_ascii_case("file") {
        return Err(FetchError::Scheme(source.scheme.clone()));
    }
    let path = Path::new(&source.path);
    let name = Path::new(path.file_name().filter(|_| path.is_absolute()).ok_or(FetchError::NoName)?);
    let (file, metadata) = open(path)?;
    check_unchanged(source, &metadata)?;
    let public = source.visibility == Visibility::Public;
    if public && !is_public(path, &metadata)? {
        return Err(FetchError::NotPublic);
    }

    let staging = folder.with_extension("tmp");
    let fill = || {
        let mut tree = Tree::create(staging.clone(), public, limits, cancel)?;
        if metadata.is_dir() {
            copy_folder(path, &mut tree, name, &fs::metadata(&staging)?)?;
        } else {
            copy_or_unpack(&file, &source.packing, &mut tree, name)?;
            check_unchanged(source, &file.metadata()?)?;
        }
        fs::rename(&staging, &folder)?;
        Ok(tree.disk_bytes())
    };
    let bytes = fill().inspect_err(|_: &FetchError| remove_tree(&staging))?;
    Ok(Stored { path: folder.join(name), folder, bytes })
}

/// Refuses pipes and devices, which could block for ever or never end.
fn open(path: &Path) -> Result<(File, Metadata), FetchError> {
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() || metadata.is_dir() { Ok((file, metadata)) } else { Err(FetchError::Special(path.into())) }
}

fn check_unchanged(source: &Source, metadata: &Metadata) -> Result<(), FetchError> {
    let found = Time::from(metadata.modified()?).0;
    if found == source.modified.0 { Ok(()) } else { Err(FetchError::Changed { expected: source.modified.0, found }) }
}

fn is_public(path: &Path, metadata: &Metadata) -> Result<bool, FetchError> {
    let needed = if metadata.is_dir() { 0o005 } else { 0o004 };
    for parent in path.ancestors().skip(1) {
        if fs::metadata(parent)?.mode() & 0o001 == 0 {
            return Ok(false);
        }
    }
    Ok(metadata.mode() & needed == needed)
}

fn copy_or_unpack(mut file: &File, packing: &Packing, tree: &mut Tree, name: &Path) -> Result<(), FetchError> {
    match (packing, Format::of(name)) {
        (Packing::File, _) | (_, None) => tree.add_file(name, file, None),
        (Packing::Pattern(pattern), Some(Format::Jar)) => {
            let wanted = Regex::new(&format!("^(?:{})$", pattern.as_deref().unwrap_or(".*")))?;
            unpack(file, Format::Jar, Some(&wanted), tree, name)?;
            file.rewind()?;
            tree.add_file(&name.join(name), file, None)
        }
        (_, Some(format)) => unpack(file, format, None, tree, name),
    }
}

/// Follows links, as Hadoop's local file system does.
fn copy_folder(source: &Path, tree: &mut Tree, name: &Path, staging: &Metadata) -> Result<(), FetchError> {
    let mut pending = vec![(source.to_owned(), name.to_owned())];
    while let Some((from, to)) = pending.pop() {
        tree.add_folder(&to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            let opened = open(&from).map_err(|error| match error {
                FetchError::Io(error) => FetchError::Unreadable(from.clone(), error),
                other => other,
            });
            match opened? {
                (_, metadata) if (metadata.dev(), metadata.ino()) == (staging.dev(), staging.ino()) => {
                    return Err(FetchError::HoldsItsCopy(from));
                }
                (_, metadata) if metadata.is_dir() => pending.push((from, to)),
                (file, _) => tree.add_file(&to, file, None)?,
            }
        }
    }
    Ok(())
}
