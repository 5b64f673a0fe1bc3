//! What one object becomes at another version, unless that loses a value.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::crds::KnownCrd;
use super::outcome::{Problem, Remark};
use super::trim::{self, Answers, KeepLevel};
use super::webhook::{Answer, Webhook, Webhooks};
use crate::model::loss::respell::is_same_value;
use crate::model::loss::{self, Differences, Harmless, Transform};
use crate::model::{AcceptedLoss, ObjectView, Schema, path};

/// One object on its way between two versions.
pub struct VersionChange<'a> {
    pub written: &'a Value,
    pub known: &'a KnownCrd,
    pub from: &'a str,
    pub to: &'a str,
    pub accepted: &'a AcceptedLoss,
}

#[derive(Debug)]
pub struct Converted {
    pub value: Value,
    pub remarks: Vec<Remark>,
}

impl Converted {
    /// The paths whose values are gone from the file.
    pub fn dropped(&self) -> &[String] {
        let paths = self.remarks.iter().find_map(|remark| match remark {
            Remark::Dropped { paths, .. } => Some(paths.as_slice()),
            _ => None,
        });
        paths.unwrap_or_default()
    }
}

struct Candidate {
    value: Value,
    lost: BTreeSet<String>,
    /// Gone from the file, but not lost: an old default, a status, or a zero that the webhook leaves out.
    dropped: BTreeSet<String>,
}

impl VersionChange<'_> {
    pub async fn convert(&self, webhooks: &Webhooks) -> Result<Converted, Problem> {
        match &self.known.webhook {
            None => self.relabel(),
            Some(webhook) => self.ask(webhooks, webhook).await,
        }
    }

    /// With conversion `None`, only the apiVersion changes, and what the new schema lacks is pruned.
    fn relabel(&self) -> Result<Converted, Problem> {
        let mut value = self.written.clone();
        value["apiVersion"] = self.api_version(self.to).into();
        self.new_schema().prune(&mut value);
        trim::keep_directives(self.written, &mut value);
        let differences = loss::compare(self.old_view(), &value, Transform::Pruning);
        // In a cluster, Go clients leave zeros everywhere. In a file, someone meant that `false`.
        let (dropped, zeros): (BTreeSet<_>, BTreeSet<_>) = differences
            .harmless
            .into_iter()
            .partition(|(at, why)| *why != Harmless::Zero || path::is_within(at, "status"));
        let lost = differences.lost.into_iter().map(|lost| lost.path).chain(zeros.into_iter().map(|(at, _)| at));
        let candidate =
            Candidate { value, lost: lost.collect(), dropped: dropped.into_iter().map(|(at, _)| at).collect() };
        self.finish(candidate, &self.old_schema().stored(self.written))
    }

    async fn ask(&self, webhooks: &Webhooks, webhook: &Webhook) -> Result<Converted, Problem> {
        let answers = self.answers(webhooks, webhook).await?;
        let mut best = self.candidate(&answers, KeepLevel::Values, webhooks, webhook).await?;
        for keep in [KeepLevel::Metadata, KeepLevel::Zeros] {
            if best.lost.is_empty() {
                break;
            }
            let next = self.candidate(&answers, keep, webhooks, webhook).await?;
            if next.lost.len() < best.lost.len() {
                best = next;
            }
        }
        self.finish(best, &answers.converted)
    }

    async fn answers(&self, webhooks: &Webhooks, webhook: &Webhook) -> Result<Answers, Problem> {
        let to = self.api_version(self.to);
        let defaulted = self.old_schema().stored(self.written);
        let converted = match webhooks.convert(webhook, &defaulted, &to).await? {
            Answer::Converted(converted) => converted,
            Answer::Refused(problem) => return Err(problem),
        };
        // A webhook may refuse a variant. That only leaves less evidence of which values it adds by itself.
        let vary = async |variant: &Value| -> Result<Option<Value>, Problem> {
            if *variant == defaulted {
                return Ok(None);
            }
            Ok(webhooks.convert(webhook, variant, &to).await?.converted())
        };
        let nothing = json!({
            "apiVersion": self.written["apiVersion"],
            "kind": self.written["kind"],
            "metadata": {"name": self.written["metadata"]["name"]},
            "spec": {},
        });
        Ok(Answers {
            converted,
            without_defaults: vary(self.written).await?,
            of_nothing: webhooks.convert(webhook, &nothing, &to).await?.converted(),
            without_zeros: vary(&trim::without_zeros(&defaulted, Some(self.written))).await?,
        })
    }

    /// Judges the trimmed object, which is what the cluster will get, and not the webhook's whole answer.
    async fn candidate(
        &self,
        answers: &Answers,
        keep: KeepLevel,
        webhooks: &Webhooks,
        webhook: &Webhook,
    ) -> Result<Candidate, Problem> {
        let mut value = trim::trim(self.written, answers, self.new_schema(), keep);
        trim::keep_directives(self.written, &mut value);
        let two_views = self.differences(&value, self.new_schema());
        let mut lost = paths(&two_views);
        if !loss::compare(self.old_view(), &value, Transform::Pruning).lost.is_empty() {
            // Some webhooks convert one way only. Then each value must be found again in the new version.
            let stored = self.new_schema().stored(&value);
            if let Answer::Converted(back) = webhooks.convert(webhook, &stored, &self.api_version(self.from)).await? {
                lost = paths(&self.differences(&back, self.old_schema()));
            }
        }
        let has_kept_zeros = trim::zeros(&value).len() >= trim::zeros(self.written).len();
        let is_dropped =
            |why| matches!(why, Harmless::OldDefault | Harmless::Status) || (why == Harmless::Zero && !has_kept_zeros);
        let dropped = two_views.harmless.into_iter().filter(|(_, why)| is_dropped(*why)).map(|(at, _)| at).collect();
        // In a patch, a null deletes its field. No webhook tells where it should go.
        let kept: HashSet<_> = trim::zeros(&value).into_iter().collect();
        let nulls = trim::zeros(self.written).into_iter().filter(|zero| zero.1.is_null() && !kept.contains(zero));
        lost.extend(nulls.map(|(at, _)| at).filter(|at| !at.ends_with("metadata.creationTimestamp")));
        Ok(Candidate { value, lost, dropped })
    }

    /// Between the file as it was, and what a cluster would make of `value` under this schema.
    fn differences(&self, value: &Value, schema: &Schema) -> Differences {
        let mut stored = schema.stored(value);
        trim::keep_directives(self.written, &mut stored);
        loss::compare(self.old_view(), &stored, Transform::OneWay(schema))
    }

    /// `in_cluster` is what the cluster makes of the file as it was.
    fn finish(&self, candidate: Candidate, in_cluster: &Value) -> Result<Converted, Problem> {
        let (Candidate { value, lost, mut dropped }, to) = (candidate, || self.to.to_owned());
        let (accepted, refused): (Vec<_>, Vec<_>) = lost.into_iter().partition(|at| self.accepted.covers(at));
        if !refused.is_empty() {
            return Err(Problem::DataLoss { to: to(), lost: refused.into_iter().map(|at| (at, None)).collect() });
        }
        // What did not fit before, such as a `${variable}` in a number's place, is not the conversion's doing.
        if let Some(violation) = self.new_schema().violation(&value)
            && self.old_schema().violation(self.written).is_none()
        {
            return Err(Problem::Invalid { to: to(), violation: violation.to_string() });
        }
        dropped.extend(accepted);
        let mut changed = BTreeSet::new();
        changed_defaults("", Some(&value), in_cluster, &self.new_schema().stored(&value), &mut changed);
        let remarks = [
            (!dropped.is_empty()).then(|| Remark::Dropped { to: to(), paths: dropped.into_iter().collect() }),
            (!changed.is_empty()).then(|| Remark::DefaultChanges { to: to(), paths: changed.into_iter().collect() }),
        ];
        Ok(Converted { value, remarks: remarks.into_iter().flatten().collect() })
    }

    fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.known.crd().group)
    }

    /// Once the old version has been dropped, this keeps everything and has no defaults.
    fn old_schema(&self) -> &Schema {
        self.known.definition.schema(self.from)
    }

    fn new_schema(&self) -> &Schema {
        self.known.definition.schema(self.to)
    }

    fn old_view(&self) -> ObjectView<'_> {
        ObjectView { value: self.written, schema: self.old_schema() }
    }
}

