//! Converts an object that nobody will review afterwards: to one that means just the same, or not at all.

use std::collections::BTreeSet;

use serde_json::Value;

use super::crds::KnownCrd;
use super::leaf::leaves;
use super::object::VersionChange;
use super::outcome::{Problem, Remark};
use super::webhook::{Answer, Webhook, Webhooks};
use super::witness::Witnesses;
use crate::model::{AcceptedLoss, MOST_PATHS, Schema, path, text};

/// Why an object may mean something else at the new version. No message holds an object's values.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("it would lose {}", text::list(.0, MOST_PATHS))]
    Lost(BTreeSet<String>),
    #[error("{0}")]
    Mistyped(String),
    #[error("it leaves out {}, whose default differs between the versions", text::list(.0, MOST_PATHS))]
    OtherDefault(BTreeSet<String>),
    #[error("the objects in the cluster show that conversion changes {}", text::list(.0, MOST_PATHS))]
    Changed(BTreeSet<String>),
    #[error("nothing tells what becomes of {}", text::list(.0, MOST_PATHS))]
    Unknown(BTreeSet<String>),
}

impl Mismatch {
    /// For an object of which nothing at all is known.
    pub fn unknown(written: &Value) -> Self {
        Self::Unknown(leaves(written).into_iter().map(|leaf| leaf.path).collect())
    }
}

pub enum WebhookVerdict {
    Exact(Value),
    Inexact(Mismatch),
    NoAnswer(Problem),
    /// The CRD has none, or no longer has the version to convert from.
    NoWebhook,
}

/// A conversion between two versions of a CRD. Its results keep the old `apiVersion`, so that an object which needs
/// nothing but a new one comes back equal.
pub struct ExactConversion<'a> {
    pub known: &'a KnownCrd,
    pub from: &'a str,
    pub to: &'a str,
}

/// How far the old version can be trusted to have accepted an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Validity {
    Accepted,
    /// It is from an upgrade that failed, perhaps over this very object.
    Unknown,
}

