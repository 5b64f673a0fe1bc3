//! The operators' releases, and their objects in etcd.

use std::fs;

use e2e::*;

pub use crate::release::*;

/// A file of the corpus, such as `flux/1-old`.
pub fn path(file: &str) -> std::path::PathBuf {
    tools::repository().join(format!("../shared/corpus/{file}.yaml"))
}

pub fn read(file: &str) -> String {
    let path = path(file);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

pub fn crds(file: &str) -> Vec<Crd> {
    yaml_documents(&read(file)).into_iter().map(Crd).collect()
}

impl Release {
    pub fn published(plane: &Plane, file: &str) -> Self {
        Self::new(plane, read(file))
    }

    /// A release of one CRD, with its conversion webhook moved from a Service to loopback.
    pub fn converting_with(plane: &Plane, file: &str, webhook: &Webhook) -> Self {
        Self::new(plane, crds(file)[0].convert_with(webhook).0.to_string())
    }
}

pub fn wait_until_in_effect(plane: &Plane, file: &str) {
    crds(file).iter().for_each(|crd| crd.wait_until_in_effect(plane.api()));
}

pub fn records(plane: &Plane, file: &str) -> Vec<Record> {
    crds(file).iter().flat_map(|crd| plane.etcd().records(&crd.etcd_prefix())).collect()
}

/// The spec of each object of a release's CRDs, as etcd holds it.
pub fn specs(plane: &Plane, file: &str) -> Vec<Value> {
    let specs: Vec<_> = records(plane, file).iter().map(|record| record.json()["spec"].take()).collect();
    assert!(!specs.is_empty(), "{file} has no objects");
    specs
}

/// Asserts that every object is stored at the release's storage version, and can be listed through it.
#[track_caller]
pub fn assert_stored_as(plane: &Plane, file: &str) {
    for crd in crds(file) {
        let version = crd.storage_version();
        let listed = plane.api().list(&format!("/apis/{}/{version}/{}", crd.group(), crd.plural())).len();
        assert_eq!(Vec::from_iter(plane.etcd().versions(&crd.etcd_prefix())), [(version.to_owned(), listed)]);
        assert_eq!(crd.stored_versions(plane.api()), [version]);
    }
}