fn paths(differences: &Differences) -> BTreeSet<String> {
    differences.lost.iter().map(|lost| lost.path.clone()).collect()
}

/// The paths that the file leaves out, and that the cluster fills in otherwise from now on.
fn changed_defaults(at: &str, written: Option<&Value>, before: &Value, after: &Value, found: &mut BTreeSet<String>) {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            for (key, before, after) in before.iter().filter_map(|(key, field)| Some((key, field, after.get(key)?))) {
                changed_defaults(&path::field(at, key), written.and_then(|value| value.get(key)), before, after, found);
            }
        }
        (Value::Array(before), Value::Array(after)) if written.is_some() => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                changed_defaults(&path::item(at), written.and_then(|value| value.get(index)), before, after, found);
            }
        }
        _ if written.is_some() || before == after || is_same_value(before, after, false) => {}
        _ => _ = found.insert(at.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relabel(from: &str, spec: Value, accepted: &[&str]) -> Result<(Value, Vec<String>), String> {
        let version = |name, properties| json!({"name": name, "schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": properties}}}}});
        let old = json!({"size": {"type": "integer"}, "legacy": {}, "engine": {"default": "go"}, "wait": {"default": 1}, "port": {}});
        let new = json!({"size": {"type": "integer"}, "wait": {"default": 2}, "port": {"type": "integer"}});
        let crd = json!({"metadata": {}, "spec": {"group": "g.io", "names": {}, "versions": [version("v1", old), version("v2", new)]}});
        let known = KnownCrd::parse(crd.to_string().as_bytes()).unwrap();
        let written = json!({"apiVersion": format!("g.io/{from}"), "kind": "A", "spec": spec});
        VersionChange { written: &written, known: &known, from, to: "v2", accepted: &AcceptedLoss::new(accepted) }
            .relabel()
            .map(|done| (done.value["spec"].clone(), done.remarks.iter().map(Remark::to_string).collect()))
            .map_err(|problem| problem.to_string())
    }

    #[test]
    fn a_value_with_no_place_or_the_wrong_type_is_refused() {
        for (from, spec, expected) in [
            ("v1", json!({"legacy": "a"}), "would lose spec.legacy at v2"),
            ("v1", json!({"legacy": false}), "would lose spec.legacy at v2"),
            ("dropped", json!({"engine": "go"}), "would lose spec.engine at v2"),
            ("v1", json!({"port": "http"}), "does not fit v2: spec.port must be of type integer"),
        ] {
            let said = relabel(from, spec, &[]).unwrap_err();
            assert!(said.starts_with(expected), "{said}");
        }
    }

    #[test]
    fn what_goes_or_changes_without_loss_is_told() {
        let (spec, remarks) =
            relabel("v1", json!({"size": "${N}", "engine": "go", "legacy": 1}), &["spec.legacy"]).unwrap();
        assert_eq!(spec, json!({"size": "${N}"}));
        assert_eq!(
            remarks,
            [
                "loses spec.engine, spec.legacy, which v2 has no place for",
                "leaves out spec.wait, whose default is another at v2"
            ]
        );
    }
}
