//! Saved values in Secrets. Each is created once and never changed, so the right to create them is all that saving takes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use serde_json::{Value, json};

use crate::api::{PRODUCT, Reason, SAVED_VALUES_LABEL};
use crate::cluster::{Cluster, Pager, Request};
use crate::model::saved::index::SavedIndex;
use crate::model::saved::location::short_digest;
use crate::model::saved::{Parsed, SavedObject};
use crate::model::text::shell_word;
use crate::model::{ApiError, ErrorKind, Obstacle};

const RESOURCE_LABEL: &str = "storage-migrator.io/resource";
const DATA_KEY: &str = "values.jsonl";
/// Half of what the API server allows.
const SECRET_BYTES: usize = 512 << 10;
/// For one resource. It all goes into etcd.
const MOST_BYTES: usize = 64 << 20;
const LONGEST_LABEL: usize = 63;

/// The text of Secrets named `BATCH-PART`. Only a line that is longer than a Secret makes a second part.
#[derive(Default)]
struct Batches(BTreeMap<String, BTreeMap<usize, Vec<u8>>>);

impl Batches {
    fn add(&mut self, secret: &Value) {
        let name = secret["metadata"]["name"].as_str().and_then(|name| name.rsplit_once('-'));
        let data = secret["data"][DATA_KEY].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok());
        if let (Some((batch, part)), Some(data)) = (name, data) {
            self.0.entry(batch.to_owned()).or_default().insert(part.parse().unwrap_or(0), data);
        }
    }

    fn parsed(self) -> Parsed {
        let mut parsed = Parsed::default();
        self.0.values().for_each(|parts| parsed.add_lines(&join(parts)));
        parsed
    }
}

/// Joins a batch's parts. If a part is missing, its line becomes unreadable.
fn join(parts: &BTreeMap<usize, Vec<u8>>) -> Vec<u8> {
    let gap = |index: usize, part: usize| if index == part { &b""[..] } else { b"\n" };
    parts.iter().enumerate().flat_map(|(index, (part, data))| [gap(index, *part), data]).flatten().copied().collect()
}

fn parse(parts: &BTreeMap<usize, Vec<u8>>) -> Parsed {
    let mut parsed = Parsed::default();
    parsed.add_lines(&join(parts));
    parsed
}

/// The records in Secrets that were exported to a file.
pub fn exported<'a>(secrets: impl IntoIterator<Item = &'a Value>) -> Parsed {
    let mut batches = Batches::default();
    secrets.into_iter().for_each(|secret| batches.add(secret));
    batches.parsed()
}

pub async fn read_all(cluster: &Cluster, namespace: &str, resource: &str) -> Result<Parsed, Obstacle> {
    let batches = list(cluster, namespace, resource).await?;
    // A namespace that is mistyped lists as an empty one.
    if batches.0.is_empty()
        && let Err(error) = cluster.send(&Request::get(["api", "v1", "namespaces", namespace])).await
        && error.kind != ErrorKind::Forbidden
    {
        return Err(match error.kind {
            ErrorKind::NotFound(_) | ErrorKind::NamespaceGone => {
                Obstacle::new(Reason::BadInput, format!("the namespace {namespace} does not exist"))
            }
            _ => error.into(),
        });
    }
    Ok(batches.parsed())
}

/// Also deletes the Secrets that hold no first and no latest value. Returns the size of the others. Without the right to
/// list them, none are known.
pub async fn load(cluster: &Cluster, namespace: &str, resource: &str) -> Result<(SavedIndex, usize), Obstacle> {
    let batches = match list(cluster, namespace, resource).await {
        Err(error) if error.kind == ErrorKind::Forbidden => Batches::default(),
        other => other?,
    };
    let (mut index, mut bytes) = (SavedIndex::default(), 0);
    for parts in batches.0.values() {
        parse(parts).objects.iter().for_each(|record| index.add(record));
    }
    for (batch, parts) in &batches.0 {
        let parsed = parse(parts);
        let is_superseded = parsed.is_whole() && parsed.objects.iter().all(|record| index.is_superseded(record));
        for (part, data) in parts {
            let delete = request(namespace, Some(&format!("{batch}-{part}"))).delete();
            if !is_superseded || cluster.send(&delete).await.is_err() {
                bytes += data.len();
            }
        }
    }
    Ok((index, bytes))
}

async fn list(cluster: &Cluster, namespace: &str, resource: &str) -> Result<Batches, ApiError> {
    let list = request(namespace, None).query("labelSelector", selector(resource));
    let (mut batches, mut pager) = (Batches::default(), Pager::new(cluster, None));
    while let Some(page) = pager.next(&list).await? {
        for secret in page.parsed(serde_json::from_slice::<Value>) {
            batches.add(&secret?);
        }
    }
    Ok(batches)
}

