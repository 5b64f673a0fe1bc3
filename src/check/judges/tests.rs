use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Checked;
use crate::api::Reason;
use crate::check::{CheckOptions, Code, Facts, Gap, Ignore, Observation, Partial, Refusal, Repair, Watchers};
use crate::model::server::watches::Watches;
use crate::model::{AcceptedLoss, Edit, Method, Obstacle, ReleaseOwner};
use crate::release::{Release, Retirement};
use crate::survey::testing::*;

type Tweak = fn(&mut Facts);

fn legacy() -> Value {
    json!({"size": 1, "legacy": "kept"})
}

fn judged(cluster: &[Value], next: &[Value]) -> Checked {
    live(cluster, &release(next), &CheckOptions::default(), |_| {})
}

fn denied() -> Gap {
    Gap::Failed(Obstacle::new(Reason::Forbidden, "a right is missing"))
}

#[test]
fn versions() {
    let cases = [
        (widgets("v1alpha1 v1*").storing("v1"), widgets("v1*"), ""),
        (widgets("v1alpha1* v1").storing("v1alpha1"), widgets("v1alpha1 v1*"), ""),
        (widgets("v1alpha1 v1*").storing("v1alpha1 v1"), widgets("v1alpha1! v1*"), ""),
        (widgets("v1alpha1 v1*").storing("v1alpha1 v1"), widgets("v1*"), "Blocker StoredVersionDropped"),
        (widgets("v1alpha1* v1").storing("v1alpha1"), widgets("v1*"), "Blocker StorageVersionDropped"),
        (widgets("v1alpha1*").storing("v1alpha1"), widgets("v1*"), "Blocker NoCommonVersion"),
        (widgets("v1alpha1*").storing("v1alpha1").with_webhook(), widgets("v1*"), "Blocker NoCommonVersion"),
        (
            widgets("v1alpha1 v1*").storing("v1alpha1 v1").with_webhook(),
            widgets("v1alpha1 v1*"),
            "Warning StoredVersionDropped",
        ),
    ];
    for (index, (now, next, expected)) in cases.into_iter().enumerate() {
        assert_eq!(codes(&judged(&[now.0], &[next.0])), expected, "case {index}");
    }
}

#[test]
fn a_move_to_an_older_version_is_called_a_rollback() {
    let cases = [
        ("v1alpha1 v1*", "v1", "v1alpha1*", true),
        ("v1api20220701 v1api20240301*", "v1api20240301", "v1api20220701*", true),
        ("v1* v2alpha1", "v1", "v2alpha1*", false),
    ];
    for (now, stored, next, expected) in cases {
        let checked = judged(&[widgets(now).storing(stored).0], &[widgets(next).0]);
        assert_eq!(checked.findings[0].message.contains("(a rollback)"), expected, "{now}");
    }
}

#[test]
fn only_a_crd_that_is_named_has_its_storage_moved_down() {
    let cases = [
        ("v1alpha1 v1beta1*", true, Some("v1alpha1")),
        ("v1alpha1 v1beta1*", false, None),
        ("v1alpha1 v1beta1* v1!", false, Some("v1")),
    ];
    for (versions, is_named, expected) in cases {
        let retirement = Retirement { versions: BTreeSet::from(["v1beta1".to_owned()]), is_named };
        let release = Release::retiring([("widgets.example.com".to_owned(), retirement)].into_iter());
        let checked = live(&[widgets(versions).storing("v1beta1").0], &release, &CheckOptions::default(), |_| {});
        let to = match &checked.findings[0].repair {
            Some(Repair::Migrate { edit: Some(Edit::MoveStorage(step)), .. }) => Some(step.to.as_str()),
            _ => None,
        };
        assert_eq!((codes(&checked).as_str(), to), ("Blocker StorageVersionDropped", expected), "{versions}");
    }
}

