//! One HTTP request to a server that is not the API server. It carries none of the cluster's credentials.

use std::error::Error;
use std::time::Duration;

use http::{Method, Response};
use reqwest::{Client, RequestBuilder, redirect};
use url::Url;

use super::address::Address;
use super::proxy::ProxySource;
use super::tls;
pub use super::trust::Trust;
use crate::api::PRODUCT;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Only the innermost cause says what went wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WebError(String);

/// A user and a password in `url` are sent as basic authentication. No redirect is followed.
pub fn request(method: Method, url: &Url, trust: &Trust) -> Result<RequestBuilder, WebError> {
    let mut builder = Client::builder()
        .user_agent(format!("{PRODUCT}/{}", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls::anonymous_client(trust).map_err(cause)?)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
        // reqwest would read the environment by other rules than kubectl's.
        .no_proxy();
    let server = Address::of(url).map_err(cause)?.uri;
    if let Some(proxy) = ProxySource::Environment.proxy_for(&server).map_err(cause)? {
        builder = builder.proxy(reqwest::Proxy::all(proxy.url).map_err(reqwest_cause)?);
    }
    Ok(builder.build().map_err(reqwest_cause)?.request(method, url.clone()))
}

/// Reads at most `most` bytes of the reply. The caller sets the time limit.
pub async fn send(request: RequestBuilder, most: usize) -> Result<Response<Vec<u8>>, WebError> {
    let mut reply = request.send().await.map_err(reqwest_cause)?;
    let mut bytes = Vec::new();
    while bytes.len() < most
        && let Some(chunk) = reply.chunk().await.map_err(reqwest_cause)?
    {
        bytes.extend_from_slice(&chunk[..chunk.len().min(most - bytes.len())]);
    }
    Ok(Response::from(reply).map(|_| bytes))
}

/// A name that may go into a log or a pull request: a URL's user, password and query can each hold a token.
pub fn without_secrets(name: &str) -> String {
    let Some((scheme, rest)) = name.split_once("://") else { return name.to_owned() };
    let rest = rest.split('?').next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// The URL is left out, as it may hold a token.
fn reqwest_cause(error: reqwest::Error) -> WebError {
    cause(error.without_url())
}

fn cause(error: impl Error + 'static) -> WebError {
    let innermost = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    WebError(innermost.map(ToString::to_string).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_what_can_hold_a_token() {
        for (given, shown) in [
            ("https://me:p@ss@example.com/a@v1/crds.yaml?token=t", "https://example.com/a@v1/crds.yaml"),
            ("oci://example.com/chart@sha256:0", "oci://example.com/chart@sha256:0"),
            ("what?/me@home.yaml", "what?/me@home.yaml"),
        ] {
            assert_eq!(without_secrets(given), shown);
        }
    }
}
