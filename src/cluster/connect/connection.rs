//! Sends requests to one cluster under one set of credentials, and renews those when they expire or are refused.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderValue, StatusCode, Uri, header};
use jiff::Timestamp;
use kube::Client;
use kube::client::{AuthError, Body};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::config::{ConfigError, ConfigSource, Settings};
use super::credentials::{CredentialError, Credentials};
use super::transport::{self, TransportError};
use crate::api::PRODUCT;
use crate::cluster::requests::client::ConnectError;
use crate::model::{ApiError, ErrorKind};

/// Credentials that the server keeps refusing are fetched no more often than this.
const BETWEEN_RENEWALS: Duration = Duration::from_millis(300);

pub struct Connection {
    pub url: Uri,
    pub namespace: String,
    login: Arc<Mutex<Login>>,
}

struct Login {
    source: ConfigSource,
    settings: Settings,
    credentials: Credentials,
    /// By the API server that is probed; `None` is the kubeconfig's. Each has its own pool of connections.
    clients: HashMap<Option<Uri>, Client>,
    renewed: Instant,
    was_refused: bool,
    /// Why the last renewal failed. It matters only once the server refuses the old credentials.
    failure: Option<ApiError>,
}

impl Connection {
    pub async fn open(source: &ConfigSource) -> Result<Self, ConnectError> {
        let settings = source.load()?;
        let credentials = Credentials::obtain(&settings).await.map_err(ApiError::from)?;
        let (url, namespace) = (settings.config.cluster_url.clone(), settings.config.default_namespace.clone());
        let mut login = Login {
            source: source.clone(),
            settings,
            credentials,
            clients: HashMap::new(),
            renewed: Instant::now(),
            was_refused: false,
            failure: None,
        };
        login.client(None).map_err(ConfigError::from)?;
        Ok(Self { url, namespace, login: Arc::new(Mutex::new(login)) })
    }

    /// Sends a request once, to the kubeconfig's server or to `probe`.
    pub async fn send(
        &self,
        mut request: http::Request<Body>,
        probe: Option<&Uri>,
    ) -> Result<http::Response<Body>, ApiError> {
        let server = probe.unwrap_or(&self.url);
        let (client, renewed) = {
            let mut login = self.current_login().await?;
            request.headers_mut().extend(login.credentials.bearer.clone().map(|value| (header::AUTHORIZATION, value)));
            (login.client(probe).map_err(|error| no_reply(server, &error))?, login.renewed)
        };
        let response = client.send(request).await.map_err(|error| no_reply(server, &error))?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let mut login = self.login.lock().await;
            // A late answer to earlier credentials says nothing about the present ones.
            login.was_refused |= login.renewed == renewed;
            if let Some(failure) = &login.failure {
                return Err(failure.clone());
            }
        }
        Ok(response)
    }

    async fn current_login(&self) -> Result<OwnedMutexGuard<Login>, ApiError> {
        let mut login = self.login.clone().lock_owned().await;
        if !login.is_due() {
            return Ok(login);
        }
        // In a task of its own: a request that times out must not abandon a login, or a token that is not yet saved.
        let renewal = tokio::spawn(async move {
            login.renew().await;
            login
        });
        Ok(renewal.await.map_err(CredentialError::from)?)
    }
}

impl Login {
    fn is_due(&self) -> bool {
        let has_expired = self.credentials.expires.is_some_and(|end| end <= Timestamp::now());
        (self.was_refused || has_expired) && self.renewed.elapsed() >= BETWEEN_RENEWALS
    }

    async fn renew(&mut self) {
        // After a refusal, the user may have logged in again, which rewrites the kubeconfig.
        if self.was_refused
            && let Some(settings) = self.source.reload(&self.settings)
        {
            self.settings = settings;
        }
        match Credentials::obtain(&self.settings).await {
            Ok(credentials) => {
                // A certificate belongs to a connection, while a token goes with each request.
                if self.was_refused || credentials.has_certificate() {
                    self.clients.clear();
                }
                (self.credentials, self.failure) = (credentials, None);
            }
            Err(error) => (self.credentials.expires, self.failure) = (None, Some(error.into())),
        }
        (self.renewed, self.was_refused) = (Instant::now(), false);
    }

    fn client(&mut self, probe: Option<&Uri>) -> Result<Client, TransportError> {
        if let Some(client) = self.clients.get(&probe.cloned()) {
            return Ok(client.clone());
        }
        let mut config = self.settings.config.clone();
        config.auth_info = self.credentials.user.clone();
        if let Some(server) = probe {
            config.cluster_url = server.clone();
        }
        let agent = format!("{PRODUCT}/{}", env!("CARGO_PKG_VERSION"));
        config.headers.extend(HeaderValue::from_str(&agent).map(|agent| (header::USER_AGENT, agent)));
        let client = transport::client(config, &self.settings.trust, &self.settings.proxies)?;
        self.clients.insert(probe.cloned(), client.clone());
        Ok(client)
    }
}

pub fn no_reply(server: &Uri, error: &(dyn Error + 'static)) -> ApiError {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    if cause.is::<AuthError>() {
        return ApiError::new(ErrorKind::Unauthorized, "the kubeconfig's auth provider gave no token");
    }
    ApiError::new(ErrorKind::Unreachable, format!("cannot reach {server}: {cause}"))
}
