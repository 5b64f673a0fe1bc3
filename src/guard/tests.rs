//! The guard's decisions, from two CRDs and their objects.

use serde_json::{Value, json};

use super::message::Wording;
use super::review::Review;
use super::verdict::{self, GuardVerdict, GuardedChange};
use crate::api::{ALLOW_DATA_LOSS_ANNOTATION, EDIT_ANNOTATION, Reason};
use crate::check::compare::IncomingChange;
use crate::check::{CheckOptions, Facts, MetadataFacts, Observation, judge};
use crate::model::server::ServerVersion;
use crate::model::{Crd, Definition, Object};
use crate::survey::testing::{NOW, TestCrd, stored_widget, widgets};

fn change(now: &TestCrd, next: &TestCrd) -> GuardedChange {
    let [now, next] = [now, next].map(|crd| Definition::from_value(&crd.0).unwrap());
    GuardedChange::Update(IncomingChange::new(now, next).into())
}

/// As a survey would find it, if every served version showed these specs.
fn verdict(guarded: &GuardedChange, specs: &[Value]) -> GuardVerdict {
    let GuardedChange::Update(change) = guarded else { panic!("not an update") };
    let (mut crd, mut checks) = (change.facts(), change.checks(ServerVersion::Unknown));
    crd.objects.metadata = Ok(MetadataFacts { count: specs.len() as u64, ..MetadataFacts::default() });
    for spec in specs {
        let object = Object::parse(stored_widget("v1", "w", spec.clone()).to_string().as_bytes()).unwrap();
        checks.by_version.values_mut().for_each(|checks| checks.visit(&object));
    }
    let seen =
        |version: &str| if change.now().serves(version) { Observation::Objects(()) } else { Observation::Unserved };
    checks.finish(seen, &mut crd.objects);
    let options = CheckOptions { migrates_none: true, ..CheckOptions::default() };
    let mut verdict = guarded.judge_update(&judge(Facts::of_crds(vec![crd], &options, NOW.parse().ok())));
    verdict.notices.extend(guarded.notices());
    verdict
}

/// `Loss NeedsMigration | StopsServing`.
fn kinds(GuardVerdict { objections, notices }: &GuardVerdict) -> String {
    let kind = |debug: String| debug.split(['(', ' ']).next().unwrap().to_owned();
    let objections = objections.iter().map(|objection| kind(format!("{objection:?}")));
    let notices = notices.iter().map(|notice| format!("| {}", kind(format!("{notice:?}"))));
    objections.chain(notices).collect::<Vec<_>>().join(" ")
}

fn accepting(crd: TestCrd, paths: &str) -> TestCrd {
    crd.set("/metadata", "annotations", json!({ALLOW_DATA_LOSS_ANNOTATION: paths}))
}

/// Someone else has trimmed it to `v2`.
fn trimmed_by_another(crd: TestCrd) -> TestCrd {
    let entry = json!({"manager": "operator", "fieldsV1": {"f:status": {"f:storedVersions": {}}}});
    crd.storing("v2").set("/metadata", "managedFields", json!([entry])).set("/metadata", "generation", json!(2))
}

#[test]
fn what_an_update_gets() {
    let one = || widgets("v1*").storing("v1");
    let both = || widgets("v1 v2*").storing("v1 v2");
    let narrow = || widgets("v1*").without_legacy("v1");
    let flipped = || widgets("v1 v2*").without_legacy("v2");
    let blocked = || flipped().storing("v1 v2");
    let retyped =
        widgets("v1*").spec("v1", "properties", json!({"size": {"type": "string"}, "legacy": {"type": "string"}}));
    let cases = [
        ("a narrower schema", one(), narrow(), "Loss"),
        ("a wrong type", one(), retyped, "Loss"),
        ("a storage version that lacks a field", one(), flipped(), "Loss"),
        ("a preferred version that lacks one", one(), widgets("v1* v2").without_legacy("v2"), "Loss"),
        ("a storage version that has all", one(), widgets("v1 v2*"), ""),
        ("accepted by the live CRD", accepting(one(), "spec.legacy"), narrow(), "| Removes"),
        ("accepted by the incoming one", one(), accepting(narrow(), "spec"), "| Removes"),
        ("another path is accepted", one(), accepting(narrow(), "spec.size,*"), "Loss"),
        ("a webhook comes", one(), flipped().with_webhook(), "| ConversionUnchecked"),
        (
            "a webhook comes, and the old schema is cut",
            one(),
            flipped().without_legacy("v1").with_webhook(),
            "Loss | ConversionUnchecked",
        ),
        ("a webhook goes too early", blocked().with_webhook(), flipped(), "Loss NeedsMigration | WebhookDropped"),
        ("a webhook goes, and all fits", both().with_webhook(), widgets("v1 v2*"), "| WebhookDropped"),
        ("a webhook goes after the migration", flipped().storing("v2").with_webhook(), flipped(), ""),
        (
            "a loss that an earlier change brought",
            blocked(),
            flipped().set("/spec/versions/1", "subresources", json!({})),
            "",
        ),
        ("the last view of those values goes", blocked(), flipped().without_legacy("v1"), "Loss"),
        ("a version is unserved", both(), widgets("v1! v2*"), "| StopsServing"),
        (
            "a stored version is cut",
            both(),
            widgets("v1! v2*").without_legacy("v1"),
            "Loss NeedsMigration | StopsServing",
        ),
        ("a version goes after our trim", widgets("v1 v2*").storing("v2"), widgets("v2*"), "| StopsServing"),
        ("it goes after another's", trimmed_by_another(widgets("v1! v2*")), widgets("v2*"), "Stranded NeedsMigration"),
        (
            "no view shows what is cut",
            widgets("v1! v2*").storing("v1 v2").with_webhook(),
            widgets("v1! v2*").without_legacy("v1").with_webhook(),
            "UnseenLoss NeedsMigration",
        ),
    ];
    for (case, now, next, expected) in cases {
        let change = change(&now, &next);
        assert_eq!(kinds(&verdict(&change, &[json!({"size": 1, "legacy": "x"})])), expected, "{case}");
        assert!(change.needs_objects() || !expected.starts_with(char::is_alphabetic), "{case}");
        assert_eq!(verdict(&change, &[]).objections, [], "{case}, with no objects");
    }
    assert_eq!(kinds(&verdict(&change(&one(), &narrow()), &[json!({"size": 1})])), "", "a field that no object holds");
}

