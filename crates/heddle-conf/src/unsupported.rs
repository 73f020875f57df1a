//! Values that ask for something Heddle lacks.
//!
//! Start-up stops where going on would leave a cluster less protected than its files say, or would mislead in some
//! other way. Anything else is a warning.

use crate::problem::quoted;
use crate::reader::Reader;

use Trigger::{OtherThan, Set, True};

/// A key, when it asks for too much, and what it then asks for.
pub(crate) struct Feature(pub(crate) &'static str, pub(crate) Trigger, pub(crate) &'static str);

pub(crate) enum Trigger {
    True,
    /// Any value that is not blank.
    Set,
    /// Any value but these, in any letter case. The first is the one to suggest.
    OtherThan(&'static [&'static str]),
}

const REFUSED_BY_DAEMONS: &[Feature] = &[
    Feature("hadoop.http.authentication.type", OtherThan(&["simple", "kerberos"]), "another kind of web login"),
    Feature("hadoop.ssl.require.client.cert", True, "clients' certificates"),
    Feature(
        "hadoop.security.impersonation.provider.class",
        OtherThan(&["org.apache.hadoop.security.authorize.DefaultImpersonationProvider"]),
        "proxy users judged by a Java class",
    ),
    Feature(
        "yarn.authorization-provider",
        OtherThan(&["org.apache.hadoop.yarn.security.ConfiguredYarnAuthorizer"]),
        "ACLs judged by a Java class",
    ),
    Feature("hadoop.security.saslproperties.resolver.class", Set, "RPC protection chosen by a Java class"),
    Feature(
        "hadoop.security.secret-manager.key-generator.algorithm",
        OtherThan(&["HmacSHA1"]),
        "another token algorithm",
    ),
    Feature("hadoop.security.sasl.mechanism", OtherThan(&["DIGEST-MD5"]), "another SASL mechanism"),
];

const REFUSED_BY_RM: &[Feature] = &[
    Feature("yarn.scheduler.configuration.store.class", OtherThan(&["file"]), "queues kept outside their file"),
    Feature(
        "yarn.resourcemanager.configuration.provider-class",
        OtherThan(&["org.apache.hadoop.yarn.LocalConfigurationProvider"]),
        "configuration kept on another file system",
    ),
    Feature("yarn.resourcemanager.application-https.policy", OtherThan(&["NONE"]), "HTTPS to AMs"),
    Feature("yarn.resourcemanager.resource-tracker.nm.ip-hostname-check", True, "checking nodes' names"),
];

const IGNORED_BY_RM: &[Feature] = &[
    Feature("yarn.resourcemanager.reservation-system.class", Set, "a reservation system in Java"),
    Feature("yarn.resourcemanager.reservation-system.plan.follower", Set, "a plan follower in Java"),
    Feature("yarn.resourcemanager.opportunistic-container-allocation.enabled", True, "opportunistic containers"),
    Feature("yarn.resourcemanager.resource-profiles.enabled", True, "resource profiles"),
    Feature("yarn.resourcemanager.submission-preprocessor.enabled", True, "rewriting submissions"),
    Feature("yarn.scheduler.capacity.workflow-priority-mappings", Set, "priorities by workflow"),
    Feature("yarn.scheduler.capacity.lazy-preemption-enabled", True, "kills put off until the space is needed"),
    Feature(
        "yarn.resourcemanager.monitor.capacity.preemption.preemption-to-balance-queue-after-satisfied.enabled",
        True,
        "preemption between queues that have their guarantees",
    ),
    Feature(
        "yarn.scheduler.capacity.ordering-policy.priority-utilization.underutilized-preemption.enabled",
        True,
        "preemption by the priority of queues",
    ),
    Feature(
        "hadoop.security.group.mapping",
        OtherThan(&[
            "org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback",
            "org.apache.hadoop.security.JniBasedUnixGroupsMapping",
            "org.apache.hadoop.security.ShellBasedUnixGroupsMapping",
        ]),
        "groups from somewhere other than the operating system",
    ),
    Feature("yarn.timeline-service.enabled", True, "the timeline service"),
    Feature("yarn.federation.enabled", True, "Hadoop's own federation"),
    Feature("yarn.web-proxy.address", Set, "a tracking proxy apart from the RM"),
    Feature("yarn.system-metrics-publisher.enabled", True, "the timeline service"),
    Feature("yarn.scheduler.include-port-in-node-name", True, "asks that name a node's port"),
    Feature("yarn.resourcemanager.nodemanager.minimum.version", OtherThan(&["NONE"]), "a minimum version for NMs"),
];

/// What every daemon refuses.
pub(crate) fn check_daemon(reader: &mut Reader) {
    refuse(reader, REFUSED_BY_DAEMONS);
}

pub(crate) fn check_rm(reader: &mut Reader) {
    check_daemon(reader);
    refuse(reader, REFUSED_BY_RM);
    warn(reader, IGNORED_BY_RM);
}

pub(crate) fn refuse(reader: &mut Reader, features: &[Feature]) {
    for Feature(key, trigger, what) in features {
        if let Some(value) = trigger.fired(reader, key) {
            let remedy = match trigger {
                True => "set it to false".to_owned(),
                Set => "remove it".to_owned(),
                OtherThan(allowed) => format!("set it to {}", allowed[0]),
            };
            reader.error(key, format!("{value} asks for {what}, which Heddle does not have; to run without, {remedy}"));
        }
    }
}

pub(crate) fn warn(reader: &mut Reader, features: &[Feature]) {
    for Feature(key, trigger, what) in features {
        if let Some(value) = trigger.fired(reader, key) {
            reader.warn(key, format!("is ignored: {value} asks for {what}, which Heddle does not have"));
        }
    }
}

impl Trigger {
    /// The value, in quotes, if it asks for the feature.
    fn fired(&self, reader: &mut Reader, key: &str) -> Option<String> {
        let value = reader.text(key).filter(|value| !value.is_empty())?;
        let fired = match self {
            True => reader.boolean(key)?,
            Set => true,
            OtherThan(allowed) => !allowed.iter().any(|allowed| allowed.eq_ignore_ascii_case(&value)),
        };
        fired.then(|| quoted(&value))
    }
}
