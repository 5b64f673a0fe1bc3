//! One CRD as it is, beside the release's: all that can be told from the two alone.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::Reason;
use crate::model::crd::{Crd, Definition};
use crate::model::remedy::Blocker;
use crate::model::version::{is_older, priority};
use crate::upgrade::CheckOptions;
use crate::upgrade::edit::{Move, Record};
use crate::upgrade::facts::{CrdFacts, ObjectFacts, Partial, StorageFix};
use crate::upgrade::installer::Provenance;
use crate::upgrade::release::{self, ReleaseCrd, V1};

pub struct Subject<'a> {
    pub live: Value,
    /// What an installer would send.
    pub document: Option<Value>,
    /// `None` if there is nothing to find out about the objects.
    pub change: Option<Change>,
    crd: Crd,
    entry: &'a ReleaseCrd,
    is_unchanged: bool,
}

pub struct Change {
    pub now: Definition,
    pub next: Definition,
    pub now_value: Value,
    pub next_value: Value,
}

pub fn unreadable(error: serde_json::Error) -> Blocker {
    Blocker::new(Reason::RequestFailed, format!("a CRD cannot be understood: {error}"))
}

impl<'a> Subject<'a> {
    pub fn new(json: &str, entry: &'a ReleaseCrd, options: &CheckOptions) -> Result<Self, Blocker> {
        let live: Value = serde_json::from_str(json).map_err(unreadable)?;
        let crd = Crd::parse(json.as_bytes()).map_err(unreadable)?;
        let document = entry.document();
        let is_unchanged = document.as_ref().is_some_and(|document| is_applied(document, &live));
        let mut change = None;
        if !is_unchanged || options.installed || options.migrates_all || crd.is_being_edited {
            let (now, next_value) = (Definition::parse(json.as_bytes()).map_err(unreadable)?, entry.outcome(&live));
            let next = release::definition(&next_value).map_err(unreadable)?;
            change = Some(Change { now, next, now_value: live.clone(), next_value });
        }
        Ok(Self { live, document, change, crd, entry, is_unchanged })
    }

    /// What needs a request is left for the caller to fill in.
    pub fn facts(&self) -> CrdFacts {
        let now = self.crd.clone();
        let record = Record::of(&self.live)
            .map(|record| Record { moved: record.moved.filter(|step| step.can_be_undone(&now)), ..record });
        let mut facts = CrdFacts {
            next: now.clone(),
            now,
            origin: self.entry.origin().cloned(),
            is_unchanged: self.is_unchanged,
            provenance: Provenance::of(&self.live),
            record,
            storage_fix: StorageFix::NotNeeded,
            leaving: BTreeSet::new(),
            fits_unconverted: true,
            new_fields: BTreeSet::new(),
            full_views: BTreeSet::new(),
            collision: None,
            applies: Vec::new(),
            objects: ObjectFacts::unchanged(),
            rehearsal: None,
            serving: Partial::default(),
        };
        let Some(change @ Change { now, next, .. }) = &self.change else { return facts };
        (facts.next, facts.full_views) = (next.crd.clone(), change.full_views());
        let leaves =
            |name: &String| next.crd.version(name).is_none() || (now.crd.serves(name) && !next.crd.serves(name));
        facts.leaving = now.crd.version_names().into_iter().filter(leaves).collect();
        let mut may_roll_back = true;
        // References outlive the version that they name, so one that is gone already can still be asked about.
        if let ReleaseCrd::Retiring(retirement) = self.entry {
            may_roll_back = retirement.is_named;
            facts.leaving.extend(retirement.versions.iter().filter(|_| retirement.is_named).cloned());
        }
        facts.storage_fix = change.storage_fix(may_roll_back);
        let fits = |version: &String| now.schema(version).paths_missing_in(next.storage_schema()).is_empty();
        facts.fits_unconverted = facts.old_versions().iter().all(fits);
        for version in next.crd.served().filter(|version| now.crd.serves(&version.name)) {
            facts.new_fields.extend(next.schema(&version.name).paths_missing_in(now.schema(&version.name)));
        }
        facts
    }
}

impl Change {
    fn storage_fix(&self, may_roll_back: bool) -> StorageFix {
        let (now, next) = (&self.now.crd, &self.next.crd);
        let storage = &now.storage_version;
        let is_dropped = next.version(storage).is_none();
        let is_cut =
            *storage != next.storage_version && self.is_cut(storage) && now.version(&next.storage_version).is_some();
        if !is_dropped && !is_cut {
            return StorageFix::NotNeeded;
        }
        let shared = now.versions.iter().filter(|version| next.version(&version.name).is_some());
        match shared
            .max_by_key(|version| (version.name == next.storage_version, version.served, priority(&version.name)))
        {
            Some(to) if !may_roll_back && is_older(&to.name, storage) => StorageFix::OnlyOlder,
            Some(to) => StorageFix::Move(Move { from: storage.clone(), to: to.name.clone(), was_served: to.served }),
            None => match release::version(&self.next_value, &next.storage_version) {
                Some(entry) if now.webhook.is_none() && next.webhook.is_none() => {
                    let mut entry = entry.clone();
                    entry["served"] = true.into();
                    StorageFix::Add(entry)
                }
                _ => StorageFix::Impossible,
            },
        }
    }

