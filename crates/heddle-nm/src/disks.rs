//! Which local folders and log folders are usable.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io};

use heddle_conf::{DiskSettings, Headroom};
use parking_lot::Mutex;
use rustix::fs::{Access, access, statvfs};

pub(crate) struct Disks {
    pub(crate) local: DiskSet,
    pub(crate) logs: DiskSet,
    settings: DiskSettings,
}

pub(crate) struct DiskSet {
    name: &'static str,
    pub(crate) all: Vec<PathBuf>,
    /// One for each of `all`.
    faults: Mutex<Vec<Option<Fault>>>,
    turn: AtomicUsize,
}

#[derive(Clone, Debug, thiserror::Error)]
enum Fault {
    #[error("used space above threshold of {0:.1}%")]
    TooUsed(f32),
    #[error("free space below limit of {0}MB")]
    TooLittleFree(u64),
    #[error("{0}")]
    Broken(String),
}

impl Disks {
    pub(crate) fn new(local: Vec<PathBuf>, logs: Vec<PathBuf>, settings: DiskSettings) -> Disks {
        Disks { local: DiskSet::new("local-dirs", local), logs: DiskSet::new("log-dirs", logs), settings }
    }

    /// Blocks.
    pub(crate) fn check(&self) {
        self.local.check(&self.settings);
        self.logs.check(&self.settings);
    }

    pub(crate) fn are_healthy(&self) -> bool {
        [&self.local, &self.logs].into_iter().all(|set| {
            let good = set.good().len();
            good > 0 && good as f32 / set.all.len() as f32 >= self.settings.min_healthy
        })
    }

    /// Names each bad folder and its fault. Empty if there is none.
    pub(crate) fn report(&self) -> String {
        [&self.local, &self.logs].into_iter().filter_map(DiskSet::report).collect::<Vec<_>>().join("; ")
    }
}

impl DiskSet {
    fn new(name: &'static str, all: Vec<PathBuf>) -> DiskSet {
        DiskSet { name, faults: Mutex::new(vec![None; all.len()]), all, turn: AtomicUsize::new(0) }
    }

    pub(crate) fn good(&self) -> Vec<PathBuf> {
        let faults = self.faults.lock();
        self.all.iter().zip(&*faults).filter(|(_, fault)| fault.is_none()).map(|(path, _)| path.clone()).collect()
    }

    /// The good folders in turn.
    pub(crate) fn next(&self) -> Option<PathBuf> {
        let mut good = self.good();
        let index = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(good.len())?;
        Some(good.swap_remove(index))
    }

    fn check(&self, settings: &DiskSettings) {
        let before = self.faults.lock().clone();
        let examine = |(path, before): (&PathBuf, Option<Fault>)| {
            let was_full = matches!(before, Some(Fault::TooUsed(_) | Fault::TooLittleFree(_)));
            let headroom = if was_full { settings.recovered } else { settings.full };
            lack_of_room(path, headroom).unwrap_or_else(|error| Some(Fault::Broken(error.to_string())))
        };
        let faults = self.all.iter().zip(before).map(examine).collect();
        *self.faults.lock() = faults;
    }

    fn report(&self) -> Option<String> {
        let faults = self.faults.lock();
        let describe =
            |(path, fault): (&PathBuf, &Option<Fault>)| Some(format!("{} : {}", path.display(), fault.as_ref()?));
        let bad: Vec<String> = self.all.iter().zip(&*faults).filter_map(describe).collect();
        (!bad.is_empty())
            .then(|| format!("{}/{} {} are bad: [ {} ]", bad.len(), self.all.len(), self.name, bad.join(" , ")))
    }
}

/// Blocks. Makes the folder if it is missing.
pub(crate) fn check_writable(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    Ok(access(folder, Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK)?)
}

fn lack_of_room(folder: &Path, headroom: Headroom) -> io::Result<Option<Fault>> {
    check_writable(folder)?;
    let disk = statvfs(folder)?;
    // As in Hadoop, the blocks that are kept for root count as used. A file system with no size is never full.
    let used_percent = 100.0 - 100.0 * disk.f_bavail as f32 / disk.f_blocks as f32;
    Ok(if used_percent > headroom.max_used_percent || used_percent >= 100.0 {
        Some(Fault::TooUsed(headroom.max_used_percent))
    } else if disk.f_bavail.saturating_mul(disk.f_frsize) >> 20 < headroom.min_free_mib {
        Some(Fault::TooLittleFree(headroom.min_free_mib))
    } else {
        None
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    const ANY_ROOM: Headroom = Headroom { max_used_percent: 100.0, min_free_mib: 0 };
    const IMPOSSIBLE: Headroom = Headroom { max_used_percent: 100.0, min_free_mib: u64::MAX };
    pub(crate) const LENIENT: DiskSettings =
        DiskSettings { interval: None, min_healthy: 0.5, full: ANY_ROOM, recovered: ANY_ROOM };

    #[test]
    fn a_broken_folder_is_named_and_passed_over() {
        let root = tempfile::tempdir().unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| root.path().join(name));
        let disks = Disks::new(vec![a.clone(), b.clone(), c.clone()], vec![a.clone()], LENIENT);
        fs::write(&b, "").unwrap();
        disks.check();
        assert!(disks.are_healthy());
        assert!(disks.report().starts_with(&format!("1/3 local-dirs are bad: [ {} : ", b.display())));
        assert_eq!([(); 3].map(|()| disks.local.next().unwrap()), [a.clone(), c.clone(), a]);

        fs::remove_dir(&c).and_then(|()| fs::write(&c, "")).unwrap();
        disks.check();
        assert!(!disks.are_healthy());
    }

    #[test]
    fn a_full_disk_returns_only_below_the_lower_mark() {
        let root = tempfile::tempdir().unwrap();
        let set = DiskSet::new("log-dirs", vec![root.path().to_owned()]);
        set.check(&DiskSettings { recovered: IMPOSSIBLE, ..LENIENT });
        assert_eq!(set.report(), None);
        set.check(&DiskSettings { full: IMPOSSIBLE, ..LENIENT });
        set.check(&DiskSettings { recovered: IMPOSSIBLE, ..LENIENT });
        assert!(set.report().unwrap().contains("free space below limit"));
        set.check(&LENIENT);
        assert_eq!(set.report(), None);
    }
}
