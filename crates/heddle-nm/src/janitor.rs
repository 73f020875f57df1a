//! Removes folders in the background, now or after a delay.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use crate::blocking;
use crate::disks::Disks;
use crate::executor::Executor;

const PARALLEL_REMOVALS: usize = 4;
/// After this, a removal goes on without its turn, so that a disk that hangs holds up no other.
const LONGEST_TURN: Duration = Duration::from_secs(60);
/// Deeper folders are moved to the top first, so no tree exhausts the stack, the descriptors or a path's length.
const MAX_DEPTH: usize = 8;

#[derive(Clone)]
pub(crate) struct Janitor {
    disks: Arc<Disks>,
    executor: Executor,
    runtime: Handle,
    tasks: TaskTracker,
    turns: Arc<Semaphore>,
    closing: CancellationToken,
}

impl Janitor {
    pub(crate) fn new(disks: Arc<Disks>, executor: Executor) -> Janitor {
        Janitor {
            disks,
            executor,
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            turns: Arc::new(Semaphore::new(PARALLEL_REMOVALS)),
            closing: CancellationToken::new(),
        }
    }

    pub(crate) fn remove(&self, paths: Vec<PathBuf>) {
        self.remove_after(Duration::ZERO, move || paths);
    }

    /// Asks for the paths when the delay is over.
    pub(crate) fn remove_after(&self, delay: Duration, paths: impl FnOnce() -> Vec<PathBuf> + Send + 'static) {
        let (disks, turns, closing) = (self.disks.clone(), self.turns.clone(), self.closing.clone());
        let executor = self.executor.clone();
        let removal = async move {
            if delay.is_zero() || closing.run_until_cancelled(tokio::time::sleep(delay)).await.is_some() {
                let _turn = turns.acquire().await;
                for path in paths().into_iter().filter(|path| !disks.is_on_broken(path)) {
                    let executor = executor.clone();
                    _ = tokio::time::timeout(LONGEST_TURN, blocking(move || executor.remove(&path))).await;
                }
            }
        };
        self.tasks.spawn_on(removal, &self.runtime);
    }

    /// Waits for the removals that are due. The delayed ones are left to the next start.
    pub(crate) async fn finish(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Blocks. For what is this process's own user's.
pub(crate) fn remove_tree(path: &Path) {
    if let Err(error) = try_remove_tree(path) {
        warn!("cannot remove {}: {error}", path.display());
    }
}

/// Blocks. Removes whatever is at `path`, read-only folders included, and follows no link.
pub(crate) fn try_remove_tree(path: &Path) -> io::Result<()> {
    let remove = || {
        if !fs::symlink_metadata(path)?.is_dir() {
            return fs::remove_file(path);
        }
        let mut moved = 0;
        loop {
            let moved_before = moved;
            empty(path, 0, path, &mut moved)?;
            if moved == moved_before {
                return fs::remove_dir(path);
            }
        }
    };
    unless_gone(remove())
}

/// Goes on past an entry that cannot be removed, and returns the first such error.
fn empty(folder: &Path, depth: usize, top: &Path, moved: &mut u64) -> io::Result<()> {
    unlock(folder);
    let mut outcome = Ok(());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let removal = if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            fs::remove_file(&path)
        } else if depth < MAX_DEPTH {
            empty(&path, depth + 1, top, moved).and_then(|()| fs::remove_dir(&path))
        } else {
            unlock(&path);
            *moved += 1;
            fs::rename(&path, top.join(format!(".heddle-deep-{moved}")))
        };
        outcome = outcome.and(unless_gone(removal));
    }
    outcome
}

/// If this fails and it matters, the removal that follows reports why. A folder that is open to its owner is left as
/// it is, since a user's `chmod` would clear its setgid bit.
fn unlock(folder: &Path) {
    if fs::symlink_metadata(folder).is_ok_and(|facts| facts.permissions().mode() & 0o700 != 0o700) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(0o750));
    }
}

/// A work folder and the app folder around it may be removed at the same time.
fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use rustix::fs::{Mode, OFlags, mkdirat, open, openat};

    use super::*;

    #[test]
    fn locked_folders_go_and_the_targets_of_links_stay() {
        let root = tempfile::tempdir().unwrap();
        let (doomed, kept) = (root.path().join("doomed"), root.path().join("kept"));
        fs::create_dir_all(doomed.join("locked/inner")).unwrap();
        fs::create_dir(&kept).unwrap();
        fs::write(kept.join("file"), "").unwrap();
        symlink(&kept, doomed.join("locked/link")).unwrap();
        fs::set_permissions(doomed.join("locked"), Permissions::from_mode(0o000)).unwrap();

        remove_tree(&doomed);
        assert!(!doomed.exists());
        assert!(kept.join("file").exists());
    }

    #[test]
    fn a_tree_deeper_than_any_path_goes() {
        let root = tempfile::tempdir().unwrap();
        let mut folder = open(root.path(), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        for _ in 0..1000 {
            mkdirat(&folder, "long-name", Mode::RWXU).unwrap();
            folder = openat(&folder, "long-name", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).unwrap();
        }
        remove_tree(&root.path().join("long-name"));
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_delayed_removal_waits_its_time_and_does_not_hold_up_a_shutdown() {
        let root = tempfile::tempdir().unwrap();
        let janitor = Janitor::new(
            Arc::new(Disks::new(Vec::new(), Vec::new(), crate::disks::tests::LENIENT)),
            Executor::default(),
        );
        for seconds in [10, 100] {
            let path = root.path().join(seconds.to_string());
            fs::create_dir(&path).unwrap();
            janitor.remove_after(Duration::from_secs(seconds), || vec![path]);
        }
        tokio::time::sleep(Duration::from_secs(9)).await;
        assert!(root.path().join("10").exists());
        tokio::time::sleep(Duration::from_secs(2)).await;
        janitor.finish().await;
        assert!(!root.path().join("10").exists());
        assert!(root.path().join("100").exists());
    }
}
