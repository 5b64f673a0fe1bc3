//! Each chain under the guard, with conversion `None`: the upgrades that lose nothing pass, and the others are refused.

use e2e::*;

use crate::corpus::*;

fn unconverted(file: &str) -> Vec<Crd> {
    let mut crds = crds(file);
    crds.iter_mut().for_each(|crd| _ = crd.set("/spec", "conversion", json!({"strategy": "None"})));
    crds
}

/// Installs a chain's first release with its objects, under a guard.
fn guarded(chain: &str) -> (Plane, Guard) {
    let plane = Plane::start();
    let guard = Guard::start(&plane, "--no-auto");
    for crd in unconverted(&format!("{chain}/1-old")) {
        crd.apply(plane.api()).ok();
        guard.cover(&crd);
    }
    for object in yaml_documents(&read(&format!("{chain}/objects"))) {
        plane.api().ensure_namespace(object["metadata"]["namespace"].as_str().unwrap_or("default"));
    }
    Release::published(&plane, &format!("{chain}/objects")).kubectl("apply").success();
    (plane, guard)
}

#[track_caller]
fn install(plane: &Plane, file: &str) {
    unconverted(file).iter().for_each(|crd| _ = crd.apply(plane.api()).ok());
}

#[test]
fn the_chains_that_lose_nothing_pass() {
    for chain in ["flux", "gateway-api", "aso", "pulumi"] {
        let (plane, _guard) = guarded(chain);
        let before = specs(&plane, &format!("{chain}/1-old"));
        install(&plane, &format!("{chain}/2-both"));
        assert_eq!(specs(&plane, &format!("{chain}/1-old")), before);
        if chain != "pulumi" {
            let last = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(unconverted(&format!("{chain}/3-dropped")).into_iter().map(|crd| crd.0))});
            Release::new(&plane, last.to_string()).prepare(&format!("--method server {ALLOW}")).passes();
            install(&plane, &format!("{chain}/3-dropped"));
        }
    }
}

#[test]
fn datadog_is_refused_with_its_fields_named() {
    let (plane, _guard) = guarded("datadog");
    let refusal = unconverted("datadog/2-both")[0].apply(plane.api());
    assert_eq!(refusal.code, 403);
    assert_contains(&refusal.text(), "allow-data-loss=spec.agent,spec.clusterAgent,");
    assert!(!refusal.text().contains("DATADOG_API_KEY"));
}

#[test]
fn knative_is_refused_with_no_webhook_and_passes_with_one_that_is_not_up_yet() {
    let (plane, _guard) = guarded("knative");
    let mut release = unconverted("knative/2-both").remove(0);
    assert_contains(&release.apply(plane.api()).text(), "spec.cluster-local-gateway,spec.knative-ingress-gateway");
    let webhook = Webhook::conversion(|_, _| Ok(()));
    webhook.stop();
    release.convert_with(&webhook).apply(plane.api()).ok();
}
