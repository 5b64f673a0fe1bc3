//! Releases and facts for tests that need no server.

use futures::executor::block_on;
use serde_json::{Value, json};

use super::files::from_files;
use crate::check::{CheckOptions, Checked, Dependents, Facts, Partial, judge};
use crate::release::Release;

pub const NOW: &str = "2026-01-10T12:00:00Z";

/// Widgets with `spec.size` and `spec.legacy`. In `versions`, `*` marks the storage version and `!` one that is unserved.
#[derive(Clone, Debug)]
pub struct TestCrd(pub Value);

pub fn widgets(versions: &str) -> TestCrd {
    let version = |word: &str| {
        let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}, "legacy": {"type": "string"}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"name": word.trim_matches(['*', '!']), "served": !word.contains('!'), "storage": word.contains('*'), "schema": schema})
    };
    TestCrd(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": Value::from_iter(versions.split(' ').map(version)),
        },
    }))
}

impl TestCrd {
    pub fn named(mut self, plural: &str, kind: &str) -> Self {
        self.0["metadata"]["name"] = format!("{plural}.example.com").into();
        self.set("/spec", "names", json!({"kind": kind, "plural": plural}))
    }

    /// As a cluster has it.
    pub fn storing(mut self, versions: &str) -> Self {
        let conditions = json!([{"type": "Established", "status": "True"}]);
        self.0["status"] = json!({"storedVersions": Vec::from_iter(versions.split(' ')), "conditions": conditions});
        self.set("/metadata", "uid", json!("1"))
    }

    pub fn set(mut self, pointer: &str, key: &str, value: Value) -> Self {
        self.0.pointer_mut(pointer).unwrap()[key] = value;
        self
    }

    /// Sets a keyword of the schema of `spec` in one version.
    pub fn spec(mut self, version: &str, keyword: &str, value: Value) -> Self {
        let entry =
            self.0["spec"]["versions"].as_array_mut().unwrap().iter_mut().find(|entry| entry["name"] == version);
        entry.unwrap()["schema"]["openAPIV3Schema"]["properties"]["spec"][keyword] = value;
        self
    }

    pub fn without_legacy(self, version: &str) -> Self {
        self.spec(version, "properties", json!({"size": {"type": "integer"}}))
    }

    pub fn with_webhook(self) -> Self {
        self.set(
            "/spec",
            "conversion",
            json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://convert"}}}),
        )
    }
}

/// A manifest.
pub fn widget(version: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("example.com/{version}"), "kind": "Widget", "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

/// An object as a cluster has it, last written at its version by `operator`.
pub fn stored_widget(version: &str, name: &str, spec: Value) -> Value {
    let mut object = widget(version, name, spec);
    let entry = json!({"manager": "operator", "apiVersion": object["apiVersion"], "time": "2025-01-01T00:00:00Z"});
    object["metadata"]["managedFields"] = json!([entry]);
    object
}

/// Document number `i` is on line `2 * i + 1` of `release.yaml`.
pub fn release(documents: &[Value]) -> Release {
    from_text(&documents.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n"))
}

/// As `helm template` prints it, given each document's path in the chart.
pub fn chart(documents: &[(&str, Value)]) -> Release {
    from_text(&String::from_iter(
        documents.iter().map(|(path, document)| format!("---\n# Source: shop/{path}\n{document}\n")),
    ))
}

fn from_text(text: &str) -> Release {
    let mut documents = crate::release::parse(text.as_bytes(), "release.yaml").unwrap();
    documents.iter_mut().for_each(|document| document.is_local_file = true);
    Release::from_documents(documents).unwrap()
}

pub fn offline(former: &[Value], next: &Release, options: &CheckOptions) -> Checked {
    judge(block_on(from_files(&release(former), next, options)).unwrap())
}

/// As if `cluster` were one in which nothing else uses the CRDs. `observe` adds what else a survey would have learned.
pub fn live(cluster: &[Value], next: &Release, options: &CheckOptions, observe: impl FnOnce(&mut Facts)) -> Checked {
    let mut facts = block_on(from_files(&release(cluster), next, options)).unwrap();
    facts.server_time = NOW.parse().ok();
    let admission = Partial { gap: None, ..facts.dependents.admission };
    facts.dependents = Dependents { admission, ..Dependents::default() };
    facts.crds.iter_mut().for_each(|crd| crd.dry_run = None);
    observe(&mut facts);
    judge(facts)
}

/// `Blocker DataLoss, Warning VersionInUse`.
pub fn codes(checked: &Checked) -> String {
    let codes = checked.findings.iter().map(|finding| format!("{:?} {}", finding.severity, finding.code));
    codes.collect::<Vec<_>>().join(", ")
}
