//! What an errand needs to reach HDFS for an app: the app's delegation tokens, and the node's settings.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use heddle_conf::FileSettings;
use heddle_files::{Files, Location};
use heddle_model::AppId;
use heddle_wire::token::HdfsToken;
use heddle_wire::{Credentials, proto};
use parking_lot::Mutex;
use prost::Message;

const KIND: &str = HdfsToken::KIND;
/// An app has one for each NameNode that it uses.
const MAX_TOKENS: usize = 64;

/// An app's tokens for HDFS. Where two fit a NameNode, the first counts.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Tokens(pub(crate) Vec<proto::Token>);

/// The tokens that the RM has obtained in place of those that apps came with.
#[derive(Default)]
pub(crate) struct Replacements(Mutex<HashMap<AppId, Tokens>>);

/// All of [`FileSettings`] that is no secret.
#[derive(Clone, Message)]
pub(crate) struct OpenSettings {
    #[prost(string, tag = 1)]
    default_fs: String,
    #[prost(btree_map = "string, string", tag = 2)]
    hdfs: BTreeMap<String, String>,
    #[prost(uint64, tag = 3)]
    timeout_ms: u64,
    #[prost(uint64, optional, tag = 4)]
    retry_ms: Option<u64>,
}

impl Tokens {
    pub(crate) fn of(credentials: &Credentials) -> Tokens {
        Tokens(credentials.tokens().filter(|token| token.kind == KIND).take(MAX_TOKENS).cloned().collect())
    }

    /// The RM's replacements are filed by app id, and another user may have taken the id of an app that has ended.
    pub(crate) fn not_of_others(mut self, user: &str) -> Tokens {
        self.0.retain(|token| !HdfsToken::from_identifier(&token.identifier).is_ok_and(|read| read.owner != user));
        self
    }

    /// These, and those of `older` for other services.
    pub(crate) fn over(mut self, older: &Tokens) -> Tokens {
        let is_new = |token: &&proto::Token| self.0.iter().all(|own| own.service != token.service);
        let others = Vec::from_iter(older.0.iter().filter(is_new).cloned());
        self.0.extend(others);
        self.0.truncate(MAX_TOKENS);
        self
    }

    /// Blocks. A file of tokens with only the one for `at`, which is empty if none is needed there.
    pub(crate) fn file_for(&self, files: &Files, at: &Location) -> io::Result<Bytes> {
        let services = files.token_services(at)?;
        let Some(sought) = services.first() else { return Ok(Bytes::new()) };
        let fits = |token: &&proto::Token| services.iter().any(|service| service.eq_ignore_ascii_case(&token.service));
        let missing = || io::Error::other(format!("the app has no {KIND} for {}", services.join(" or ")));
        let mut file = Credentials::default();
        file.set_token(
            sought,
            proto::Token { service: sought.clone(), ..self.0.iter().find(fits).ok_or_else(missing)?.clone() },
        );
        Ok(file.to_bytes())
    }
}

/// Shows only the services.
impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|token| &token.service)).finish()
    }
}

impl Replacements {
    pub(crate) fn set(&self, all: HashMap<AppId, Tokens>) {
        *self.0.lock() = all;
    }

    /// The tokens to use in place of those in a launch's `credentials`.
    pub(crate) fn over_launch(&self, app: AppId, user: &str, credentials: &[u8]) -> Tokens {
        let own = Tokens::of(&Credentials::read(credentials).unwrap_or_default());
        self.0.lock().get(&app).cloned().unwrap_or_default().not_of_others(user).over(&own)
    }
}

impl From<&FileSettings> for OpenSettings {
    fn from(settings: &FileSettings) -> OpenSettings {
        let millis = |time: Duration| time.as_millis() as u64;
        let (default_fs, hdfs) = (settings.default_fs.clone(), settings.hdfs.clone());
        OpenSettings {
            default_fs,
            hdfs,
            timeout_ms: millis(settings.timeout),
            retry_ms: settings.retry_for.map(millis),
        }
    }
}

impl From<OpenSettings> for FileSettings {
    fn from(OpenSettings { default_fs, hdfs, timeout_ms, retry_ms }: OpenSettings) -> FileSettings {
        let (timeout, retry_for) = (Duration::from_millis(timeout_ms), retry_ms.map(Duration::from_millis));
        FileSettings { default_fs, hdfs, timeout, retry_for, ..FileSettings::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const APP: AppId = AppId { cluster: 1, number: 1 };

    /// Each is a kind, a service and a password.
    fn credentials(tokens: &[(&str, &str, &'static str)]) -> Credentials {
        let mut all = Credentials::default();
        for &(kind, service, password) in tokens {
            let token = proto::Token {
                kind: kind.into(),
                service: service.into(),
                password: password.into(),
                ..Default::default()
            };
            all.set_token(password, token);
        }
        all
    }

    /// The service and the password that the client would find.
    fn chosen(tokens: &Tokens, url: &str) -> Result<Vec<(String, Bytes)>, String> {
        let keys = [
            ("hadoop.security.authentication", "kerberos"),
            ("dfs.ha.namenodes.main", "a"),
            ("dfs.namenode.rpc-address.main.a", "localhost:1"),
        ];
        let hdfs = keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let files = Files::new(FileSettings { hdfs, ..FileSettings::default() });
        let file = tokens.file_for(&files, &files.locate(url).unwrap()).map_err(|error| error.to_string())?;
        Ok(Credentials::read(&file)
            .unwrap()
            .tokens()
            .map(|token| (token.service.clone(), token.password.clone()))
            .collect())
    }

    #[test]
    fn a_replacement_goes_only_to_its_owner() {
        // A version, the owner, no renewer or real user, and two dates.
        let token = proto::Token { identifier: Bytes::from_static(b"\0\x03ann\0\0\0\0"), ..Default::default() };
        let replacements = Replacements::default();
        replacements.set([(APP, Tokens(vec![token]))].into());
        assert_eq!(["ann", "bob"].map(|user| replacements.over_launch(APP, user, &[]).0.len()), [1, 0]);
    }

    #[test]
    fn an_errand_gets_only_its_name_nodes_token_and_the_rms_wins_until_it_is_withdrawn() {
        let launch = credentials(&[
            ("YARN_AM_RM_TOKEN", "localhost:8020", "am"),
            (KIND, "127.0.0.1:8020", "old"),
            (KIND, "ha-hdfs:main", "ha"),
        ]);
        let replacements = Replacements::default();
        let now = || replacements.over_launch(APP, "ann", &launch.to_bytes());
        let found = |service: &str, password: &'static str| Ok(vec![(service.to_owned(), Bytes::from(password))]);

        replacements.set([(APP, Tokens::of(&credentials(&[(KIND, "localhost:8020", "new")])))].into());
        assert_eq!(chosen(&now(), "hdfs://localhost/a"), found("localhost:8020", "new"));
        assert_eq!(chosen(&now(), "hdfs://main/a"), found("ha-hdfs:main", "ha"));
        replacements.set(HashMap::new());
        assert_eq!(chosen(&now(), "hdfs://localhost/a"), found("localhost:8020", "old"));
        assert_eq!(chosen(&now(), "file:/a"), Ok(Vec::new()));
        assert!(
            chosen(&now(), "hdfs://localhost:9/a").unwrap_err().contains("no HDFS_DELEGATION_TOKEN for localhost:9")
        );
    }
}