impl ExactConversion<'_> {
    /// Whether the two schemas alone decide the conversion. A version that is gone may have had a webhook.
    pub fn is_told_by_schemas(&self) -> bool {
        self.known.webhook.is_none() && !self.is_old_version_gone()
    }

    pub fn is_old_version_gone(&self) -> bool {
        self.known.crd().version(self.from).is_none()
    }

    /// For an object whose values all stay at their paths. `witnesses` must agree, unless the schemas tell the whole
    /// story.
    pub fn in_place(&self, written: &Value, validity: Validity, witnesses: &Witnesses) -> Result<Value, Mismatch> {
        let (old, new) = (self.old_schema(), self.new_schema());
        let before = self.in_effect(written, old);
        let after = new.stored(&before);
        let pruned = leaves(&before).into_iter().filter(|leaf| after.pointer(&leaf.pointer).is_none());
        refuse(Mismatch::Lost, pruned.map(|leaf| leaf.path))?;
        // The API server refuses a mistyped object at either version, so one that never fitted loses nothing.
        let has_fitted =
            if self.is_old_version_gone() { validity == Validity::Accepted } else { old.violation(&before).is_none() };
        if has_fitted && let Some(violation) = new.violation(&before) {
            return Err(Mismatch::Mistyped(violation.to_string()));
        }
        refuse(Mismatch::OtherDefault, other_defaults(&new.stored(&old.stored(&before)), None, &after))?;
        if !self.is_told_by_schemas() {
            refuse(Mismatch::Changed, witnesses.changed(&before))?;
            // A value that no object shows is taken to stay only where it has no new field to move to.
            let has_new_fields = new.paths_missing_in(old).iter().any(|at| !path::is_within(at, "status"));
            if !self.is_old_version_gone() && (has_new_fields || witnesses.is_empty()) {
                refuse(Mismatch::Unknown, witnesses.unseen(&before))?;
            }
        }
        Ok(self.least_change(written, before))
    }

    pub async fn by_webhook(&self, written: &Value, webhooks: &Webhooks) -> WebhookVerdict {
        match &self.known.webhook {
            Some(webhook) if !self.is_old_version_gone() => {
                self.ask(written, webhooks, webhook).await.unwrap_or_else(WebhookVerdict::NoAnswer)
            }
            _ => WebhookVerdict::NoWebhook,
        }
    }

    async fn ask(&self, written: &Value, webhooks: &Webhooks, webhook: &Webhook) -> Result<WebhookVerdict, Problem> {
        let (before, accepted) = (self.in_effect(written, self.old_schema()), AcceptedLoss::default());
        let step =
            VersionChange { written: &before, known: self.known, from: self.from, to: self.to, accepted: &accepted };
        let converted = match step.convert(webhooks).await {
            Ok(converted) => converted,
            Err(Problem::DataLoss { lost, .. }) => {
                return Ok(WebhookVerdict::Inexact(Mismatch::Lost(lost.into_iter().map(|(at, _)| at).collect())));
            }
            Err(Problem::Invalid { violation, .. }) => {
                return Ok(WebhookVerdict::Inexact(Mismatch::Mistyped(violation)));
            }
            Err(problem) => return Err(problem),
        };
        let mut defaults = self.converted_defaults(&before, &converted.value, webhooks, webhook).await?;
        let mut lost = Vec::new();
        for remark in converted.remarks {
            match remark {
                Remark::DefaultChanges { paths, .. } => defaults.extend(paths),
                // A status is still in the object only if it is no subresource, and so is applied like the spec.
                Remark::Dropped { paths, .. } => {
                    lost.extend(paths.into_iter().filter(|at| path::is_within(at, "status")));
                }
                _ => {}
            }
        }
        Ok(match refuse(Mismatch::Lost, lost).and_then(|()| refuse(Mismatch::OtherDefault, defaults)) {
            Ok(()) => WebhookVerdict::Exact(self.least_change(written, converted.value)),
            Err(mismatch) => WebhookVerdict::Inexact(mismatch),
        })
    }

    /// The paths that the old version's defaults fill through the webhook, and at which `converted` differs.
    async fn converted_defaults(
        &self,
        before: &Value,
        converted: &Value,
        webhooks: &Webhooks,
        webhook: &Webhook,
    ) -> Result<Vec<String>, Problem> {
        let (defaulted, new) = (self.old_schema().stored(before), self.new_schema());
        if defaulted == *before {
            return Ok(Vec::new());
        }
        let to = format!("{}/{}", self.known.crd().group, self.to);
        let meant = match webhooks.convert(webhook, &defaulted, &to).await? {
            Answer::Converted(meant) => meant,
            Answer::Refused(problem) => return Err(problem),
        };
        let without_defaults = webhooks.convert(webhook, before, &to).await?.converted();
        let meant = new.stored(&self.in_effect(&meant, new));
        Ok(other_defaults(&meant, without_defaults.as_ref(), &new.stored(converted)))
    }

    /// `written` itself if it says the same as `converted` at the new version.
    fn least_change(&self, written: &Value, mut converted: Value) -> Value {
        converted["apiVersion"] = written["apiVersion"].clone();
        let new = self.new_schema();
        if self.in_effect(written, new) == self.in_effect(&converted, new) { written.clone() } else { converted }
    }

    /// Without what the API server ignores in a manifest: unknown fields, nulls, and a status that is a subresource.
    fn in_effect(&self, written: &Value, schema: &Schema) -> Value {
        let crd = self.known.crd();
        let mut value = written.clone();
        if crd.version(self.from).or(crd.version(self.to)).is_some_and(|version| version.has_status)
            && let Some(fields) = value.as_object_mut()
        {
            fields.remove("status");
        }
        schema.prune(&mut value);
        schema.drop_nulls(&mut value);
        value
    }

    fn old_schema(&self) -> &Schema {
        self.known.definition.schema(self.from)
    }

    fn new_schema(&self) -> &Schema {
        self.known.definition.schema(self.to)
    }
}

/// The paths where `means` differs from `meant`, but for those that a webhook fills with no default to go by.
///
/// Writing the old default out would be no cure: the next upgrade would then remove it from the live object.
fn other_defaults(meant: &Value, without_defaults: Option<&Value>, means: &Value) -> Vec<String> {
    let differing = leaves(meant).into_iter().filter(|leaf| leaf.differs_in(means));
    differing.filter(|leaf| !without_defaults.is_some_and(|plain| leaf.is_in(plain))).map(|leaf| leaf.path).collect()
}

