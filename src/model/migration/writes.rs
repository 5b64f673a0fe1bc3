//! Which writes re-encode an object with its field owners and its generation intact.

use super::route::Route;
use crate::api::PRODUCT;
use crate::model::object::Object;
use crate::model::object::owners::{FieldManager, Operation, Relabelled};
use crate::model::schema::Violation;
use crate::model::server::reply::ErrorKind;

/// From here on an object counts as near etcd's limit, which a cluster may have set lower than the default.
const LARGE: usize = 512 * 1024;
/// etcd's default limit, less room for the key and the transaction around the value.
const LARGEST: usize = 1536 * 1024 - 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteMethod {
    /// A merge patch, with relabelled `managedFields` if any. The server may wipe them and still answer 200.
    Patch,
    /// A server-side apply of only the object's identity. It cannot relabel, but it fails instead of doing harm.
    Apply,
}

/// A write that changes no value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ObjectWrite<'a> {
    pub write: WriteMethod,
    pub on_status: bool,
    /// New `managedFields`, for a patch on the main resource.
    pub owners: Option<&'a [FieldManager]>,
}

/// The writes that one object can get.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteStep {
    /// Re-encodes the object at the storage version.
    First,
    /// Relabels the object's `managedFields`, which the apply before it could not do.
    Relabel,
    /// Re-encodes it through the other subresource, after a refusal. On `/status`, new labels are ignored.
    Fallback,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NextWrite {
    Send(WriteStep),
    Done,
    /// Fail with the error of the last write.
    Fail,
    /// Fail with the refusal of the first write, which is more informative than the fallback's answer.
    FailAsRefused,
    /// The object does not fit its schema's types.
    FailAsUnfit,
}

#[derive(Debug)]
pub struct WritePlan {
    /// The write that re-encodes the object.
    first: WriteMethod,
    /// Whether that write goes to `/status`.
    on_status: bool,
    pub relabelled: Option<Relabelled>,
    /// The write for the other subresource, if that can help.
    fallback: Option<WriteMethod>,
    /// Whether a patch might wipe the owners in a way that a dry run shows.
    pub patch_is_risky: bool,
    /// Whether the relabelled owners might take the object past etcd's limit, which no dry run shows.
    pub patch_may_overflow: bool,
    pub violation: Option<Violation>,
}

impl WritePlan {
    /// Built-in resources have no owners to relabel, and no schema that we could read.
    pub const BUILT_IN: Self = Self {
        first: WriteMethod::Patch,
        on_status: false,
        relabelled: None,
        fallback: None,
        patch_is_risky: false,
        patch_may_overflow: false,
        violation: None,
    };

    pub fn of(object: &Object, route: &Route) -> Self {
        let schema = route.definition.schema(&route.write.name);
        let gains_default = schema.would_default(&object.value);
        if object.owners.is_empty() {
            // An apply would invent an owner of the whole spec.
            let fallback = route.write.has_status.then_some(WriteMethod::Patch);
            return Self { on_status: gains_default && route.write.has_status, fallback, ..Self::BUILT_IN };
        }
        let relabelled = route.labels.relabel(&object.owners, route.definition.storage_schema());
        // An apply fails once an owner names a version that the CRD no longer has.
        let can_apply = object.owners.iter().all(|owner| route.crd().version(owner.version()).is_some());
        // An apply stores no new default, but a patch does.
        let defaults =
            if gains_default { length(&schema.stored(&object.value)).saturating_sub(length(&object.value)) } else { 0 };
        let is_large = object.size + defaults > LARGE;
        let overflows = |relabelled: &Relabelled| {
            let growth = (defaults + length(&relabelled.owners)).saturating_sub(length(&object.owners));
            growth > 0 && object.size + growth > LARGEST
        };
        // A patch through another version cannot go alone: the new labels fit only the pruned, stored object.
        let patch_alone = !can_apply || (relabelled.is_some() && route.is_direct() && !gains_default && !is_large);
        let violation = schema.violation(&object.value);
        let written_as = format!("{}/{}", route.crd().group, route.write.name);
        let needs_conversion =
            |relabelled: &Relabelled| relabelled.owners.iter().any(|owner| owner.api_version != written_as);
        Self {
            first: if patch_alone { WriteMethod::Patch } else { WriteMethod::Apply },
            on_status: false,
            patch_is_risky: violation.is_some() || relabelled.as_ref().is_some_and(needs_conversion),
            patch_may_overflow: is_large && relabelled.as_ref().is_some_and(overflows),
            relabelled,
            fallback: (can_apply && route.write.has_status).then_some(WriteMethod::Apply),
            violation,
        }
    }

