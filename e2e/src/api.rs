//! Plain HTTP to an API server, so that tests share no client code with the product.

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::{Value, items, json, pki, text, unique, wait_until};

pub(crate) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// An HTTP client for one server. Clones share its connections.
#[derive(Clone)]
pub struct Api {
    url: String,
    token: String,
    agent: Agent,
}

/// An HTTP reply, received or to be injected.
#[derive(Clone, Debug)]
pub struct Reply {
    /// 0 when no reply came; the body then says why.
    pub code: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(code: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { code, headers: Vec::new(), body: body.into() }.header("content-type", content_type)
    }

    /// A failure as the API server words it.
    pub fn status(code: u16, reason: &str, message: &str) -> Self {
        let status = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "code": code, "reason": reason, "message": message});
        Self::new(code, "application/json", status.to_string())
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Its `Warning` headers, one a line.
    pub fn warnings(&self) -> String {
        let warnings = self.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("warning"));
        warnings.map(|(_, value)| format!("{value}\n")).collect()
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Asserts success, and returns the body.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.is_ok(), "HTTP {}: {}", self.code, self.text());
        self.json()
    }
}

impl Api {
    /// A client of a server on loopback. An empty token is not sent.
    pub fn new(url: &str, token: &str) -> Self {
        Self::with_authority(url, token, pki::ca_pem().as_bytes())
    }

    /// A client with no token, of a server whose certificate this `caBundle` trusts.
    pub fn trusting(url: &str, ca_bundle: &str) -> Self {
        Self::with_authority(url, "", &BASE64_STANDARD.decode(ca_bundle).unwrap())
    }

    fn with_authority(url: &str, token: &str, pem: &[u8]) -> Self {
        let ca = Certificate::from_pem(pem).unwrap();
        let config = Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .unversioned_rustls_crypto_provider(pki::crypto())
                    .root_certs(RootCerts::new_with_certs(&[ca]))
                    .build(),
            )
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent("e2e")
            .timeout_connect(Some(crate::wait::PATIENCE))
            .max_idle_connections(256)
            .max_idle_connections_per_host(256)
            .build();
        Self { url: url.to_owned(), token: token.to_owned(), agent: config.into() }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// Sends a request, and leaves the reply's body to be read: a watch stays open until it is dropped.
    pub fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<http::Response<Body>, ureq::Error> {
        let mut request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        if body.is_empty() { self.agent.run(request.body(())?) } else { self.agent.run(request.body(body)?) }
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let reply = self.open(method, path, headers, body).and_then(|mut response| {
            Ok(Reply {
                code: response.status().as_u16(),
                headers: header_list(response.headers()),
                body: response.body_mut().with_config().limit(u64::MAX).read_to_vec()?,
            })
        });
        reply.unwrap_or_else(|error| Reply::new(0, "text/plain", format!("{method} {path}: {error}")))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], &[])
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &[], &[])
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.write("POST", path, "application/json", body)
    }

    pub fn put(&self, path: &str, body: &Value) -> Reply {
        self.write("PUT", path, "application/json", body)
    }

    pub fn merge_patch(&self, path: &str, patch: &Value) -> Reply {
        self.write("PATCH", path, "application/merge-patch+json", patch)
    }

    pub fn json_patch(&self, path: &str, patch: &Value) -> Reply {
        self.write("PATCH", path, "application/json-patch+json", patch)
    }

    /// A server-side apply; unforced, unless `path` ends in `?force=true`.
    pub fn apply(&self, path: &str, manager: &str, object: &Value) -> Reply {
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}fieldManager={manager}");
        self.write("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// The items of a collection.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).ok()["items"]).to_vec()
    }

    pub fn ensure_namespace(&self, name: &str) {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.apply(&format!("/api/v1/namespaces/{name}"), "e2e", &namespace).ok();
    }

    /// A token of a ServiceAccount that exists.
    pub fn service_account_token(&self, namespace: &str, name: &str) -> String {
        let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        text(&self.post(&path, &request).ok()["status"]["token"]).to_owned()
    }

    /// The token of a new ServiceAccount in `default` with these RBAC rules, once they are in effect.
    pub fn limited_token(&self, rules: &Value) -> String {
        let name = unique("limited");
        let metadata = json!({"name": name});
        let marker = format!("/{name}");
        let mut rules = items(rules).to_vec();
        rules.push(json!({"nonResourceURLs": [marker], "verbs": ["get"]}));
        self.post("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": metadata})).ok();
        self.post(&format!("{RBAC}/clusterroles"), &json!({"metadata": metadata, "rules": rules})).ok();
        let binding = json!({"metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}]});
        self.post(&format!("{RBAC}/clusterrolebindings"), &binding).ok();
        let token = self.service_account_token("default", &name);
        wait_until("the role to take effect", || self.with_token(&token).get(&marker).code == 404);
        token
    }

    fn write(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        self.send(method, path, &[("content-type", content_type)], body.to_string().as_bytes())
    }
}

pub(crate) fn header_list(headers: &http::HeaderMap) -> Vec<(String, String)> {
    let pair = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    headers.iter().map(pair).collect()
}
