//! Sveltos after Flux 2.8: Flux dropped `v1beta2`, which another controller still watched.

use e2e::*;

use crate::corpus::*;

const DROPPED: &str = "flux/3-dropped";
const APPLY: &str = "apply --server-side";
const WATCHED: &str = "/apis/source.toolkit.fluxcd.io/v1beta2/buckets";

/// The API as Sveltos' account, which has its published role.
fn sveltos(plane: &Plane) -> Api {
    let role = yaml_documents(&read("flux/sveltos-rbac")).into_iter().find(|role| role["kind"] == "ClusterRole");
    let role = role.expect("a ClusterRole");
    Release::new(plane, role.to_string()).kubectl("apply").success();
    let binding = format!("--clusterrole {} --serviceaccount", text(&role["metadata"]["name"]));
    for words in [
        "create namespace projectsveltos",
        "create serviceaccount addon-controller --namespace projectsveltos",
        &format!("create clusterrolebinding addon-controller {binding} projectsveltos:addon-controller"),
    ] {
        plane.kubectl(words).run().success();
    }
    plane.api().with_token(&plane.api().service_account_token("projectsveltos", "addon-controller"))
}

#[test]
fn its_watch_is_a_warning_and_that_of_the_garbage_collector_is_not() {
    let plane = &Plane::start();
    let wait_for_watches = |count| wait_for_watches(plane.api(), &crds(DROPPED)[0], "v1beta2", count);
    Release::published(plane, "flux/1-old").kubectl(APPLY).success();
    wait_until_in_effect(plane, "flux/1-old");
    Release::published(plane, "flux/objects").kubectl("apply").success();
    backdate_writes(plane);
    let _collector = plane.controller_manager("garbagecollector", "");
    wait_for_watches(1);
    Release::published(plane, "flux/2-both").kubectl(APPLY).success();
    wait_until_in_effect(plane, "flux/2-both");
    let (release, sveltos) = (Release::published(plane, DROPPED), sveltos(plane));
    let before: Vec<_> = crds(DROPPED).iter().flat_map(|crd| plane.api().list(&listing(crd))).collect();
    release.prepare("").passes();
    let no_warning = |findings: Findings| {
        assert!(!findings.codes("warning").contains(&"VersionInUse"), "{}", findings.output);
        findings.passes().has("unknown", "VersionInUse", &["garbage collector"]);
    };
    // The collector's watch ends a few seconds after the CRD changes, and comes back.
    wait_for_steady(|| wait_for_watches(1));
    no_warning(release.check(""));

    let open = watch(&sveltos, WATCHED);
    wait_for_watches(2);
    release.check("").passes().has("warning", "VersionInUse", &["v1beta2", "projectsveltos", "addon-controller"]);
    release.check("--strict").exits(1);

    drop(open);
    let _updated = watch(&sveltos, &listing(&crds(DROPPED)[0]));
    wait_for_watches(1);
    no_warning(release.check(""));
    release.kubectl(APPLY).success();
    wait_until("the old Sveltos to fail", || sveltos.get(WATCHED).code == 404);
    assert_stored_as(plane, DROPPED);
    assert_eq!(specs(plane, DROPPED), Vec::from_iter(before.iter().map(|object| object["spec"].clone())));
}

/// A write of the last day is a warning of its own.
fn backdate_writes(plane: &Plane) {
    for crd in crds(DROPPED) {
        let root = format!("/apis/{}/v1beta2", crd.group());
        for mut object in plane.api().list(&format!("{root}/{}", crd.plural())) {
            let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
            let path = format!("{root}/namespaces/{namespace}/{}/{name}", crd.plural());
            let mut owners = object["metadata"]["managedFields"].take();
            // The server passes over a change of the time alone.
            (owners[0]["manager"], owners[0]["time"]) = ("earlier".into(), "2024-01-01T00:00:00Z".into());
            plane.api().merge_patch(&path, &json!({"metadata": {"managedFields": owners}})).ok();
        }
    }
}

fn listing(crd: &Crd) -> String {
    format!("/apis/{}/v1/{}", crd.group(), crd.plural())
}

fn wait_for_steady(wait: impl Fn()) {
    holds_for(std::time::Duration::from_secs(8), "the watch", || {
        wait();
        true
    });
}
