//! Returns to a CRD's installer the fields that an edit of ours took from it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::api::PRODUCT;
use crate::model::object::owners;
use crate::model::{CRD_API_VERSION, FieldManager, Installer};

/// The CRD's `managedFields` without our entries. The installer gets what we own of the spec, and the `contested` fields.
pub fn hand_back(
    mut owners: Vec<FieldManager>,
    installer: Option<&Installer>,
    contested: &BTreeSet<String>,
    now: Option<Timestamp>,
) -> Vec<FieldManager> {
    let mut fields = Map::new();
    for mut ours in owners.extract_if(.., |owner| owner.manager == PRODUCT) {
        ours.fields.retain(|key, _| key == "f:spec");
        owners::unite(&mut fields, ours.fields);
    }
    let Some(installer) = installer else { return owners };
    let is_installer = |owner: &FieldManager| {
        owner.manager == installer.manager && owner.operation == installer.operation && owner.subresource.is_none()
    };
    for other in owners.iter_mut().filter(|owner| !is_installer(owner)) {
        owners::unite(&mut fields, take(&mut other.fields, "", contested));
    }
    if !fields.is_empty() {
        let index = owners.iter().position(is_installer).unwrap_or_else(|| {
            let Installer { manager, operation } = installer.clone();
            owners.push(FieldManager {
                manager,
                operation,
                api_version: CRD_API_VERSION.to_owned(),
                fields_type: "FieldsV1".to_owned(),
                ..FieldManager::default()
            });
            owners.len() - 1
        });
        // Later fences read this time as the time when the storage version changed.
        owners[index].time = now;
        owners::unite(&mut owners[index].fields, fields);
    }
    owners
}

fn take(fields: &mut Map<String, Value>, at: &str, wanted: &BTreeSet<String>) -> Map<String, Value> {
    let mut taken = Map::new();
    fields.retain(|key, below| {
        let (Some(name), Some(inner)) = (key.strip_prefix("f:"), below.as_object_mut()) else { return true };
        let at = format!("{at}.{name}");
        let moved = if wanted.contains(&at) {
            Some(std::mem::take(inner))
        } else {
            Some(take(inner, &at, wanted)).filter(|moved| !moved.is_empty())
        };
        let stays = moved.is_none() || !inner.is_empty();
        taken.extend(moved.map(|moved| (key.clone(), Value::Object(moved))));
        stays
    });
    taken
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Operation;

    #[test]
    fn the_installer_gets_what_we_took_and_what_it_would_conflict_on() {
        let owner = |manager: &str, fields: Value| FieldManager {
            manager: manager.into(),
            fields: serde_json::from_value(fields).unwrap(),
            ..FieldManager::default()
        };
        let owners = vec![
            owner(PRODUCT, json!({"f:metadata": {"f:annotations": {}}, "f:spec": {"f:versions": {}}})),
            owner("rival", json!({"f:metadata": {"f:labels": {"f:a.io/version": {}}}, "f:spec": {"f:group": {}}})),
        ];
        let installer = Installer { manager: "flux".into(), operation: Operation::Apply };
        let after =
            hand_back(owners, Some(&installer), &BTreeSet::from([".metadata.labels.a.io/version".into()]), None);
        let fields: Vec<_> = after.iter().map(|owner| json!([owner.manager, owner.fields])).collect();
        let flux = json!(["flux", {"f:metadata": {"f:labels": {"f:a.io/version": {}}}, "f:spec": {"f:versions": {}}}]);
        assert_eq!(fields, [json!(["rival", {"f:spec": {"f:group": {}}}]), flux]);
    }
}
