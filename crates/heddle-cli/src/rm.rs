//! Calls to the RM, and what to say when one fails.

use std::time::Duration;

use anyhow::{Result, anyhow};
use heddle_conf::ClientSettings;
use heddle_wire::protocol;
use heddle_wire::rpc::{CallError, RmClient, Rms, class};
use prost::Message;

/// Long enough for a failover or a restart.
const PATIENCE: Duration = Duration::from_secs(30);

/// It connects to a port when that is first called.
pub struct Rm {
    pub(crate) settings: ClientSettings,
    client: RmClient,
    admin: RmClient,
}

impl Rm {
    pub fn new(settings: ClientSettings) -> Result<Rm> {
        let client = heddle_run::rm_client(&settings, &settings.client, protocol::CLIENT, PATIENCE)?;
        let admin = heddle_run::rm_client(&settings, &settings.admin, protocol::ADMIN, PATIENCE)?;
        Ok(Rm { settings, client, admin })
    }

    /// For a caller that shows a failure, and tries again itself.
    pub(crate) fn stop_waiting(&mut self) {
        self.client.set_patience(Duration::ZERO);
    }

    pub(crate) async fn call<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply> {
        let outcome = self.client.call(method, request).await;
        outcome.map_err(|error| explain(error, self.client.rms(), &self.settings.client.source.key))
    }

    pub(crate) async fn administer<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply> {
        let outcome = self.admin.call(method, request).await;
        outcome.map_err(|error| explain(error, self.admin.rms(), &self.settings.admin.source.key))
    }
}

fn explain(error: CallError, address: &Rms, key: &str) -> anyhow::Error {
    let refusal = match error {
        CallError::Remote(refusal) => refusal,
        CallError::Kerberos(_) => return anyhow!("{error}\nRun kinit, and check yarn.resourcemanager.principal."),
        CallError::Transport(error) => {
            return anyhow!(
                "no answer from the ResourceManager at {address}: {error}\nCheck that it is running, and that {key} names it."
            );
        }
    };
    let advice = match &*refusal.class {
        class::APP_NOT_FOUND => "\n`heddle apps --all` lists the applications that it knows.",
        class::ACCESS_CONTROL => {
            "\nYou act as your Kerberos principal, or without Kerberos as HADOOP_USER_NAME or your login."
        }
        _ => "",
    };
    // Hadoop leaves the class of an exception that it has wrapped in the message.
    let wrapped =
        refusal.message.split_once(": ").filter(|(class, _)| class.starts_with("org.") && !class.contains(' '));
    anyhow!("{}{advice}", wrapped.map_or(refusal.message.as_str(), |(_, message)| message))
}
