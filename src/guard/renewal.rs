//! Keeps one certificate for all replicas in a Secret, and keeps the webhook configuration's `caBundle` in step with it.
//!
//! Every replica does this. Each write is conditional, so of two that race, the loser takes up the winner's certificate.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use rustls::ServerConfig;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::certificate::{self, GuardCertificate};
use crate::api::PRODUCT;
use crate::cluster::{Cluster, PatchKind, Request, changes};
use crate::model::{ApiError, ErrorKind};

const BETWEEN_CHECKS: Duration = Duration::from_secs(600);
const AFTER_ERROR: Duration = Duration::from_secs(3);
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
/// For the API servers to take up a new `caBundle`, before its certificate is served.
const PROPAGATION: Duration = Duration::from_secs(2);

pub struct GuardConfig {
    /// The ValidatingWebhookConfiguration's name.
    pub name: String,
    /// Where the Secret is.
    pub namespace: String,
}

#[derive(Debug, thiserror::Error)]
enum RenewalError {
    #[error("{}", .0.without_values(None))]
    Api(#[from] ApiError),
    #[error("it has no webhook with a Service or a URL")]
    NoHost,
    #[error("no certificate can be made for its host")]
    BadHost,
}

/// Gives `serve` each certificate, once the API server trusts it.
pub async fn run(cluster: &Cluster, config: &GuardConfig, serve: impl Fn(Arc<ServerConfig>)) -> Infallible {
    let mut changes = changes::of::<ValidatingWebhookConfiguration>(cluster, &config.name);
    let (mut served, mut last_error) = (None, None);
    loop {
        match config.reconcile(cluster).await {
            Ok(certificate) => {
                last_error = None;
                if served.as_ref() != Some(&certificate.pem) {
                    if served.replace(certificate.pem).is_some() {
                        sleep(PROPAGATION).await;
                    }
                    tracing::info!(config = config.name, "the guard serves its certificate");
                    serve(certificate.tls);
                }
                let _ = timeout(BETWEEN_CHECKS, changes.next()).await;
            }
            Err(RenewalError::Api(error)) if error.kind == ErrorKind::Conflict => sleep(AFTER_CONFLICT).await,
            Err(error) => {
                let cause = error.to_string();
                if last_error.as_ref() != Some(&cause) {
                    tracing::error!(
                        config = config.name,
                        cause,
                        "the guard cannot keep its certificate; trying again. Check --guard-config and --guard-namespace"
                    );
                }
                last_error = Some(cause);
                sleep(AFTER_ERROR).await;
            }
        }
    }
}

impl GuardConfig {
    async fn reconcile(&self, cluster: &Cluster) -> Result<GuardCertificate, RenewalError> {
        let request =
            Request::get(["apis", "admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations", &self.name]);
        let config: Value = cluster.send(&request).await?.json()?;
        let clients: Vec<_> =
            config["webhooks"].as_array().into_iter().flatten().map(|it| &it["clientConfig"]).collect();
        let hosts: Vec<_> = clients.iter().filter_map(|client| certificate::host(client)).collect();
        if hosts.is_empty() {
            return Err(RenewalError::NoHost);
        }
        let now = cluster.server_time().unwrap_or_else(Timestamp::now);
        let certificate = self.shared_certificate(cluster, &hosts, now).await?;

        let mut patch = Vec::new();
        for (index, client) in clients.iter().enumerate() {
            let current = decoded(&client["caBundle"]);
            let bundle = certificate.bundle(&current, now);
            if bundle != current {
                let path = format!("/webhooks/{index}/clientConfig/caBundle");
                patch.push(json!({"op": "add", "path": path, "value": BASE64_STANDARD.encode(bundle)}));
            }
        }
        if !patch.is_empty() {
            let version = &config["metadata"]["resourceVersion"];
            patch.push(json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
            cluster.send(&request.query("fieldManager", PRODUCT).patch(PatchKind::Json, &patch.into())).await?;
        }
        Ok(certificate)
    }

    async fn shared_certificate(
        &self,
        cluster: &Cluster,
        hosts: &[String],
        now: Timestamp,
    ) -> Result<GuardCertificate, RenewalError> {
        let name = format!("{}-guard", self.name);
        let secrets = ["api", "v1", "namespaces", &self.namespace, "secrets"];
        let request = Request::get(secrets.into_iter().chain([name.as_str()]));
        let secret: Value = match cluster.send(&request).await {
            Err(ApiError { kind: ErrorKind::NotFound(_), .. }) => Value::Null,
            other => other?.json()?,
        };
        let stored = GuardCertificate::load(&decoded(&secret["data"]["tls.crt"]), &decoded(&secret["data"]["tls.key"]));
        if let Some(stored) = stored.filter(|stored| stored.will_do(hosts, now)) {
            return Ok(stored);
        }

        let (pem, key) = certificate::issue(hosts, now).map_err(|_| RenewalError::BadHost)?;
        // One that would not do either would be made anew in every round.
        let issued = GuardCertificate::load(&pem, &key).filter(|issued| issued.will_do(hosts, now));
        let issued = issued.ok_or(RenewalError::BadHost)?;
        let body = json!({
            "metadata": {"name": name, "resourceVersion": secret["metadata"]["resourceVersion"]},
            "data": {"tls.crt": BASE64_STANDARD.encode(pem), "tls.key": BASE64_STANDARD.encode(key)},
        });
        let write = if secret.is_null() {
            Request::get(secrets).send_whole(http::Method::POST, &body)
        } else {
            request.patch(PatchKind::Merge, &body)
        };
        cluster.send(&write.query("fieldManager", PRODUCT)).await?;
        Ok(issued)
    }
}

fn decoded(base64: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap_or_default();
    String::from_utf8(bytes).unwrap_or_default()
}