#[test]
fn loss() {
    let both = |stored| widgets("v1alpha1 v1*").storing(stored);
    let cut = || widgets("v1alpha1! v1*").spec("v1alpha1", "properties", json!({}));
    let defaulted = json!({"size": {"type": "integer"}, "legacy": {"type": "string", "default": "kept"}});
    let retyped = json!({"size": {"type": "integer"}, "legacy": {"type": "integer"}});
    let cases = [
        (
            "a field that an object holds",
            widgets("v1*").storing("v1"),
            legacy(),
            widgets("v1*").without_legacy("v1"),
            "Blocker DataLoss",
        ),
        (
            "a field that none holds",
            widgets("v1*").storing("v1"),
            json!({"size": 1}),
            widgets("v1*").without_legacy("v1"),
            "",
        ),
        (
            "only its default",
            widgets("v1*").storing("v1").spec("v1", "properties", defaulted),
            legacy(),
            widgets("v1*").without_legacy("v1"),
            "",
        ),
        (
            "another type",
            widgets("v1*").storing("v1"),
            legacy(),
            widgets("v1*").spec("v1", "properties", retyped),
            "Blocker DataLoss, Warning ObjectsInvalid",
        ),
        ("no version is served", widgets("v1*").storing("v1"), legacy(), widgets("v1*!"), "Blocker CrdNotServed"),
        ("a stored version is cut", both("v1alpha1 v1"), legacy(), cut(), "Blocker DataLoss"),
        ("nothing is stored at the cut version", both("v1"), legacy(), cut(), ""),
        (
            "a rollback",
            both("v1").without_legacy("v1alpha1"),
            legacy(),
            widgets("v1alpha1*"),
            "Blocker StorageVersionDropped, Blocker DataLoss",
        ),
        (
            "the release's schema decides",
            both("v1"),
            legacy(),
            widgets("v1alpha1*").without_legacy("v1alpha1"),
            "Blocker StorageVersionDropped, Blocker DataLoss",
        ),
        (
            "no common version",
            widgets("v1*").storing("v1"),
            legacy(),
            widgets("v2*").without_legacy("v2"),
            "Blocker NoCommonVersion, Blocker DataLoss",
        ),
        (
            "a webhook",
            both("v1").with_webhook(),
            legacy(),
            widgets("v1alpha1*").with_webhook(),
            "Blocker StorageVersionDropped, Unknown DataLoss",
        ),
    ];
    for (name, now, spec, next, expected) in cases {
        assert_eq!(codes(&judged(&[now.0, widget("v1", "w", spec)], &[next.0])), expected, "{name}");
    }
}

#[test]
fn loss_names_its_paths_and_only_the_objects_that_hold_them() {
    let entry = |fields| json!({"type": "object", "properties": fields});
    let shaped = |fields: Value| {
        let parts = json!({"parts": {"type": "array", "items": entry(fields.clone())}, "byName": {"type": "object", "additionalProperties": entry(fields)}});
        widgets("v1*").spec("v1", "properties", parts)
    };
    let (id, legacy) = (json!({"type": "string"}), json!({"type": "string"}));
    let cluster = [
        shaped(json!({"id": id, "legacy": legacy})).0,
        widget("v1", "a", json!({"parts": [{"id": "a"}]})),
        widget("v1", "b", json!({"parts": [{"legacy": "b"}], "byName": {"x": {"id": "x", "legacy": "c"}}})),
    ];
    let next = release(&[shaped(json!({"id": id})).0]);
    let check = |accepted: &[&str]| {
        live(&cluster, &next, &CheckOptions { accepted: AcceptedLoss::new(accepted), ..Default::default() }, |_| {})
    };

    let finding = check(&[]).findings.remove(0);

    assert_eq!(Vec::from_iter(&finding.paths), ["spec.byName.x.legacy", "spec.parts[].legacy"]);
    assert_eq!(Vec::from_iter(finding.objects.unwrap().named.iter().map(ToString::to_string)), ["shop/b"]);
    assert_eq!(codes(&check(&["spec.parts"])), "Blocker DataLoss, Warning DataLoss");
    assert_eq!(codes(&check(&["spec.parts", "spec.byName"])), "Warning DataLoss");
}

#[test]
fn the_version_that_kubectl_prefers_must_hold_what_is_stored() {
    let now = || widgets("v1beta2*").storing("v1beta2");
    let narrow = |versions| widgets(versions).without_legacy("v1");
    let retyped = json!({"size": {"type": "integer"}, "legacy": {"type": "integer"}});
    let defaulted = json!({"size": {"type": "integer"}, "legacy": {"type": "string", "default": "kept"}});
    let blocked = "Blocker DataLoss";
    let cases = [
        ("it is added", now(), legacy(), narrow("v1beta2* v1"), blocked),
        ("it comes to be served", narrow("v1beta2* v1!").storing("v1beta2"), legacy(), narrow("v1beta2* v1"), blocked),
        ("a higher one goes", narrow("v1beta2* v1 v2").storing("v1beta2"), legacy(), narrow("v1beta2* v1"), blocked),
        (
            "the webhook goes",
            narrow("v1beta2* v1").storing("v1beta2").with_webhook(),
            legacy(),
            narrow("v1beta2* v1"),
            blocked,
        ),
        (
            "a stable one goes before a newer alpha",
            widgets("v2alpha1*").storing("v2alpha1"),
            legacy(),
            narrow("v2alpha1* v1"),
            blocked,
        ),
        (
            "another type",
            now(),
            legacy(),
            widgets("v1beta2* v1").spec("v1", "properties", retyped),
            "Blocker DataLoss, Warning ObjectsInvalid",
        ),
        ("storage lacks it too", now(), legacy(), narrow("v1beta2* v1").without_legacy("v1beta2"), blocked),
        ("no object holds it", now(), json!({"size": 1}), narrow("v1beta2* v1"), ""),
        ("only its default", now().spec("v1beta2", "properties", defaulted), legacy(), narrow("v1beta2* v1"), ""),
        ("a webhook converts", now(), legacy(), narrow("v1beta2* v1").with_webhook(), ""),
        ("it is not served", now(), legacy(), narrow("v1beta2* v1!"), ""),
        ("another is preferred", now(), legacy(), narrow("v1beta2* v1 v2"), ""),
    ];
    for (name, now, spec, next, expected) in cases {
        let cluster = [now.0.clone(), widget(now.0["status"]["storedVersions"][0].as_str().unwrap(), "w", spec)];
        assert_eq!(codes(&judged(&cluster, &[next.0])), expected, "{name}");
    }
}

