//! `--repair-references`, judged by the real Helm. The garbage collector has its say in `journey`.

use e2e::*;

use crate::fixture::*;

const REPAIR: &str = "--repair-references";

fn chart(widgets: &Widgets, version: &str, size: usize) -> Release {
    Release::new(&widgets.plane, yaml([&widgets.object(version, 0, json!({"size": size}))]))
}

#[test]
fn a_repaired_helm_release_upgrades_after_the_drop() {
    for (major, driver) in [(3, "configmap"), (4, "secret")] {
        let (widgets, name) = (current(Plane::shared(), 0), unique("shop"));
        let helm = |words: &str| widgets.plane.helm(major, &format!("{words} -n team-0")).env("HELM_DRIVER", driver);
        let upgrade = |version, size| {
            let chart = chart(&widgets, version, size);
            helm(&format!("upgrade --install {name}")).arg(chart.chart()).run()
        };
        upgrade(OLD, 1).success();
        upgrade(OLD, 2).success();
        let uid = widgets.get(NEW, 0)["metadata"]["uid"].take();
        // It is unserved already, and that changes nothing.
        widgets.edit(|crd| crd.unserve(OLD));
        let (release, files) = (Release::without(&widgets, OLD), Scratch::new());

        let shown = release.prepare(&format!("{REPAIR} --dry-run")).exits(0).has(
            "warning",
            "HelmReleaseStale",
            &[&name, "team-0", REPAIR],
        );
        let taken = release
            .prepare(&format!("{REPAIR} --backup {}", files.join("backup").display()))
            .passes()
            .lacks("HelmReleaseStale");

        assert_eq!(shown.steps(), taken.steps());
        assert_contains(
            &std::fs::read_to_string(files.join("backup")).unwrap(),
            &format!("sh.helm.release.v1.{name}.v2"),
        );
        release.install().success();
        upgrade(NEW, 3).success();
        let stored = widgets.record(0).json();
        assert_eq!((&stored["spec"]["size"], &stored["metadata"]["uid"]), (&json!(3), &uid));
        helm(&format!("rollback {name} 2")).run().success();
        helm(&format!("rollback {name} 1")).run().exits(1).says("no matches for kind");
    }
}

#[test]
fn a_pending_helm_release_is_left_alone() {
    let (widgets, name) = (current(Plane::shared(), 0), unique("pending"));
    let upgrade = format!("upgrade --install --namespace team-0 {name}");
    chart(&widgets, OLD, 1).helm(3, &upgrade).success();
    let next = chart(&widgets, OLD, 2);
    assert!(kill_after(&widgets.plane, 1, |through| through.helm(3, &upgrade).arg(next.chart())));
    let records = || widgets.plane.etcd().records(&format!("/registry/secrets/team-0/sh.helm.release.v1.{name}."));
    let before = records();

    Release::without(&widgets, OLD).prepare(REPAIR).passes().has("warning", "HelmReleaseStale", &["pending"]);

    assert_eq!((records(), before.len()), (before, 2));
}

#[test]
fn a_child_keeps_all_but_its_reference_even_if_the_repair_is_killed() {
    let widgets = current(Plane::shared(), 1);
    let (name, uid) = (unique("child"), widgets.get(NEW, 0)["metadata"]["uid"].take());
    let path = format!("/api/v1/namespaces/team-0/configmaps/{name}");
    let owner = json!({"apiVersion": format!("{}/{OLD}", widgets.group), "kind": "Widget", "name": "w0", "uid": uid});
    let metadata = json!({"name": name, "ownerReferences": [owner]});
    let mut expected = widgets
        .api()
        .apply(
            &path,
            OWNER,
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}}),
        )
        .ok();
    let release = Release::without(&widgets, OLD);
    let prepare = |through: &Kubeconfig| through.migrator(&format!("prepare {FAST} {REPAIR} -f")).arg(&release.path);
    assert!(kill_after(&widgets.plane, 1, prepare));

    release.prepare(REPAIR).passes().lacks("StaleOwnerReferences");

    let repaired = widgets.api().get(&path).ok();
    expected["metadata"]["ownerReferences"][0]["apiVersion"] = format!("{}/{NEW}", widgets.group).into();
    expected["metadata"]["resourceVersion"] = repaired["metadata"]["resourceVersion"].clone();
    assert_eq!(repaired, expected);
}

#[test]
fn a_release_that_the_drop_has_broken_is_found_afterwards_and_can_be_uninstalled() {
    let (widgets, name) = (current(Plane::shared(), 0), unique("shop"));
    let mut hook = widgets.object(OLD, 3, json!({"size": 1}));
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-delete"});
    let upgrade = |size: Value| {
        let chart = Release::new(&widgets.plane, yaml([&widgets.object(OLD, 0, json!({"size": size})), &hook]));
        chart.helm(3, &format!("upgrade --install --namespace team-0 {name}"))
    };
    upgrade(json!(1)).success();
    upgrade(json!("refused, so that this revision fails")).exits(1);
    let release = Release::without(&widgets, OLD);
    release.install().success();

    release.check("--installed").has("warning", "HelmReleaseStale", &[&name, REPAIR]);
    release.prepare(REPAIR).passes().lacks("HelmReleaseStale");

    widgets.plane.helm(3, &format!("uninstall --namespace team-0 {name}")).run().success();
    let left: Vec<_> = widgets.records().iter().map(|record| record.json()["metadata"]["name"].take()).collect();
    assert_eq!(left, ["w3"], "only the hook's object stays");
}

#[test]
fn a_child_whose_storage_version_is_unserved_is_not_written() {
    let owners = current(Plane::shared(), 1);
    let children = Fixture::install_with(Plane::shared(), |crd| crd.store(NEW).without_field(OLD, "color"));
    children.create(1);
    let uid = owners.get(NEW, 0)["metadata"]["uid"].take();
    let owner = json!({"apiVersion": format!("{}/{OLD}", owners.group), "kind": "Widget", "name": "w0", "uid": uid});
    children.api().merge_patch(&children.path(NEW, 0), &json!({"metadata": {"ownerReferences": [owner]}})).ok();
    children.edit(|crd| crd.unserve(NEW));
    let before = children.records();

    Release::without(&owners, OLD).prepare(REPAIR).exits(1).says("Set served: true on v1");

    assert_eq!(children.records(), before);
}
