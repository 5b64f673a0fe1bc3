//! One HTTP request to a server that is not the API server. It carries none of the cluster's credentials.

use std::error::Error;

use http::header::USER_AGENT;
use http::{Response, request};
use http_body_util::BodyExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use url::{Position, Url};

use crate::api::PRODUCT;

/// Whose certificates are believed.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    System,
    /// PEM in base64, as a `caBundle` has it.
    Bundle(&'a str),
}

/// Only the innermost cause says what went wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WebError(String);

/// Sends `request` to `url`, and reads at most `most` bytes of the reply. The caller sets the time limit.
pub async fn send(
    url: &Url,
    trust: Trust<'_>,
    request: request::Builder,
    body: Vec<u8>,
    most: usize,
) -> Result<Response<Vec<u8>>, WebError> {
    let request = request
        .uri(&url[Position::BeforePath..Position::AfterQuery])
        .header(USER_AGENT, format!("{PRODUCT}/{}", env!("CARGO_PKG_VERSION")))
        .body(body.into())
        .map_err(cause)?;
    let client = client(url, trust).await?;
    let (head, mut body) = client.send(request).await.map_err(cause)?.into_parts();
    let mut bytes = Vec::new();
    while bytes.len() < most
        && let Some(frame) = body.frame().await
    {
        let data = frame.map_err(cause)?.into_data().unwrap_or_default();
        bytes.extend_from_slice(&data[..data.len().min(most - bytes.len())]);
    }
    Ok(Response::from_parts(head, bytes))
}

/// Going through a kubeconfig is how kube applies `HTTPS_PROXY` and `NO_PROXY`.
async fn client(url: &Url, trust: Trust<'_>) -> Result<Client, WebError> {
    let mut server = json!({"server": url.origin().ascii_serialization()});
    if let Trust::Bundle(bundle) = trust {
        server["certificate-authority-data"] = bundle.into();
    }
    let kubeconfig: Kubeconfig = serde_json::from_value(json!({
        "current-context": "web",
        "contexts": [{"name": "web", "context": {"cluster": "web"}}],
        "clusters": [{"name": "web", "cluster": server}],
    }))
    .map_err(cause)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.map_err(cause)?;
    config.default_retry = false;
    if url.scheme() == "http" {
        // Plain HTTP needs no certificates, so it works on a machine that has none.
        (config.proxy_url, config.root_cert) = (None, Some(Vec::new()));
    }
    Client::try_from(config).map_err(cause)
}

fn cause(error: impl Error + 'static) -> WebError {
    let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    WebError(innermost.map(ToString::to_string).unwrap_or_default())
}