    /// With a webhook, any view is as good as another. Without one, a version shows only what its own schema has.
    fn full_views(&self) -> BTreeSet<String> {
        let Definition { crd, .. } = &self.now;
        let covers = |wide: &str, narrow: &str| {
            crd.webhook.is_some() || self.now.schema(narrow).paths_missing_in(self.now.schema(wide)).is_empty()
        };
        let mut views: Vec<&str> = Vec::new();
        for version in crd.served().map(|version| &version.name).filter(|name| crd.may_store(name)) {
            if !views.iter().any(|view| covers(view, version)) {
                views.retain(|view| !covers(version, view));
                views.push(version);
            }
        }
        if views.is_empty() {
            views.extend(crd.served().next().map(|version| version.name.as_str()));
        }
        views.into_iter().map(str::to_owned).collect()
    }

    /// Whether the release keeps the version only as a name: unserved, and with less of a schema.
    fn is_cut(&self, version: &str) -> bool {
        !self.next.crd.serves(version)
            && !self.now.schema(version).paths_missing_in(self.next.schema(version)).is_empty()
    }
}

/// Whether the live CRD is what the server makes of this document, so that no way of applying it can change anything.
/// Any doubt is a no, which costs only time.
fn is_applied(document: &Value, live: &Value) -> bool {
    let has_all = |part: &str| {
        let mut wanted = document["metadata"][part].as_object().into_iter().flatten();
        wanted.all(|(key, value)| live["metadata"][part][key] == *value)
    };
    let has_only = |value: &Value, known: &[&str]| {
        value.as_object().is_some_and(|fields| fields.keys().all(|key| known.contains(&key.as_str())))
    };
    document["apiVersion"] == V1
        && has_only(document, &["apiVersion", "kind", "metadata", "spec", "status"])
        && has_only(&document["metadata"], &["name", "labels", "annotations"])
        && has_all("labels")
        && has_all("annotations")
        && document["spec"]["versions"] == live["spec"]["versions"]
        && settings(&document["spec"], &live["spec"]) == settings(&live["spec"], &live["spec"])
}

/// A spec without its versions, and with what the server or a CA injector fills in.
fn settings(spec: &Value, live: &Value) -> Value {
    let fields = spec.as_object().into_iter().flatten().filter(|(key, _)| *key != "versions");
    let mut spec: Value = fields.map(|(key, value)| (key.clone(), value.clone())).collect();
    let kind = spec["names"]["kind"].as_str().unwrap_or_default().to_owned();
    let client = "/conversion/webhook/clientConfig";
    let defaults = [
        ("", "conversion", json!({"strategy": "None"})),
        ("", "preserveUnknownFields", json!(false)),
        ("/names", "singular", json!(kind.to_lowercase())),
        ("/names", "listKind", json!(format!("{kind}List"))),
        (client, "caBundle", live.pointer(client).map(|client| client["caBundle"].clone()).unwrap_or_default()),
        ("/conversion/webhook/clientConfig/service", "port", json!(443)),
    ];
    for (parent, key, value) in defaults {
        if let Some(fields) = spec.pointer_mut(parent).and_then(Value::as_object_mut) {
            fields.entry(key).or_insert(value);
        }
    }
    spec
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_server_fills_in_may_differ_in_an_unchanged_crd() {
        let document = json!({
            "apiVersion": V1,
            "metadata": {"name": "widgets.a.io", "labels": {"app": "op"}},
            "spec": {"group": "a.io", "names": {"kind": "Widget"}, "versions": [{"name": "v1"}]},
        });
        let mut live = document.clone();
        live["metadata"]["labels"]["added"] = "by another".into();
        live["spec"]["conversion"] = json!({"strategy": "None"});
        live["spec"]["names"] = json!({"kind": "Widget", "listKind": "WidgetList", "singular": "widget"});
        assert!(is_applied(&document, &live));

        let changes = [
            ("/metadata/labels", "app", json!("another")),
            ("/metadata", "finalizers", json!(["a.io/hold"])),
            ("/spec", "scope", json!("Cluster")),
            ("/spec", "preserveUnknownFields", json!(true)),
            ("/spec/names", "singular", json!("thing")),
            ("/spec/versions/0", "deprecated", json!(true)),
            ("", "misspelled", json!(1)),
        ];
        for (parent, key, value) in changes {
            let mut changed = document.clone();
            changed.pointer_mut(parent).unwrap()[key] = value;
            assert!(!is_applied(&changed, &live), "{parent}/{key}");
        }
    }
}
