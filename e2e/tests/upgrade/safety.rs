//! No false alarm, no false comfort, and no write.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_safe_release_has_no_finding_and_prepare_writes_nothing() {
    let widgets = current(Plane::shared(), 3);
    let release = Release::of(&widgets, |crd| crd.remove(OLD).field(NEW, "extra", json!({"type": "string"})));
    let before = snapshot(&widgets);

    for findings in [release.check("--strict"), release.prepare(&format!("--strict {ALLOW}"))] {
        assert!(findings.all.is_empty(), "{}", findings.output);
        findings.passes();
    }

    assert_eq!(snapshot(&widgets), before);
    release.install().success();
}

#[test]
fn a_first_install_has_no_blocker_by_any_method() {
    let crd = Crd::widgets(&format!("{}.example.com", unique("first")));
    let object = json!({"apiVersion": format!("{}/{OLD}", crd.group()), "kind": "Widget", "metadata": {"name": "w"}});
    let release = Release::new(Plane::shared(), yaml([&crd.0, &object]));

    for method in ["", "--method client", "--method server", "--method replace", "--method helm"] {
        release.check(method).passes();
    }

    assert_eq!(Plane::shared().api().get(&crd.path()).code, 404);
}

#[test]
fn a_first_install_that_the_server_would_refuse_is_blocked() {
    let mut crd = Crd::widgets(&format!("{}.example.com", unique("invalid")));
    let release = Release::new(Plane::shared(), yaml([&crd.field(OLD, "untyped", json!({})).0]));
    release.install().exits(1).says("untyped");

    release.check("").blocked_by(&["ApplyRejected"]).has("blocker", "ApplyRejected", &["untyped"]);
}

#[test]
fn check_sends_no_write_and_etcd_stays_as_it_was() {
    let lossy = Fixture::install(Plane::shared());
    lossy.create(3);
    lossy.edit(|crd| crd.store(NEW).without_field(NEW, "color"));
    let (rolled_back, _) = rollback(Plane::shared(), 3);
    let crds = [lossy.crd().remove(OLD).0.take(), rolled_back.crd().store(OLD).remove(NEW).0.take()];
    let (proxy, mut release) = (Proxy::start(Plane::shared()), Release::new(Plane::shared(), yaml(&crds)));
    release.kubeconfig = proxy.kubeconfig().clone();
    let before = [snapshot(&lossy), snapshot(&rolled_back)];

    release.check("").exits(1).has("blocker", "DataLoss", &[]).has("blocker", "StorageVersionDropped", &[]);

    assert_eq!([snapshot(&lossy), snapshot(&rolled_back)], before);
    assert_eq!(proxy.count(is_change), 0);
    assert!(proxy.count(Request::is_dry_run) > 0);
}

fn reader(widgets: &Widgets, groups: &[&str]) -> Kubeconfig {
    widgets.plane.limited(&json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}]))
}

#[test]
fn read_only_rights_still_find_blockers_and_mark_the_rest_unknown() {
    let widgets = Fixture::stale(Plane::shared(), 2);
    let mut release = Release::of(&widgets, |crd| crd.remove(OLD).without_field(NEW, "color"));
    release.kubeconfig = reader(&widgets, &["apiextensions.k8s.io", &widgets.group]);

    let findings = release.check("").exits(1);

    let findings = findings.has("blocker", "StoredVersionDropped", &[]).has("blocker", "DataLoss", &["spec.color"]);
    assert_eq!(findings.codes("unknown"), ["AdmissionRuleStale", "StaleOwnerReferences", "VersionInUse"]);
}

#[test]
fn objects_that_cannot_be_read_are_unknown_and_never_safe() {
    let widgets = current(Plane::shared(), 2);
    let mut release = Release::of(&widgets, |crd| crd.remove(OLD).without_field(NEW, "color"));
    release.kubeconfig = reader(&widgets, &["apiextensions.k8s.io"]);

    release.check("").exits(1).has("unknown", "DataLoss", &["--ignore"]).has("unknown", "StaleFieldOwners", &[]);
    release.migrator("check").run().exits(1).says("Not proven safe").never_says("install the release");
    release.prepare("").exits(1);

    let accepted = "--ignore DataLoss --ignore StaleFieldOwners --ignore ObjectsInvalid";
    release.check(accepted).passes().has("unknown", "VersionInUse", &[]);
}

#[test]
fn with_no_right_to_read_crds_access_is_refused() {
    let widgets = current(Plane::shared(), 0);
    let mut release = Release::without(&widgets, OLD);
    release.kubeconfig = reader(&widgets, &[&widgets.group]);

    release.migrator("check").run().exits(3).says("customresourcedefinitions");
}

#[test]
fn prepare_with_read_only_rights_fails_and_harms_nothing() {
    let (widgets, mut release) = rollback(Plane::shared(), 1);
    release.kubeconfig = reader(&widgets, &["*"]);
    let before = snapshot(&widgets);

    release.migrator(&format!("prepare {FAST} {ALLOW}")).run().exits(3).says("patch");

    assert_eq!(snapshot(&widgets), before);
}
