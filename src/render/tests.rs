//! Snapshots of what is printed. After a change of wording, `INSTA_UPDATE=always cargo test` writes them anew.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::steps::ByHand;
use super::*;
use crate::api::Reason;
use crate::check::{CheckOptions, Checked, Children, Code, Facts, Gap, HelmUse, Ignore, ObjectName, Partial, Refusal};
use crate::model::install::helm::Driver;
use crate::model::{AcceptedLoss, HelmReleaseId, Method, Obstacle};
use crate::release::ReleaseCrd;
use crate::repair::{RepairOptions, plan};
use crate::survey::testing::*;

fn invocation() -> Invocation {
    let cluster = ClusterFlags { kubeconfig: Some("my config".into()), contexts: vec!["prod".into()] };
    Invocation { cluster, release: vec!["-f".into(), "release.yaml".into()], ..Invocation::default() }
}

fn printed(checked: &Checked) -> String {
    table::findings(&Assessment::of(checked, &invocation()))
}

fn references(facts: &mut Facts) {
    let (crd, version) = ("widgets.example.com".to_owned(), "v1alpha1".to_owned());
    let child = ObjectName { resource: Some("configmaps".into()), ..ObjectName::new(Some("shop"), "settings") };
    let resources = BTreeSet::from(["configmaps".to_owned()]);
    facts.dependents.children.found.push(Children {
        crd: crd.clone(),
        version: version.clone(),
        objects: [child].into_iter().collect(),
        resources,
    });
    for (name, is_pending) in [("cart", false), ("till", true)] {
        let release = HelmReleaseId { namespace: "shop".into(), name: name.into(), driver: Driver::Secret };
        facts.dependents.helm_uses.found.push(HelmUse {
            crd: crd.clone(),
            version: version.clone(),
            release,
            is_pending,
        });
    }
}

/// A release with much that is wrong.
fn troubled() -> Checked {
    let cluster = [
        widgets("v1alpha1 v1*").storing("v1alpha1 v1").without_legacy("v1").0,
        stored_widget("v1alpha1", "w", json!({"legacy": "x"})),
    ];
    let next = [
        widgets("v1*").without_legacy("v1").spec("v1", "required", json!(["size"])).0,
        widgets("v1*").named("gadgets", "Widget").0,
        widget("v1alpha1", "old", json!({})),
        widget("v1", "<b>odd</b>", json!({"shape": "round"})),
    ];
    let options =
        CheckOptions { ignored: vec![Ignore { code: Code::CrdNotServed, resource: None }], ..CheckOptions::default() };
    live(&cluster, &release(&next), &options, |facts| {
        references(facts);
        facts.dependents.watchers =
            Partial::unknown(Gap::Failed(Obstacle::new(Reason::Forbidden, "a right is missing")));
    })
}

#[test]
fn findings_in_every_format() {
    let (checked, invocation) = (troubled(), invocation());
    let assessment = Assessment::of(&checked, &invocation);
    assert_snapshot!("table", table::findings(&assessment));
    assert_snapshot!("markdown", markdown::findings(&assessment));
    assert_snapshot!("json", serde_json::to_string_pretty(&json::findings(&assessment)).unwrap());
    assert_snapshot!(
        "sarif",
        serde_json::to_string_pretty(&sarif::findings(&assessment, &AsNamed)["runs"][0]["results"][0]).unwrap()
    );
}

#[test]
fn verdicts() {
    let (same, prunes) = (release(&[widgets("v1*").0]), CheckOptions { prunes: true, ..CheckOptions::default() });
    let linted =
        offline(&[widgets("v1*").0], &release(&[widgets("v1*").without_legacy("v1").0]), &CheckOptions::default());
    let offline = Invocation { former: vec!["old/".into()], release: invocation().release, ..Invocation::default() };
    let all = [
        printed(&live(&[widgets("v1*").0], &same, &prunes, |_| {})),
        printed(&live(&[widgets("v1*").0], &same, &CheckOptions::default(), |_| {})),
        table::findings(&Assessment::of(&linted, &offline)),
        printed(&live(&[widgets("v1alpha1*").with_webhook().0], &same, &prunes, |_| {})),
    ];
    assert_snapshot!(all.join("\n----\n\n"));
}

#[test]
fn twenty_crds_with_two_causes_are_grouped() {
    let (mut cluster, mut next) = (Vec::new(), Vec::new());
    for (plural, kind) in (0..20).map(|index| (format!("things{index}"), format!("Thing{index}"))) {
        let mut object = stored_widget("v1alpha1", &plural, json!({}));
        object["kind"] = Value::from(&*kind);
        cluster.extend([widgets("v1alpha1 v1*").storing("v1alpha1 v1").named(&plural, &kind).0, object]);
        next.push(widgets("v1*").named(&plural, &kind).0);
    }

    let table = printed(&live(&cluster, &release(&next), &CheckOptions::default(), |_| {}));

    assert!(table.lines().count() <= 90 && table.matches("storage-migrator prepare").count() == 1, "{table}");
    assert!((0..20).all(|index| table.matches(&format!("things{index}.example.com")).count() == 2), "{table}");
}