#[test]
fn a_narrower_preferred_version_offline_once_installed_and_once_accepted() {
    let narrow = widgets("v1beta2* v1").without_legacy("v1");
    let (next, object) = (release(std::slice::from_ref(&narrow.0)), widget("v1beta2", "w", legacy()));
    let (former, installed) = ([widgets("v1beta2*").0, object.clone()], [narrow.storing("v1beta2").0, object]);
    let accepting = CheckOptions { accepted: AcceptedLoss::new(["spec.legacy"]), ..CheckOptions::default() };
    let cases = [
        (offline(&former, &next, &CheckOptions::default()), "Blocker DataLoss"),
        (offline(&former[..1], &next, &CheckOptions::default()), "Warning DataLoss"),
        (offline(&former, &next, &accepting), "Warning DataLoss"),
        (
            live(&installed, &next, &CheckOptions { installed: true, ..CheckOptions::default() }, |_| {}),
            "Blocker DataLoss",
        ),
    ];
    for (index, (checked, expected)) in cases.into_iter().enumerate() {
        assert_eq!(codes(&checked), expected, "case {index}");
        assert!(checked.findings[0].message.starts_with("kubectl prefers v1,"), "case {index}");
    }
}

#[test]
fn after_a_trim_by_another_any_version_may_be_stored() {
    let entry = json!({"manager": "kubectl-patch", "fieldsV1": {"f:status": {"f:storedVersions": {}}}});
    let trimmed = |crd: TestCrd| {
        crd.storing("v1").set("/metadata", "generation", json!(2)).set("/metadata", "managedFields", json!([entry]))
    };
    let (both, narrow) = (|| widgets("v1alpha1 v1*"), |versions| widgets(versions).without_legacy("v1"));
    let cases = [
        ("it is dropped", both(), widgets("v1*"), "Blocker StoredVersionDropped"),
        (
            "the pass would prune",
            narrow("v1alpha1 v1*"),
            narrow("v1*"),
            "Blocker StoredVersionDropped, Blocker DataLoss",
        ),
        (
            "the webhook goes",
            narrow("v1alpha1 v1*").with_webhook(),
            narrow("v1alpha1 v1*"),
            "Blocker StoredVersionDropped",
        ),
        ("its schema is cut", both(), widgets("v1alpha1! v1*").without_legacy("v1alpha1"), "Blocker DataLoss"),
        ("it is only unserved", both(), widgets("v1alpha1! v1*"), ""),
        ("nothing is dropped", narrow("v1alpha1 v1*"), narrow("v1alpha1 v1* v1beta1"), ""),
    ];
    for (name, now, next, expected) in cases {
        assert_eq!(codes(&judged(&[trimmed(now).0, widget("v1alpha1", "w", legacy())], &[next.0])), expected, "{name}");
    }
    assert_eq!(codes(&judged(&[trimmed(both()).0], &[widgets("v1*").0])), "", "there are no objects");

    let unserved = |facts: &mut Facts| {
        let old = facts.crds[0].objects.prunings.iter_mut().filter(|pruning| pruning.version == "v1alpha1");
        old.for_each(|pruning| pruning.seen = Observation::Unserved);
    };
    for (object, is_loss) in [
        (stored_widget("v1", "w", json!({})), false),
        (stored_widget("v1alpha1", "w", json!({})), true),
        (widget("v1", "w", json!({})), true),
    ] {
        let cluster = [trimmed(narrow("v1alpha1! v1*")).0, object];
        let checked = live(&cluster, &release(&[narrow("v1*").0]), &CheckOptions::default(), unserved);
        assert_eq!(codes(&checked).contains("Blocker DataLoss"), is_loss, "{}", cluster[1]);
    }

    let dropped = |dump: TestCrd| codes(&offline(&[dump.0], &release(&[widgets("v1*").0]), &CheckOptions::default()));
    assert_eq!(dropped(trimmed(both())), "Blocker StoredVersionDropped");
    assert_eq!(dropped(both().storing("v1").set("/metadata", "generation", json!(2))), "", "kubectl hid managedFields");
}

