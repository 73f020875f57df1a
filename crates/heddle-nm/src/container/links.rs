//! The links from a work folder to localized files. Everything here blocks, and no link is followed.

use std::{fs, io};

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::LaunchError;
use super::workspace::{Link, cannot};
use crate::recovery::records;

pub(super) struct Links {
    work_dir: PathBuf,
    /// The links, each after the folders that were made for it. `None` before the first launch.
    made: Option<Vec<PathBuf>>,
}

impl Links {
    pub(super) fn new(work_dir: PathBuf, made: Option<Vec<PathBuf>>) -> Links {
        Links { work_dir, made }
    }

    pub(super) fn to_record(&self) -> Vec<Vec<u8>> {
        self.made.iter().flatten().map(records::from_path).collect()
    }

    /// Removes the links of the last launch, and whatever its processes left under the names that are `needed` next.
    pub(super) fn clear<'a>(&mut self, needed: impl Iterator<Item = &'a Path>) {
        let Some(old) = self.made.replace(Vec::new()) else { return };
        for name in old.into_iter().rev().chain(needed.map(Path::to_owned)) {
            if folders_above(&name).iter().all(|folder| is_folder(&self.work_dir, folder)) {
                // A folder that holds anything stays, and is reported if it is in the way.
                let path = self.work_dir.join(name);
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
            }
        }
    }

    /// Gives a line for each link.
    pub(super) fn add(&mut self, links: &[Link]) -> Result<String, LaunchError> {
        let (made, mut listing) = (self.made.get_or_insert_default(), String::new());
        let mut link = |name: &Path, target: &Path| -> io::Result<()> {
            // One step at a time, so that no link is made through another.
            for folder in folders_above(name).into_iter().filter(|folder| !is_folder(&self.work_dir, folder)) {
                fs::create_dir(self.work_dir.join(folder))?;
                made.push(folder.to_owned());
            }
            // An earlier run of the node may have made it, and ended before it could note that.
            let path = self.work_dir.join(name);
            symlink(target, &path)
                .or_else(|error| fs::read_link(&path).is_ok_and(|to| to == target).then_some(()).ok_or(error))?;
            made.push(name.to_owned());
            listing += &format!("{} -> {}\n", name.display(), target.display());
            Ok(())
        };
        // A name that ends in `*` puts each file of a folder in the work folder, unless something has its name.
        let (wildcards, named): (Vec<&Link>, _) = links.iter().partition(|link| link.name.ends_with("*"));
        for Link { name, target } in named {
            link(name, target).map_err(cannot("link", name))?;
        }
        for Link { name, target } in wildcards {
            for entry in fs::read_dir(target).map_err(cannot("list", name))? {
                let entry = entry.map_err(cannot("list", name))?;
                if !self.work_dir.join(entry.file_name()).exists() {
                    link(entry.file_name().as_ref(), &entry.path()).map_err(cannot("link", name))?;
                }
            }
        }
        Ok(listing)
    }
}

fn is_folder(work_dir: &Path, name: &Path) -> bool {
    fs::symlink_metadata(work_dir.join(name)).is_ok_and(|metadata| metadata.is_dir())
}

/// From the top down.
fn folders_above(name: &Path) -> Vec<&Path> {
    let mut above: Vec<&Path> = name.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()).collect();
    above.reverse();
    above
}
