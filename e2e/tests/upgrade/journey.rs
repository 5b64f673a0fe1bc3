//! A version is dropped with nothing but `check`, `prepare`, `convert` and the installers' own commands.

use e2e::*;

use crate::fixture::*;

#[test]
fn an_operator_an_application_children_and_a_git_folder_get_through_a_drop() {
    let plane = &Plane::start();
    let widgets = uninstalled(plane);
    let operator = |edit: fn(&mut Crd) -> &mut Crd| Release::of(&widgets, edit);
    operator(|crd| crd.add(NEW)).helm(4, "install operator").success();
    widgets.crd().add(NEW).wait_until_in_effect(plane.api());
    let manifest = |index| yaml([&widgets.object(OLD, index, Widgets::spec(index))]);
    let (application, git) = (Release::new(plane, manifest(0)), Release::new(plane, manifest(1)));
    application.helm(4, "install shop -n team-0").success();
    git.kubectl("apply --server-side").success();
    let uid = widgets.get(OLD, 1)["metadata"]["uid"].take();
    let owner = json!({"apiVersion": format!("{}/{OLD}", widgets.group), "kind": "Widget", "name": "w1", "uid": uid});
    let children = "/api/v1/namespaces/team-1/configmaps";
    plane.api().post(children, &json!({"metadata": {"name": "child", "ownerReferences": [owner]}})).ok();
    let next = operator(|crd| crd.store(NEW).remove(OLD));
    let run = |words: &str| Findings::of(next.as_chart(4, &format!("{words} -o json --release default/operator")));

    let findings =
        Findings::of(next.as_chart(4, "check -o json --qps 0 --release default/operator").arg("-f").arg(&git.path));
    let findings = findings.blocked_by(&["ManifestUsesDroppedVersion", "StaleFieldOwners", "StorageVersionDropped"]);
    paste(plane.kubeconfig(), findings.fix("ManifestUsesDroppedVersion")).success();
    plane.migrator(&format!("convert --to {NEW}")).arg(&application.path).run().success();
    run(&format!("prepare {FAST} {ALLOW} --repair-references")).passes();
    next.helm(4, "upgrade operator").success();
    application.helm(4, "upgrade shop -n team-0").success();
    git.kubectl("apply --server-side").success();

    run("check --installed --strict").passes();
    assert_whole(&widgets, NEW, 2);
    let _collector = plane.controller_manager("garbagecollector", "");
    plane.api().delete(&widgets.path(NEW, 1)).ok();
    wait_until("the child to go with its owner", || plane.api().get(&format!("{children}/child")).code == 404);
}
