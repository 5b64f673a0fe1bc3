//! Asks a conversion webhook as the API server would. Nothing is stored.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::outcome::Problem;
use crate::cluster::web::{self, Trust};
use crate::cluster::{Cluster, Request};
use crate::model::{ErrorKind, text};

/// The API server waits as long.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const MOST_REPLY_BYTES: usize = 8 << 20;
const REVIEW_UID: &str = "00000000-0000-4000-8000-000000000000";

/// A CRD's `spec.conversion.webhook`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    client_config: ClientConfig,
    conversion_review_versions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientConfig {
    url: Option<String>,
    service: Option<Service>,
    ca_bundle: Option<String>,
}

#[derive(Deserialize)]
struct Service {
    namespace: String,
    name: String,
    path: Option<String>,
    port: Option<u16>,
}

impl Webhook {
    fn name(&self) -> String {
        match &self.client_config {
            ClientConfig { url: Some(url), .. } => web::without_secrets(url),
            ClientConfig { service: Some(service), .. } => format!("Service {}/{}", service.namespace, service.name),
            _ => "with no address".to_owned(),
        }
    }

    fn failed(&self, cause: impl ToString) -> Problem {
        Problem::WebhookFailed { webhook: self.name(), cause: cause.to_string() }
    }
}

/// The result of one call that reached the webhook.
pub enum Answer {
    Converted(Value),
    Refused(Problem),
}

impl Answer {
    pub fn converted(self) -> Option<Value> {
        match self {
            Self::Converted(object) => Some(object),
            Self::Refused(_) => None,
        }
    }
}

pub struct Webhooks {
    cluster: Option<Cluster>,
    /// So that a webhook which is down is waited for once, and not for each object.
    unreachable: RefCell<HashMap<String, Problem>>,
}

impl Webhooks {
    /// With no cluster, only a webhook with a URL can be reached.
    pub fn new(cluster: Option<Cluster>) -> Self {
        Self { cluster, unreachable: RefCell::default() }
    }

    pub async fn convert(&self, webhook: &Webhook, object: &Value, api_version: &str) -> Result<Answer, Problem> {
        if let Some(problem) = self.unreachable.borrow().get(&webhook.name()) {
            return Err(problem.clone());
        }
        let known = webhook.conversion_review_versions.iter().find(|version| ["v1", "v1beta1"].contains(&&***version));
        let review = json!({
            "apiVersion": format!("apiextensions.k8s.io/{}", known.map_or("v1", String::as_str)),
            "kind": "ConversionReview",
            "request": {"uid": REVIEW_UID, "desiredAPIVersion": api_version, "objects": [object]},
        });
        let sent = tokio::time::timeout(TIME_LIMIT, self.send(webhook, &review)).await;
        let reply = sent
            .unwrap_or_else(|_| Err(webhook.failed(format!("no answer in {} seconds", TIME_LIMIT.as_secs()))))
            .inspect_err(|problem| _ = self.unreachable.borrow_mut().insert(webhook.name(), problem.clone()))?;
        Ok(match reply.and_then(|body| converted(&body, object, api_version)) {
            Ok(converted) => Answer::Converted(converted),
            Err(cause) => Answer::Refused(webhook.failed(text::clip(&cause, 500))),
        })
    }

