//! The HTTPS server. It has no way to know its clients, so all that they can use up is bounded.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::answer::Guard;
use crate::model::duration;

const PATH: &str = "/validate";
const MOST_CONNECTIONS: usize = 256;
/// Two CRDs of the largest size that the API server takes, and room to spare.
const LONGEST_BODY: u32 = 8 << 20;
/// All the bodies that are in memory at once.
const MOST_BYTES: usize = 10 << 20;
const READ_BUFFER: usize = 64 << 10;
/// For the handshake, and for a body.
const CLIENT_PATIENCE: Duration = Duration::from_secs(3);
/// Longer than the API server keeps an idle connection, so that it never sends a request into one that we are closing.
const IDLE: Duration = Duration::from_secs(120);
/// The API server's default and its limit.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a replica that is stopping still answers, as a Service forgets it only after a while.
const DRAIN: Duration = Duration::from_secs(4);

#[derive(Clone)]
struct Handler {
    guard: Rc<Guard>,
    bytes: Arc<Semaphore>,
    stop: CancellationToken,
}

/// A body, with its share of [`MOST_BYTES`].
struct HeldBody {
    bytes: Vec<u8>,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for HeldBody {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn run(
    listener: TcpListener,
    certificate: watch::Receiver<Option<Arc<ServerConfig>>>,
    guard: Rc<Guard>,
    stop: CancellationToken,
) {
    let handler = Handler { guard, bytes: Arc::new(Semaphore::new(MOST_BYTES)), stop: stop.clone() };
    let (mut connections, closing) = (JoinSet::new(), CancellationToken::new());
    let mut drained = std::pin::pin!(async {
        stop.cancelled().await;
        if certificate.borrow().is_some() {
            sleep(DRAIN).await;
        }
    });
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    let serve = serve(stream, certificate.clone(), handler.clone(), closing.clone());
                    connections.spawn_local(serve);
                }
                // The process may be out of file descriptors.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
            Some(_) = connections.join_next() => {}
            () = &mut drained => break,
        }
    }
    drop(listener);
    closing.cancel();
    let _ = timeout(DEFAULT_TIMEOUT, async { while connections.join_next().await.is_some() {} }).await;
}

async fn serve(
    stream: TcpStream,
    mut certificate: watch::Receiver<Option<Arc<ServerConfig>>>,
    handler: Handler,
    closing: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let handshake = async {
        let config = certificate.wait_for(Option::is_some).await.ok()?.clone()?;
        TlsAcceptor::from(config).accept(stream).await.ok()
    };
    let Ok(Some(stream)) = timeout(CLIENT_PATIENCE, handshake).await else { return };
    let service = hyper::service::service_fn(|request| async { Ok::<_, Infallible>(handler.respond(request).await) });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(READ_BUFFER);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

impl Handler {
    async fn respond(&self, request: Request<Incoming>) -> Response<String> {
        let (status, content_type, body) = match self.answer(request).await {
            Ok(review) => (StatusCode::OK, "application/json", review),
            Err((status, why)) => (status, "text/plain", why + "\n"),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        // The API server's next request then opens a new connection, which reaches another replica.
        if self.stop.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<String, (StatusCode, String)> {
        if request.uri().path() != PATH {
            return Err((StatusCode::NOT_FOUND, format!("the guard is at {PATH}")));
        }
        if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()));
        }
        let deadline = Instant::now() + time_to_answer(request.uri().query().unwrap_or_default());
        let body = self.read(request.into_body(), deadline).await?;
        let review = self.guard.answer(body, deadline).await;
        review.map(|review| review.to_string()).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))
    }

    async fn read(&self, mut body: Incoming, deadline: Instant) -> Result<HeldBody, (StatusCode, String)> {
        let too_long = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is longer than {LONGEST_BODY} bytes"));
        let length = body.size_hint().exact().unwrap_or(LONGEST_BODY.into());
        let length = u32::try_from(length).ok().filter(|length| *length <= LONGEST_BODY).ok_or_else(too_long)?;
        let Ok(Ok(share)) = timeout_at(deadline, self.bytes.clone().acquire_many_owned(length)).await else {
            return Err((StatusCode::SERVICE_UNAVAILABLE, "too many requests at once".into()));
        };
        let (mut bytes, deadline) = (Vec::with_capacity(length as usize), Instant::now() + CLIENT_PATIENCE);
        let cut_short = || (StatusCode::REQUEST_TIMEOUT, "the body did not arrive".to_owned());
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| cut_short())? {
            bytes.extend_from_slice(&frame.map_err(|_| cut_short())?.into_data().unwrap_or_default());
            if bytes.len() > length as usize {
                return Err(too_long());
            }
        }
        Ok(HeldBody { bytes, _share: share })
    }
}

/// The API server gives its timeout in the query, rounded up to a second. A reply that misses it lets the change through.
fn time_to_answer(query: &str) -> Duration {
    let given = query.split('&').find_map(|pair| duration::parse(pair.strip_prefix("timeout=")?).ok());
    let timeout = given.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT);
    timeout.saturating_sub(Duration::from_secs(2)).max(timeout / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_comes_well_before_the_webhooks_timeout() {
        for (query, milliseconds) in
            [("", 8000), ("timeout=5s", 3000), ("a=b&timeout=1s", 500), ("timeout=9h", 28000), ("timeout=x", 8000)]
        {
            assert_eq!(time_to_answer(query), Duration::from_millis(milliseconds), "{query}");
        }
    }
}
