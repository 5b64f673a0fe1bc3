//! `check` judges objects against a schema without the API server. Here both judge the same ones, and must agree.

mod changes;
mod random;
mod rules;
mod samples;

use std::collections::BTreeMap;
use std::sync::Mutex;

use e2e::{Crd, OLD, Plane, Reply, Value, Widgets, items, json, parallel, text, wait_until};

use samples::{Sample, Samples};

/// What is wrong with a sample, in the terms of a finding. A valid one has no verdict.
type Verdicts = BTreeMap<usize, Verdict>;

struct Verdict {
    severity: String,
    detail: String,
}

#[test]
fn names_the_manifests_that_an_apply_refuses() {
    let samples = Samples::for_server(Plane::shared().minor_version());

    let (foretold, actual) = judge_manifests(&accepting_anything(Plane::shared()), &samples);

    assert_agreement(&samples, &foretold, &actual);
}

#[test]
fn names_the_stored_objects_that_are_invalid_and_blocks_on_those_that_cannot_be_edited() {
    let (widgets, samples) =
        (accepting_anything(Plane::shared()), Samples::for_server(Plane::shared().minor_version()));
    let (api, create) = (widgets.api(), |index| widgets.path_of(OLD, &Widgets::namespace(index), ""));
    parallel(samples.all.len(), |i| drop(api.post(&create(i), &object(&widgets, i, &samples.all[i])).ok()));

    let mut report = check(&widgets, &release_crd(&widgets, &samples).0.to_string());
    // The others are about defaults and merging, which random changes try.
    let is_about_rules =
        |finding: &Value| finding["severity"] == "unknown" || text(&finding["message"]).contains("would break");
    report["findings"].as_array_mut().unwrap().retain(is_about_rules);
    let foretold = named(&report, "ObjectsInvalid", "objects", |object| text(&object["name"])[1..].parse().unwrap());

    install_release(&widgets, &samples);
    let actual = ask_server(&samples, |index| {
        let relabel = json!({"metadata": {"labels": {"app": "edited"}}});
        let edit = api.merge_patch(&format!("{}?dryRun=All", widgets.path(OLD, index)), &relabel);
        // Where ratcheting lets the edit through, only a new copy shows whether the object is valid.
        refusal(&edit, "blocker").or_else(|| {
            let mut copy = edit.json();
            copy["metadata"] = json!({"name": "copy"});
            refusal(&api.post(&format!("{}?dryRun=All", create(index)), &copy), "warning")
        })
    });
    assert_agreement(&samples, &foretold, &actual);
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().expect("a number"))
}

/// Without a status subresource, so that one write sets `status` too.
fn accepting_anything(plane: &Plane) -> Widgets {
    Widgets::install_with(plane, |crd| {
        *crd.schema(OLD) = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        crd.without_status(OLD)
    })
}

/// What `check` says of the samples as manifests of a release, and what the server says to their apply.
fn judge_manifests(widgets: &Widgets, samples: &Samples) -> (Verdicts, Verdicts) {
    let manifests: Vec<Value> = samples.all.iter().enumerate().map(|(i, sample)| object(widgets, i, sample)).collect();

    // The CRD is on line 1, and then every other line holds a manifest.
    let crd = release_crd(widgets, samples);
    let release = [&crd.0].into_iter().chain(&manifests).map(Value::to_string);
    let report = check(widgets, &release.collect::<Vec<_>>().join("\n---\n"));
    let foretold = named(&report, "ManifestInvalid", "locations", |at| (at["line"].as_u64().unwrap() as usize - 3) / 2);

    install_release(widgets, samples);
    let actual = ask_server(samples, |index| {
        let path = format!("{}?dryRun=All", widgets.path(OLD, index));
        refusal(&widgets.api().apply(&path, "user", &manifests[index]), "blocker")
    });
    (foretold, actual)
}

fn release_crd(widgets: &Widgets, samples: &Samples) -> Crd {
    let mut crd = widgets.crd();
    *crd.schema(OLD) = samples.schema.clone();
    crd
}

fn install_release(widgets: &Widgets, samples: &Samples) {
    release_crd(widgets, samples).apply(widgets.api()).ok();
    let path = format!("{}?dryRun=All", widgets.path_of(OLD, "default", ""));
    let mut mistyped = widgets.object(OLD, 0, json!("no object"));
    mistyped["metadata"] = json!({"name": "probe"});
    wait_until("the new schema to take effect", || widgets.api().post(&path, &mistyped).code == 422);
}

fn object(widgets: &Widgets, index: usize, sample: &Sample) -> Value {
    let mut object = widgets.object(OLD, index, json!({}));
    object.as_object_mut().unwrap().extend(sample.content.as_object().unwrap().clone());
    object
}

fn check(widgets: &Widgets, release: &str) -> Value {
    widgets.plane.migrator("check -f - -o json --qps 0").stdin(release).run().exits(1).json()
}

/// The samples that the findings with this code name in their list `evidence`.
fn named(report: &Value, code: &str, evidence: &str, index_of: impl Fn(&Value) -> usize) -> Verdicts {
    let mut verdicts = Verdicts::new();
    for finding in items(&report["findings"]).iter().filter(|finding| finding["code"] == code) {
        for entry in items(&finding[evidence]) {
            let verdict = Verdict { severity: text(&finding["severity"]).to_owned(), detail: String::new() };
            verdicts.insert(index_of(entry), verdict);
        }
    }
    verdicts
}

fn ask_server(samples: &Samples, ask: impl Fn(usize) -> Option<Verdict> + Sync) -> Verdicts {
    let verdicts = Mutex::new(Verdicts::new());
    parallel(samples.all.len(), |index| {
        let verdict = ask(index);
        verdicts.lock().unwrap().extend(verdict.map(|verdict| (index, verdict)));
    });
    verdicts.into_inner().unwrap()
}

/// An apply that does not fit the schema's types gets a 500.
fn refusal(reply: &Reply, severity: &str) -> Option<Verdict> {
    assert!(reply.is_ok() || [400, 422, 500].contains(&reply.code), "HTTP {}: {}", reply.code, reply.text());
    (!reply.is_ok()).then(|| Verdict { severity: severity.to_owned(), detail: reply.json()["message"].to_string() })
}

#[track_caller]
fn assert_agreement(samples: &Samples, foretold: &Verdicts, actual: &Verdicts) {
    let count = samples.all.len();
    assert!((count / 4..count * 3 / 4).contains(&actual.len()), "the server refused {} of {count}", actual.len());
    let mut differences = Vec::new();
    for (index, Sample { content, field_schema }) in samples.all.iter().enumerate() {
        let [ours, theirs] = [foretold, actual].map(|all| all.get(&index).map_or("valid", |verdict| &verdict.severity));
        if ours != theirs {
            let detail = actual.get(&index).map_or("", |verdict| &verdict.detail);
            differences.push(format!("{content} under {field_schema}\n  check: {ours}; server: {theirs} {detail}"));
        }
    }
    assert!(differences.is_empty(), "with VALIDATION_SEED={}:\n{}", samples.seed, differences.join("\n"));
}
