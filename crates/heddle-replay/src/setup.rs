//! What one replay runs on: a folder's policy, and a cluster.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use heddle_conf::{ConfError, NodeSize, Review, SecuritySettings};
use heddle_model::{Calculator, QueuePolicy, Resource, SchedulerKind, SchedulerPolicy};

use crate::args::{Cluster, MAX_NODES};
use crate::words::{self, counted, grouped, listed, percent};
use crate::workload::{App, GPU, Size, Workload};

const USUAL_NODE: Size = Size { memory: 65_536, vcores: 32, gpus: 8 };
/// The mean load of a cluster whose size has to be guessed.
const USUAL_LOAD: f64 = 0.7;
/// The most containers that may be able to run at once. Each takes memory.
const MAX_RUNNING: u64 = 10_000_000;

pub(crate) struct Setup {
    pub(crate) folder: String,
    pub(crate) policy: Arc<SchedulerPolicy>,
    /// The users whose groups the files give.
    pub(crate) groups: BTreeMap<String, Vec<String>>,
    pub(crate) nodes: u32,
    pub(crate) node: Resource,
    /// How the number of nodes was chosen, if no flag gave it.
    pub(crate) guess: Option<String>,
    pub(crate) notes: Vec<String>,
}

impl Setup {
    /// Only the scheduler's settings must be good, so that a cluster's files can be tried before all else is ported.
    pub(crate) fn read(folder: &Path, workload: &Workload, flags: &Cluster, nodes: Option<u32>) -> Result<Setup> {
        let mut review = Review::of_folder(folder);
        let Some(policy) = review.policy.take() else { return Err(ConfError { problems: review.errors }.into()) };
        let groups = SecuritySettings::load_rights(folder).map(|rights| rights.groups.fixed).unwrap_or_default();
        let (folder, policy, notes) = (words::path(folder), Arc::new(policy), review_notes(&review));
        let mut setup = Setup { folder, policy, groups, nodes: 0, node: Resource::ZERO, guess: None, notes };
        setup.size_node(workload, flags, review.node_size);
        setup.nodes = nodes.or(workload.nodes.map(|(nodes, _)| nodes)).unwrap_or_else(|| {
            let load = percent(USUAL_LOAD);
            setup.guess = Some(format!(
                "The number of nodes is a guess: enough to be {load} busy while apps arrive. Set it with --nodes."
            ));
            setup.nodes_for(workload)
        });
        let room = setup.total().memory() / setup.policy.minimum_allocation.memory().max(1);
        ensure!(
            workload.steps().min(room as u64) <= MAX_RUNNING,
            "more than the limit of {} containers could run at once; lower --nodes or --node-memory",
            grouped(MAX_RUNNING)
        );
        setup.note_policy(workload);
        Ok(setup)
    }

    /// GPUs are dropped where the files have no such type.
    pub(crate) fn resource(&self, size: Size) -> Resource {
        let mut resource = Resource::new(size.memory, size.vcores);
        if let Some(at) = self.policy.resource_types.position(GPU) {
            resource[at] = size.gpus;
        }
        resource
    }

    pub(crate) fn total(&self) -> Resource {
        self.node * self.nodes.into()
    }

    /// The largest part of `whole` that `amount` takes, among the types that the scheduler counts.
    pub(crate) fn share(&self, amount: &Resource, whole: &Resource) -> f64 {
        let counted = if self.policy.calculator == Calculator::Memory { 1 } else { Resource::MAX_TYPES };
        (0..counted).filter(|&at| whole[at] > 0).map(|at| amount[at] as f64 / whole[at] as f64).fold(0.0, f64::max)
    }

    pub(crate) fn describe(&self) -> String {
        let kind = if self.policy.kind == SchedulerKind::Fair { "fair" } else { "capacity" };
        let preemption = match self.policy.preemption {
            None => "off",
            Some(policy) if policy.observe_only => "only observing",
            Some(_) => "on",
        };
        let gpus = self.policy.resource_types.position(GPU).map(|at| self.node[at]).filter(|&gpus| gpus > 0);
        let gpus = gpus.map(|gpus| format!(", {}", counted(gpus as u64, "GPU"))).unwrap_or_default();
        let (nodes, memory) = (counted(self.nodes.into(), "node"), words::memory(self.node.memory()));
        let cores = counted(self.node.vcores() as u64, "core");
        format!("The {kind} scheduler, with preemption {preemption}, on {nodes} of {memory}, {cores}{gpus}.")
    }

