//! One request, as a value that can be sent more than once.

use bytes::Bytes;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::group;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatchKind {
    Merge,
    Json,
    Apply,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    uri: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    pub is_paced: bool,
    pub outlasts_outage: bool,
    pub most_bytes: usize,
    /// Of a reply in text, keep only the lines that begin with one of these.
    pub only_lines: Option<&'static [&'static str]>,
    /// An API server to ask over a connection of its own.
    pub probe: Option<http::Uri>,
}

impl Request {
    /// Each segment is escaped, so a name can never be more than a name.
    pub fn get<T: AsRef<str>>(segments: impl IntoIterator<Item = T>) -> Self {
        let uri = segments
            .into_iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment.as_ref(), ESCAPED)))
            .collect();
        Self {
            method: Method::GET,
            uri,
            accept: "application/json",
            body: None,
            is_paced: true,
            outlasts_outage: true,
            most_bytes: 256 << 20,
            only_lines: None,
            probe: None,
        }
    }

    pub fn patch(self, kind: PatchKind, body: &serde_json::Value) -> Self {
        let content_type = match kind {
            PatchKind::Merge => "application/merge-patch+json",
            PatchKind::Json => "application/json-patch+json",
            PatchKind::Apply => "application/apply-patch+yaml",
        };
        Self { method: Method::PATCH, body: Some((content_type, body.to_string().into())), ..self }
    }

    /// A POST or a PUT.
    pub fn send_whole(self, method: Method, body: &serde_json::Value) -> Self {
        self.send_json_bytes(method, body.to_string().into())
    }

    /// The same, for JSON whose very bytes matter.
    pub fn send_json_bytes(self, method: Method, body: Bytes) -> Self {
        Self { method, body: Some(("application/json", body)), ..self }
    }

    pub fn delete(self) -> Self {
        Self { method: Method::DELETE, ..self }
    }

    pub fn query(mut self, key: &str, value: impl AsRef<str>) -> Self {
        let separator = if self.uri.contains('?') { '&' } else { '?' };
        self.uri += &format!("{separator}{key}={}", utf8_percent_encode(value.as_ref(), ESCAPED));
        self
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        if dry_run { self.query("dryRun", "All") } else { self }
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    /// Exempt from the rate and concurrency limits, for what must not queue behind a pass.
    pub fn unpaced(self) -> Self {
        Self { is_paced: false, ..self }
    }

    pub fn is_for_custom_group(&self) -> bool {
        self.uri.strip_prefix("/apis/").and_then(|rest| rest.split('/').next()).is_some_and(group::is_custom)
    }

    pub fn build(&self) -> http::Result<http::Request<kube::client::Body>> {
        let mut request =
            http::Request::builder().method(&self.method).uri(&self.uri).header(http::header::ACCEPT, self.accept);
        if self.probe.is_some() {
            request = request.header(http::header::CONNECTION, "close");
        }
        match &self.body {
            Some((content_type, body)) => {
                request.header(http::header::CONTENT_TYPE, *content_type).body(body.clone().into())
            }
            None => request.body(kube::client::Body::empty()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_names_in_a_url() {
        let request = Request::get(["apis", "a.b", "x/../y?z#"]).query("continue", "a&b=c").dry_run(true);
        assert_eq!(request.uri, "/apis/a.b/x%2F..%2Fy%3Fz%23?continue=a%26b%3Dc&dryRun=All");
    }
}
