//! A container's folders, and starting its process in them.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;

use super::furnish::{ForLaunch, Furnish, Made, open_prelaunch_logs};
use super::script::Script;
use super::{Container, LaunchError};
use crate::cgroups::Cgroup;
use crate::executor::Account;
use crate::layout;
use crate::process::{BASH, Gate, Leader, MARK};
use crate::recovery::records::{self, from_path, to_path};

pub(super) const SCRIPT: &str = "launch_container.sh";
pub(super) const TOKENS: &str = "container_tokens";
pub(super) const LISTING: &str = "directory.info";
pub(super) const PRELAUNCH_LOGS: [&str; 2] = ["prelaunch.out", "prelaunch.err"];
const FOLDER_MODE: u32 = 0o710;
/// The node lists another user's folders through their group.
const USERS_FOLDER_MODE: u32 = 0o750;
/// Its arguments are the work folder, the two logs and the script. A user's paths are opened by the user alone.
const ENTER: &str = r#"exec >>"$2" 2>>"$3"; cd "$1"; unset OLDPWD; exec "$0" "$4""#;

/// On the disks that were good when the container arrived.
pub(super) struct Workspace {
    pub(super) work_dir: PathBuf,
    pub(super) log_dir: PathBuf,
    pub(super) user_dirs: Vec<PathBuf>,
    pub(super) app_dirs: Vec<PathBuf>,
    pub(super) log_dirs: Vec<PathBuf>,
    pub(super) log_roots: Vec<PathBuf>,
    /// What has been made in the work folder for its files. `None` before the first launch.
    links: Mutex<Option<Vec<Vec<u8>>>>,
    /// As it is stored, without the links and GPUs.
    site: records::Site,
}

pub(super) enum Started {
    Running(Leader),
    /// Where recovery is on.
    Waiting(Gate),
}

#[derive(Clone)]
pub(super) struct Link {
    pub(super) name: PathBuf,
    pub(super) target: PathBuf,
}

impl Workspace {
    pub(super) fn choose(container: &Container) -> Result<Workspace, LaunchError> {
        let disks = &container.node.disks;
        let chosen = disks.local.next().zip(disks.logs.next()).filter(|_| disks.are_healthy());
        let (local_root, log_root) = chosen.ok_or_else(|| LaunchError::Disks(disks.report()))?;
        let site = records::Site {
            local_root: from_path(local_root),
            log_root: from_path(log_root),
            local_roots: disks.local.good().iter().map(from_path).collect(),
            log_roots: disks.logs.good().iter().map(from_path).collect(),
            ..Default::default()
        };
        Ok(Workspace::at(container, site, None))
    }

    pub(super) fn restore(container: &Container, site: &records::Site) -> Workspace {
        let made = site.links.clone();
        Workspace::at(container, records::Site { links: Vec::new(), gpus: Vec::new(), ..site.clone() }, Some(made))
    }

    pub(super) fn to_record(&self, gpus: Vec<u32>) -> records::Site {
        records::Site { links: self.links_made(), gpus, ..self.site.clone() }
    }

    pub(super) fn links_made(&self) -> Vec<Vec<u8>> {
        self.links.lock().clone().unwrap_or_default()
    }

    fn at(container: &Container, site: records::Site, links: Option<Vec<Vec<u8>>>) -> Workspace {
        let (id, local_root, log_root) = (container.id, to_path(&site.local_root), to_path(&site.log_root));
        let [local_roots, log_roots]: [Vec<PathBuf>; 2] =
            [&site.local_roots, &site.log_roots].map(|roots| roots.iter().map(to_path).collect());
        let (app_dir, log_dir) = (layout::app_dir(&container.user, id.app()), layout::container_log_dir(id));
        let work_dir = local_root.join(&app_dir).join(id.to_string());
        Workspace {
            links: Mutex::new(links),
            work_dir,
            log_dir: log_root.join(&log_dir),
            user_dirs: layout::below_each(&local_roots, layout::user_dir(&container.user)),
            app_dirs: layout::below_each(&local_roots, app_dir),
            log_dirs: layout::below_each(&log_roots, log_dir),
            log_roots,
            site,
        }
    }