#[test]
fn an_unknown_fails_if_it_could_have_been_a_blocker() {
    let cluster = [written_by(&[("kubectl", "versions", NOW)]), widget("v1", "w", json!({}))];
    let next = release(&[widgets("v1* v1alpha1").without_legacy("v1").0]);
    fn apply(facts: &mut Facts, method: Method, gap: Gap) {
        facts.crds[0].applies.iter_mut().find(|apply| apply.method == method).unwrap().refusals.gap = Some(gap);
    }
    let cases: [(Tweak, &str, bool); 7] = [
        (|facts| facts.crds[0].objects.prunings[0].seen = Observation::Unknown(denied()), "Unknown DataLoss", true),
        (|facts| facts.removed_crds = Partial::unknown(denied()), "Unknown CrdRemoved", true),
        (|facts| apply(facts, Method::Server, denied()), "Unknown ApplyRejected", true),
        (|facts| apply(facts, Method::Replace, denied()), "Unknown ApplyRejected", false),
        (|facts| apply(facts, Method::Server, Gap::MayNotDryRun), "", false),
        (
            |facts| {
                apply(facts, Method::Client, Gap::MayNotDryRun);
                apply(facts, Method::Server, denied());
            },
            "Unknown ApplyRejected",
            true,
        ),
        (
            |facts| {
                facts.crds[0].leaving.insert("v1".to_owned());
                facts.dependents.watchers = Partial::unknown(denied());
            },
            "Unknown VersionInUse",
            false,
        ),
    ];
    for (index, (fail, expected, fails)) in cases.into_iter().enumerate() {
        let checked = live(&cluster, &next, &CheckOptions::default(), fail);
        let has_failed = checked.findings.iter().any(|finding| finding.fails(false));
        assert_eq!((codes(&checked).as_str(), has_failed), (expected, fails), "case {index}");
    }
}

#[test]
fn no_blocker_hides_another() {
    let cluster = [
        widgets("v1alpha1 v1*").storing("v1alpha1 v1").without_legacy("v1").0,
        stored_widget("v1alpha1", "w", legacy()),
    ];
    let next = widgets("v1*").without_legacy("v1").set("/spec", "scope", json!("Cluster"));

    let checked = judged(&cluster, &[next.0, widget("v1alpha1", "m", json!({}))]);

    let all = "Blocker StoredVersionDropped, Blocker StaleFieldOwners, Blocker DataLoss, Blocker ApplyRejected, Blocker ManifestUsesDroppedVersion";
    assert_eq!(codes(&checked), all);
}

#[test]
fn a_look_that_failed_is_never_nothing_found() {
    let cluster = [widgets("v1alpha1 v1*").storing("v1").0, widget("v1", "w", json!({}))];
    let next = release(&[widgets("v1*").without_legacy("v1").0]);
    let cases: [(Tweak, &str); 9] = [
        (|facts| facts.crds[0].objects.metadata = Err(denied()), "Unknown StaleFieldOwners, Unknown VersionInUse"),
        (|facts| facts.crds[0].objects.prunings[0].seen = Observation::Unknown(denied()), "Unknown DataLoss"),
        (|facts| facts.crds[0].objects.validations[0].seen = Observation::Unknown(denied()), "Unknown ObjectsInvalid"),
        (|facts| facts.crds[0].applies[1].refusals.gap = Some(denied()), "Unknown ApplyRejected"),
        (|facts| facts.removed_crds = Partial::unknown(denied()), "Unknown CrdRemoved"),
        (|facts| facts.dependents.watchers = Partial::unknown(denied()), "Unknown VersionInUse"),
        (|facts| facts.dependents.children = Partial::unknown(denied()), "Unknown StaleOwnerReferences"),
        (|facts| facts.dependents.helm_uses = Partial::unknown(denied()), "Unknown HelmReleaseStale"),
        (|facts| facts.dependents.admission = Partial::unknown(denied()), "Unknown AdmissionRuleStale"),
    ];
    for (fail, expected) in cases {
        let checked = live(&cluster, &next, &CheckOptions::default(), fail);
        assert_eq!(codes(&checked), expected);
        assert!(checked.findings.iter().all(|finding| checked.skipped.contains_key(&finding.code)), "{expected}");
    }
}

