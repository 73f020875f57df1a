//! What keeps containers apart. With neither cgroups nor GPUs, none of it leaves the calling task.

mod gpus;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::{CgroupSettings, NodeSettings, Problem};
use heddle_model::{ContainerId, Resource};
use tracing::warn;

use self::gpus::{GpuError, Gpus, Loan};
use crate::cgroups::{Cgroup, CgroupError, Cgroups};
use crate::executor::Executor;
use crate::{blocking, machine};

const REMOVAL_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Isolation {
    cgroups: Option<Cgroups>,
    gpus: Option<Arc<Gpus>>,
}

/// One container's part of the machine. It lasts through the container's retries and re-initializations.
pub(crate) struct Enclosure {
    pub(crate) cgroup: Option<Arc<Cgroup>>,
    /// They tell the container which GPUs are its own.
    pub(crate) variables: Vec<(&'static str, String)>,
    loan: Option<Loan>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum IsolationError {
    #[error(transparent)]
    Cgroup(#[from] CgroupError),
    #[error(transparent)]
    Gpu(#[from] GpuError),
}

impl Isolation {
    /// Adds the GPUs to what the node offers. The cgroups of `kept` stay as an earlier run left them.
    pub(crate) async fn start(
        settings: &mut NodeSettings,
        kept: BTreeSet<ContainerId>,
        executor: &Executor,
    ) -> Result<Isolation, Problem> {
        let (mut cgroups, mut gpus) = (None, None);
        if let Some(wanted) = &settings.isolation.gpus {
            let found = gpus.insert(Gpus::find(&wanted.list).await?);
            settings.size.custom[wanted.position] = found.count() as i64;
        }
        let has_gpus = gpus.as_ref().is_some_and(|gpus| gpus.count() > 0);
        if let Some(wanted) = settings.isolation.cgroups.clone() {
            let (size, executor) = (settings.size, executor.clone());
            let open = move || {
                let machine = machine::measure();
                Cgroups::open(&wanted, machine::offer(&size, machine), machine, has_gpus, &kept, executor)
            };
            cgroups = Some(blocking(open).await?);
        }
        if has_gpus && !cgroups.as_ref().is_some_and(Cgroups::can_deny_devices) {
            warn!(
                "Containers are told their GPUs, and can still open the others. Denying those takes the devices \
                 controller of cgroups v1, and {} or a limit through cgroups",
                CgroupSettings::KEY
            );
        }
        Ok(Isolation { cgroups, gpus })
    }

    /// May wait for GPUs, and can be dropped meanwhile.
    pub(crate) async fn reserve(&self, id: ContainerId, gpus: i64) -> Result<Enclosure, IsolationError> {
        let loan = match &self.gpus {
            Some(all) => Some(all.lend(gpus).await?),
            None => None,
        };
        Ok(self.enclose(id, loan))
    }

    /// What an earlier run reserved. `gpus` are from [`Enclosure::gpus`].
    pub(crate) fn reclaim(&self, id: ContainerId, gpus: &[u32]) -> Enclosure {
        self.enclose(id, self.gpus.as_ref().and_then(|all| all.reclaim(gpus)))
    }

    fn enclose(&self, id: ContainerId, loan: Option<Loan>) -> Enclosure {
        let are_denied = self.cgroups.as_ref().is_some_and(Cgroups::can_deny_devices);
        let variables = loan.iter().flat_map(|loan| loan.variables(are_denied)).collect();
        Enclosure { cgroup: self.cgroups.as_ref().map(|cgroups| Arc::new(cgroups.of(id))), variables, loan }
    }

    /// No container's task may be left.
    pub(crate) fn release(&self) {
        self.cgroups.iter().for_each(Cgroups::release);
    }
}

impl Enclosure {
    pub(crate) fn gpus(&self) -> Vec<u32> {
        self.loan.iter().flat_map(Loan::minors).collect()
    }

    /// Whatever comes of it, [`dismantle`](Enclosure::dismantle) must follow.
    pub(crate) async fn build(&self, size: Resource) -> Result<(), IsolationError> {
        let denied: Vec<u32> = self.loan.iter().flat_map(Loan::others).map(|gpu| gpu.minor).collect();
        let build = move |cgroup: &Cgroup| cgroup.create(size).and_then(|()| cgroup.deny_gpus(&denied));
        self.with_cgroup(build).await.transpose()?;
        Ok(())
    }

    /// Does work that blocks, if there is a cgroup.
    pub(crate) async fn with_cgroup<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Cgroup) -> T + Send + 'static,
    ) -> Option<T> {
        let cgroup = self.cgroup.clone()?;
        Some(blocking(move || work(&cgroup)).await)
    }

    /// The GPUs go back only when no process can be using them.
    pub(crate) async fn dismantle(self) {
        if self.remove_cgroup().await {
            return;
        }
        // A process can be stuck in a driver for any length of time, and its container's end does not wait for that.
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(REMOVAL_RETRY).await;
                if self.with_cgroup(|cgroup| cgroup.pids().is_empty()).await == Some(true) && self.remove_cgroup().await
                {
                    return;
                }
            }
        });
    }

    /// Says whether no process is left.
    async fn remove_cgroup(&self) -> bool {
        let remove = |cgroup: &Cgroup| {
            cgroup.remove();
            cgroup.pids().is_empty()
        };
        self.with_cgroup(remove).await.unwrap_or(true)
    }
}
