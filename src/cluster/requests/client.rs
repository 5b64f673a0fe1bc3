//! Time limits, retries and pacing, under one `send`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderValue, Method, Uri, header};
use http_body_util::LengthLimitError;
use jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use serde::Deserialize;
use tokio::time::{Interval, MissedTickBehavior, interval, timeout};

use super::pace::Pace;
use super::request::Request;
use super::{body, retry};
use crate::cluster::connect::config::{ConfigError, ConfigSource};
use crate::cluster::connect::connection::{Connection, no_reply};
use crate::model::server::ServerVersion;
use crate::model::{ApiError, ErrorKind, duration};

/// The time limit is short until a cluster has answered once, as silence most likely means a wrong address.
const FIRST_CONTACT: Duration = Duration::from_secs(4);

/// A request that takes longer gives up its slot, or one resource behind a dead webhook would starve all others.
const STUCK: Duration = Duration::from_secs(3);
/// Sooner for a read, as the slots are there to spare the server our writes.
const READ_STUCK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub qps: u32,
    pub concurrency: usize,
    pub request_timeout: Duration,
    pub retry_for: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Api(#[from] ApiError),
}

pub struct Response {
    pub body: Bytes,
}

impl Response {
    pub fn parse<'a, T>(&'a self, parse: impl FnOnce(&'a [u8]) -> serde_json::Result<T>) -> Result<T, ApiError> {
        parse(&self.body).map_err(garbled)
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, ApiError> {
        self.parse(serde_json::from_slice)
    }
}

/// The error gives only the position, as serde's own message would quote the unexpected value.
pub fn garbled(error: serde_json::Error) -> ApiError {
    let place = format!("line {}, column {}", error.line(), error.column());
    ApiError::new(
        ErrorKind::Garbled,
        format!("the reply is not the JSON that was expected, or is nested over 128 levels deep ({place})"),
    )
}

#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    pacing: Pacing,
    /// In place of both time limits, where it is shorter.
    patience: Duration,
}

#[derive(Clone)]
enum Pacing {
    /// By `--qps` and `--concurrency`, together with all other work.
    Shared,
    None,
    /// One request for each tick.
    Slow(Arc<tokio::sync::Mutex<Interval>>),
}

struct Shared {
    source: ConfigSource,
    limits: Limits,
    pace: Pace,
    connection: Connection,
    git_version: std::sync::OnceLock<String>,
    awaits_grants: AtomicBool,
    /// The `Date` of the latest reply, and when that came.
    date: Mutex<Option<(HeaderValue, Instant)>>,
}

