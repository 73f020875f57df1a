//! Aggregated logs, and who may read them.

use heddle_logs::{Archive, Owner};
use heddle_model::{Acl, AppId};

use super::{Caller, Declined};

impl Caller {
    /// `None` where aggregation is off. It checks no ACL.
    pub fn archive(&self) -> Option<&Archive> {
        self.cluster.archive.as_ref()
    }

    /// For an app that the RM no longer knows, by what its uploads say of it.
    pub fn check_logs_of(&self, app: AppId, owner: &Owner) -> Result<(), Declined> {
        let (user, viewers) = (&self.user, owner.view_acl.as_deref().map_or(Acl::NOBODY, Acl::parse));
        match self.cluster.gate.opens_app(&user.name, &user.groups, &owner.user, &viewers) {
            true => Ok(()),
            false => Err(user.refused(format_args!("see the logs of {app} (VIEW_APP)")).into()),
        }
    }
}