    pub fn change(&self, step: WriteStep) -> ObjectWrite<'_> {
        let owners = self.relabelled.as_ref().map(|relabelled| relabelled.owners.as_slice());
        match (step, self.first) {
            (WriteStep::First, WriteMethod::Apply) => {
                ObjectWrite { write: WriteMethod::Apply, on_status: false, owners: None }
            }
            (WriteStep::First | WriteStep::Relabel, _) => {
                ObjectWrite { write: WriteMethod::Patch, on_status: self.on_status, owners }
            }
            (WriteStep::Fallback, first) => {
                ObjectWrite { write: self.fallback.unwrap_or(first), on_status: !self.on_status, owners: None }
            }
        }
    }

    /// What follows a write and its answer. `needs_encoding` says that the object may still be at an old version.
    pub fn next(&self, step: WriteStep, answer: Result<(), &ErrorKind>, needs_encoding: bool) -> NextWrite {
        let is_relabel_due = self.first == WriteMethod::Apply && self.relabelled.is_some();
        match (step, answer) {
            (WriteStep::First, Err(ErrorKind::Denied | ErrorKind::Invalid))
                if needs_encoding && self.fallback.is_some() =>
            {
                NextWrite::Send(WriteStep::Fallback)
            }
            (WriteStep::First, Err(ErrorKind::Untyped)) if self.violation.is_some() => NextWrite::FailAsUnfit,
            // An apply fails if it cannot convert the object to each owner's version. With new labels, a patch need not.
            (
                WriteStep::First,
                Ok(()) | Err(ErrorKind::Untyped | ErrorKind::ConversionRefused | ErrorKind::ConversionBroken),
            ) if is_relabel_due => NextWrite::Send(WriteStep::Relabel),
            // The fallback re-encoded the object, so the first refusal only explains why its owners are stale.
            (WriteStep::Fallback, Ok(())) if self.relabelled.is_some() => NextWrite::FailAsRefused,
            (WriteStep::Fallback, Err(ErrorKind::Denied | ErrorKind::Invalid | ErrorKind::Forbidden)) => {
                NextWrite::FailAsRefused
            }
            (_, Ok(())) => NextWrite::Done,
            (_, Err(_)) => NextWrite::Fail,
        }
    }
}

/// The field manager to write as. An apply removes the fields that its manager applied before, so if someone has
/// applied the object under our name, we take another.
pub fn unused_manager(owners: &[FieldManager]) -> String {
    let has_applied =
        |name: &str| owners.iter().any(|owner| owner.operation == Operation::Apply && owner.manager == name);
    let mut name = PRODUCT.to_owned();
    let mut number = 1;
    while has_applied(&name) {
        number += 1;
        name = format!("{PRODUCT}-{number}");
    }
    name
}

