//! Reads the body of a reply, within a limit.

use std::io;

use bytes::Bytes;
use futures::TryStreamExt;
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;
use tower::BoxError;

pub async fn whole(body: Body, most_bytes: usize) -> Result<Bytes, BoxError> {
    Ok(Limited::new(body, most_bytes).collect().await?.to_bytes())
}

/// The other lines are dropped as they come, so that they take no memory.
pub async fn lines_beginning_with(body: Body, beginnings: &[&str], most_bytes: usize) -> Result<Bytes, BoxError> {
    let mut reader = StreamReader::new(Limited::new(body, most_bytes).into_data_stream().map_err(io::Error::other));
    let mut kept = Vec::new();
    loop {
        let start = kept.len();
        // The cause is unwrapped again, so that the caller can tell a reply that is too long.
        let read = reader.read_until(b'\n', &mut kept).await;
        if read.map_err(|error| error.into_inner().unwrap_or_else(|| "the reply broke off".into()))? == 0 {
            return Ok(kept.into());
        }
        if !beginnings.iter().any(|beginning| kept[start..].starts_with(beginning.as_bytes())) {
            kept.truncate(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::LengthLimitError;

    use super::*;

    #[tokio::test]
    async fn only_the_wanted_lines_are_kept_and_all_count_against_the_limit() {
        let page = || Body::from(b"# up\nup 1\nother 2\nuptime 3".to_vec());
        assert_eq!(lines_beginning_with(page(), &["up"], 100).await.unwrap(), "up 1\nuptime 3");
        assert!(lines_beginning_with(page(), &["up"], 20).await.unwrap_err().is::<LengthLimitError>());
    }
}
