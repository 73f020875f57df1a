//! What a container runs, and how its AM changes that while it runs.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::progress::{Change, FileState};
use super::workspace::{Link, Workspace, link_name};
use super::{Container, FileRequest, Launch, LaunchError};
use crate::blocking;
use crate::localize::{Lease, lease_again};
use crate::recovery::records;

/// A launch context with its files, which stay in the cache for as long as this does.
#[derive(Clone)]
pub(super) struct Version {
    pub(super) launch: Arc<Launch>,
    files: Vec<HeldFile>,
    /// Those whose copies an earlier run of the node had, and this one could not take back.
    lost: Vec<FileRequest>,
    /// Bytes fetched, bytes found, files fetched, files found and milliseconds, which MapReduce shows as counters.
    pub(super) counters: String,
}

#[derive(Clone)]
struct HeldFile {
    /// As the AM gave it.
    name: String,
    link: Link,
    lease: Arc<Lease>,
}

/// The current version, and the fetches for those to come.
pub(super) struct Versions {
    pub(super) current: Version,
    /// Whether one of the fetches is for an upgrade. It goes on through a retry.
    pub(super) is_upgrading: bool,
    fetches: JoinSet<Fetched>,
    container: Container,
    workspace: Arc<Workspace>,
}

enum Fetched {
    File { name: String, result: Result<Vec<HeldFile>, LaunchError> },
    Upgrade { result: Result<Version, LaunchError>, commit: bool },
}

impl Version {
    /// Fetches the files, and keeps their states for the AM.
    pub(super) async fn first(container: &Container, launch: Launch) -> Result<Version, LaunchError> {
        let launch = Arc::new(launch);
        let set = |file: &FileRequest, state| container.control.progress().set_file(&file.link, state);
        launch.files.iter().for_each(|file| set(file, FileState::Pending));
        Version::fetch(container, launch.clone()).await.inspect_err(|error| {
            let is_at_fault = |file: &&FileRequest| match error {
                LaunchError::Fetch(source, _) => **source == file.source,
                _ => false,
            };
            launch.files.iter().filter(is_at_fault).for_each(|file| set(file, FileState::Failed(error.to_string())));
        })
    }

    /// Blocks.
    pub(super) fn restore(container: &Container, mut record: records::Version) -> Version {
        let (mut files, mut lost) = (Vec::new(), Vec::new());
        for file in std::mem::take(&mut record.files) {
            let request = FileRequest::from(&file);
            let lease = file.copy.and_then(|copy| lease_again(container, &request.source, &copy));
            match lease.zip(link_name(&request.link).ok()) {
                Some((lease, name)) => {
                    let link = Link { name, target: lease.path.clone() };
                    files.push(HeldFile { name: request.link, link, lease: Arc::new(lease) });
                }
                None => lost.push(request),
            }
        }
        Version { counters: record.counters.clone(), launch: Arc::new(record.into()), files, lost }
    }

    pub(super) fn to_record(&self) -> records::Version {
        let held = self.files.iter().map(|file| file.lease.to_record(&file.name));
        self.launch.to_record(held.chain(self.lost.iter().map(Into::into)).collect(), self.counters.clone())
    }

    pub(super) async fn fetch_lost(&mut self, container: &Container) -> Result<(), LaunchError> {
        if !self.lost.is_empty() {
            self.files.extend(hold(container, &self.lost, &self.launch).await?);
            self.lost.clear();
        }
        Ok(())
    }

    pub(super) fn links(&self) -> Vec<Link> {
        self.files.iter().map(|file| file.link.clone()).collect()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.name.as_str()).chain(self.lost.iter().map(|file| file.link.as_str()))
    }

    pub(super) fn leases(&self) -> impl Iterator<Item = &Lease> {
        self.files.iter().map(|file| &*file.lease)
    }

    async fn fetch(container: &Container, launch: Arc<Launch>) -> Result<Version, LaunchError> {
        let begun = Instant::now();
        let files = hold(container, &launch.files, &launch).await?;
        let of = |cached: bool| files.iter().filter(move |file| file.lease.was_cached == cached);
        let bytes = |cached: bool| of(cached).map(|file| file.lease.bytes).sum::<u64>();
        let millis = begun.elapsed().as_millis();
        let counters = format!("{},{},{},{},{millis}", bytes(false), bytes(true), of(false).count(), of(true).count());
        Ok(Version { launch, files, lost: Vec::new(), counters })
    }

    /// Takes over the files of `older` whose names it does not use itself.
    fn inherit(&mut self, older: &Version) {
        let own: HashSet<_> = self.files.iter().map(|file| file.link.name.clone()).collect();
        self.files.extend(older.files.iter().filter(|file| !own.contains(&file.link.name)).cloned());
        let is_own = |file: &&FileRequest| link_name(&file.link).is_ok_and(|name| own.contains(&name));
        self.lost.extend(older.lost.iter().filter(|file| !is_own(file)).cloned());
    }
}

