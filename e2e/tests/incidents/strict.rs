//! An upgrade that breaks nothing raises no alarm, however small.

use e2e::*;

use crate::corpus::*;

/// Each chain, with the objects that its upgrades do break. Datadog's only object is one of those.
const CHAINS: [(&str, &[&str]); 6] = [
    ("aso", &[]),
    ("datadog", &["datadog"]),
    ("flux", &[]),
    ("gateway-api", &["bar-route", "grpc-filter-1"]),
    ("knative", &["knative-serving-0", "knative-serving-1"]),
    ("pulumi", &[]),
];

#[test]
fn every_upgrade_passes_strict_once_clients_use_the_storage_version_and_the_migration_is_done() {
    let (plane, mut upgrades) = (&Plane::start(), 0);
    for (chain, broken) in CHAINS {
        let mut objects = yaml_documents(&read(&format!("{chain}/objects")));
        objects.retain(|object| !broken.contains(&text(&object["metadata"]["name"])));
        let files = ["1-old", "2-both", "3-dropped"].map(|release| format!("{chain}/{release}"));
        for (index, file) in files.iter().filter(|file| path(file).exists()).enumerate() {
            // No pod serves a webhook here.
            let mut next = crds(file);
            next.iter_mut().for_each(|crd| _ = crd.set("/spec", "conversion", json!({"strategy": "None"})));
            let release = Release::new(plane, yaml(next.iter().map(|crd| &crd.0)));
            if index == 2 {
                release.prepare(&format!("{ALLOW} --yes")).passes();
            }

            let findings = release.check("--strict").passes();

            assert_eq!(findings.all, [] as [Value; 0], "{file}");
            upgrades += usize::from(index > 0);
            release.kubectl("apply --server-side").success();
            next.iter().for_each(|crd| crd.wait_until_in_effect(plane.api()));
            // A rollback's clients go back before the CRD does.
            if chain != "aso" || index == 0 {
                objects.iter().for_each(|object| apply_at_storage_version(plane, &next, object));
            }
        }
    }
    assert_eq!(upgrades, 11);
}

fn apply_at_storage_version(plane: &Plane, crds: &[Crd], object: &Value) {
    let crd = crds.iter().find(|crd| object["kind"] == crd.kind()).expect("its CRD");
    let (mut object, api_version) = (object.clone(), format!("{}/{}", crd.group(), crd.storage_version()));
    let (namespace, name) =
        (object["metadata"]["namespace"].as_str().unwrap_or("default"), text(&object["metadata"]["name"]));
    plane.api().ensure_namespace(namespace);
    let path = format!("/apis/{api_version}/namespaces/{namespace}/{}/{name}", crd.plural());
    object["apiVersion"] = api_version.into();
    plane.api().apply(&path, OWNER, &object).ok();
}
