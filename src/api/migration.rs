use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::core::Expression;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::report::{Checkpoint, CrdRevision, Report};

/// Which resources to keep at their storage version, and how.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "storage-migrator.io",
    version = "v1alpha1",
    kind = "StorageMigration",
    status = "MigrationStatus",
    doc = "A standing request that some resources be stored only at their storage version. It runs again whenever its spec or a matching CRD changes.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Current","type":"string","jsonPath":".status.current"}"#,
    printcolumn = r#"{"name":"Progress","type":"string","jsonPath":".status.progress"}"#,
    printcolumn = r#"{"name":"Until","type":"string","jsonPath":".status.waitingUntil"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[x_kube(validation = Rule::new("has(self.resources) != has(self.selector)").message("set exactly one of resources and selector"))]
#[serde(rename_all = "camelCase")]
pub struct MigrationSpec {
    /// Full names of CRDs (widgets.example.com) or of built-in resources (secrets, deployments.apps), or globs over CRD names (*.example.com).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000), inner(length(max = 253), pattern(r"^[a-z0-9*?.-]+$")))]
    pub resources: Option<Vec<String>>,
    /// A label selector over CRDs. An empty one selects them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Versions that an upgrade will remove. The request is Ready only once none of them is the storage version, is stored, or is still needed by a field owner, a child, a Helm release, an admission rule or a watch, as far as the controller may look.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), pattern(r"^[a-z]([-a-z0-9]*[a-z0-9])?$")))]
    pub retire_versions: Vec<String>,
    /// Paths whose values a rewrite may lose, such as spec.legacyField. A path covers everything below it, and * covers all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)))]
    pub allow_data_loss: Vec<String>,
    /// Each new value forces one full pass, as after an encryption key is rotated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub run_id: Option<String>,
    /// Report what a migration would meet, and write nothing. Such a request is never Ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Stop all work on these resources, that of other requests included.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
}

/// A label selector over CRDs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

impl From<&Selector> for kube::core::Selector {
    fn from(selector: &Selector) -> Self {
        let labels = selector.match_labels.clone().into_iter().map(|(key, value)| Expression::Equal(key, value));
        let expression = |Requirement { key, operator, values }| match operator {
            Operator::In => Expression::In(key, values.into_iter().collect()),
            Operator::NotIn => Expression::NotIn(key, values.into_iter().collect()),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
        };
        labels.chain(selector.match_expressions.iter().cloned().map(expression)).collect()
    }
}

/// A requirement on one label.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)").message("In and NotIn need values; Exists and DoesNotExist take none"))]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to the values.
    pub operator: Operator,
    /// The values, for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// What the controller found and did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// Without a default for the whole status, kstatus takes a new request for a ready one.
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct MigrationStatus {
    /// The generation that this status describes, or -1 before the controller has seen one.
    #[serde(default = "never_observed")]
    pub observed_generation: i64,
    /// The last runId whose pass is done for every resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_run_id: Option<String>,
    /// How many of the matching resources are Current, such as 3/4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub current: Option<String>,
    /// How many objects are migrated, of those that the passes have counted, such as 400/1000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// When the last of the present waits ends, such as a soak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Time>,
    /// Ready, Reconciling and Stalled, as kstatus defines them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The matching resources. Of a large number, those that need attention.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceStatus>,
}

fn never_observed() -> i64 {
    -1
}

/// The state of one resource, and what a restarted controller needs to go on from there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceStatus {
    #[serde(flatten)]
    pub report: Report,
    /// When a Blocked or Unreadable resource is tried again. It is absent if only a change of the CRD or of the controller can help.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_attempt_time: Option<Time>,
    /// When the wait before the pass ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_until: Option<Time>,
    /// How many objects a running pass has to look at, if the API server tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i64>")]
    pub total_objects: Option<u64>,
    /// The CRD as it was when the resource became Current.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crd: Option<CrdRevision>,
    /// The last runId whose pass is done for this resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// Where an interrupted pass goes on. It is void once the CRD or this request has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
}
