//! What a client or an AM needs to reach the RM.

use std::path::Path;
use std::time::Duration;

use crate::address::{Addresses, RM_ADMIN, RM_CLIENT, RM_SCHEDULER};
use crate::plans;
use crate::problem::{ConfError, Loaded};
use crate::reader::{Reader, SITE_FILES};
use crate::security::ClientSecurity;
use crate::web::tls::HttpSettings;

#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// Where apps are submitted.
    pub client: Addresses,
    /// Where AMs ask for containers.
    pub scheduler: Addresses,
    /// Where the REST routes are.
    pub web: Addresses,
    pub http: HttpSettings,
    pub security: ClientSecurity,
    /// Where administrators' calls go.
    pub admin: Addresses,
    /// The times of reservations are multiples of this.
    pub plan_step: Duration,
}

impl ClientSettings {
    pub fn load(folder: &Path) -> Result<Loaded<ClientSettings>, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let http = HttpSettings::read(&mut reader);
        let settings = ClientSettings {
            client: reader.dial_addresses(RM_CLIENT),
            scheduler: reader.dial_addresses(RM_SCHEDULER),
            web: reader.dial_addresses(http.scheme.rm_key()),
            http,
            security: ClientSecurity::read(&mut reader),
            admin: reader.dial_addresses(RM_ADMIN),
            plan_step: plans::step(&mut reader),
        };
        reader.finish(settings)
    }
}