#[test]
fn invalid_objects() {
    let minimum = json!({"size": {"type": "integer", "minimum": 2}, "legacy": {"type": "string"}});
    let strict = |versions, version| widgets(versions).spec(version, "properties", minimum.clone());
    let at_root = |versions| {
        let rule = json!([{"rule": "self.spec.size >= 2"}]);
        widgets(versions).set("/spec/versions/0/schema/openAPIV3Schema", "x-kubernetes-validations", rule)
    };
    let cases = [
        ("a rule that ratchets", widgets("v1*"), strict("v1*", "v1"), "Warning ObjectsInvalid"),
        ("one that does not", widgets("v1*"), at_root("v1*"), "Blocker ObjectsInvalid"),
        ("another version still takes writes", widgets("v1* v2"), at_root("v1* v2"), "Warning ObjectsInvalid"),
        ("broken already", strict("v1*", "v1"), strict("v1*", "v1").spec("v1", "description", json!("new")), ""),
        ("the lenient version goes", strict("v1* v2", "v1"), strict("v1*", "v1"), "Warning ObjectsInvalid"),
    ];
    for (name, now, next, expected) in cases {
        let cluster =
            [now.storing("v1").0, widget("v1", "small", json!({"size": 1})), widget("v1", "large", json!({"size": 2}))];
        let checked = judged(&cluster, &[next.0]);
        assert_eq!(codes(&checked), expected, "{name}");
        assert!(checked.findings.iter().all(|finding| finding.objects.as_ref().unwrap().count == 1), "{name}");
    }
}

#[test]
fn manifests_are_named_by_line() {
    let crd = widgets("v1alpha1! v1*").spec("v1", "required", json!(["size"])).0;
    let manifests = [
        ("v1", json!({"size": 1})),
        ("v1", json!({})),
        ("v1", json!({"size": 1, "shape": "round"})),
        ("v1alpha1", json!({})),
    ];
    let documents: Vec<_> =
        [crd].into_iter().chain(manifests.map(|(version, spec)| widget(version, "w", spec))).collect();

    let checked = judged(&[widgets("v1alpha1 v1*").storing("v1").0, widget("v1", "w", json!({"size": 1}))], &documents);

    let lines: Vec<Vec<_>> = checked
        .findings
        .iter()
        .map(|finding| finding.locations.iter().filter_map(|place| place.line).collect())
        .collect();
    assert_eq!(
        (codes(&checked).as_str(), lines),
        ("Blocker ManifestInvalid, Blocker ManifestUsesDroppedVersion", vec![vec![5, 7], vec![9]])
    );
}

#[test]
fn offline_and_without_objects_it_is_a_linter() {
    let next = release(&[widgets("v1*").without_legacy("v1").spec("v1", "required", json!(["size"])).0]);

    let linted = offline(&[widgets("v1*").0], &next, &CheckOptions::default());
    let exact = offline(&[widgets("v1*").0, widget("v1", "w", json!({"size": 1}))], &next, &CheckOptions::default());

    let paths: Vec<_> = linted.findings.iter().flat_map(|finding| &finding.paths).collect();
    assert_eq!(
        (codes(&linted).as_str(), paths),
        ("Warning DataLoss, Warning ObjectsInvalid", vec![&"spec.legacy".to_owned(), &"spec.size".to_owned()])
    );
    assert_eq!(codes(&exact), "");
    assert_eq!(exact.skipped[&Code::ApplyRejected], Gap::NoCluster);
}

#[test]
fn offline_any_version_of_a_release_may_be_stored() {
    let checked = offline(&[widgets("v1alpha1! v1*").0], &release(&[widgets("v1*").0]), &CheckOptions::default());
    assert_eq!(codes(&checked), "Blocker StoredVersionDropped");
}