    fn size_node(&mut self, workload: &Workload, flags: &Cluster, files: Option<NodeSize>) {
        let usual = workload.nodes.map_or(USUAL_NODE, |(_, size)| size);
        let memory = flags.node_memory.map(i64::from).or(files.and_then(|size| size.memory_mib));
        let vcores = flags.node_vcores.map(i64::from).or(files.and_then(|size| size.vcores));
        self.node = files.map(|size| size.custom).unwrap_or_default()
            + Resource::new(memory.unwrap_or(usual.memory), vcores.unwrap_or(usual.vcores));
        let mut guessed = Vec::new();
        guessed.extend(memory.is_none().then(|| format!("{} (--node-memory)", words::memory(usual.memory))));
        guessed.extend(vcores.is_none().then(|| format!("{} cores (--node-vcores)", usual.vcores)));
        if let Some(at) = self.policy.resource_types.position(GPU) {
            if let Some(gpus) = flags.node_gpus {
                self.node[at] = gpus.into();
            } else if self.node[at] == 0 && workload.sizes().any(|size| size.gpus > 0) {
                self.node[at] = USUAL_NODE.gpus;
                guessed.push(format!("{} GPUs (--node-gpus)", USUAL_NODE.gpus));
            }
        }
        // The sum over all nodes must fit.
        self.node = self.node.map(|amount| amount.min(Resource::MAX_AMOUNT));
        if !guessed.is_empty() {
            self.notes.push(format!("The files do not say, so each node has {}.", guessed.join(" and ")));
        }
    }

    /// It counts the work that would be done, if nothing waited, until the last app arrives or half have ended.
    fn nodes_for(&self, workload: &Workload) -> u32 {
        let mut ends: Vec<f64> = workload.apps.iter().map(|app| self.unhindered(app, |_, _, _| ())).collect();
        ends.sort_by(f64::total_cmp);
        let last = workload.apps.last().map_or(0, |app| app.submitted);
        let window = ends[ends.len() / 2].max(last as f64).max(1.0);
        let mut work = 0.0;
        for app in &workload.apps {
            self.unhindered(app, |nodes, from, until| work += nodes * (until.min(window) - from).max(0.0));
        }
        ((work / window / USUAL_LOAD).ceil() as u32).clamp(1, MAX_NODES)
    }

    /// Tells how many nodes' worth the app would use from when until when, if it never waited. Returns its end.
    fn unhindered(&self, app: &App, mut using: impl FnMut(f64, f64, f64)) -> f64 {
        let nodes =
            |size| self.share(&self.resource(size).each_max(self.policy.minimum_allocation), &self.node).min(1.0);
        let mut end = app.submitted as f64;
        for stage in app.asks.chunk_by(|one, other| one.stage == other.stage) {
            let start = end;
            for (ask, run) in stage.iter().flat_map(|ask| ask.runs.iter().map(move |run| (ask, run))) {
                let width = run.count.min(ask.at_once).max(1) as f64;
                let until = start + run.time as f64 * run.count as f64 / width;
                using(nodes(ask.size) * width, start, until);
                end = end.max(until);
            }
        }
        end = end.max((app.submitted + app.least_time) as f64);
        app.master.into_iter().for_each(|size| using(nodes(size), app.submitted as f64, end));
        end
    }

    fn note_policy(&mut self, workload: &Workload) {
        let policy = &self.policy;
        let counts_gpus = policy.calculator == Calculator::Dominant && policy.resource_types.position(GPU).is_some();
        if !counts_gpus && workload.sizes().any(|size| size.gpus > 0) {
            self.notes.push(format!("The scheduler does not count {GPU}, so GPUs hold no task back."));
        }
        if policy.placement.needs_groups() {
            self.notes.push(
                "The placement rules use groups. A user who is not in hadoop.user.group.static.mapping.overrides is \
                 only in a group of their own name."
                    .to_owned(),
            );
        }
        let labelled = |queue: &QueuePolicy| !queue.label_shares.is_empty() || !queue.default_label.is_empty();
        if every_queue(&policy.root).into_iter().any(labelled) {
            self.notes.push("No node or ask has a label, so the queues' shares of labels play no part.".to_owned());
        }
    }
}

/// With the templates of those that are made on demand.
pub(crate) fn every_queue(top: &QueuePolicy) -> Vec<&QueuePolicy> {
    let templates = top.on_demand.iter().flat_map(|rule| [&rule.leaf].into_iter().chain(&rule.parent));
    [top].into_iter().chain(top.children.iter().chain(templates).flat_map(every_queue)).collect()
}

fn review_notes(review: &Review) -> Vec<String> {
    let mut notes = Vec::new();
    if review.files.is_empty() {
        notes.push("The folder has none of Hadoop's files, so every setting has its default.".to_owned());
    }
    for (problems, kind) in [(&review.errors, "error"), (&review.warnings, "warning")] {
        if !problems.is_empty() {
            let keys = listed(problems.iter().map(|problem| problem.key.clone().unwrap_or(problem.to_string())));
            notes.push(format!(
                "It goes on despite {} from `heddle check`: {keys}.",
                counted(problems.len() as u64, kind)
            ));
        }
    }
    notes
}
