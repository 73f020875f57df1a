//! The ResourceManager's settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_model::{QueuePolicy, SchedulerKind, SchedulerPolicy};

use crate::address::{Address, RM_ADMIN, RM_CLIENT, RM_SCHEDULER, RM_TRACKER};
use crate::aggregation::Aggregation;
use crate::files::FileSettings;
use crate::ha::{HaSettings, Reading};
use crate::hosts::{self, HostLists};
use crate::problem::{ConfError, Loaded};
use crate::proxy::ProxySettings;
use crate::racks::{self, RackTable};
use crate::reader::{Reader, SITE_FILES};
use crate::resources::TYPES_FILE;
use crate::security::SecuritySettings;
use crate::security::tokens::{DelegationSettings, RenewalSettings};
use crate::store::{SharedFolder, StoreKind, StoreSettings};
use crate::web::WebAccess;
use crate::{bandwidth, capacity, networks, plans, scheduler, unsupported};

const HEARTBEAT: &str = "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms";
const NM_EXPIRY: &str = "yarn.nm.liveness-monitor.expiry-interval-ms";
const AM_EXPIRY: &str = "yarn.am.liveness-monitor.expiry-interval-ms";
const ALLOCATION_EXPIRY: &str = "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms";
const SETTLING: &str = "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms";
const DECOMMISSION: &str = "yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs";
const LABELS: &str = "yarn.node-labels.enabled";
const JAVA_INT_MAX: u32 = i32::MAX as u32;

#[derive(Clone, Debug)]
pub struct RmSettings {
    /// This and the next three are the addresses to bind.
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
    /// The address that goes in tracking URLs. It is never a wildcard.
    pub web: Address,
    /// The web address to bind.
    pub web_listen: Address,
    /// `None` for a lone RM. Otherwise the addresses above are those of this RM's id.
    pub ha: Option<HaSettings>,
    /// `None` where nothing outlives the RM.
    pub store: Option<StoreSettings>,
    /// This and the next are in Hadoop's file format.
    pub label_store: SharedFolder,
    pub attribute_store: SharedFolder,
    /// How to reach those two.
    pub files: FileSettings,
    pub proxy: ProxySettings,
    pub web_access: WebAccess,
    /// `None` where log aggregation is off.
    pub aggregation: Option<Aggregation>,
    pub heartbeat_interval: Duration,
    /// How long a node may be silent before it is lost.
    pub nm_expiry: Duration,
    /// How long an AM may be silent before its attempt fails.
    pub am_expiry: Duration,
    /// How long a granted container may go unlaunched.
    pub allocation_expiry: Duration,
    /// How long after start-up the largest node begins to cap containers.
    pub settling_time: Duration,
    /// For an app that names no number of attempts.
    pub am_max_attempts: u32,
    /// The most attempts that an app may ask for.
    pub am_global_max_attempts: u32,
    /// `None` where AM blacklisting is off. Otherwise, the share of the nodes at which an app's list is ignored.
    pub am_blacklist_threshold: Option<f32>,
    /// How many AMs may be launched or stopped at once.
    pub am_launcher_concurrency: usize,
    pub max_completed_apps: usize,
    /// How long the keys of Hadoop's RM would be.
    pub hadoop_key_bytes: usize,
    pub am_token_key_roll: Duration,
    pub nm_token_key_roll: Duration,
    pub container_token_key_roll: Duration,
    /// The largest RPC request.
    pub max_frame_bytes: usize,
    pub max_app_tags: usize,
    pub max_app_tag_length: usize,
    /// The most that is kept of an attempt's diagnostics.
    pub max_diagnostics_chars: usize,
    pub reservations_enabled: bool,
    pub reservation_acls_enabled: bool,
    /// The ops a second that one user's reports may take, and again their listings.
    pub user_read_ops: u32,
    /// To the client port.
    pub connections_per_user: usize,
    pub security: SecuritySettings,
    pub delegation: DelegationSettings,
    /// `None` without Kerberos.
    pub renewal: Option<RenewalSettings>,
    pub labels_enabled: bool,
    pub constraint_handler: ConstraintHandler,
    pub racks: RackTable,
    /// Prints the rack of each host that it is given. Where there is one, `racks` is empty.
    pub rack_script: Option<PathBuf>,
    pub hosts: HostLists,
    /// How long a graceful decommissioning may take, unless it names a time. `None` is for ever.
    pub decommission_timeout: Option<Duration>,
    /// The fair scheduler's file, where that is the scheduler. It need not exist.
    pub allocation_file: Option<PathBuf>,
    pub policy: SchedulerPolicy,
}

