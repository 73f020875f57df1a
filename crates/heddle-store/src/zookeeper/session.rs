//! What the store and the election share: a session, ACLs, and the meaning of ZooKeeper's errors.

use heddle_conf::{ZkGrant, ZkLogin, ZkSettings};
use zookeeper_client::{self as zk, Acl, Acls, AuthId, Client, CreateMode, CreateOptions, Permission};

use crate::Error;

/// Tries each server once. The session lives on the caller's runtime, and ends when the client is dropped.
pub(crate) async fn connect(settings: &ZkSettings, own: Option<&ZkLogin>) -> Result<Client, Error> {
    let mut connector = Client::connector().with_session_timeout(settings.session_timeout).with_fail_eagerly();
    for login in settings.logins.iter().chain(own) {
        connector = connector.with_auth(&login.scheme, login.secret.as_bytes());
    }
    #[cfg(feature = "zookeeper-kerberos")]
    if let Some(kerberos) = &settings.kerberos {
        connector = connector.with_sasl(log_in(kerberos).await?);
    }
    connector.connect(&settings.address).await.map_err(|error| match error {
        zk::Error::NoHosts | zk::Error::Timeout => Error::Unavailable("no server answers".to_owned()),
        other => failure("logging in", other),
    })
}

/// The client shows whichever ticket the process's default cache has, so this puts the right one there.
#[cfg(feature = "zookeeper-kerberos")]
async fn log_in(kerberos: &heddle_conf::ZkKerberos) -> Result<zk::GssapiSaslOptions, Error> {
    let principal = heddle_auth::own_principal(&kerberos.principal, None).await;
    let ticket = async { heddle_auth::Initiator::into_default_cache(&principal, &kerberos.keytab)?.principal().await };
    ticket.await.map_err(|why| Error::Unavailable(format!("cannot log in as {principal}: {why}")))?;
    let options = zk::SaslOptions::gssapi().with_username(kerberos.service.clone());
    Ok(kerberos.server_host.clone().into_iter().fold(options, zk::GssapiSaslOptions::with_hostname))
}

pub(crate) fn acl(grants: &[ZkGrant]) -> Vec<Acl> {
    let rights = [
        ('r', Permission::READ),
        ('w', Permission::WRITE),
        ('c', Permission::CREATE),
        ('d', Permission::DELETE),
        ('a', Permission::ADMIN),
    ];
    let entry = |grant: &ZkGrant| {
        let given = rights.iter().filter(|(letter, _)| grant.rights.contains(*letter));
        Acl::new(given.fold(Permission::NONE, |all, (_, one)| all | *one), AuthId::new(&grant.scheme, &grant.id))
    };
    grants.iter().map(entry).collect()
}

pub(crate) fn persistent(acl: &[Acl]) -> CreateOptions<'_> {
    CreateMode::Persistent.with_acls(Acls::new(acl))
}

/// Makes a znode and those above it. One that is there needs no right to create.
pub(crate) async fn make_path(client: &Client, path: &str, acl: &[Acl]) -> Result<(), Error> {
    if client.check_stat(path).await.map_err(at(path))?.is_some() {
        return Ok(());
    }
    client.mkdir(path, &persistent(acl)).await.map_err(|error| match error {
        zk::Error::NoNode => Error::Unusable("the path at the end of its address does not exist; create it".to_owned()),
        other => failure(path, other),
    })
}

pub(crate) fn at(path: &str) -> impl Fn(zk::Error) -> Error {
    move |error| failure(path, error)
}

pub(crate) fn failure(what: &str, error: zk::Error) -> Error {
    match error {
        zk::Error::NoAuth | zk::Error::AuthFailed | zk::Error::InvalidAcl => {
            Error::Unusable(format!("{what}: {error}; check hadoop.zk.acl and hadoop.zk.auth"))
        }
        zk::Error::BadArguments(_) | zk::Error::Unimplemented => Error::Unusable(format!("{what}: {error}")),
        _ => Error::Unavailable(format!("{what}: {error}")),
    }
}

/// Says which ZooKeeper an error is about.
pub(crate) fn placed(settings: &ZkSettings, error: Error) -> Error {
    error.reword(|why| format!("{}: ZooKeeper at {}: {why}", settings.source, settings.address))
}