    /// The inner error is the webhook's own, and may be this one object's fault.
    async fn send(&self, webhook: &Webhook, review: &Value) -> Result<Result<Vec<u8>, String>, Problem> {
        match (&webhook.client_config, &self.cluster) {
            (ClientConfig { url: Some(url), ca_bundle, .. }, _) => {
                let url = Url::parse(url).ok().filter(|url| url.scheme() == "https");
                let url = url.ok_or_else(|| webhook.failed("its address is no https URL"))?;
                let trust = Trust::load(ca_bundle.as_deref().filter(|pem| !pem.is_empty()), None);
                let trust = trust.map_err(|error| webhook.failed(error))?;
                let request = web::request(Method::POST, &url, &trust).map_err(|error| webhook.failed(error))?;
                let request = request.header(CONTENT_TYPE, "application/json").header(ACCEPT, "application/json");
                let reply = web::send(request.body(review.to_string()), MOST_REPLY_BYTES).await;
                let reply = reply.map_err(|error| webhook.failed(error))?;
                Ok(match reply.status() {
                    StatusCode::OK => Ok(reply.into_body()),
                    status => Err(format!("it answered {status}")),
                })
            }
            (ClientConfig { service: Some(service), .. }, Some(cluster)) => {
                let error = match cluster.send(&proxy(service).send_whole(Method::POST, review)).await {
                    Ok(reply) => return Ok(Ok(reply.body.into())),
                    Err(error) => error,
                };
                let cause = text::redact(&error.message, &review["request"]["objects"][0]);
                match error.kind {
                    ErrorKind::Forbidden | ErrorKind::Unauthorized | ErrorKind::Unreachable => {
                        Err(Problem::NoAccess { webhook: webhook.name(), cause })
                    }
                    ErrorKind::Unavailable | ErrorKind::Throttled | ErrorKind::NotFound(_) => {
                        Err(webhook.failed(cause))
                    }
                    _ => Ok(Err(cause)),
                }
            }
            _ => Err(Problem::NeedsCluster(webhook.name())),
        }
    }
}

fn proxy(service: &Service) -> Request {
    let target = format!("https:{}:{}", service.name, service.port.unwrap_or(443));
    let path = service.path.as_deref().unwrap_or_default().trim_start_matches('/').split('/');
    Request::get(["api", "v1", "namespaces", &service.namespace, "services", &target, "proxy"].into_iter().chain(path))
}

/// The object in a reply, if the API server would accept that reply.
fn converted(body: &[u8], sent: &Value, api_version: &str) -> Result<Value, String> {
    let review: Value = serde_json::from_slice(body).unwrap_or_default();
    let response = &review["response"];
    if response["uid"] != REVIEW_UID {
        return Err("its reply is no answer to the ConversionReview".to_owned());
    }
    if response["result"]["status"] != "Success" {
        return Err(text::redact(response["result"]["message"].as_str().unwrap_or("it gave no reason"), sent));
    }
    let identity = |object: &Value| {
        ["/kind", "/metadata/name"].map(|at| object.pointer(at).and_then(Value::as_str).unwrap_or_default().to_owned())
    };
    match response["convertedObjects"].as_array().map(Vec::as_slice) {
        Some([object]) if object["apiVersion"] == api_version && identity(object) == identity(sent) => {
            Ok(object.clone())
        }
        _ => Err(format!("it did not return this object at {api_version}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_object_at_the_asked_version_is_an_answer() {
        let object = |version, name| json!({"apiVersion": version, "kind": "A", "metadata": {"name": name}, "spec": {"key": "hunter2"}});
        let answer = |uid: &str, result: &Value, objects: Value| {
            let reply = json!({"response": {"uid": uid, "result": result, "convertedObjects": objects}});
            converted(reply.to_string().as_bytes(), &object("g/v1", "a"), "g/v2")
        };
        let (success, good) = (json!({"status": "Success"}), object("g/v2", "a"));

        assert_eq!(answer(REVIEW_UID, &success, json!([good])), Ok(good.clone()));
        assert!(answer("other", &success, json!([good])).is_err());
        for objects in [json!([]), json!([good, good]), json!([object("g/v1", "a")]), json!([object("g/v2", "b")])] {
            assert!(answer(REVIEW_UID, &success, objects).is_err());
        }
        let failure = json!({"status": "Failure", "message": "hunter2 is bad"});
        assert_eq!(answer(REVIEW_UID, &failure, json!([good])), Err("<value> is bad".to_owned()));
    }
}