/// What becomes of asks that have placement constraints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ConstraintHandler {
    /// The call fails.
    #[default]
    Disabled,
    /// They wait until they can be placed.
    Scheduler,
    /// Those that cannot be placed are rejected.
    Processor,
}

impl RmSettings {
    pub fn load(folder: &Path) -> Result<Loaded<RmSettings>, ConfError> {
        let mut reader = RmSettings::open(folder)?;
        let settings = RmSettings::read(&mut reader, Reading::AsRm);
        reader.finish(settings)
    }

    pub(crate) fn open(folder: &Path) -> Result<Reader, ConfError> {
        let mut reader = Reader::open(folder, &[SITE_FILES, &[TYPES_FILE]].concat())?;
        match scheduler::kind(&mut reader) {
            SchedulerKind::Capacity => Reader::open(folder, &[SITE_FILES, &[TYPES_FILE, capacity::FILE]].concat()),
            SchedulerKind::Fair => Ok(reader),
        }
    }

    /// Most keys have an entry in `defaults`, so they come back empty only after an error.
    pub(crate) fn read(reader: &mut Reader, reading: Reading) -> RmSettings {
        unsupported::check_rm(reader);
        let (heartbeat_interval, nm_expiry) = (reader.millis(HEARTBEAT), reader.millis(NM_EXPIRY));
        if let (Some(heartbeat), Some(expiry)) = (heartbeat_interval, nm_expiry)
            && expiry < heartbeat
        {
            let key = if reader.is_set(NM_EXPIRY) { NM_EXPIRY } else { HEARTBEAT };
            reader.error(key, format!("nodes would expire between heartbeats; keep {NM_EXPIRY} above {HEARTBEAT}"));
        }
        let heartbeat_interval = heartbeat_interval.unwrap_or_default();
        let am_max_attempts = reader.integer("yarn.resourcemanager.am.max-attempts", 1..=JAVA_INT_MAX).unwrap_or(1);
        let ha = HaSettings::read(reader, reading);
        let id = ha.as_ref().map(|ha| ha.id.as_str());
        let (security, web_access) = (SecuritySettings::of_rm(reader, id), WebAccess::read(reader, "resourcemanager"));
        let (web, acls_enabled) = (web_access.http.scheme.rm_key(), security.rules.acls_enabled);
        let settings = RmSettings {
            client: reader.listen_address_of(RM_CLIENT, id),
            scheduler: reader.listen_address_of(RM_SCHEDULER, id),
            tracker: reader.listen_address_of(RM_TRACKER, id),
            admin: reader.listen_address_of(RM_ADMIN, id),
            web: reader.public_address_of(web, id),
            web_listen: reader.listen_address_of(web, id),
            ha,
            store: StoreSettings::read(reader),
            label_store: SharedFolder::of_labels(reader),
            attribute_store: SharedFolder::of_attributes(reader),
            files: FileSettings::read(reader),
            proxy: ProxySettings::read(reader),
            web_access,
            aggregation: Aggregation::read(reader),
            heartbeat_interval,
            nm_expiry: nm_expiry.unwrap_or_default(),
            am_expiry: reader.millis(AM_EXPIRY).unwrap_or_default(),
            allocation_expiry: reader.millis(ALLOCATION_EXPIRY).unwrap_or_default(),
            settling_time: Duration::from_millis(
                reader.integer(SETTLING, 0..=u64::from(JAVA_INT_MAX)).unwrap_or(10_000),
            ),
            am_max_attempts,
            am_global_max_attempts: reader
                .integer("yarn.resourcemanager.am.global.max-attempts", 1..=JAVA_INT_MAX)
                .unwrap_or(am_max_attempts),
            am_blacklist_threshold: am_blacklist_threshold(reader),
            am_launcher_concurrency: count(reader, "yarn.resourcemanager.amlauncher.thread-count", 1),
            max_completed_apps: count(reader, "yarn.resourcemanager.max-completed-applications", 0),
            hadoop_key_bytes: reader.integer("hadoop.security.secret-manager.key-length", 64..=512).unwrap_or(64) / 8,
            am_token_key_roll: key_roll(reader, "am-rm-tokens"),
            nm_token_key_roll: key_roll(reader, "nm-tokens"),
            container_token_key_roll: key_roll(reader, "container-tokens"),
            max_frame_bytes: count(reader, "ipc.maximum.data.length", 1),
            max_app_tags: count(reader, "yarn.resourcemanager.application.max-tags", 0),
            max_app_tag_length: count(reader, "yarn.resourcemanager.application.max-tag.length", 0),
            max_diagnostics_chars: count(reader, "yarn.app.attempt.diagnostics.limit.kc", 1).saturating_mul(1024),
            reservations_enabled: reader.boolean(plans::ENABLE).unwrap_or(false),
            reservation_acls_enabled: reader.boolean("yarn.acl.reservation-enable").unwrap_or(false) && acls_enabled,
            user_read_ops: reader.integer("heddle.bandwidth.reads", 1..=bandwidth::MOST_OPS).unwrap_or(10_000),
            connections_per_user: reader.integer("heddle.limits.connections-per-user", 1..=1_000_000).unwrap_or(10_000),
            delegation: DelegationSettings::read(reader),
            renewal: security.rules.kerberos.is_some().then(|| RenewalSettings::read(reader)),
            security,
            labels_enabled: reader.boolean(LABELS).unwrap_or(false),
            constraint_handler: constraint_handler(reader),
            racks: RackTable::read(reader),
            rack_script: racks::script(reader),
            hosts: HostLists::read(reader),
            decommission_timeout: hosts::timeout(reader.integer(DECOMMISSION, i32::MIN..=i32::MAX).unwrap_or(3600)),
            allocation_file: (scheduler::kind(reader) == SchedulerKind::Fair)
                .then(|| scheduler::allocation_file(reader)),
            policy: scheduler::read(reader, heartbeat_interval),
        };
        settings.refuse_shared_ports(reader);
        settings.warn_of_gaps(reader);
        if !settings.labels_enabled && has_default_label(&settings.policy.root) {
            reader.warn(LABELS, "is off, so apps in a queue that has a default label get no nodes; set it to true");
        }
        settings
    }

