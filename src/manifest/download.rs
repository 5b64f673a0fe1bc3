//! Fetches a URL. The cluster's credentials play no part.

use std::time::Duration;

use base64::prelude::*;
use http::header::{AUTHORIZATION, LOCATION};
use http::{Request, StatusCode};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::cluster::web::{self, Trust, WebError};

const MOST_REDIRECTS: usize = 10;
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("the URL is malformed: {0}")]
    Malformed(#[from] url::ParseError),
    #[error(transparent)]
    Web(#[from] WebError),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("it redirects more than {MOST_REDIRECTS} times")]
    TooManyRedirects,
    #[error("it redirects to a URL that is not https")]
    UnsafeRedirect,
    #[error("it took longer than the limit of {} seconds", LONGEST_DOWNLOAD.as_secs())]
    TooSlow,
}

pub fn is_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, _)| ["http", "https"].iter().any(|s| scheme.eq_ignore_ascii_case(s)))
}

/// A name that may go into a log or a pull request: a URL's user, password and query can each hold a token.
pub fn without_secrets(name: &str) -> String {
    let Some((scheme, rest)) = name.split_once("://") else { return name.to_owned() };
    let rest = rest.split('?').next().unwrap_or_default();
    let authority = rest.split('/').next().unwrap_or_default();
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// At most `most` bytes of what is at the URL.
pub async fn get(url: &str, most: usize) -> Result<Vec<u8>, DownloadError> {
    tokio::time::timeout(LONGEST_DOWNLOAD, follow(Url::parse(url)?, most)).await.unwrap_or(Err(DownloadError::TooSlow))
}

async fn follow(mut url: Url, most: usize) -> Result<Vec<u8>, DownloadError> {
    for _ in 0..=MOST_REDIRECTS {
        let mut request = Request::builder();
        if !url.username().is_empty() || url.password().is_some() {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let login: Vec<u8> = percent_decode_str(&login).collect();
            request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)));
        }
        let reply = web::send(&url, Trust::System, request, Vec::new(), most).await?;
        match reply.headers().get(LOCATION).and_then(|location| location.to_str().ok()) {
            Some(location) if reply.status().is_redirection() => url = redirect(&url, location)?,
            _ if reply.status() == StatusCode::OK => return Ok(reply.into_body()),
            _ => return Err(DownloadError::Status(reply.status())),
        }
    }
    Err(DownloadError::TooManyRedirects)
}

fn redirect(from: &Url, location: &str) -> Result<Url, DownloadError> {
    let to = from.join(location)?;
    if to.scheme() == "https" || to.scheme() == from.scheme() { Ok(to) } else { Err(DownloadError::UnsafeRedirect) }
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

    #[test]
    fn a_redirect_keeps_encryption_and_takes_no_password_to_another_host() {
        let from = Url::parse("https://me:secret@example.com/a/b").unwrap();
        for (location, expected) in [
            ("c", Some("https://me:secret@example.com/a/c")),
            ("//other.example/c", Some("https://other.example/c")),
            ("http://example.com/c", None),
            ("file:///c", None),
        ] {
            assert_eq!(redirect(&from, location).ok().as_ref().map(Url::as_str), expected);
        }
    }
}
