//! A CRD from apiextensions v1beta1 may still have `preserveUnknownFields: true`, which switches pruning off. A release
//! that does not mention that field turns it off only by some methods, and cannot be installed by the others if it needs
//! pruning.

use serde_json::Value;

use crate::model::crd::json::version_schema;
use crate::model::install::last_applied::LAST_APPLIED;
use crate::model::{Definition, Edit, Installer, Method, Operation, Provenance, Schema};

pub const PRESERVE: &str = "preserveUnknownFields";

pub fn are_preserved(crd: &Value) -> bool {
    crd["spec"][PRESERVE] == true
}

/// Whether only the method of install decides if pruning stays off. `next` is the release's CRD.
pub fn is_left_to_installer(live: &Value, next: &Value) -> bool {
    // The API server allows neither a conversion webhook nor a default without pruning.
    let needs_pruning = |next: Definition| {
        next.crd.webhook.is_some() || next.crd.versions.iter().any(|version| has_default(next.schema(&version.name)))
    };
    are_preserved(live)
        && next["spec"].get(PRESERVE).is_none()
        && !Definition::from_value(next).is_ok_and(needs_pruning)
}

fn has_default(schema: &Schema) -> bool {
    let mut below =
        schema.properties.values().chain(schema.items.as_deref()).chain(schema.additional_properties.as_deref());
    schema.default.is_some() || below.any(has_default)
}

/// A patch removes only what the document before it had.
pub fn survives_patch(previous: &Value) -> bool {
    previous["spec"].get(PRESERVE).is_none()
}

/// A server-side apply removes what its manager owns. kubectl first takes over the fields of a client-side apply, and
/// Flux and Argo CD those of more managers, none of which a dry run shows.
pub fn survives_apply(installer: &Installer, live: &Value) -> bool {
    let owners = Provenance::of(live).owners;
    let mut holders = owners.iter().filter(|owner| owner.owns_spec(PRESERVE));
    let may_take_over =
        live["metadata"]["annotations"][LAST_APPLIED].is_string() || (installer.forces() && owners.is_empty());
    !may_take_over && !holders.any(|owner| installer.forces() || owner.manager == installer.manager)
}

/// For a CRD that lacks something of the release, `CrdMissing` suggests a server-side apply, whoever installs it otherwise.
pub fn survives_our_advice(live: &Value, next: &Value) -> bool {
    let kubectl = Installer { manager: Method::Server.own_manager().to_owned(), operation: Operation::Apply };
    let lacks_nothing = live["spec"]["versions"] == next["spec"]["versions"]
        && live["spec"]["names"]["shortNames"] == next["spec"]["names"]["shortNames"];
    lacks_nothing || survives_apply(&kubectl, live)
}

/// The edit that turns pruning on ahead of the install, and prunes nothing that the install would not.
///
/// The live schemas never had to be complete or structural. Where one would not do, an open one takes its place. The
/// release's would bring its rules and defaults along, before its operator is there.
pub fn start_pruning(now: &Definition, now_value: &Value, next: &Definition) -> Edit {
    // The field alone brings this condition about too, so only its message tells of the schemas.
    let complaint = now.crd.condition("NonStructuralSchema");
    let is_structural = complaint.is_none_or(|condition| !condition.message.contains("openAPIV3Schema"));
    let will_do = |name: &String| {
        let live = version_schema(now_value, name);
        let keeps_all = |live: Schema| next.schema(name).paths_missing_in(&live).is_empty();
        // The objects were held against the schemas of no other versions.
        let was_judged = now.crd.serves(name) && next.crd.serves(name);
        was_judged && is_structural && !live.is_null() && Schema::of_resource(live).is_ok_and(keeps_all)
    };
    Edit::StartPruning(now.crd.version_names().into_iter().filter(|name| !will_do(name)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::survey::testing::{TestCrd, widgets};

    fn legacy(crd: TestCrd) -> TestCrd {
        crd.set("/spec", PRESERVE, json!(true))
    }

    #[test]
    fn the_installer_decides_only_if_the_release_is_silent_and_needs_no_pruning() {
        let defaulted = json!({"ports": {"type": "array", "items": {"type": "integer", "default": 80}}});
        for (case, live, next, expected) in [
            ("silent", legacy(widgets("v1*")), widgets("v1*"), true),
            ("pruning is on", widgets("v1*"), widgets("v1*"), false),
            ("it says false", legacy(widgets("v1*")), widgets("v1*").set("/spec", PRESERVE, json!(false)), false),
            ("a default", legacy(widgets("v1*")), widgets("v1*").spec("v1", "properties", defaulted), false),
            ("a webhook", legacy(widgets("v1*")), widgets("v1* v2").with_webhook(), false),
        ] {
            assert_eq!(is_left_to_installer(&live.0, &next.0), expected, "{case}");
        }
    }

    #[test]
    fn an_apply_leaves_the_field_only_if_it_cannot_come_to_own_it() {
        let entry = |manager: &str, field: &str| json!([{"manager": manager, "fieldsV1": {"f:spec": {format!("f:{field}"): {}}}}]);
        for (manager, metadata, expected) in [
            ("kubectl", json!({"managedFields": entry("operator", PRESERVE)}), true),
            ("kubectl", json!({"managedFields": entry("kubectl", "versions")}), true),
            ("kubectl", json!({}), true),
            ("kubectl", json!({"managedFields": entry("kubectl", PRESERVE)}), false),
            ("kubectl", json!({"annotations": {LAST_APPLIED: "{}"}}), false),
            ("kustomize-controller", json!({"managedFields": entry("kustomize-controller", "versions")}), true),
            ("kustomize-controller", json!({"managedFields": entry("kubectl-create", PRESERVE)}), false),
            ("kustomize-controller", json!({}), false),
        ] {
            let installer = Installer { manager: manager.into(), operation: Operation::Apply };
            assert_eq!(survives_apply(&installer, &json!({"metadata": metadata})), expected, "{manager}: {metadata}");
        }
    }

    #[test]
    fn only_a_schema_that_would_prune_too_much_is_replaced() {
        let live = legacy(widgets("v0 v1* v2").without_legacy("v2"));
        let released = widgets("v1* v2");
        let [now, next] = [&live, &released].map(|crd| Definition::from_value(&crd.0).unwrap());
        assert_eq!(start_pruning(&now, &live.0, &next), Edit::StartPruning(["v0".into(), "v2".into()].into()));
    }
}