    /// Says who can run code on the nodes, if that is anyone beyond this machine who has not logged in.
    pub fn exposure(&self) -> Option<String> {
        networks::exposure(&self.security.rules, [&self.client, &self.tracker, &self.web_listen])
    }

    fn warn_of_gaps(&self, reader: &mut Reader) {
        SecuritySettings::warn_of(reader, self.exposure());
        if let Some(StoreKind::ZooKeeper(store)) = self.store.as_ref().map(|store| &store.kind)
            && self.security.rules.kerberos.is_some()
            && store.zookeeper.acl.iter().any(|grant| grant.scheme == "world" && grant.rights.contains(['r', 'w']))
        {
            let advice = "set it to sasl:NAME:rwcda, or to a digest: entry with hadoop.zk.auth";
            reader.warn(
                "hadoop.zk.acl",
                format!("lets anyone at ZooKeeper have users' tokens and the RM's keys; {advice}"),
            );
        }
    }

    fn refuse_shared_ports(&self, reader: &mut Reader) {
        let all = [&self.client, &self.scheduler, &self.tracker, &self.admin, &self.web_listen];
        for (index, one) in all.iter().enumerate().filter(|(_, one)| one.port != 0) {
            let overlaps = |other: &Address| one.host == other.host || one.is_wildcard() || other.is_wildcard();
            if let Some(other) = all[..index].iter().find(|other| one.port == other.port && overlaps(other)) {
                let (blamed, rest) = if one.source.origin.is_some() { (one, other) } else { (other, one) };
                let message = format!("port {} is also that of {}; change one", one.port, rest.source.key);
                reader.add_error(blamed.source.problem(message));
            }
        }
    }
}

fn has_default_label(queue: &QueuePolicy) -> bool {
    !queue.default_label.is_empty() || queue.children.iter().any(has_default_label)
}

fn count(reader: &mut Reader, key: &str, least: usize) -> usize {
    reader.integer(key, least..=JAVA_INT_MAX as usize).unwrap_or(least)
}

fn constraint_handler(reader: &mut Reader) -> ConstraintHandler {
    let parse = |text: &str| match text {
        "disabled" => Some(ConstraintHandler::Disabled),
        "scheduler" => Some(ConstraintHandler::Scheduler),
        "placement-processor" => Some(ConstraintHandler::Processor),
        _ => None,
    };
    let expected = "disabled, scheduler or placement-processor";
    reader.parsed("yarn.resourcemanager.placement-constraints.handler", expected, parse).unwrap_or_default()
}

fn key_roll(reader: &mut Reader, tokens: &str) -> Duration {
    reader.seconds(&format!("yarn.resourcemanager.{tokens}.master-key-rolling-interval-secs")).unwrap_or_default()
}

fn am_blacklist_threshold(reader: &mut Reader) -> Option<f32> {
    let threshold = reader.float("yarn.resourcemanager.am-scheduling.node-blacklisting-disable-threshold", 0.0..=1.0);
    let enabled = reader.boolean("yarn.resourcemanager.am-scheduling.node-blacklisting-enabled")?;
    enabled.then_some(threshold.unwrap_or(0.2))
}