#[test]
fn a_fix_that_ten_crds_share_is_printed_once() {
    let all = |versions: &str| {
        Vec::from_iter(
            (0..10).map(|index| widgets(versions).named(&format!("things{index}"), &format!("Thing{index}")).0),
        )
    };
    let in_crds_folder = Vec::from_iter(all("v1* v2").into_iter().map(|crd| ("crds/all.yaml", crd)));
    let unlisted = |facts: &mut Facts| {
        let gap = Gap::Failed(Obstacle::new(Reason::Forbidden, "a right is missing"));
        facts.crds.iter_mut().for_each(|crd| crd.objects.metadata = Err(gap.clone()));
    };
    let rendered = |checked: Checked| {
        let invocation = Invocation { release: vec!["--chart".into(), "./shop".into()], ..Invocation::default() };
        table::findings(&Assessment::of(&checked, &invocation))
    };
    let options = CheckOptions::default();

    let mut skipped = chart(&in_crds_folder);
    skipped.crds.values_mut().for_each(|crd| {
        if let ReleaseCrd::Document { origin, .. } = crd {
            origin.can_be_applied_alone = false;
        }
    });
    let missing = rendered(live(&all("v1*"), &skipped, &options, |_| {}));
    let unchecked = rendered(live(&all("v0 v1*"), &release(&all("v1*")), &options, unlisted));

    assert_eq!(
        (missing.matches("Fix: once").count(), missing.matches("helm show crds ./shop").count()),
        (1, 1),
        "{missing}"
    );
    assert_eq!(unchecked.matches("add --ignore StaleFieldOwners=").count(), 1, "{unchecked}");
    assert_eq!(unchecked.matches("--ignore StaleFieldOwners=").count(), 10, "{unchecked}");
}

#[test]
fn each_refusal_has_its_own_way_out() {
    let said = || "spec.versions[0].schema: what the server said".to_owned();
    let refusals = vec![
        Refusal::Conflict {
            fields: BTreeSet::from([".spec.versions".into()]),
            managers: BTreeSet::from(["rival".into()]),
        },
        Refusal::LeftoverWebhook,
        Refusal::Immutable { field: "spec.scope".into() },
        Refusal::AnnotationTooLong,
        Refusal::TooLarge,
        Refusal::OldApiVersion,
        Refusal::UnknownFields { said: said() },
        Refusal::Invalid { said: said() + "." },
        Refusal::Denied { said: "admission webhook \"guard\" denied the request".into() },
    ];
    let options = CheckOptions { method: Some(Method::Server), ..CheckOptions::default() };
    let refuse = |facts: &mut Facts| facts.crds[0].applies[0].refusals.found = refusals;
    assert_snapshot!(printed(&live(&[widgets("v1*").0], &release(&[widgets("v1* v2").0]), &options, refuse)));
}

#[test]
fn steps_by_hand() {
    let owner = json!({"manager": "flux", "operation": "Apply", "fieldsV1": {"f:spec": {"f:versions": {}}}});
    let now = widgets("v1alpha1* v1").storing("v1alpha1").without_legacy("v1").set(
        "/metadata",
        "managedFields",
        json!([owner]),
    );
    let options = CheckOptions { accepted: AcceptedLoss::new(["spec.legacy"]), ..CheckOptions::default() };
    let cluster = [now.0, widget("v1alpha1", "w", json!({"legacy": "x"}))];
    let checked = live(&cluster, &release(&[widgets("v1*").without_legacy("v1").0]), &options, references);
    let repair = RepairOptions { may_edit_crds: false, backs_up: true, repairs_references: true };
    let invocation =
        Invocation { accepted: options.accepted, store: Some(StoreFlag::Backup("backup.yaml".into())), ..invocation() };

    let planned = plan::plan(&checked.facts, &checked.findings, repair).unwrap();

    assert_snapshot!(steps::numbered(&ByHand::new(&invocation, &checked).describe(&planned)).unwrap());
}

#[test]
fn a_fleet_tells_what_is_shared_once() {
    let check = |stored| {
        live(
            &[widgets("v1alpha1 v1*").storing(stored).0],
            &release(&[widgets("v1*").0]),
            &CheckOptions::default(),
            |_| {},
        )
    };
    let (stale, clean, mut invocation) = (check("v1alpha1 v1"), check("v1"), invocation());
    invocation.cluster.contexts = ["a", "dead", "b", "c"].map(str::to_owned).into();

    let assessment = Assessment::of_fleet(
        &[(Some("a"), &stale), (Some("b"), &stale), (Some("c"), &clean)],
        vec!["dead"],
        &invocation,
    );

    assert_snapshot!(table::findings(&assessment));
}

struct AsNamed;

impl sarif::RepositoryFiles for AsNamed {
    fn path_of(&self, file: &str) -> Option<String> {
        Some(file.to_owned())
    }

    fn fallback(&self) -> Option<String> {
        None
    }
}
