//! Adds up the files that containers have made. They may be any number, at any depth, with links to anywhere.

use std::collections::HashMap;
use std::ffi::CStr;
use std::os::fd::OwnedFd;
use std::path::Path;

use heddle_model::{AppId, ContainerId};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, fstat, open, openat, statat};

use crate::log_folder::open_folder;

const MAX_ENTRIES: usize = 1_000_000;
/// So that one owner's many small files do not hide another's large ones.
const MAX_ENTRIES_OF_ONE: usize = 100_000;
const MAX_DEPTH: usize = 32;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Owner {
    /// The caches of resources, and whatever else is in no app's folder.
    Node,
    /// What the app's containers share, such as shuffle files.
    App(AppId),
    Container(ContainerId),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    /// The lengths of files.
    pub(super) length: u64,
    /// What they take on the disk.
    pub(super) space: u64,
    /// Whether there was more than could be looked at.
    pub(super) is_cut: bool,
    entries: usize,
}

#[derive(Default)]
pub(super) struct Measure {
    pub(super) shares: HashMap<Owner, Share>,
    entries: usize,
}

impl Measure {
    /// Blocks. Adds what is in `root`, where apps' folders lie `app_depth` levels below its own entries.
    pub(super) fn add_root(&mut self, root: &Path, app_depth: usize) {
        if let Ok(folder) = open(root, FOLDER, Mode::empty()) {
            self.add(folder, Owner::Node, 0, app_depth);
        }
    }

    /// Blocks. The lengths of the files in `root.join(below)`.
    pub(super) fn length(root: &Path, below: &Path, container: ContainerId) -> u64 {
        let mut measure = Measure::default();
        if let Ok(folder) = open_folder(root, below) {
            measure.add(folder, Owner::Container(container), 0, 0);
        }
        measure.shares.values().map(|share| share.length).sum()
    }

    /// Follows no link, and leaves out other file systems.
    fn add(&mut self, folder: OwnedFd, owner: Owner, depth: usize, app_depth: usize) {
        let (Ok(own), Ok(entries)) = (fstat(&folder), Dir::read_from(&folder)) else { return };
        for entry in entries.map_while(Result::ok) {
            let name = entry.file_name();
            if name == c"." || name == c".." {
                continue;
            }
            let inner = owner.of_entry(name, depth, app_depth);
            let share = self.shares.entry(inner).or_default();
            if self.entries >= MAX_ENTRIES || share.entries >= MAX_ENTRIES_OF_ONE {
                share.is_cut = true;
                // Down to the apps' own folders, the next entry may have another owner.
                if self.entries >= MAX_ENTRIES || depth > app_depth + 1 || matches!(owner, Owner::Container(_)) {
                    return;
                }
            }
            self.entries += 1;
            share.entries += 1;
            let Ok(stat) = statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) else { continue };
            if stat.st_dev != own.st_dev {
                continue;
            }
            share.space = share.space.saturating_add(u64::try_from(stat.st_blocks).unwrap_or(0).saturating_mul(512));
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => share.length = share.length.saturating_add(stat.st_size.cast_unsigned()),
                FileType::Directory if depth >= MAX_DEPTH => share.is_cut = true,
                FileType::Directory => {
                    if let Ok(below) = openat(&folder, name, FOLDER | OFlags::NOFOLLOW, Mode::empty()) {
                        self.add(below, inner, depth + 1, app_depth);
                    }
                }
                _ => {}
            }
        }
    }
}

impl Owner {
    fn of_entry(self, name: &CStr, depth: usize, app_depth: usize) -> Owner {
        let name = name.to_str().unwrap_or_default();
        match self {
            Owner::Node if depth == app_depth => name.parse().map_or(self, Owner::App),
            Owner::App(app) if depth == app_depth + 1 => {
                name.parse().ok().filter(|id: &ContainerId| id.app() == app).map_or(self, Owner::Container)
            }
            _ => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    const APP: AppId = AppId { cluster: 1, number: 1 };

    fn put(path: &Path, length: usize) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, vec![1; length]).unwrap();
    }

    #[test]
    fn each_file_counts_for_its_owner_and_no_link_is_followed() {
        let root = tempfile::tempdir().unwrap();
        let (local, own) = (root.path().join("local"), APP.attempt(1).container(1));
        let stranger = AppId { cluster: 1, number: 2 }.attempt(1).container(1);
        let app_dir = local.join(format!("usercache/ada/appcache/{APP}"));
        put(&root.path().join("outside/file"), 10_000);
        put(&local.join("filecache/1/jar"), 1);
        put(&app_dir.join("blockmgr/0a/data"), 20);
        put(&app_dir.join(format!("{stranger}/posing")), 300);
        put(&app_dir.join(format!("{own}/tmp/spill")), 4000);
        symlink(root.path().join("outside"), app_dir.join(format!("{own}/folder"))).unwrap();
        symlink(root.path().join("outside/file"), app_dir.join(format!("{own}/file"))).unwrap();

        let mut measure = Measure::default();
        measure.add_root(&local, 3);
        let lengths = [Owner::Node, Owner::App(APP), Owner::Container(own)].map(|owner| measure.shares[&owner].length);
        assert_eq!((lengths, measure.shares.len()), ([1, 320, 4000], 3));
        assert_eq!(Measure::length(&app_dir, Path::new(&own.to_string()), own), 4000);
        assert_eq!(Measure::length(&app_dir, Path::new(&format!("{own}/folder")), own), 0);
    }

    #[test]
    fn an_owner_with_too_many_files_is_cut_short_and_the_others_are_not() {
        let root = tempfile::tempdir().unwrap();
        let [crowded, deep, plain] = [1, 2, 3].map(|number| APP.attempt(1).container(number));
        for number in 0..20 {
            put(&root.path().join(format!("{APP}/{crowded}/{number}")), 1);
        }
        put(&root.path().join(format!("{APP}/{deep}/{}file", "a/".repeat(MAX_DEPTH))), 1);
        put(&root.path().join(format!("{APP}/{plain}/file")), 7);

        let mut measure = Measure::default();
        measure.shares.entry(Owner::Container(crowded)).or_default().entries = MAX_ENTRIES_OF_ONE - 6;
        measure.add_root(root.path(), 0);
        let shares = [crowded, deep, plain].map(|id| measure.shares[&Owner::Container(id)]);
        assert_eq!(shares.map(|share| (share.length, share.is_cut)), [(5, true), (0, true), (7, false)]);
    }
}