impl Versions {
    pub(super) fn new(container: &Container, workspace: &Arc<Workspace>, current: Version) -> Versions {
        Versions {
            current,
            is_upgrading: false,
            fetches: JoinSet::new(),
            container: container.clone(),
            workspace: workspace.clone(),
        }
    }

    /// Serves the AM until the process must be replaced, which it tells, or until the run is `over`.
    pub(super) async fn serve(&mut self, over: &CancellationToken) -> bool {
        let control = self.container.control.clone();
        loop {
            // No request is accepted once the run is over, so none can come after this round.
            let is_over = over.is_cancelled();
            let (files, change) = control.progress().take_requests();
            files.into_iter().for_each(|file| self.fetch_file(file));
            let is_replaced = change.is_some_and(|change| self.begin(change));
            if is_replaced || is_over {
                return is_replaced;
            }
            let fetched = tokio::select! {
                () = over.cancelled() => continue,
                () = control.asked.notified() => continue,
                Some(Ok(fetched)) = self.fetches.join_next() => fetched,
            };
            match fetched {
                Fetched::File { name, result } => self.add_file(&name, result).await,
                Fetched::Upgrade { result: Ok(version), commit } => {
                    self.upgrade(version, commit);
                    return true;
                }
                Fetched::Upgrade { result: Err(error), .. } => {
                    let mut progress = control.progress();
                    (self.is_upgrading, progress.is_changing) = (false, false);
                    progress.note(format!("Container aborting re-initialization: {error}"));
                    self.note(|record| (record.change, record.notes) = (None, progress.note_list()));
                }
            }
        }
    }

    /// Returns once nothing is being written for the container.
    pub(super) async fn finish(mut self) {
        self.container.control.stopping.cancel();
        while self.fetches.join_next().await.is_some() {}
    }

    /// Tells whether the change is ready. Until an upgrade has its files, the old process runs on.
    fn begin(&mut self, change: Change) -> bool {
        let note = match change {
            Change::Restart => "Container will be Restarted.",
            Change::RollBack(previous) => {
                self.current = previous;
                "Container will be Rolled-Back."
            }
            Change::Upgrade { mut launch, has_credentials, commit } => {
                if !has_credentials {
                    launch.credentials = self.current.launch.credentials.clone();
                }
                let container = self.container.clone();
                let fetch = async move { Version::fetch(&container, launch.into()).await };
                self.fetches.spawn(async move { Fetched::Upgrade { result: fetch.await, commit } });
                self.is_upgrading = true;
                return false;
            }
        };
        self.container.control.progress().note(note.to_owned());
        true
    }

    fn upgrade(&mut self, mut version: Version, commit: bool) {
        self.is_upgrading = false;
        version.inherit(&self.current);
        let previous = std::mem::replace(&mut self.current, version);
        let mut progress = self.container.control.progress();
        progress.previous = (!commit).then_some(previous);
        progress.note("Container will be Re-initialized.".to_owned());
        // The old process is about to be ended. A node that finds it so must not take that for the container's end.
        self.note(|record| {
            record.current = Some(self.current.to_record());
            record.previous = progress.previous.as_ref().map(Version::to_record);
            (record.change, record.notes) = (Some(records::Change::Restart(())), progress.note_list());
        });
    }

    fn note(&self, change: impl FnOnce(&mut records::Container)) {
        self.container.node.store.note(self.container.id, change);
    }

    fn fetch_file(&mut self, file: FileRequest) {
        let (container, launch) = (self.container.clone(), self.current.launch.clone());
        self.fetches.spawn(async move {
            let result = hold(&container, slice::from_ref(&file), &launch).await;
            Fetched::File { name: file.link, result }
        });
    }

    async fn add_file(&mut self, name: &str, result: Result<Vec<HeldFile>, LaunchError>) {
        // An upgrade may have brought the name meanwhile.
        if self.current.names().any(|own| own == name) {
            return self.note(|record| record.wanted.retain(|file| file.link != name));
        }
        let (container, workspace) = (self.container.clone(), self.workspace.clone());
        let link = move || {
            let files = result?;
            workspace
                .add_links(&container, &files.iter().map(|file| file.link.clone()).collect::<Vec<_>>())
                .map(|()| files)
        };
        let state = match blocking(link).await {
            Ok(files) => {
                self.current.files.extend(files);
                FileState::Linked
            }
            Err(error) => FileState::Failed(error.to_string()),
        };
        self.note(|record| {
            record.wanted.retain(|file| file.link != name);
            record.current = Some(self.current.to_record());
            record.site.iter_mut().for_each(|site| site.links = self.workspace.links_made());
        });
        self.container.control.progress().set_file(name, state);
    }
}

async fn hold(container: &Container, files: &[FileRequest], launch: &Launch) -> Result<Vec<HeldFile>, LaunchError> {
    let (links, leases) = container.localize(files, launch).await?;
    let held = files.iter().zip(links).zip(leases);
    Ok(held.map(|((file, link), lease)| HeldFile { name: file.link.clone(), link, lease: Arc::new(lease) }).collect())
}
