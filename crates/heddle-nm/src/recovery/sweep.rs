//! Finds what a local folder holds that the node has no record of, such as half of a download.

use std::path::{Path, PathBuf};
use std::{fs, io};

use heddle_model::ContainerId;

use crate::executor::Rename;
use crate::layout::{self, DOOMED};
use crate::localize::Cache;
use crate::node::Node;
use crate::now;
use crate::recovery::records::from_path;

/// Blocks. Renames each, so that its name is free at once, and gives the new names.
pub(crate) fn set_aside_strays(root: &Path, node: &Node) -> io::Result<Vec<PathBuf>> {
    let users = children(&root.join(layout::USER_CACHE));
    let shared = users.iter().map(PathBuf::as_path).chain([root]);
    let mut strays = unknown_copies(&node.cache, shared);
    for folder in users.iter().flat_map(|user| children(&user.join(layout::APP_CACHE))) {
        let Some(cache) = name(&folder).parse().ok().and_then(|app| node.app_cache(app)) else {
            strays.push(folder);
            continue;
        };
        strays.extend(unknown_copies(&cache, [folder.as_path()].into_iter()));
        // Anything else here is the app's own, such as what its shuffle serves.
        strays.extend(children(&folder).into_iter().filter(|child| is_stray_work_dir(name(child), node)));
    }
    let set_aside = |stray: PathBuf| {
        if name(&stray).contains(DOOMED) {
            return Ok(stray);
        }
        let doomed = stray.with_file_name(format!("{:.100}{DOOMED}{}", name(&stray), now().0));
        let rename = Rename { from: from_path(&stray), to: from_path(&doomed) };
        match node.executor.owner_of(&stray) {
            Ok(None) => node.executor.run(None, rename).map(|()| doomed),
            // A user can make this fail, and that must not put the disk out of use.
            owner => Ok(owner.and_then(|owner| node.executor.run(owner.as_ref(), rename)).map_or(stray, |()| doomed)),
        }
    };
    strays.into_iter().map(set_aside).collect()
}

fn unknown_copies<'a>(cache: &Cache, owners: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
    let known = cache.folders();
    owners.flat_map(|owner| children(&owner.join(layout::FILE_CACHE))).filter(|copy| !known.contains(copy)).collect()
}

fn is_stray_work_dir(name: &str, node: &Node) -> bool {
    let (stem, is_doomed) = name.split_once(DOOMED).map_or((name, false), |(stem, _)| (stem, true));
    let is_in_use = |id| node.ledger.lock().get(id).is_ok_and(|record| record.launched && record.outcome.is_none());
    stem.parse::<ContainerId>().is_ok_and(|id| is_doomed || !is_in_use(id))
}

/// A link has none, wherever it leads.
fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).ok().filter(|_| !folder.is_symlink());
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
