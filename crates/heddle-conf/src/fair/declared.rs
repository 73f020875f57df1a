//! What an allocation file says, before defaults and inheritance.

use std::collections::HashMap;
use std::time::Duration;

use heddle_model::{Acl, Amount, FairRule};
use roxmltree::Node;

use super::amounts::Amounts;
use super::file::File;
use super::rules;
use crate::plans::{CHOICES, PlanChange};
use crate::problem::{Source, quoted};
use crate::xml::content;

const MAX_DEPTH: usize = 32;
const MAX_QUEUES: usize = 10_000;
const POLICY_CLASSES: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.policies.";

const TOP_ELEMENTS: &[&str] = &[
    "queue",
    "user",
    "queuePlacementPolicy",
    "userMaxAppsDefault",
    "queueMaxAppsDefault",
    "queueMaxResourcesDefault",
    "queueMaxAMShareDefault",
    "defaultQueueSchedulingPolicy",
    "defaultMinSharePreemptionTimeout",
    "defaultFairSharePreemptionTimeout",
    "defaultFairSharePreemptionThreshold",
    "reservation-agent",
    "reservation-planner",
    "reservation-policy",
];
const QUEUE_ELEMENTS: &[&str] = &[
    "queue",
    "weight",
    "minResources",
    "maxResources",
    "maxChildResources",
    "maxContainerAllocation",
    "maxRunningApps",
    "maxAMShare",
    "schedulingPolicy",
    "aclSubmitApps",
    "aclAdministerApps",
    "minSharePreemptionTimeout",
    "fairSharePreemptionTimeout",
    "fairSharePreemptionThreshold",
    "allowPreemptionFrom",
    "reservation",
    "aclSubmitReservations",
    "aclAdministerReservations",
    "aclListReservations",
];

#[derive(Default)]
pub(super) struct Allocations {
    pub(super) root: Queue,
    /// For every queue that is silent. The preemption settings are for the root alone, and the rest inherit them.
    pub(super) defaults: Queue,
    pub(super) user_apps: HashMap<String, usize>,
    pub(super) default_user_apps: Option<usize>,
    pub(super) rules: Option<Vec<FairRule>>,
    /// What the classes that it names do to every plan.
    pub(super) plan_changes: Vec<PlanChange>,
}

/// Elements with the same path add to one queue, and the last value wins.
#[derive(Default)]
pub(super) struct Queue {
    pub(super) name: String,
    /// `None` for a root that the file only implies.
    pub(super) source: Option<Source>,
    pub(super) children: Vec<Queue>,
    positions: HashMap<String, usize>,
    pub(super) is_parent: bool,
    pub(super) weight: Option<f32>,
    pub(super) minimum: Option<Amounts>,
    pub(super) maximum: Option<Amounts>,
    pub(super) child_maximum: Option<Amounts>,
    pub(super) largest_container: Option<Amounts>,
    pub(super) parallel_apps: Option<usize>,
    pub(super) am_share: Option<Option<f32>>,
    pub(super) policy: Option<Policy>,
    pub(super) submit_acl: Option<Acl>,
    pub(super) admin_acl: Option<Acl>,
    pub(super) minimum_share_timeout: Option<Option<Duration>>,
    pub(super) fair_share_timeout: Option<Option<Duration>>,
    pub(super) fair_share_threshold: Option<f32>,
    pub(super) protected: bool,
    pub(super) is_reservable: bool,
    /// Who may submit, administer and list reservations.
    pub(super) reservation_acls: [Option<Acl>; 3],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Policy {
    #[default]
    Fair,
    Drf,
    Fifo,
}

impl Allocations {
    pub(super) fn read(file: &mut File, top: Node) -> Allocations {
        let mut all = Allocations::default();
        if !top.has_tag_name("allocations") {
            file.error(top, "an allocation file's outer element must be <allocations>");
            return all;
        }
        let queues = top.children().filter(is_queue).count();
        let mut older_timeout = None;
        for element in top.children().filter(Node::is_element) {
            let defaults = &mut all.defaults;
            match element.tag_name().name() {
                "queue" | "pool" if element.attribute("name").is_some_and(|name| name.eq_ignore_ascii_case("root")) => {
                    if queues > 1 {
                        file.error(element, "no queue can stand beside root; move the others inside it");
                    }
                    all.root.read(file, element, 0);
                }
                "queue" | "pool" => all.root.read_child(file, element, 1),
                "user" => all.read_user(file, element),
                "queuePlacementPolicy" => all.rules = rules::from_element(file, element),
                "userMaxAppsDefault" => all.default_user_apps = file.count(element),
                "queueMaxAppsDefault" => defaults.parallel_apps = file.count(element),
                "queueMaxResourcesDefault" => defaults.maximum = file.amounts(element),
                "queueMaxAMShareDefault" => defaults.am_share = file.am_share(element),
                "defaultQueueSchedulingPolicy" | "defaultQueueSchedulingMode" => {
                    defaults.policy = policy(file, element);
                    if defaults.policy.take_if(|policy| *policy == Policy::Fifo).is_some() {
                        file.error(element, "fifo cannot be the default; use fair or drf, and set fifo on each leaf");
                    }
                }
                "defaultMinSharePreemptionTimeout" => defaults.minimum_share_timeout = file.timeout(element),
                "defaultFairSharePreemptionTimeout" => defaults.fair_share_timeout = file.timeout(element),
                "fairSharePreemptionTimeout" => older_timeout = file.timeout(element),
                "defaultFairSharePreemptionThreshold" => defaults.fair_share_threshold = file.number(element),
                name => match CHOICES.iter().find(|choice| choice.setting == name) {
                    Some(choice) => {
                        all.plan_changes.extend(file.parsed(element, &choice.expected(), |text| choice.parse(text)))
                    }
                    None => file.unknown(element, TOP_ELEMENTS),
                },
            }
        }
        all.defaults.fair_share_timeout = all.defaults.fair_share_timeout.or(older_timeout);
        all
    }

