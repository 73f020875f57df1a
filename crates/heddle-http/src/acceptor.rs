//! A server's side of TLS.

use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use heddle_conf::{Problem, ServerTls};
use parking_lot::Mutex;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, SupportedCipherSuite};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tracing::{info, warn};

use crate::{keystore, provider};

pub struct Acceptor {
    settings: ServerTls,
    current: Mutex<TlsAcceptor>,
    /// When the files that were last tried had been changed.
    versions: Mutex<Vec<Option<SystemTime>>>,
}

impl Acceptor {
    /// Blocks.
    pub fn load(settings: &ServerTls) -> Result<Acceptor, Problem> {
        let versions = Mutex::new(versions(settings));
        Ok(Acceptor { current: Mutex::new(configure(settings)?), versions, settings: settings.clone() })
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let acceptor = self.current.lock().clone();
        acceptor.accept(stream).await
    }

    /// Takes up each new certificate. It never ends.
    pub async fn keep_fresh(self: Arc<Self>) {
        while let Some(interval) = self.settings.reload_interval {
            tokio::time::sleep(interval).await;
            let acceptor = self.clone();
            _ = spawn_blocking(move || acceptor.reload()).await;
        }
        std::future::pending().await
    }

    /// Blocks.
    fn reload(&self) {
        let found = versions(&self.settings);
        if std::mem::replace(&mut *self.versions.lock(), found.clone()) == found {
            return;
        }
        match configure(&self.settings) {
            Ok(fresh) => {
                *self.current.lock() = fresh;
                info!("Serving the new certificate in {}", self.settings.keystore.path.display());
            }
            Err(problem) => warn!("The old certificate stays in use: {problem}"),
        }
    }
}

fn versions(settings: &ServerTls) -> Vec<Option<SystemTime>> {
    let stores = [&settings.keystore].into_iter().chain(&settings.key_file);
    stores.map(|store| fs::metadata(&store.path).and_then(|file| file.modified()).ok()).collect()
}

fn configure(settings: &ServerTls) -> Result<TlsAcceptor, Problem> {
    let (chain, key) = keystore::identity(settings)?;
    let mut provider = provider();
    provider.cipher_suites.retain(|suite| is_allowed(settings, suite));
    let versions = if settings.allows_tls_1_2 { &[&TLS13, &TLS12][..] } else { &[&TLS13] };
    let unusable = |why| keystore::problem(&settings.keystore, format_args!("cannot be served: {why}"));
    let builder = ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(versions);
    let builder = builder.map_err(|_| unusable("the cipher lists leave no cipher that Heddle has".to_owned()))?;
    let config = builder.with_no_client_auth().with_single_cert(chain, key).map_err(|why| unusable(why.to_string()))?;
    Ok(Arc::new(config).into())
}

fn is_allowed(settings: &ServerTls, suite: &SupportedCipherSuite) -> bool {
    let name = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
    let ServerTls { included_ciphers: included, excluded_ciphers: excluded, .. } = settings;
    (included.is_empty() || included.contains(&name)) && !excluded.contains(&name)
}