impl Cluster {
    pub async fn connect(source: ConfigSource, limits: Limits) -> Result<Self, ConnectError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ServerVersion {
            git_version: String,
        }
        let connection = Connection::open(&source).await?;
        let pace = Pace::new(limits.qps, limits.concurrency);
        let (git_version, date, awaits_grants) = Default::default();
        let cluster = Self {
            shared: Arc::new(Shared { source, limits, pace, connection, git_version, date, awaits_grants }),
            pacing: Pacing::Shared,
            patience: Duration::MAX,
        };
        let version =
            cluster.send(&Request::get(["version"])).await.and_then(|reply| reply.json::<ServerVersion>()).map_err(
                |error| match error.kind {
                    ErrorKind::Garbled | ErrorKind::NotServed | ErrorKind::BadRequest => ApiError::new(
                        ErrorKind::Unreachable,
                        format!("{} does not answer like a Kubernetes API server: {error}", cluster.url()),
                    ),
                    _ => error,
                },
            )?;
        cluster.shared.git_version.get_or_init(|| version.git_version);
        Ok(cluster)
    }

    /// The same cluster, for a caller none of whose requests may queue behind a pass.
    pub fn unpaced(&self) -> Self {
        Self { pacing: Pacing::None, ..self.clone() }
    }

    /// The same cluster, for work in the background that leaves this pause between two requests.
    pub fn slowed(&self, pause: Duration) -> Self {
        let mut ticks = interval(pause.max(Duration::from_millis(1)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { pacing: Pacing::Slow(Arc::new(ticks.into())), ..self.clone() }
    }

    /// The same cluster, for requests that must not hold up other work for longer than this.
    pub fn impatient(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
    }

    /// From now on a refused request for custom objects is tried again briefly, as we grant ourselves a new CRD's rights.
    pub fn await_grants(&self) {
        self.shared.awaits_grants.store(true, Ordering::Relaxed);
    }

    pub fn git_version(&self) -> &str {
        self.shared.git_version.get().map_or("", String::as_str)
    }

    pub fn version(&self) -> ServerVersion {
        ServerVersion::parse(self.git_version())
    }

    /// The server's clock, by its latest reply. It may be up to a second behind, and is never ahead.
    pub fn server_time(&self) -> Option<Timestamp> {
        let (date, received) = self.date().clone()?;
        jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()?.checked_add(received.elapsed()).ok()
    }

    pub fn limits(&self) -> Limits {
        self.shared.limits
    }

    /// The `--kubeconfig` and `--context` that this cluster was opened with.
    pub fn source(&self) -> &ConfigSource {
        &self.shared.source
    }

    /// The flags that chose this cluster, each after a space, so that a suggested command reaches the same one.
    pub fn flags(&self) -> String {
        self.source().flags()
    }

    pub fn url(&self) -> Uri {
        self.shared.connection.url.clone()
    }

    /// Sends a request until it succeeds, or another try is not worthwhile.
    pub async fn send(&self, request: &Request) -> Result<Response, ApiError> {
        let is_paced = matches!(self.pacing, Pacing::Shared) && request.is_paced;
        let mut failing_since = None;
        let mut delays = retry::delays();
        let mut failures = 0;
        loop {
            if let Pacing::Slow(ticks) = &self.pacing {
                ticks.lock().await.tick().await;
            }
            let mut slot = if is_paced { Some(self.shared.pace.admit().await) } else { None };
            let sent = Instant::now();
            let mut exchange = std::pin::pin!(self.exchange(request));
            let stuck = if request.method == Method::GET { READ_STUCK } else { STUCK };
            let reply = match timeout(stuck, &mut exchange).await {
                Ok(reply) => reply,
                Err(_) => {
                    slot = None;
                    exchange.await
                }
            };
            let (error, retry_after) = match reply {
                Ok(response) => {
                    if is_paced && request.method == Method::PATCH {
                        self.shared.pace.wrote_in(sent.elapsed());
                    }
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            if error.kind == ErrorKind::Throttled && is_paced {
                self.shared.pace.throttled(retry_after);
            }
            drop(slot);
            failures += 1;
            let is_stranger = error.kind == ErrorKind::Unreachable && self.git_version().is_empty();
            let patience = if is_stranger || !request.outlasts_outage {
                Duration::from_secs(1)
            } else {
                self.shared.limits.retry_for.min(self.patience)
            };
            let awaits_grant = self.shared.awaits_grants.load(Ordering::Relaxed) && request.is_for_custom_group();
            let elapsed = failing_since.get_or_insert(sent).elapsed();
            let goes_on = retry::is_worthwhile(&error.kind, failures, elapsed, patience)
                || (awaits_grant && retry::may_soon_be_granted(&error.kind, failures));
            if !goes_on {
                return Err(error);
            }
            tokio::time::sleep(retry_after + delays.next().unwrap_or_default()).await;
        }
    }

    /// One try. A failure comes with the server's `Retry-After`.
    async fn exchange(&self, request: &Request) -> Result<Response, (ApiError, Duration)> {
        let exchange = async {
            let (head, body) = self.open(request).await.map_err(|error| (error, Duration::ZERO))?.into_parts();
            let body = match request.only_lines {
                Some(beginnings) if head.status.is_success() => {
                    body::lines_beginning_with(body, beginnings, request.most_bytes).await
                }
                _ => body::whole(body, request.most_bytes).await,
            };
            let body = body.map_err(|error| {
                let too_long = || {
                    ApiError::new(ErrorKind::Oversized, format!("a reply is longer than {} bytes", request.most_bytes))
                };
                let error =
                    if error.is::<LengthLimitError>() { too_long() } else { no_reply(&self.server(request), &*error) };
                (error, Duration::ZERO)
            })?;
            if head.status.is_success() {
                *self.date() = head.headers.get(header::DATE).map(|date| (date.clone(), Instant::now()));
                return Ok(Response { body });
            }
            let seconds =
                head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
            Err((ApiError::from_reply(head.status.as_u16(), &body), Duration::from_secs(seconds.unwrap_or(0).min(60))))
        };
        let limit = self.shared.limits.request_timeout.min(self.patience);
        let limit = if self.git_version().is_empty() { limit.min(FIRST_CONTACT) } else { limit };
        timeout(limit, exchange).await.unwrap_or_else(|_| {
            let message = format!("{} did not answer within {}", self.server(request), duration::show(limit));
            Err((ApiError { is_timeout: true, ..ApiError::new(ErrorKind::Unreachable, message) }, Duration::ZERO))
        })
    }

    /// Sends a request once, and leaves the reply's body to stream.
    pub async fn open(&self, request: &Request) -> Result<http::Response<Body>, ApiError> {
        let built = request.build().map_err(|error| ApiError::new(ErrorKind::BadRequest, error.to_string()))?;
        self.shared.connection.send(built, request.probe.as_ref()).await
    }

    /// A client for kube-runtime and the Lease. It shares our credentials and time limit, and is never paced.
    pub fn unpaced_client(&self) -> Client {
        let cluster = self.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let cluster = cluster.clone();
            async move {
                let response =
                    timeout(cluster.shared.limits.request_timeout, cluster.shared.connection.send(request, None));
                Ok::<_, tower::BoxError>(response.await??)
            }
        });
        Client::new(service, self.shared.connection.namespace.clone())
    }

    fn server(&self, request: &Request) -> Uri {
        request.probe.clone().unwrap_or_else(|| self.url())
    }

    fn date(&self) -> MutexGuard<'_, Option<(HeaderValue, Instant)>> {
        self.shared.date.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
