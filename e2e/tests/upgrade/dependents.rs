//! What else relies on a version or a CRD: clients, children, Helm, the new operator.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_crd_that_helm_skips_is_a_warning_before_the_upgrade_and_a_blocker_after_it() {
    let crd = Crd::widgets(&format!("{}.example.com", unique("missing")));
    let release = Release::in_chart(Plane::shared(), "crds/widgets.yaml", yaml([&crd.0]));

    release.check("--strict").passes();
    let findings = release.check("--method helm").passes().has("warning", "CrdMissing", &["kubectl "]);
    release.check("--installed").blocked_by(&["CrdMissing"]);
    release.prepare(&format!("--method helm {ALLOW}")).passes().has("warning", "CrdMissing", &[]);
    assert_eq!(Plane::shared().api().get(&crd.path()).code, 404);

    paste(&release.kubeconfig, findings.fix("CrdMissing")).success();
    crd.wait_until_in_effect(Plane::shared().api());
    release.check("--installed --strict").passes();
}

#[test]
fn the_command_for_a_missing_crd_never_applies_the_rest_of_a_release() {
    let crd = Crd::widgets(&format!("{}.example.com", unique("missing")));
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "operator"}});
    let from_file = Release::new(Plane::shared(), yaml([&other, &crd.0])).check("--installed");
    let from_stdin = Findings::of(Plane::shared().migrator("check -o json --installed -f -").stdin(yaml([&crd.0])));

    for findings in [from_file, from_stdin] {
        let command = command_in(findings.fix("CrdMissing")).unwrap_or_default();
        assert!(!command.contains("release.yaml") && !command.contains("stdin"), "{command}");
    }
}

#[test]
fn watches_of_a_version_are_a_warning_unless_one_may_be_the_garbage_collector() {
    let widgets = Fixture::install(Plane::shared());
    widgets.store(NEW);
    widgets.migrate("").success();
    let (release, api) = (Release::of(&widgets, |crd| crd.unserve(OLD)), widgets.api());
    let _of_the_new_version = [(); 2].map(|()| watch(api, &widgets.collection(NEW)));
    release.check("").passes().lacks("VersionInUse");

    let first = watch(api, &widgets.collection(OLD));
    wait_for_watches(api, &widgets.crd(), OLD, 1);
    release.check("").passes().has("unknown", "VersionInUse", &["garbage collector"]);
    let second = watch(api, &widgets.collection(OLD));
    wait_for_watches(api, &widgets.crd(), OLD, 2);
    release.check("").passes().has("warning", "VersionInUse", &[OLD, "watch"]);

    drop((first, second));
    wait_for_watches(api, &widgets.crd(), OLD, 0);
    release.check("").passes().lacks("VersionInUse");
}

#[test]
fn a_lone_watch_of_one_namespace_is_not_the_garbage_collector() {
    let widgets = current(Plane::shared(), 0);
    let _watch = watch(widgets.api(), &format!("/apis/{}/{OLD}/namespaces/team-0/widgets", widgets.group));
    wait_for_watches(widgets.api(), &widgets.crd(), OLD, 1);

    Release::without(&widgets, OLD).check("").passes().has("warning", "VersionInUse", &[OLD]);
}

#[test]
fn a_client_that_lately_wrote_the_version_is_still_named_after_the_migration() {
    let widgets = current(Plane::shared(), 2);
    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));

    widgets.migrate(&format!("--retire {OLD}")).success();

    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);
    let check = widgets.plane.migrator(&format!("check {} --retire {OLD} -o json --qps 0", widgets.name));
    Findings::of(check).passes().has("warning", "VersionInUse", &["reconciler"]);
}

#[test]
fn an_admission_rule_that_names_only_the_version_stops_firing() {
    let widgets = current(Plane::shared(), 1);
    let rule = widgets.rule().exactly(OLD).set("matchPolicy", json!("Equivalent"));
    let guard = Admission::validating(widgets.api(), rule, |_| Verdict::Deny("frozen".into()));
    guard.wait_until_in_effect(widgets.api());
    assert!(!widgets.apply(NEW, 0, json!({"size": 7})).is_ok());
    let release = Release::without(&widgets, OLD);

    release.check("").passes().has("warning", "AdmissionRuleStale", &["ValidatingWebhookConfiguration", OLD]);

    release.install().success();
    wait_until("the rule to stop firing", || widgets.apply(NEW, 0, json!({"size": 7})).is_ok());
}

#[test]
fn our_own_relabelling_is_no_write_of_a_client() {
    let widgets = Fixture::stale(Plane::shared(), 2);
    let rollback = Release::of(&widgets, |crd| crd.store(OLD).remove(NEW));
    widgets.migrate("").success();
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [NEW]);

    rollback.check("").lacks("VersionInUse");
    rollback.prepare(ALLOW).passes().lacks("VersionInUse").output.never_says("OldVersionWriters");
}

#[test]
fn a_clients_own_write_still_counts_before_that_relabelling_and_after_it() {
    for is_before in [true, false] {
        let widgets = Fixture::install_with(Plane::shared(), |crd| crd.store(NEW));
        let write = |version, index| {
            widgets.apply(version, index, json!({"size": 9})).ok()["metadata"]["managedFields"][0]["time"].take()
        };
        if is_before {
            write(NEW, 1);
        }
        let relabelled = write(OLD, 0);
        widgets.migrate(&format!("--retire {OLD}")).success();
        if !is_before {
            // An entry's time is in whole seconds.
            let mut index = 1..;
            wait_until("a later write", || write(NEW, index.next().unwrap()) != relabelled);
        }

        Release::of(&widgets, |crd| crd.store(OLD).remove(NEW)).check("").has("warning", "VersionInUse", &[OWNER]);
    }
}
