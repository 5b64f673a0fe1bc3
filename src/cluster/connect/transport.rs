//! Builds the HTTP client for one API server. kube's own builder has no place for our check of certificates.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt};
use kube::{Client, Config};
use rustls::ClientConfig;
use rustls::pki_types::{InvalidDnsNameError, ServerName};
use tower::{BoxError, Service, ServiceBuilder};

use super::address::{Address, BasicLogin};
use super::proxy::{ProxyError, ProxySource};
use super::tls;
use crate::cluster::web::Trust;

/// It covers the proxy's tunnel and the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error("the proxy's user or password cannot be sent")]
    ProxyLogin(#[from] http::header::InvalidHeaderValue),
    #[error("its tls-server-name is neither a host name nor an IP address")]
    ServerName(#[from] InvalidDnsNameError),
    #[error("its auth provider's command {0} failed")]
    AuthCommand(String),
    #[error(transparent)]
    Kube(kube::Error),
}

impl From<kube::Error> for TransportError {
    fn from(error: kube::Error) -> Self {
        match error {
            // Its own text has the command's output in it, and so perhaps a token.
            kube::Error::Auth(AuthError::AuthExecRun { cmd, .. }) => Self::AuthCommand(cmd),
            _ => Self::Kube(error),
        }
    }
}

/// `trust` and `proxies` take the place of the authorities and the proxy in `config`.
pub fn client(config: Config, trust: &Trust, proxies: &ProxySource) -> Result<Client, TransportError> {
    let tls = TlsSettings::new(config.clone(), trust)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    let Some(proxy) = proxies.proxy_for(&config.cluster_url)? else { return assemble(&config, tls.over(tcp)) };
    let Address { uri, login } = proxy.address;
    if proxy.url.scheme() == "socks5h" {
        let mut socks = SocksV5::new(uri, tcp);
        if let Some(BasicLogin { user, password }) = login {
            socks = socks.with_auth(user, password);
        }
        return assemble(&config, tls.over(socks));
    }
    // As for kubectl, an https proxy is checked with the cluster's TLS settings.
    let mut tunnel = Tunnel::new(uri, tls.over(tcp));
    if let Some(BasicLogin { user, password }) = login {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        tunnel = tunnel.with_auth(HeaderValue::try_from(format!("Basic {encoded}"))?);
    }
    assemble(&config, tls.over(tunnel))
}

struct TlsSettings {
    config: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl TlsSettings {
    fn new(mut cluster: Config, trust: &Trust) -> Result<Self, TransportError> {
        tls::install_provider();
        // kube loads the client certificate. The empty list keeps it from loading authorities as well.
        (cluster.root_cert, cluster.root_cert_file) = (Some(Vec::new()), None);
        let mut config = cluster.rustls_client_config()?;
        if !cluster.accept_invalid_certs {
            config.dangerous().set_certificate_verifier(Arc::new(trust.clone()));
        }
        Ok(Self { config, server_name: cluster.tls_server_name.map(ServerName::try_from).transpose()? })
    }

    /// Adds TLS to the connections of `inner` whose URL is `https`.
    fn over<C>(&self, inner: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.config.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_http1().wrap_connector(inner)
    }
}

fn assemble<C>(config: &Config, connector: C) -> Result<Client, TransportError>
where
    C: Service<Uri, Error = BoxError> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin,
    C::Future: Send,
{
    let mut connector = TimeoutConnector::new(connector);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_write_timeout(config.write_timeout);
    let pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}