    /// Blocks. Fills the folders, and gives the account that the container is to run as.
    pub(super) fn prepare(
        &self,
        container: &Container,
        links: &[Link],
        script: Script,
        tokens: &[u8],
    ) -> Result<Option<Account>, LaunchError> {
        let account = container.node.executor.account(&container.user).map_err(cannot_act_as(container))?;
        if let Some(account) = &account {
            self.give_folders(container, account).map_err(cannot_act_as(container))?;
        }
        let launch = ForLaunch {
            log_dir: from_path(&self.log_dir),
            folders: self.app_dirs.iter().chain(&self.log_dirs).map(from_path).collect(),
            folder_mode: if account.is_some() { USERS_FOLDER_MODE } else { FOLDER_MODE },
            script: script.text,
            tokens: tokens.to_vec(),
            logged_script: container.node.settings.launch.debug_info.then_some(script.without_secrets),
        };
        self.furnish(container, account.as_ref(), links, Some(launch)).map(|()| account)
    }

    /// Blocks. For a container that is running.
    pub(super) fn add_links(&self, container: &Container, links: &[Link]) -> Result<(), LaunchError> {
        let account = container.node.executor.account(&container.user).map_err(cannot_act_as(container))?;
        self.furnish(container, account.as_ref(), links, None)
    }

    /// A disk that has failed since its last check matters only if it was the one chosen.
    fn give_folders(&self, container: &Container, account: &Account) -> io::Result<()> {
        let records::Site { local_root, local_roots, log_root, log_roots, .. } = &self.site;
        let (users, apps) = (layout::user_dir(&container.user), PathBuf::from(container.id.app().to_string()));
        for (chosen, roots, folder) in [(local_root, local_roots, users), (log_root, log_roots, apps)] {
            let give = |root| container.node.executor.give(account, &to_path(root), &folder);
            give(chosen)?;
            roots.iter().filter(|root| *root != chosen).for_each(|root| _ = give(root));
        }
        Ok(())
    }

    fn furnish(
        &self,
        container: &Container,
        account: Option<&Account>,
        links: &[Link],
        launch: Option<ForLaunch>,
    ) -> Result<(), LaunchError> {
        let made = self.links.lock().clone().map(|names| Made { names, failure: None });
        let furnish = Furnish {
            work_dir: from_path(&self.work_dir),
            made,
            links: links.iter().map(Into::into).collect(),
            launch,
        };
        let Made { names, failure } =
            container.node.executor.run(account, furnish).map_err(cannot_act_as(container))?;
        *self.links.lock() = Some(names);
        failure.map_or(Ok(()), |why| Err(LaunchError::Relayed(why)))
    }

    /// Blocks. Starts the script that [`prepare`](Workspace::prepare) wrote.
    pub(super) fn start(
        &self,
        container: &Container,
        account: Option<&Account>,
        cgroup: Option<&Cgroup>,
    ) -> Result<Started, LaunchError> {
        let node = &container.node;
        // It joins its cgroup as the node's user, and so cannot leave it as another.
        let mut words = Vec::from_iter(
            cgroup.into_iter().flat_map(|cgroup| [BASH.into()].into_iter().chain(cgroup.join_command())),
        );
        if let Some(account) = account {
            words.extend(node.executor.run_as(account, &[(MARK, self.work_dir.clone().into())]));
            words.extend([BASH, "-ec", ENTER, BASH].map(Into::into));
            words.push(self.work_dir.clone().into());
            words.extend(PRELAUNCH_LOGS.map(|name| self.log_dir.join(name).into()));
        } else {
            words.push(BASH.into());
        }
        let mut command = node.launcher.command(Path::new(&words[0]));
        // Bash reads the script, so nothing executes a file that was just written.
        command.args(&words[1..]).arg(self.work_dir.join(SCRIPT)).env_clear().env(MARK, &self.work_dir);
        command.current_dir(if account.is_some() { Path::new("/") } else { &self.work_dir });
        let nowhere = || File::options().write(true).open("/dev/null").map_err(cannot("open", Path::new("/dev/null")));
        let [stdout, stderr] =
            if account.is_some() { [nowhere()?, nowhere()?] } else { open_prelaunch_logs(&self.log_dir)? };
        let started = match node.store.exit_file(container.id) {
            Some(exit_file) => {
                Gate::spawn(&command, [stdout, stderr], &self.work_dir, &exit_file).map(Started::Waiting)
            }
            None => {
                command.stdout(stdout).stderr(stderr);
                Leader::spawn(command).map(Started::Running)
            }
        };
        started.map_err(|error| LaunchError::Io { what: "cannot start a process".into(), error })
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

fn cannot_act_as(container: &Container) -> impl FnOnce(io::Error) -> LaunchError {
    move |error| LaunchError::Io { what: format!("cannot act for the user {}", container.user), error }
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> LaunchError {
    move |error| LaunchError::Io { what: format!("cannot {verb} {}", path.display()), error }
}