#[test]
fn removed_crds() {
    let helm = || ("annotations", json!({"meta.helm.sh/release-name": "op", "meta.helm.sh/release-namespace": "a"}));
    let flux = |name| {
        ("labels", json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": "a"}))
    };
    let mut kept = helm();
    kept.1["helm.sh/resource-policy"] = "keep".into();
    let gadgets = || widgets("v1*").named("gadgets", "Gadget");
    let (plain, template) = (|| release(&[gadgets().0]), || chart(&[("templates/g.yaml", gadgets().0)]));
    let moved = || chart(&[("templates/crds/g.yaml", gadgets().0), ("charts/sub/crds/w.yaml", widgets("v1*").0)]);
    let cases = [
        ("it left the chart", [helm(), helm()], template(), false, "Blocker CrdRemoved", false),
        ("it moved to crds/", [helm(), helm()], moved(), false, "Blocker CrdRemoved", false),
        ("it is kept", [kept, helm()], template(), false, "", false),
        ("one file is not the release", [helm(), helm()], plain(), false, "", true),
        ("Flux prunes it", [flux("ops"), flux("ops")], plain(), true, "Blocker CrdRemoved", false),
        ("it is another's", [flux("other"), flux("ops")], plain(), true, "", false),
        ("a chart may be a part of what Flux applies", [flux("ops"), flux("ops")], template(), false, "", true),
        ("the owner is not known", [flux("ops"), ("labels", json!({}))], plain(), true, "", true),
        ("the chart may have been renamed", [helm(), ("labels", json!({}))], template(), false, "", true),
    ];
    for (name, marks, next, prunes, expected, is_skipped) in cases {
        let installed = [widgets("v1*"), gadgets()].into_iter().zip(marks);
        let mut cluster: Vec<_> =
            installed.map(|(crd, (part, marks))| crd.storing("v1").set("/metadata", part, marks).0).collect();
        cluster.push(widget("v1", "w", json!({})));
        let checked = live(&cluster, &next, &CheckOptions { prunes, ..CheckOptions::default() }, |_| {});
        assert_eq!(
            (codes(&checked).as_str(), checked.skipped.contains_key(&Code::CrdRemoved)),
            (expected, is_skipped),
            "{name}"
        );
    }
}

#[test]
fn offline_only_the_mark_of_the_installer_keeps_a_crd() {
    let gadgets = || widgets("v1*").named("gadgets", "Gadget").0;
    let (dropped, moved) =
        (|| chart(&[("templates/g.yaml", gadgets())]), || chart(&[("crds/w.yaml", widgets("v1*").0)]));
    let (helm, flux) =
        (json!({"helm.sh/resource-policy": "keep"}), json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}));
    let cases = [
        (&helm, dropped(), false, ""),
        (&helm, dropped(), true, "Blocker CrdRemoved"),
        (&flux, dropped(), false, "Blocker CrdRemoved"),
        (&flux, dropped(), true, ""),
        (&flux, moved(), true, "Blocker CrdRemoved"),
        (&helm, moved(), true, ""),
    ];
    for (index, (marks, next, prunes, expected)) in cases.into_iter().enumerate() {
        let former = [widgets("v1*").set("/metadata", "annotations", marks.clone()).0, widget("v1", "w", json!({}))];
        let checked = offline(&former, &next, &CheckOptions { prunes, ..CheckOptions::default() });
        assert_eq!(codes(&checked), expected, "case {index}");
    }
}

fn upgrading(namespace: &str) -> CheckOptions {
    let helm_release = Some((namespace.to_owned(), "op".to_owned()));
    CheckOptions { method: Some(Method::Helm), helm_release, ..CheckOptions::default() }
}

#[test]
fn a_helm_release_is_told_by_its_namespace_too() {
    let marks = json!({"meta.helm.sh/release-name": "op", "meta.helm.sh/release-namespace": "a"});
    let cluster = [widgets("v1*").storing("v1").set("/metadata", "annotations", marks).0];
    let next = chart(&[("templates/w.yaml", widgets("v1*").0)]);
    for (namespace, expected) in [("a", ""), ("b", "Blocker ApplyRejected")] {
        let owner = ReleaseOwner::Helm { namespace: namespace.to_owned(), name: "op".to_owned() };
        let checked = live(&cluster, &next, &upgrading(namespace), |facts| facts.owners = BTreeSet::from([owner]));
        assert_eq!(codes(&checked), expected);
    }
}

#[test]
fn only_a_first_install_brings_the_kind_of_a_template_from_the_crds_folder() {
    let next = chart(&[("crds/w.yaml", widgets("v1*").0), ("templates/w.yaml", widget("v1", "w", json!({})))]);
    let first = CheckOptions { helm_release: None, ..upgrading("a") };
    for (options, expected) in
        [(first, "Warning CrdMissing"), (upgrading("a"), "Blocker CrdMissing, Warning CrdMissing")]
    {
        assert_eq!(codes(&live(&[], &next, &options, |_| {})), expected);
    }
}

#[test]
fn an_installed_release_is_held_against_the_objects_too() {
    let rule = json!([{"rule": "self.spec.size >= 2"}]);
    let crd = widgets("v1*").set("/spec/versions/0/schema/openAPIV3Schema", "x-kubernetes-validations", rule);
    let (next, options) =
        (release(std::slice::from_ref(&crd.0)), CheckOptions { installed: true, ..CheckOptions::default() });
    for (size, expected) in [(1, "Blocker ObjectsInvalid"), (2, "")] {
        let cluster = [crd.clone().storing("v1").0, widget("v1", "w", json!({"size": size}))];
        assert_eq!(codes(&live(&cluster, &next, &options, |_| {})), expected);
    }
}

