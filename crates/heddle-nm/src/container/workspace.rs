//! A container's folders, and starting its process in them.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use super::{Container, LaunchError};
use crate::layout;
use crate::node::Node;
use crate::process::{Leader, MARK};

pub(super) const SCRIPT: &str = "launch_container.sh";
pub(super) const TOKENS: &str = "container_tokens";
pub(super) const LISTING: &str = "directory.info";
pub(super) const BASH: &str = "/bin/bash";
const FOLDER_MODE: u32 = 0o710;

/// On the disks that were good when the container arrived.
pub(super) struct Workspace {
    pub(super) work_dir: PathBuf,
    pub(super) log_dir: PathBuf,
    pub(super) user_dirs: Vec<PathBuf>,
    pub(super) app_dirs: Vec<PathBuf>,
    pub(super) log_dirs: Vec<PathBuf>,
    pub(super) log_roots: Vec<PathBuf>,
}

pub(super) struct Link {
    pub(super) name: PathBuf,
    pub(super) target: PathBuf,
}

impl Workspace {
    pub(super) fn choose(container: &Container) -> Result<Workspace, LaunchError> {
        let (disks, id) = (&container.node.disks, container.id);
        let chosen = disks.local.next().zip(disks.logs.next()).filter(|_| disks.are_healthy());
        let (local_root, log_root) = chosen.ok_or_else(|| LaunchError::Disks(disks.report()))?;
        let (local_roots, log_roots) = (disks.local.good(), disks.logs.good());
        let (app_dir, log_dir) = (layout::app_dir(&container.user, id.app()), layout::container_log_dir(id));
        Ok(Workspace {
            work_dir: local_root.join(&app_dir).join(id.to_string()),
            log_dir: log_root.join(&log_dir),
            user_dirs: layout::below_each(&local_roots, layout::user_dir(&container.user)),
            app_dirs: layout::below_each(&local_roots, app_dir),
            log_dirs: layout::below_each(&log_roots, log_dir),
            log_roots,
        })
    }

    /// Blocks. Fills the folders and starts the script.
    pub(super) fn prepare(
        &self,
        node: &Node,
        links: &[Link],
        script: &[u8],
        tokens: &[u8],
    ) -> Result<Leader, LaunchError> {
        // A disk that has failed since its last check matters only if it was the one chosen.
        for folder in self.app_dirs.iter().chain(&self.log_dirs) {
            let _ = make_folder(folder);
        }
        make_folder(&self.work_dir)?;
        make_folder(&self.log_dir)?;
        write(&self.work_dir.join(TOKENS), 0o600, tokens)?;
        write(&self.work_dir.join(SCRIPT), 0o700, script)?;
        let listing = self.link_all(links)?;
        make_folder(&self.work_dir.join("tmp"))?;
        if node.settings.launch.debug_info {
            write(&self.log_dir.join(SCRIPT), 0o640, script)?;
            write(&self.log_dir.join(LISTING), 0o640, listing.as_bytes())?;
        }

        // Bash reads the script, so nothing executes a file that was just written.
        let mut command = node.launcher.command(Path::new(BASH));
        command.arg(self.work_dir.join(SCRIPT)).current_dir(&self.work_dir).env_clear().env(MARK, &self.work_dir);
        command.stdout(write(&self.log_dir.join("prelaunch.out"), 0o640, b"")?);
        command.stderr(write(&self.log_dir.join("prelaunch.err"), 0o640, b"")?);
        Leader::spawn(command).map_err(|error| LaunchError::Io { what: "cannot start a process".into(), error })
    }

    /// Gives a line for each link. Folders are made one step at a time, so that no link is made through another.
    fn link_all(&self, links: &[Link]) -> Result<String, LaunchError> {
        let (mut listing, mut folders) = (String::new(), HashSet::from([PathBuf::new()]));
        let mut link = |name: &Path, target: &Path| -> io::Result<()> {
            let missing: Vec<&Path> = name.ancestors().skip(1).take_while(|path| !folders.contains(*path)).collect();
            for folder in missing.into_iter().rev() {
                fs::create_dir(self.work_dir.join(folder))?;
                folders.insert(folder.to_owned());
            }
            listing += &format!("{} -> {}\n", name.display(), target.display());
            symlink(target, self.work_dir.join(name))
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

pub(super) fn link_name(name: &str) -> Result<PathBuf, LaunchError> {
    let path: PathBuf = Path::new(name).components().filter(|part| *part != Component::CurDir).collect();
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    if !is_plain || path.as_os_str().is_empty() || name.len() > 4096 {
        return Err(LaunchError::LinkName(name.to_owned()));
    }
    Ok(path)
}

fn make_folder(path: &Path) -> Result<(), LaunchError> {
    DirBuilder::new().recursive(true).mode(FOLDER_MODE).create(path).map_err(cannot("create", path))
}

fn write(path: &Path, mode: u32, content: &[u8]) -> Result<File, LaunchError> {
    let created = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path);
    created.and_then(|mut file| file.write_all(content).map(|()| file)).map_err(cannot("write", path))
}

fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> LaunchError {
    move |error| LaunchError::Io { what: format!("cannot {verb} {}", path.display()), error }
}