    fn read_user(&mut self, file: &mut File, user: Node) {
        let name = user.attribute("name").unwrap_or_default();
        if name.is_empty() {
            file.warn(user, r#"applies to nobody; give it a name="...""#);
        }
        for element in user.children().filter(Node::is_element) {
            match element.tag_name().name() {
                "maxRunningApps" => self.user_apps.extend(file.count(element).map(|count| (name.to_owned(), count))),
                _ => file.unknown(element, &["maxRunningApps"]),
            }
        }
    }
}

impl Queue {
    fn read_child(&mut self, file: &mut File, element: Node, depth: usize) {
        let name = element.attribute("name").unwrap_or_default().trim();
        file.queues += 1;
        if file.queues > MAX_QUEUES || depth > MAX_DEPTH {
            if file.queues <= MAX_QUEUES + 1 {
                let limits = format!("{MAX_QUEUES} queues, or of {MAX_DEPTH} levels below root");
                file.error(element, format!("this passes the limit of {limits}"));
            }
            return;
        }
        if name.is_empty() {
            file.error(element, r#"has no name; give it a name="...""#);
        } else if name.contains('.') {
            file.error(element, format!("the name {} has a dot; put one <queue> inside another", quoted(name)));
        }
        let position = *self.positions.entry(name.to_owned()).or_insert(self.children.len());
        if position == self.children.len() {
            self.children.push(Queue { name: name.to_owned(), ..Queue::default() });
        } else if !name.is_empty() {
            file.warn(element, format!("{} is declared again, so its settings are merged", quoted(name)));
        }
        self.children[position].read(file, element, depth);
    }

    fn read(&mut self, file: &mut File, queue: Node, depth: usize) {
        let is_parent = queue.attribute("type") == Some("parent") || queue.children().any(|child| is_queue(&child));
        self.is_parent |= is_parent;
        self.source = Some(file.source(queue));
        for element in queue.children().filter(Node::is_element) {
            match element.tag_name().name() {
                "queue" | "pool" => self.read_child(file, element, depth + 1),
                "maxAMShare" | "reservation" if is_parent => {
                    file.error(element, "is for leaves, and this queue is a parent; move it to the leaves");
                }
                "weight" => self.weight = file.number(element),
                "minResources" => self.minimum = absolute(file, element),
                "maxResources" => self.maximum = file.amounts(element),
                "maxChildResources" => self.child_maximum = file.amounts(element),
                "maxContainerAllocation" => self.largest_container = absolute(file, element),
                "maxRunningApps" => self.parallel_apps = file.count(element),
                "maxAMShare" => self.am_share = file.am_share(element),
                "schedulingPolicy" | "schedulingMode" => self.policy = policy(file, element),
                "aclSubmitApps" => self.submit_acl = file.acl(element),
                "aclAdministerApps" => self.admin_acl = file.acl(element),
                "minSharePreemptionTimeout" => self.minimum_share_timeout = file.timeout(element),
                "fairSharePreemptionTimeout" => self.fair_share_timeout = file.timeout(element),
                "fairSharePreemptionThreshold" => self.fair_share_threshold = file.number(element),
                "allowPreemptionFrom" => self.protected |= !is_true(file, element, &content(element)),
                "reservation" => self.is_reservable = true,
                "aclSubmitReservations" => self.reservation_acls[0] = file.acl(element),
                "aclAdministerReservations" => self.reservation_acls[1] = file.acl(element),
                "aclListReservations" => self.reservation_acls[2] = file.acl(element),
                _ => file.unknown(element, QUEUE_ELEMENTS),
            }
        }
    }
}

/// Java takes every other word for false.
pub(super) fn is_true(file: &mut File, element: Node, text: &str) -> bool {
    text.trim().to_lowercase().parse().unwrap_or_else(|_| {
        file.warn(element, format!("{} counts as false; write true or false", quoted(text.trim())));
        false
    })
}

fn is_queue(node: &Node) -> bool {
    matches!(node.tag_name().name(), "queue" | "pool")
}

fn policy(file: &mut File, element: Node) -> Option<Policy> {
    file.parsed(element, "fair, drf or fifo", |text| match (&*text.to_lowercase(), text.strip_prefix(POLICY_CLASSES)) {
        ("fair", _) | (_, Some("FairSharePolicy")) => Some(Policy::Fair),
        ("drf", _) | (_, Some("DominantResourceFairnessPolicy")) => Some(Policy::Drf),
        ("fifo", _) | (_, Some("FifoPolicy")) => Some(Policy::Fifo),
        _ => None,
    })
}

fn absolute(file: &mut File, element: Node) -> Option<Amounts> {
    let amounts = file.amounts(element)?;
    if amounts.iter().any(|amount| matches!(amount, Some(Amount::OfCluster(_)))) {
        file.warn(element, "is ignored, as in Hadoop, because it is a percentage; write an amount");
        return None;
    }
    Some(amounts)
}
