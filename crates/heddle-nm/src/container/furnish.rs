//! Fills a container's folders. It is done as the container's user, and blocks.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use prost::Message;
use rustix::fs::OFlags;

use super::LaunchError;
use super::links::Links;
use super::workspace::{LISTING, Link, PRELAUNCH_LOGS, SCRIPT, TOKENS, cannot};
use crate::executor::Errand;
use crate::recovery::records::{from_path, to_path};

#[derive(Message)]
pub(crate) struct Furnish {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) work_dir: Vec<u8>,
    /// What has been made for links so far. `None` before the first launch.
    #[prost(message, optional, tag = 2)]
    pub(super) made: Option<Made>,
    #[prost(message, repeated, tag = 3)]
    pub(super) links: Vec<NewLink>,
    /// `None` where the links are added to a container that is running.
    #[prost(message, optional, tag = 4)]
    pub(super) launch: Option<ForLaunch>,
}

#[derive(Message)]
pub(crate) struct Made {
    #[prost(bytes = "vec", repeated, tag = 1)]
    pub(super) names: Vec<Vec<u8>>,
    /// Why the rest was not.
    #[prost(string, optional, tag = 2)]
    pub(super) failure: Option<String>,
}

#[derive(Message)]
pub(super) struct NewLink {
    #[prost(bytes = "vec", tag = 1)]
    name: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    target: Vec<u8>,
}

#[derive(Message)]
pub(super) struct ForLaunch {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) log_dir: Vec<u8>,
    /// Its app's folder and its log folder, on every disk.
    #[prost(bytes = "vec", repeated, tag = 2)]
    pub(super) folders: Vec<Vec<u8>>,
    #[prost(uint32, tag = 3)]
    pub(super) folder_mode: u32,
    #[prost(bytes = "vec", tag = 4)]
    pub(super) script: Vec<u8>,
    #[prost(bytes = "vec", tag = 5)]
    pub(super) tokens: Vec<u8>,
    /// `None` where neither it nor a list of the links goes with the logs.
    #[prost(bytes = "vec", optional, tag = 6)]
    pub(super) logged_script: Option<Vec<u8>>,
}

impl Errand for Furnish {
    const NAME: &str = "furnish";
    type Answer = Made;

    fn run(self) -> io::Result<Made> {
        let work_dir = to_path(self.work_dir);
        let mut made = Links::new(work_dir.clone(), self.made.map(|made| made.names.iter().map(to_path).collect()));
        let links = Vec::from_iter(
            self.links.into_iter().map(|link| Link { name: to_path(link.name), target: to_path(link.target) }),
        );
        let outcome = match self.launch {
            Some(launch) => launch.prepare(&work_dir, &mut made, &links),
            None => made.add(&links).map(drop),
        };
        Ok(Made { names: made.to_record(), failure: outcome.err().map(|error| error.to_string()) })
    }
}

impl ForLaunch {
    /// What an earlier launch's processes wrote stays.
    fn prepare(&self, work_dir: &Path, made: &mut Links, links: &[Link]) -> Result<(), LaunchError> {
        let log_dir = to_path(&self.log_dir);
        // A disk that has failed since its last check matters only if it was the one chosen.
        for folder in &self.folders {
            let _ = self.make_folder(&to_path(folder));
        }
        self.make_folder(work_dir)?;
        self.make_folder(&log_dir)?;
        made.clear(links.iter().map(|link| link.name.as_path()).chain([TOKENS, SCRIPT].map(Path::new)));
        write(&work_dir.join(TOKENS), 0o600, &self.tokens)?;
        write(&work_dir.join(SCRIPT), 0o700, &self.script)?;
        let listing = made.add(links)?;
        self.make_folder(&work_dir.join("tmp"))?;
        if let Some(script) = &self.logged_script {
            write(&log_dir.join(SCRIPT), 0o640, script)?;
            write(&log_dir.join(LISTING), 0o640, listing.as_bytes())?;
        }
        Ok(())
    }

    fn make_folder(&self, path: &Path) -> Result<(), LaunchError> {
        DirBuilder::new().recursive(true).mode(self.folder_mode).create(path).map_err(cannot("create", path))
    }
}

impl From<&Link> for NewLink {
    fn from(link: &Link) -> NewLink {
        NewLink { name: from_path(&link.name), target: from_path(&link.target) }
    }
}

pub(super) fn open_prelaunch_logs(log_dir: &Path) -> Result<[File; 2], LaunchError> {
    let [out, err] = PRELAUNCH_LOGS.map(|name| open(OpenOptions::new().append(true), &log_dir.join(name), 0o640));
    Ok([out?, err?])
}

fn write(path: &Path, mode: u32, content: &[u8]) -> Result<(), LaunchError> {
    open(OpenOptions::new().write(true).truncate(true), path, mode)?.write_all(content).map_err(cannot("write", path))
}

/// An earlier launch may have left a link or a pipe under the name.
fn open(options: &mut OpenOptions, path: &Path, mode: u32) -> Result<File, LaunchError> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    options.create(true).mode(mode).custom_flags(flags).open(path).map_err(cannot("write", path))
}