/// `used` is the size of this resource's Secrets so far. Returns how many bytes it has added.
pub async fn create(
    cluster: &Cluster,
    namespace: &str,
    records: &[SavedObject],
    used: usize,
) -> Result<usize, Obstacle> {
    let Some(resource) = records.first().map(|record| &record.resource) else { return Ok(0) };
    let secrets = pack(records);
    let added = secrets.iter().map(|(_, data)| data.len()).sum();
    if used + added > MOST_BYTES {
        let which = format!("secrets --namespace {} --selector {}", shell_word(namespace), selector(resource));
        return Err(super::failed(format!(
            "the Secrets of this resource have reached 64 MiB. To make room, move them to a private file, which restore --from \
             reads: (umask 077; kubectl get {which} -o yaml >>saved.yaml && echo --- >>saved.yaml) && kubectl delete {which}"
        )));
    }
    for (name, data) in secrets {
        let labels = json!({SAVED_VALUES_LABEL: "true", RESOURCE_LABEL: label(resource)});
        let secret = json!({"metadata": {"name": name, "labels": labels}, "immutable": true,
                            "data": {DATA_KEY: BASE64_STANDARD.encode(data)}});
        // The request is not paced, as the paced writes are waiting for it.
        let create =
            request(namespace, None).query("fieldManager", PRODUCT).send_whole(Method::POST, &secret).unpaced();
        match cluster.send(&create).await {
            Err(error) if error.kind == ErrorKind::Conflict && error.message.ends_with("already exists") => {}
            Err(error) => return Err(refused(&error, namespace)),
            Ok(_) => {}
        }
    }
    Ok(added)
}

fn refused(error: &ApiError, namespace: &str) -> Obstacle {
    super::failed(match error.kind {
        ErrorKind::NamespaceGone => format!(
            "the namespace {namespace} does not exist. Create it, or name another with --save-namespace (the chart's value \
             savedValues.namespace)"
        ),
        _ => format!(
            "a Secret cannot be created in the namespace {namespace}: {}. Grant that right there, and see that no quota or \
             policy is in the way, or name another namespace with --save-namespace",
            error.without_values(None)
        ),
    })
}

/// The names and the data of the Secrets. A name is derived from the content without its time, so a retry that may not
/// list Secrets finds that its Secret already exists.
fn pack(records: &[SavedObject]) -> Vec<(String, Vec<u8>)> {
    let mut batches: Vec<(String, String)> = Vec::new();
    for record in records {
        let line = record.line() + "\n";
        let identity = json!([record.uid, record.resource_version, record.version, record.values]).to_string();
        match batches.last_mut() {
            Some((identities, text)) if text.len() + line.len() <= SECRET_BYTES => {
                identities.push_str(&identity);
                text.push_str(&line);
            }
            _ => batches.push((identity, line)),
        }
    }
    let mut secrets = Vec::new();
    for (identities, text) in batches {
        let batch = format!("saved-values-{}", short_digest(identities.as_bytes()));
        let parts = text.as_bytes().chunks(SECRET_BYTES).enumerate();
        secrets.extend(parts.map(|(part, data)| (format!("{batch}-{part}"), data.to_vec())));
    }
    secrets
}

fn request(namespace: &str, name: Option<&str>) -> Request {
    Request::get(["api", "v1", "namespaces", namespace, "secrets"].into_iter().chain(name))
}

fn selector(resource: &str) -> String {
    format!("{SAVED_VALUES_LABEL},{RESOURCE_LABEL}={}", label(resource))
}

/// The resource's name. One that is too long for a label ends in a digest.
fn label(resource: &str) -> String {
    if resource.len() <= LONGEST_LABEL {
        return resource.to_owned();
    }
    let digest = short_digest(resource.as_bytes());
    format!("{}-{digest}", &resource[..resource.floor_char_boundary(LONGEST_LABEL - digest.len() - 1)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::saved::tests::record;

    fn as_secrets(records: &[SavedObject]) -> Vec<Value> {
        let secret =
            |(name, data)| json!({"metadata": {"name": name}, "data": {DATA_KEY: BASE64_STANDARD.encode(data)}});
        pack(records).into_iter().map(secret).collect()
    }

    #[test]
    fn a_value_larger_than_a_secret_comes_back_whole_and_a_missing_part_tears_only_its_own_line() {
        let records = [record(1, "small"), record(2, &"é".repeat(700_000)), record(3, "after")];
        let mut secrets = as_secrets(&records);
        assert_eq!(secrets.len(), 5);
        let mut all = exported(&secrets).objects;
        all.sort_by_key(|record| record.time);
        assert_eq!(all, records);

        secrets.remove(2);
        let rest = exported(&secrets);
        assert_eq!((rest.objects.len(), rest.is_whole()), (2, false));
    }

    #[test]
    fn a_retry_makes_the_same_name_and_another_value_does_not() {
        let name = |record| pack(&[record]).remove(0).0;
        assert_eq!(name(record(1, "a")), name(record(2, "a")));
        assert_ne!(name(record(1, "a")), name(record(1, "b")));
    }

    #[test]
    fn any_name_makes_a_label_of_its_own() {
        let long = |end: &str| label(&format!("{}.{end}", "a".repeat(200)));
        assert!(long("io").len() == LONGEST_LABEL && long("io") != long("com"));
    }
}
