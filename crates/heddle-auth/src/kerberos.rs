//! The two sides of a Kerberos login, and the session that it leaves.
//!
//! Keys and tickets are looked up afresh for each login. So a keytab that is replaced, or a new `kinit`, takes effect
//! at once, and the library gets new tickets from a keytab when half the life of the old ones has gone.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;

use crate::gssapi::{Context, Credential, KerberosError, Mechanism, Name, Usage, c_string, failed};

/// Threads for logins to us. They only read files.
static ACCEPTING: Semaphore = Semaphore::const_new(8);
/// Threads for our own logins. They are apart, so that a silent KDC does not keep out those who have tickets.
static INITIATING: Semaphore = Semaphore::const_new(4);

/// The library has one configuration for the whole process.
static DEFAULT_REALM: OnceLock<String> = OnceLock::new();

/// A server's keys. Clones share them.
#[derive(Clone, Debug)]
pub struct Acceptor(Arc<Keys>);

/// A client's tickets. Clones share them.
#[derive(Clone, Debug)]
pub struct Initiator(Arc<Keys>);

/// A service, as a client names the one that it wants, or a server the one that it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Such as `rm/host@REALM`. Without a realm, it is in the default one.
    Principal(String),
    /// Such as `HTTP@host`, whose realm `krb5.conf` gives. To an acceptor, `HTTP` alone means any host in the keytab.
    Service(String),
}

/// A login under way. Each side gives [`Exchange::step`] the other's last token; the initiator begins with none.
pub struct Exchange {
    keys: Arc<Keys>,
    mechanism: Mechanism,
    /// `None` on the acceptor's side.
    target: Option<Target>,
    state: Option<(Credential, Context)>,
}

pub enum Step {
    /// Send the token, and give the answer to the exchange.
    Continue(Vec<u8>, Exchange),
    /// Send the token unless it is empty. The peer has proved itself.
    Done(Vec<u8>, Session),
}

/// What a login leaves. Its methods only compute.
pub struct Session {
    context: Context,
    peer: String,
}

/// Where keys or tickets are. It holds none itself.
#[derive(Debug)]
struct Keys {
    name: Option<Target>,
    usage: Usage,
    store: Vec<(&'static CStr, CString)>,
}

impl Acceptor {
    /// Fails unless the keytab has a key for `name`.
    pub async fn from_keytab(name: Target, keytab: &Path) -> Result<Acceptor, KerberosError> {
        let keys = Arc::new(Keys { name: Some(name), usage: Usage::Accept, store: vec![(c"keytab", file(keytab)?)] });
        let trial = keys.clone();
        apart(&ACCEPTING, move || trial.acquire(Mechanism::Kerberos)).await?;
        let anyone = apart(&ACCEPTING, || Name::principal("anyone")?.canonical()?.text()).await?;
        DEFAULT_REALM.get_or_init(|| anyone.split_once('@').unwrap_or_default().1.to_owned());
        Ok(Acceptor(keys))
    }

    pub fn begin(&self, mechanism: Mechanism) -> Exchange {
        Exchange { keys: self.0.clone(), mechanism, target: None, state: None }
    }
}

impl Initiator {
    /// Whatever `kinit` left, in the cache that `KRB5CCNAME` or `krb5.conf` names.
    pub fn from_ticket_cache() -> Initiator {
        Initiator(Arc::new(Keys { name: None, usage: Usage::Initiate, store: Vec::new() }))
    }

    /// The tickets stay in this process's memory. The KDC is not asked until they are needed.
    pub fn from_keytab(principal: &str, keytab: &Path) -> Result<Initiator, KerberosError> {
        let cache = c_string(format!("MEMORY:heddle-{principal}").as_bytes())?;
        let store = vec![(c"client_keytab", file(keytab)?), (c"ccache", cache)];
        let name = Some(Target::Principal(principal.to_owned()));
        Ok(Initiator(Arc::new(Keys { name, usage: Usage::Initiate, store })))
    }

    /// The same in the process's default cache, where other users of the library find them.
    pub fn into_default_cache(principal: &str, keytab: &Path) -> Result<Initiator, KerberosError> {
        let (name, store) = (Some(Target::Principal(principal.to_owned())), vec![(c"client_keytab", file(keytab)?)]);
        Ok(Initiator(Arc::new(Keys { name, usage: Usage::Initiate, store })))
    }

    /// Whose tickets these are, with the realm. It fails if there are none and none can be had.
    pub async fn principal(&self) -> Result<String, KerberosError> {
        let keys = self.0.clone();
        apart(&INITIATING, move || keys.acquire(Mechanism::Kerberos)?.name()?.text()).await
    }

    pub fn begin(&self, mechanism: Mechanism, target: Target) -> Exchange {
        Exchange { keys: self.0.clone(), mechanism, target: Some(target), state: None }
    }
}

impl Exchange {
    pub async fn step(self, token: Vec<u8>) -> Result<Step, KerberosError> {
        apart(if self.target.is_some() { &INITIATING } else { &ACCEPTING }, move || self.advance(&token)).await
    }

    fn advance(mut self, token: &[u8]) -> Result<Step, KerberosError> {
        let (credential, mut context) = match self.state.take() {
            Some(state) => state,
            None => (self.keys.acquire(self.mechanism)?, Context::empty()?),
        };
        let (token, peer) = match &self.target {
            Some(target) => {
                let name = target.import()?;
                let (token, is_done) = context.initiate(&credential, &name, self.mechanism, token)?;
                (token, is_done.then_some(name))
            }
            None => context.accept(&credential, token)?,
        };
        Ok(match peer {
            Some(peer) => Step::Done(token, Session { context, peer: peer.text()? }),
            None => Step::Continue(token, Exchange { state: Some((credential, context)), ..self }),
        })
    }
}

impl Session {
    /// To an acceptor, the client's principal with its realm. To an initiator, the target as it was named.
    pub fn peer(&self) -> &str {
        &self.peer
    }

    /// Signs a message, and may encrypt it.
    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>, KerberosError> {
        self.context.wrap(message, encrypt)
    }

    /// Messages must come once each, and in order.
    pub fn unwrap(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>, KerberosError> {
        self.context.unwrap(token, must_be_encrypted)
    }
}

impl Target {
    fn import(&self) -> Result<Name, KerberosError> {
        match self {
            Target::Principal(text) => Name::principal(text),
            Target::Service(text) => Name::service(text),
        }
    }
}

impl Keys {
    fn acquire(&self, mechanism: Mechanism) -> Result<Credential, KerberosError> {
        let name = self.name.as_ref().map_or_else(Name::empty, Target::import)?;
        Credential::acquire(&name, self.usage, mechanism, &self.store)
    }
}

/// The one that `krb5.conf` names. It is empty until there is an acceptor, and so a principal to judge.
pub(crate) fn default_realm() -> &'static str {
    DEFAULT_REALM.get().map_or("", String::as_str)
}

fn file(path: &Path) -> Result<CString, KerberosError> {
    c_string(&[b"FILE:", path.as_os_str().as_bytes()].concat())
}

/// The slot is held until the work ends, even if nobody waits for it any longer.
async fn apart<T: Send + 'static>(
    slots: &'static Semaphore,
    work: impl FnOnce() -> Result<T, KerberosError> + Send + 'static,
) -> Result<T, KerberosError> {
    let slot = slots.acquire().await;
    let thread = tokio::task::spawn_blocking(move || {
        let _slot = slot;
        work()
    });
    thread.await.map_err(|_| failed("the process is stopping"))?
}
