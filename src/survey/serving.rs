//! Whether an installed CRD works: it is Established, and can be read at every served version.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::failure::gap;
use crate::api::{PRODUCT, Reason};
use crate::check::{CrdFacts, Gap, Partial, ServingFault};
use crate::cluster::{Cluster, Endpoint, Request};
use crate::migrate::each_object;
use crate::model::crd::json::version_schema;
use crate::model::{Crd, ErrorKind, Obstacle, remedy, validate};

pub async fn survey(cluster: &Cluster, facts: &CrdFacts, live: &Value) -> Result<Partial<ServingFault>, Obstacle> {
    let crd = &facts.now;
    let mut faults = Partial::default();
    if has_bad_ca_bundle(live) {
        faults.found.push(ServingFault::BadCaBundle);
        return Ok(faults);
    }
    if !crd.is_established() {
        faults.found.push(ServingFault::NotEstablished { said: crd.refusal_to_serve().unwrap_or_default().to_owned() });
        return Ok(faults);
    }
    for version in crd.served().map(|version| version.name.clone()) {
        let Err(error) = each_object(cluster, &[Endpoint::custom(cluster, crd, &version).metadata()], drop).await
        else {
            continue;
        };
        let cause = remedy::for_resource(error, Some(crd)).aimed_at(&cluster.flags());
        match cause.reason {
            Reason::Forbidden | Reason::Unauthorized | Reason::ListFiltered => faults.gap = Some(gap(cause)?),
            _ => faults.found.push(ServingFault::Unreadable { version, cause }),
        }
    }
    if faults.found.is_empty() && facts.objects.are_none() {
        return Ok(try_webhook(cluster, crd, live).await);
    }
    Ok(faults)
}

fn has_bad_ca_bundle(live: &Value) -> bool {
    let bundle =
        live.pointer("/spec/conversion/webhook/clientConfig/caBundle").and_then(Value::as_str).unwrap_or_default();
    let pem = BASE64_STANDARD.decode(bundle).unwrap_or_default();
    !bundle.is_empty() && !String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----")
}

/// With no object to convert, a LIST says nothing of the webhook. A dry run of a create has the server call it.
async fn try_webhook(cluster: &Cluster, crd: &Crd, live: &Value) -> Partial<ServingFault> {
    let other = crd.served().map(|version| &version.name).find(|name| **name != crd.storage_version);
    let (Some(version), Some(_)) = (other, &crd.webhook) else { return Partial::default() };
    let namespace = crd.is_namespaced.then_some(["namespaces", "default"]);
    let path =
        ["apis", &crd.group, version].into_iter().chain(namespace.into_iter().flatten()).chain([&*crd.names.plural]);
    let mut object = validate::sample(version_schema(live, version)).as_object().cloned().unwrap_or_default();
    object.insert("apiVersion".to_owned(), format!("{}/{version}", crd.group).into());
    object.insert("kind".to_owned(), crd.names.kind.as_str().into());
    object.insert("metadata".to_owned(), json!({"generateName": format!("{PRODUCT}-")}));
    match cluster.send(&Request::get(path).send_whole(http::Method::POST, &object.into()).dry_run(true)).await {
        Err(error) if error.kind == ErrorKind::ConversionUnreachable => {
            let cause = remedy::for_resource(error, Some(crd));
            Partial { found: vec![ServingFault::Unreadable { version: version.clone(), cause }], gap: None }
        }
        Err(error) if error.kind == ErrorKind::Forbidden => Partial::unknown(Gap::MayNotDryRun),
        // A webhook that turns down a made-up object has answered.
        Err(error) if !error.is_conversion() => {
            let said = error.without_values(None);
            let message = format!(
                "there is no object to try the conversion webhook on, and a dry run that creates one fails: {said}"
            );
            Partial::unknown(Gap::Failed(Obstacle::new(Reason::RequestFailed, message)))
        }
        _ => Partial::default(),
    }
}