fn length(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::crd::Definition;
    use crate::model::migration::route::RouteOptions;

    /// For an object whose one owner names this version, in a CRD whose `v1` gives `spec.tier` a default.
    fn plan(owner: Option<&str>, spec: Value) -> WritePlan {
        let fields = json!({"tier": {"type": "string", "default": "basic"}, "note": {"type": "string"}});
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
        let versions = ["v1alpha1", "v1"].map(|name| {
            json!({"name": name, "served": true, "storage": name == "v1", "subresources": {"status": {}}, "schema": schema})
        });
        let crd = json!({"metadata": {}, "spec": {"group": "g", "names": {}, "versions": versions}});
        let definition = Definition::parse(crd.to_string().as_bytes()).unwrap();
        let request = RouteOptions { force: false, backs_up: false, retire: &[].into(), accepted: &Default::default() };
        let owners = Vec::from_iter(owner.map(|version| json!({"manager": "m", "apiVersion": format!("g/{version}")})));
        let object = json!({"metadata": {"name": "w", "managedFields": owners}, "spec": spec});
        WritePlan::of(
            &Object::parse(object.to_string().as_bytes()).unwrap(),
            &Route::plan(definition, request).unwrap(),
        )
    }

    /// The writes that are sent, and the end, when the first ones fail with `errors` and any further ones succeed.
    fn story(plan: &WritePlan, errors: &[ErrorKind], needs_encoding: bool) -> String {
        let (mut next, mut errors, mut told) = (NextWrite::Send(WriteStep::First), errors.iter(), String::new());
        while let NextWrite::Send(step) = next {
            let ObjectWrite { write, on_status, owners } = plan.change(step);
            let (place, labels) = (if on_status { " /status" } else { "" }, owners.map_or("", |_| " labels"));
            told += &format!("{write:?}{place}{labels}, ");
            next = plan.next(step, errors.next().map_or(Ok(()), Err), needs_encoding);
        }
        format!("{told}{next:?}")
    }

    #[test]
    fn each_object_gets_the_writes_that_keep_its_owners() {
        use ErrorKind::{ConversionRefused, Denied, Forbidden, Invalid, TooLarge, Untyped};
        let (old, new, gone) = (Some("v1alpha1"), Some("v1"), Some("v0"));
        let (plain, defaulted, mistyped) = (json!({"tier": "a"}), json!({}), json!({"tier": 1}));
        let large = json!({"tier": "a", "note": "x".repeat(LARGE)});
        let cases: [(_, _, &[ErrorKind], _); 16] = [
            (old, &plain, &[], "Patch labels, Done"),
            (new, &plain, &[], "Apply, Done"),
            (None, &plain, &[], "Patch, Done"),
            (old, &defaulted, &[], "Apply, Patch labels, Done"),
            (old, &large, &[], "Apply, Patch labels, Done"),
            (gone, &defaulted, &[], "Patch labels, Done"),
            (None, &defaulted, &[], "Patch /status, Done"),
            (None, &defaulted, &[Denied], "Patch /status, Patch, Done"),
            (new, &plain, &[Invalid], "Apply, Apply /status, Done"),
            (old, &plain, &[Denied], "Patch labels, Apply /status, FailAsRefused"),
            (new, &plain, &[Denied, Forbidden], "Apply, Apply /status, FailAsRefused"),
            (new, &plain, &[Denied, TooLarge], "Apply, Apply /status, Fail"),
            (gone, &plain, &[Denied], "Patch labels, Fail"),
            (old, &defaulted, &[ConversionRefused], "Apply, Patch labels, Done"),
            (old, &defaulted, &[Untyped, Denied], "Apply, Patch labels, Fail"),
            (new, &mistyped, &[Untyped], "Apply, FailAsUnfit"),
        ];
        for (index, (owner, spec, errors, expected)) in cases.into_iter().enumerate() {
            assert_eq!(story(&plan(owner, spec.clone()), errors, true), expected, "case {index}");
        }
        assert_eq!(story(&plan(old, plain), &[Denied], false), "Patch labels, Fail");
        assert_eq!(story(&WritePlan::BUILT_IN, &[Denied], true), "Patch, Fail");
    }

    #[test]
    fn we_never_apply_as_a_manager_that_has_applied() {
        let owner =
            |manager: &str, operation| FieldManager { manager: manager.into(), operation, ..Default::default() };
        assert_eq!(unused_manager(&[owner(PRODUCT, Operation::Update)]), PRODUCT);
        let taken = [PRODUCT, "storage-migrator-2"].map(|name| owner(name, Operation::Apply));
        assert_eq!(unused_manager(&taken), "storage-migrator-3");
    }
}