#[test]
fn a_manifest_needs_a_name_that_the_server_takes() {
    for (name, is_valid) in [("a-1.b", true), ("${name}-a", true), ("Bad_Name", false), ("a-", false), ("a..b", false)]
    {
        let checked = judged(&[widgets("v1*").storing("v1").0], &[widgets("v1*").0, widget("v1", name, json!({}))]);
        assert_eq!(codes(&checked), if is_valid { "" } else { "Blocker ManifestInvalid" }, "{name}");
    }
}

#[test]
fn a_missing_crd_is_news_only_where_the_install_will_not_add_it() {
    let cases = [
        ("templates/w.yaml", None, false, ""),
        ("crds/w.yaml", None, false, "Warning CrdMissing"),
        ("crds/w.yaml", Some(Method::Server), false, ""),
        ("templates/w.yaml", None, true, "Blocker CrdMissing"),
    ];
    for (path, method, installed, expected) in cases {
        for cluster in
            [widgets("v1*").named("gadgets", "Gadget"), widgets("v1*"), widgets("v1* v2").without_legacy("v2")]
        {
            let options = CheckOptions { method, installed, ..CheckOptions::default() };
            let checked = live(&[cluster.storing("v1").0], &chart(&[(path, widgets("v1* v2").0)]), &options, |_| {});
            assert_eq!(codes(&checked), expected, "{path} by {method:?}");
        }
    }
}

#[test]
fn helm_cannot_apply_an_object_with_its_own_crd() {
    let next =
        chart(&[("templates/crd.yaml", widgets("v1* v2").0), ("templates/w.yaml", widget("v2", "w", json!({})))]);
    for (method, expected) in [(None, "Warning CrdMissing"), (Some(Method::Server), "")] {
        let checked =
            live(&[widgets("v1*").storing("v1").0], &next, &CheckOptions { method, ..CheckOptions::default() }, |_| {});
        assert_eq!(codes(&checked), expected);
    }
}

#[test]
fn names_that_another_crd_of_the_group_holds() {
    let short = json!({"kind": "Gadget", "plural": "gadgets", "shortNames": ["widget"]});
    let cases = [
        (widgets("v1*").named("gadgets", "Widget"), "Blocker CrdNotServed"),
        (widgets("v1*").named("gadgets", "Gadget").set("/spec", "names", short), "Blocker CrdNotServed"),
        (widgets("v1*").named("gadgets", "Gadget"), ""),
        (
            widgets("v1*").set("/spec", "group", json!("other.com")).set(
                "/metadata",
                "name",
                json!("widgets.other.com"),
            ),
            "",
        ),
    ];
    for (new, expected) in cases {
        assert_eq!(codes(&judged(&[widgets("v1*").storing("v1").0], &[new.0])), expected);
    }
}

#[test]
fn admission_rules() {
    let rule = |version: &str, resource: &str| json!({"apiGroups": ["example.com"], "apiVersions": [version], "resources": [resource], "operations": ["CREATE"]});
    let config = |kind: &str, key: &str, body: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "guard"}, key: body});
    let webhook = |rules: Value| {
        config("ValidatingWebhookConfiguration", "webhooks", json!([{"name": "a.example.com", "rules": rules}]))
    };
    let stale = || webhook(json!([rule("v1alpha1", "widgets")]));
    let policy = config(
        "ValidatingAdmissionPolicy",
        "spec",
        json!({"matchConstraints": {"resourceRules": [rule("v1alpha1", "*")]}}),
    );
    let cases = [
        (stale(), None, "Warning AdmissionRuleStale"),
        (policy, None, "Warning AdmissionRuleStale"),
        (webhook(json!([rule("*", "widgets")])), None, ""),
        (webhook(json!([rule("v1alpha1", "gadgets")])), None, ""),
        (webhook(json!([rule("v1alpha1", "widgets"), rule("v1", "widgets")])), None, ""),
        (
            webhook(json!([rule("v1alpha1", "widgets"), rule("v1", "widgets/status")])),
            None,
            "Warning AdmissionRuleStale",
        ),
        (webhook(json!([rule("v1alpha1", "widgets/status"), rule("v1", "*/*")])), None, ""),
        (stale(), Some(webhook(json!([rule("v1", "widgets")]))), ""),
    ];
    for (index, (installed, replacement, expected)) in cases.into_iter().enumerate() {
        let next: Vec<_> = replacement.into_iter().chain([widgets("v1*").0]).collect();
        assert_eq!(
            codes(&judged(&[widgets("v1alpha1 v1*").storing("v1").0, installed], &next)),
            expected,
            "case {index}"
        );
    }
}

