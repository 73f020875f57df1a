//! What a client or an AM needs to reach the RM.

use std::path::Path;
use std::time::Duration;

use crate::address::{Address, RM_ADMIN, RM_CLIENT, RM_SCHEDULER, RM_WEB};
use crate::problem::{ConfError, Loaded};
use crate::reader::{Reader, SITE_FILES};
use crate::{plans, unsupported};

#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// Where apps are submitted.
    pub client: Address,
    /// Where AMs ask for containers.
    pub scheduler: Address,
    /// Where the REST routes are.
    pub web: Address,
    /// Where administrators' calls go.
    pub admin: Address,
    /// The times of reservations are multiples of this.
    pub plan_step: Duration,
}

impl ClientSettings {
    pub fn load(folder: &Path) -> Result<Loaded<ClientSettings>, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        unsupported::check_client(&mut reader);
        let settings = ClientSettings {
            client: reader.dial_address(RM_CLIENT),
            scheduler: reader.dial_address(RM_SCHEDULER),
            web: reader.dial_address(RM_WEB),
            admin: reader.dial_address(RM_ADMIN),
            plan_step: plans::step(&mut reader),
        };
        reader.finish(settings)
    }
}
