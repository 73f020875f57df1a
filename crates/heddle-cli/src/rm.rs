//! Calls to the RM, and what to say when one fails.

use anyhow::{Result, anyhow};
use heddle_conf::ClientSettings;
use heddle_wire::protocol;
use heddle_wire::rpc::{CallError, Client, Login, class};
use prost::Message;

/// It connects to a port when that is first called.
pub struct Rm {
    pub(crate) settings: ClientSettings,
    client: Client,
    admin: Client,
}

impl Rm {
    pub fn new(settings: ClientSettings) -> Result<Rm> {
        let login = Login::User(heddle_run::user_name()?);
        let client = Client::new(settings.client.to_string(), protocol::CLIENT, login.clone());
        let admin = Client::new(settings.admin.to_string(), protocol::ADMIN, login);
        Ok(Rm { settings, client, admin })
    }

    pub(crate) async fn call<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply> {
        let outcome = self.client.call(method, request).await;
        outcome.map_err(|error| explain(error, self.client.address(), "yarn.resourcemanager.address"))
    }

    pub(crate) async fn administer<Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply> {
        let outcome = self.admin.call(method, request).await;
        outcome.map_err(|error| explain(error, self.admin.address(), "yarn.resourcemanager.admin.address"))
    }
}

fn explain(error: CallError, address: &str, key: &str) -> anyhow::Error {
    let refusal = match error {
        CallError::Remote(refusal) => refusal,
        CallError::Transport(error) => {
            return anyhow!(
                "no answer from the ResourceManager at {address}: {error}\nCheck that it is running, and that {key} names it."
            );
        }
    };
    let advice = match &*refusal.class {
        class::APP_NOT_FOUND => "\n`heddle apps --all` lists the applications that it knows.",
        class::ACCESS_CONTROL => "\nYou act as HADOOP_USER_NAME, or else as your login.",
        _ => "",
    };
    // Hadoop leaves the class of an exception that it has wrapped in the message.
    let wrapped =
        refusal.message.split_once(": ").filter(|(class, _)| class.starts_with("org.") && !class.contains(' '));
    anyhow!("{}{advice}", wrapped.map_or(refusal.message.as_str(), |(_, message)| message))
}