fn written_by(entries: &[(&str, &str, &str)]) -> Value {
    let entry = |(manager, field, time): &(&str, &str, &str)| json!({"manager": manager, "operation": "Apply", "time": time, "fieldsV1": {"f:spec": {format!("f:{field}"): {}}}});
    widgets("v1*").storing("v1").set("/metadata", "managedFields", entries.iter().map(entry).collect()).0
}

#[test]
fn installers_compete_only_while_both_write() {
    let cases = [
        ("rival", "group", NOW, "Warning CompetingInstallers"),
        ("rival", "group", "2025-11-01T00:00:00Z", ""),
        ("cainjector", "caBundle", NOW, ""),
        ("kubectl-edit", "group", NOW, ""),
    ];
    for (manager, field, time, expected) in cases {
        let cluster = written_by(&[("installer", "versions", NOW), (manager, field, time)]);
        assert_eq!(codes(&judged(&[cluster], &[widgets("v1*").0])), expected, "{manager} at {time}");
    }
}

#[test]
fn a_refusal_blocks_only_for_the_installer_that_will_meet_it() {
    let conflict =
        || Refusal::Conflict { fields: BTreeSet::from([".spec.versions".into()]), managers: BTreeSet::new() };
    let cases = [
        ("kubectl", Method::Server, conflict(), "Blocker ApplyRejected"),
        ("kubectl", Method::Client, Refusal::AnnotationTooLong, "Warning ApplyRejected"),
        ("kustomize-controller", Method::Server, conflict(), ""),
        ("argocd-controller", Method::Server, conflict(), ""),
        ("argocd-controller", Method::Server, Refusal::LeftoverWebhook, "Blocker ApplyRejected"),
    ];
    for (manager, method, refusal, expected) in cases {
        let refuse = |facts: &mut Facts| {
            facts.crds[0].applies.iter_mut().find(|apply| apply.method == method).unwrap().refusals.found.push(refusal)
        };
        let checked = live(
            &[written_by(&[(manager, "versions", NOW)])],
            &release(&[widgets("v1* v2").0]),
            &CheckOptions::default(),
            refuse,
        );
        assert_eq!(codes(&checked), expected, "{manager} by {method:?}");
    }
}

#[test]
fn clients_of_a_version_that_goes() {
    let cases = [
        ((0, 0), "2026-01-08T00:00:00Z", ""),
        ((0, 0), "2026-01-10T11:59:00Z", "Warning VersionInUse"),
        ((1, 0), "2026-01-08T00:00:00Z", "Unknown VersionInUse"),
        ((2, 0), "2026-01-08T00:00:00Z", "Warning VersionInUse"),
        ((0, 1), "2026-01-08T00:00:00Z", "Warning VersionInUse"),
    ];
    for ((cluster_wide, narrower), written, expected) in cases {
        let mut object = stored_widget("v1alpha1", "w", json!({}));
        object["metadata"]["managedFields"][0]["time"] = written.into();
        let (crd, version, open) =
            ("widgets.example.com".to_owned(), "v1alpha1".to_owned(), Watches { cluster_wide, narrower });
        let watchers = (open != Watches::default()).then(|| Watchers { crd, version, open, suspects: BTreeSet::new() });
        let (cluster, next) =
            ([widgets("v1alpha1 v1*").storing("v1").0, object], release(&[widgets("v1alpha1! v1*").0]));
        let checked =
            live(&cluster, &next, &CheckOptions::default(), |facts| facts.dependents.watchers.found.extend(watchers));
        assert_eq!(codes(&checked), expected, "{open:?}, written {written}");
    }
}

#[test]
fn ignoring_goes_by_code_and_resource() {
    let cases = [
        (Code::StoredVersionDropped, None, true),
        (Code::StoredVersionDropped, Some("widgets.example.com"), true),
        (Code::StoredVersionDropped, Some("gadgets.example.com"), false),
        (Code::DataLoss, None, false),
    ];
    for (code, resource, expected) in cases {
        let options = CheckOptions {
            ignored: vec![Ignore { code, resource: resource.map(str::to_owned) }],
            ..CheckOptions::default()
        };
        let finding = offline(&[widgets("v1alpha1 v1*").0], &release(&[widgets("v1*").0]), &options).findings.remove(0);
        assert_eq!((finding.is_ignored, finding.fails(true)), (expected, !expected));
    }
}