#[test]
fn with_no_webhook_one_list_serves_every_version() {
    let next = widgets("v1 v2*").without_legacy("v1").without_legacy("v2");
    for (now, lists) in [(widgets("v1 v2*"), 1), (widgets("v1 v2*").with_webhook(), 2)] {
        let GuardedChange::Update(change) = change(&now.storing("v1 v2"), &next) else { panic!("not an update") };
        assert_eq!(change.checks(ServerVersion::Unknown).by_version.len(), lists);
    }
}

#[test]
fn a_look_that_could_not_be_made_refuses_unless_the_update_may_be_the_repair() {
    let live = widgets("v1*").storing("v1");
    let status = |fields: Value| json!({"type": "object", "properties": fields});
    let root = "/spec/versions/0/schema/openAPIV3Schema/properties";
    let changes = [
        change(&live, &widgets("v1*").without_legacy("v1")),
        change(
            &live.clone().set(root, "status", status(json!({"phase": {}}))),
            &widgets("v1*").set(root, "status", status(json!({}))),
        ),
        GuardedChange::Delete(Definition::from_value(&live.0).unwrap().crd.into()),
    ];
    for (reason, are_refused) in [
        (Reason::TimedOut, [true, false, true]),
        (Reason::Forbidden, [true, false, true]),
        (Reason::ListFiltered, [true, false, true]),
        (Reason::ConversionUnavailable, [false, false, true]),
        (Reason::VersionGone, [false, false, true]),
        (Reason::OutOfScope, [false, false, false]),
    ] {
        for (change, is_refused) in changes.iter().zip(are_refused) {
            assert_eq!(
                kinds(&change.unchecked(reason)),
                if is_refused { "Unchecked" } else { "| Unchecked" },
                "{reason}"
            );
        }
    }
}

#[test]
fn what_passes_with_no_look() {
    let live = widgets("v1*").storing("v1");
    let narrow = widgets("v1*").without_legacy("v1");
    let edited = narrow.clone().set("/metadata", "annotations", json!({EDIT_ANNOTATION: "{}"}));
    let ours = live.clone().set("/metadata", "name", json!("storagemigrations.storage-migrator.io"));
    let as_us = json!({"fieldManager": "storage-migrator"});
    let watched = Crd::parse(live.0.to_string().as_bytes()).unwrap();
    for (mut request, passes) in [
        (json!({"oldObject": live.0, "object": live.0}), true),
        (json!({"oldObject": live.0, "object": narrow.0}), false),
        (json!({"oldObject": narrow.0, "object": narrow.0}), false),
        (json!({"oldObject": live.0, "object": narrow.0, "subResource": "status"}), true),
        (json!({"oldObject": live.0, "object": edited.0}), false),
        (json!({"oldObject": live.0, "object": edited.0, "options": as_us}), true),
        (json!({"oldObject": live.0, "object": narrow.0, "options": as_us}), false),
        (json!({"oldObject": live.0}), false),
        (json!({"oldObject": ours.0}), true),
    ] {
        request["operation"] = if request["object"].is_null() { "DELETE" } else { "UPDATE" }.into();
        request["uid"] = "1".into();
        let body = json!({"request": request}).to_string();
        assert_eq!(verdict::passes_at_once(&Review::parse(body.as_bytes()).unwrap(), Some(&watched)), passes, "{body}");
    }
}

#[test]
fn a_refusal_ends_with_a_command_that_keeps_what_is_accepted_and_quotes_its_paths() {
    let odd = json!({"size": {"type": "integer"}, "a,'b": {"type": "string"}});
    let live = accepting(widgets("v1*").spec("v1", "properties", odd).storing("v1"), "spec.old");
    let change = change(&live, &widgets("v1*"));
    let objections = verdict(&change, &[json!({"a,'b": "x"})]).objections;
    let command = r#"kubectl annotate crd widgets.example.com --overwrite storage-migrator.io/allow-data-loss='spec.old,spec["a,'\''b"]'"#;
    assert_eq!(Wording::of(&change, true).way_through(&objections).split_once("run: ").unwrap().1, command);
}

#[test]
fn a_refusal_tells_a_wrong_type_and_a_narrower_preferred_version_from_a_removed_field() {
    let retyped =
        widgets("v1*").spec("v1", "properties", json!({"size": {"type": "string"}, "legacy": {"type": "string"}}));
    for (next, expected) in [
        (retyped, "1 object would lose their field owners, as spec.size no longer fits its type. "),
        (
            widgets("v1* v2").without_legacy("v2"),
            "would lose spec.legacy at any write through v2, which kubectl prefers. ",
        ),
        (widgets("v1*").without_legacy("v1"), "would lose spec.legacy. "),
    ] {
        let change = change(&widgets("v1*").storing("v1"), &next);
        let said =
            Wording::of(&change, true).objections(&verdict(&change, &[json!({"size": 1, "legacy": "x"})]).objections);
        assert!(said.contains(expected), "{said}");
    }
}