fn refuse(mismatch: fn(BTreeSet<String>) -> Mismatch, paths: impl IntoIterator<Item = String>) -> Result<(), Mismatch> {
    let paths = BTreeSet::from_iter(paths);
    if paths.is_empty() { Ok(()) } else { Err(mismatch(paths)) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(spec: &Value) -> Value {
        json!({"apiVersion": "g.io/v1", "kind": "A", "metadata": {"name": "a"}, "spec": spec, "status": {"old": 1}})
    }

    fn crd(strategy: &str, old: &Value, new: &Value) -> KnownCrd {
        let version = |name, fields| {
            json!({"name": name, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"properties": {"spec": {"type": "object", "properties": fields}}}}})
        };
        let versions =
            if old.is_null() { vec![version("v2", new)] } else { vec![version("v1", old), version("v2", new)] };
        let spec = json!({"group": "g.io", "names": {}, "versions": versions, "conversion": {"strategy": strategy}});
        KnownCrd::parse(json!({"metadata": {}, "spec": spec}).to_string().as_bytes()).unwrap()
    }

    /// "same", the new spec, or the refusal.
    fn decide(known: &KnownCrd, spec: &Value, validity: Validity, witnesses: &Witnesses) -> Value {
        match (ExactConversion { known, from: "v1", to: "v2" }).in_place(&object(spec), validity, witnesses) {
            Ok(converted) if converted == object(spec) => "same".into(),
            Ok(converted) => converted["spec"].clone(),
            Err(mismatch) => mismatch.to_string().into(),
        }
    }

    #[test]
    fn with_no_webhook_the_schemas_decide() {
        let (int, text) = (json!({"type": "integer"}), json!({"type": "string"}));
        let other_default = "it leaves out spec.a, whose default differs between the versions";
        // The old fields (null if that version is gone), the new ones, the spec, and the verdict.
        let cases = json!([
            [{"a": int}, {"a": int, "b": {"default": 1}}, {"a": 1}, "same"],
            [{"a": int, "b": int}, {"a": int}, {"a": 1, "b": null, "typo": 1}, "same"],
            [{"a": int, "b": {"default": 1}}, {"a": int}, {"a": 1}, "same"],
            [{"a": int}, {"a": int}, {"a": "never fitted"}, "same"],
            [{"a": int}, {"a": int, "b": int}, {"a": 1, "b": 2}, {"a": 1}],
            [{"a": int}, {"b": int}, {"a": 0}, "it would lose spec.a"],
            [{"a": {"items": {"properties": {"b": int}}}}, {"a": {}}, {"a": [{"b": 1}]}, "it would lose spec.a[].b"],
            [{"a": int}, {"a": text}, {"a": 1}, "spec.a must be of type string"],
            [{"a": {"default": 1}}, {"a": {"default": 2}}, {}, other_default],
            [{"a": {"default": 1}}, {"a": int}, {}, other_default],
            [{"a": {"default": 1}}, {"a": {"default": 2}}, {"a": 1}, "same"],
            [{"a": {"default": 0}}, {"a": int}, {}, "same"],
            [null, {"a": int, "b": int}, {"a": 1, "c": null}, "same"],
            [null, {"b": int}, {"a": 1}, "it would lose spec.a"],
            [null, {"a": text}, {"a": 1}, "spec.a must be of type string"],
        ]);
        for case in cases.as_array().unwrap() {
            let known = crd("None", &case[0], &case[1]);
            assert_eq!(decide(&known, &case[2], Validity::Accepted, &Witnesses::default()), case[3], "{case}");
        }
        let known = crd("None", &Value::Null, &json!({"a": int}));
        assert_eq!(decide(&known, &json!({"a": "x"}), Validity::Unknown, &Witnesses::default()), "same");
    }

    #[test]
    fn with_a_webhook_out_of_reach_the_live_objects_decide() {
        let (same, wider) = (json!({"a": {}, "b": {}}), json!({"a": {}, "b": {}, "c": {}}));
        let changed = |at| format!("the objects in the cluster show that conversion changes spec.{at}");
        // The new fields, live specs at both versions, the spec, and the verdict.
        let cases = json!([
            [wider, [[{"a": 1}, {"a": 1}]], {"a": 1}, "same"],
            [wider, [[{"a": 1}, {"a": 1}]], {"a": 2}, "same"],
            [wider, [[{"a": "60s", "b": 0}, {"a": "1m0s"}]], {"a": "60s", "b": 0}, "same"],
            [same, [[{"a": 1}, {"a": 1}]], {"b": 1}, "same"],
            [same, [[{"a": "x"}, {"a": "x"}], [{"a": "y"}, {"a": "z"}]], {"a": "x"}, "same"],
            [same, [[{"a": "x"}, {"a": "x"}], [{"a": "y"}, {"a": "z"}]], {"a": "w"}, changed("a")],
            [same, [[{"a": 1}, {"a": 1000}]], {"a": 1}, changed("a")],
            [wider, [[{"a": 1}, {"c": 1}]], {"a": 2}, changed("a")],
            [wider, [[{"a": 1}, {"a": 1}]], {"b": 1}, "nothing tells what becomes of spec.b"],
            [same, [], {"a": 1}, "nothing tells what becomes of spec.a"],
            [{"c": {}}, [], {"a": 1}, "it would lose spec.a"],
        ]);
        for case in cases.as_array().unwrap() {
            let mut witnesses = Witnesses::default();
            for views in case[1].as_array().unwrap() {
                witnesses.add_views(&json!({"spec": views[0]}), &json!({"spec": views[1]}));
            }
            let known = crd("Webhook", &same, &case[0]);
            assert_eq!(decide(&known, &case[2], Validity::Accepted, &witnesses), case[3], "{case}");
        }
    }
}
