//! Fetches a URL. The cluster's credentials play no part.

use std::time::Duration;

use http::header::LOCATION;
use http::{Method, StatusCode};
use url::Url;

pub use crate::cluster::web::without_secrets;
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

/// At most `most` bytes of what is at the URL.
pub async fn get(url: &str, most: usize) -> Result<Vec<u8>, DownloadError> {
    tokio::time::timeout(LONGEST_DOWNLOAD, follow(Url::parse(url)?, most)).await.unwrap_or(Err(DownloadError::TooSlow))
}

async fn follow(mut url: Url, most: usize) -> Result<Vec<u8>, DownloadError> {
    for _ in 0..=MOST_REDIRECTS {
        let reply = web::send(web::request(Method::GET, &url, &Trust::System)?, most).await?;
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
