//! `config/`, applied by kubectl.

use e2e::*;

use crate::release::{REQUESTS, try_trim, wait_for_refusal};
use crate::{backdate, example_widgets};

#[test]
fn the_base_observes_and_the_documented_overlay_migrates() {
    let plane = Plane::start();
    let (widgets, foreign) = (Widgets::stale(&plane, 3), example_widgets(&plane, 1));
    let copy = Scratch::new();
    let shell = |script: &str| Cmd::new("sh").arg("-ec").arg(script).current_dir(copy.path());
    shell(r#"cp -R "$0" ."#).arg(tools::repository().join("config")).run().success();
    let apply = |folder: &str| plane.kubectl("apply -k").arg(copy.join("config").join(folder)).run().success();
    let deployment = "/apis/apps/v1/namespaces/storage-migrator/deployments/storage-migrator";
    let pod = || Pod::of(&plane, &plane.api().get(deployment).ok());

    apply("observe").never_says("Warning");
    assert_eq!(try_trim(&pod().account(), &widgets).code, 403);

    shell(r#"cp -R config/groups config/mine; sed -i "s/example\.com/$0/g" config/mine/*.yaml"#)
        .arg(&widgets.group)
        .run()
        .success();
    let has_policy = plane.minor_version() >= 30;
    if !has_policy {
        shell("sed -i /policy.yaml/d config/mine/kustomization.yaml").run().success();
    }
    shell(r#"cd config/mine; "$0" edit set image storage-migrator=example.com/sm:1"#)
        .arg(tools::bin_folder("kustomize").join("kustomize"))
        .run()
        .success();
    apply("mine").never_says("Warning");
    assert_contains(&plane.api().get(deployment).text(), r#""image":"example.com/sm:1""#);
    backdate(plane.api(), &widgets.crd());
    let controller = pod().start();
    widgets.wait_for_trim();
    widgets.assert_migrated(3);
    controller.stop();
    if has_policy {
        wait_for_refusal("only CRDs in its own groups", || try_trim(&pod().account(), &foreign));
    }

    apply("samples");
    assert_eq!(plane.api().list(REQUESTS).len(), 4, "two samples, and an automatic request for each CRD");
}

#[test]
fn the_default_migrates_every_custom_resource_and_a_re_apply_leaves_its_role() {
    let plane = Plane::options().version("1.34.3").start();
    let widgets = Widgets::stale(&plane, 3);
    let apply = |how: &str| plane.kubectl(how).arg(tools::repository().join("config/default")).run().success();
    apply("apply --server-side -k").never_says("Warning");
    backdate(plane.api(), &widgets.crd());
    let deployment = plane.api().get("/apis/apps/v1/namespaces/storage-migrator/deployments/storage-migrator").ok();
    let controller = Pod::of(&plane, &deployment).start();
    widgets.wait_for_trim();
    widgets.assert_migrated(3);
    controller.stop();

    for how in ["apply --server-side --force-conflicts -k", "apply -k"] {
        apply(how);
        plane.kubectl("get clusterrole storage-migrator-custom -o yaml").run().success().says(&widgets.group);
    }
}
