//! Who may do what: the admin, queue, priority and application ACLs, as Hadoop applies them.

use std::fmt::Display;
use std::sync::Arc;

use heddle_auth::{Gate, Identity, Proof, audit};
use heddle_core::AppRecord;
use heddle_model::{Acl, PriorityAcl, QueuePolicy};
use heddle_sched::{Books, Name, QueueKey};
use heddle_wire::proto;
use heddle_wire::rpc::{RpcError, class};

use crate::apps::AppLink;
use crate::cluster::Cluster;

pub(crate) struct User {
    pub(crate) name: Name,
    /// Empty where nothing depends on them.
    pub(crate) groups: Arc<[String]>,
    pub(crate) identity: Identity,
}

/// Whom an app's owner has let in.
pub(crate) struct AppAcls {
    view: Acl,
    modify: Acl,
}

/// The queue that a name stands for, which may have yet to be made.
pub(crate) struct Destination<'a> {
    /// The queue, or the nearest above it that exists.
    pub(crate) nearest: QueueKey,
    /// Its own, or the template that it would be made from.
    pub(crate) policy: &'a QueuePolicy,
    /// The template of the queues between the two.
    between: Option<&'a QueuePolicy>,
}

impl User {
    pub(crate) fn is_in(&self, acl: &Acl) -> bool {
        acl.allows(&self.name, &self.groups)
    }

    pub(crate) fn administers(&self, books: &Books, queue: QueueKey) -> bool {
        books.lineage(queue).any(|above| self.is_in(&books.queue(above).policy.admin_acl))
    }

    pub(crate) fn is_submitter(&self, books: &Books, queue: QueueKey) -> bool {
        books.lineage(queue).any(|above| self.is_in(&books.queue(above).policy.submit_acl))
    }

    /// A queue's administrators may submit to it too.
    pub(crate) fn may_enter(&self, books: &Books, queue: &Destination) -> bool {
        let mut templates = [queue.policy].into_iter().chain(queue.between);
        self.is_submitter(books, queue.nearest)
            || self.administers(books, queue.nearest)
            || templates.any(|policy| self.is_in(&policy.submit_acl) || self.is_in(&policy.admin_acl))
    }

    /// Of the queue's entries that name the user, the one with the highest priority.
    pub(crate) fn priority_acl<'a>(&self, queue: &'a QueuePolicy) -> Option<&'a PriorityAcl> {
        queue.priority_acls.iter().filter(|entry| self.is_in(&entry.acl)).max_by_key(|entry| entry.maximum)
    }

    pub(crate) fn may_use_priority(&self, books: &Books, queue: &QueuePolicy, priority: i32) -> bool {
        let priority = priority.min(books.policy().maximum_priority);
        queue.priority_acls.is_empty() || self.priority_acl(queue).is_some_and(|entry| priority <= entry.maximum)
    }

    pub(crate) fn refused(&self, action: impl Display) -> RpcError {
        refusal(&self.identity, action)
    }
}

impl AppAcls {
    pub(crate) fn new(acls: &[proto::Acl]) -> AppAcls {
        let of = |access| {
            acls.iter().rfind(|acl| acl.access() == access).map_or(Acl::NOBODY, |acl| Acl::parse(acl.allowed()))
        };
        AppAcls { view: of(proto::Access::View), modify: of(proto::Access::Modify) }
    }
}

impl<'a> Destination<'a> {
    /// `None` if there is no such queue, and nothing above it makes queues on demand.
    pub(crate) fn find(books: &'a Books, name: &str) -> Option<Destination<'a>> {
        if let Some(nearest) = books.find_queue(name) {
            return Some(Destination { nearest, policy: &books.queue(nearest).policy, between: None });
        }
        let (nearest, missing) = nearest_queue(books, name)?;
        let own = books.queue(nearest).policy.on_demand.as_deref()?;
        let between = own.parent.as_ref().filter(|_| missing > 1);
        let maker = between.and_then(|parent| parent.on_demand.as_deref()).unwrap_or(own);
        Some(Destination { nearest, policy: &maker.leaf, between })
    }
}

impl Cluster {
    /// For the calls that `yarn.acl.enable` guards.
    pub(crate) async fn user(&self, who: &Identity) -> User {
        User { name: who.user.clone(), groups: self.gate.groups_for_acls(&who.user).await, identity: who.clone() }
    }

    /// Whether a listing has the app. It locks the books.
    pub(crate) fn lists(&self, user: &User, app: &AppLink, record: &AppRecord) -> bool {
        !self.settings.web_access.hides_apps || self.allows(user, proto::Access::View, app, record)
    }

    /// Locks the books.
    pub(crate) fn allows(&self, user: &User, access: proto::Access, app: &AppLink, record: &AppRecord) -> bool {
        let acl = if access == proto::Access::View { &app.acls.view } else { &app.acls.modify };
        if self.gate.opens_app(&user.name, &user.groups, &record.submission.user, acl) {
            return true;
        }
        let books = self.books.read();
        user.administers(&books, nearest_queue(&books, &record.queue).map_or(books.root(), |(queue, _)| queue))
    }
}

/// For the admin port, whatever the RM's role.
pub(crate) async fn check_admin(gate: &Gate, who: &Identity, method: &str) -> Result<(), RpcError> {
    check_login(gate, who, method)?;
    match gate.is_admin(&who.user).await {
        true => Ok(()),
        false => Err(refusal(who, format_args!("call {method:.64}: see yarn.admin.acl"))),
    }
}

/// Under Kerberos, a visitor of the web port who has not logged in changes nothing, whatever the ACLs allow.
pub(crate) fn check_login(gate: &Gate, who: &Identity, method: &str) -> Result<(), RpcError> {
    match gate.is_secure() && !matches!(who.proof, Proof::Kerberos | Proof::Token) {
        true => Err(refusal(who, format_args!("call {method:.64} without logging in"))),
        false => Ok(()),
    }
}

/// Every refusal is made here, and so is audited. Hadoop wraps it in a `YarnException`, and its clients look in the
/// text for the cause.
fn refusal(who: &Identity, action: impl Display) -> RpcError {
    audit::refused(who, &action);
    RpcError::yarn(format!("{}: User {} does not have permission to {action}", class::ACCESS_CONTROL, who.user))
}

/// Records how a change ended.
pub(crate) fn audit_change<T>(who: &Identity, action: &str, outcome: &Result<T, RpcError>) {
    match outcome {
        Ok(_) => audit::done(who, action),
        Err(refusal) if refusal.message.starts_with(class::ACCESS_CONTROL) => {}
        Err(error) => audit::failed(who, action, &error.message),
    }
}

/// The deepest queue on a path that exists, and how many of the path's parts are below it.
fn nearest_queue(books: &Books, path: &str) -> Option<(QueueKey, usize)> {
    let ends = path.match_indices('.').map(|(end, _)| end).chain([path.len()]);
    let (found, queue) = ends.map_while(|end| books.find_queue(&path[..end])).enumerate().last()?;
    Some((queue, path.matches('.').count() - found))
}
