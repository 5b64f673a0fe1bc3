//! Repoints a child's `ownerReferences`, and leaves each with the field manager that had it.
//!
//! Whoever changes a field takes it from its manager, so that takes two patches. The first changes the reference, and in
//! the same request renames it in its manager's entry to a placeholder, which the server leaves alone. The second renames
//! it back. After a kill in between, the placeholder still says whose it was.

use serde_json::{Map, Value, json};

use super::Object;
use super::owners::FieldManager;
use crate::api::PRODUCT;

const REFERENCES: &str = "f:ownerReferences";

/// References to a kind that should name another version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repoint {
    pub group: String,
    pub kind: String,
    pub from: String,
    /// `None` if no version that stays is served before the install.
    pub to: Option<String>,
}

impl Repoint {
    pub fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group)
    }
}

/// The kinds, as `apiVersion` and `kind`, that the object names as its owners, or did before a repair was cut short.
pub fn owners_of(child: &Object) -> Vec<(String, String)> {
    let mut named = Vec::new();
    for reference in references(child) {
        let text = |key: &str| reference[key].as_str().unwrap_or_default();
        let formerly = placeholders(child).filter(|(_, uid)| uid == text("uid")).map(|(api_version, _)| api_version);
        named.extend(
            formerly.chain([text("apiVersion").to_owned()]).map(|api_version| (api_version, text("kind").to_owned())),
        );
    }
    named
}

/// The first patch, unless no reference needs it.
pub fn change(child: &Object, repoint: &Repoint) -> Option<Value> {
    let (from, to) = (repoint.api_version(&repoint.from), repoint.api_version(repoint.to.as_ref()?));
    let (mut all, mut managers) = (references(child).to_vec(), child.owners.clone());
    for reference in
        all.iter_mut().filter(|reference| reference["apiVersion"] == *from && reference["kind"] == *repoint.kind)
    {
        let uid = reference["uid"].as_str().unwrap_or_default().to_owned();
        rename(&mut managers, &key(&uid), &key(&placeholder(&from, &uid)));
        reference["apiVersion"] = to.as_str().into();
    }
    if all == references(child) {
        return None;
    }
    let mut patch = json!({"metadata": {"ownerReferences": all}});
    if !managers.is_empty() {
        patch["metadata"]["managedFields"] = json!(managers);
    }
    Some(patch)
}

/// The second patch, unless the field managers are as they should be.
pub fn hand_back(child: &Object) -> Option<Value> {
    let mut managers = child.owners.clone();
    for (api_version, uid) in placeholders(child) {
        rename(&mut managers, &key(&placeholder(&api_version, &uid)), &key(&uid));
    }
    managers.retain_mut(|entry| {
        let Some(metadata) = entry.fields.get_mut("f:metadata").and_then(Value::as_object_mut) else { return true };
        if entry.manager != PRODUCT || metadata.remove(REFERENCES).is_none() {
            return true;
        }
        if metadata.is_empty() {
            entry.fields.remove("f:metadata");
        }
        !entry.fields.is_empty()
    });
    (managers != child.owners).then(|| json!({"metadata": {"managedFields": managers}}))
}

fn references(child: &Object) -> &[Value] {
    child.value["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}

fn key(uid: &str) -> String {
    format!("k:{}", json!({"uid": uid}))
}

fn placeholder(api_version: &str, uid: &str) -> String {
    format!("{PRODUCT} {api_version} {uid}")
}

/// The former `apiVersion` and the owner's uid from each placeholder in the child's `managedFields`.
fn placeholders(child: &Object) -> impl Iterator<Item = (String, String)> {
    let owned = child.owners.iter().filter_map(|entry| entry.fields.get("f:metadata")?[REFERENCES].as_object());
    owned.flat_map(Map::keys).filter(|key| key.contains(PRODUCT)).filter_map(|key| {
        let item: Value = serde_json::from_str(key.strip_prefix("k:")?).ok()?;
        let (api_version, uid) = item["uid"].as_str()?.strip_prefix(PRODUCT)?.trim_start().split_once(' ')?;
        Some((api_version.to_owned(), uid.to_owned()))
    })
}

fn rename(managers: &mut [FieldManager], from: &str, to: &str) {
    for entry in managers {
        let owned =
            entry.fields.get_mut("f:metadata").and_then(|metadata| metadata.get_mut(REFERENCES)?.as_object_mut());
        if let Some(owned) = owned
            && let Some(fields) = owned.remove(from)
        {
            owned.insert(to.to_owned(), fields);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn child(metadata: &Value) -> Object {
        let mut metadata = metadata.clone();
        metadata["name"] = "child".into();
        Object::parse(json!({"metadata": metadata}).to_string().as_bytes()).unwrap()
    }

    #[test]
    fn a_repair_that_was_cut_short_is_found_and_finished() {
        let entry =
            |manager: &str| json!({"manager": manager, "fieldsV1": {"f:metadata": {REFERENCES: {key("7"): {}}}}});
        let reference = |kind: &str, uid: &str| json!({"apiVersion": "a.io/v1alpha1", "kind": kind, "uid": uid});
        let before = child(&json!({
            "ownerReferences": [reference("Widget", "7"), reference("Gadget", "8")],
            "managedFields": [entry("operator")],
        }));
        let repoint =
            Repoint { group: "a.io".into(), kind: "Widget".into(), from: "v1alpha1".into(), to: Some("v1".into()) };

        let mut metadata = change(&before, &repoint).unwrap()["metadata"].take();
        metadata["managedFields"].as_array_mut().unwrap().push(entry(PRODUCT));
        let halfway = child(&metadata);

        let versions: Vec<_> = references(&halfway).iter().map(|reference| &reference["apiVersion"]).collect();
        assert_eq!(versions, ["a.io/v1", "a.io/v1alpha1"]);
        assert!(owners_of(&halfway).contains(&("a.io/v1alpha1".into(), "Widget".into())));
        assert_eq!(change(&halfway, &repoint), None);
        assert_eq!(hand_back(&halfway).unwrap()["metadata"]["managedFields"], json!(before.owners));
        assert_eq!(hand_back(&before), None);
    }
}
