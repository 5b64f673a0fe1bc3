//! The fixture: an installed Widget CRD in an API group of its own, and its numbered objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use crate::{
    Admission, Api, Crd, FAST, Output, Plane, Record, Reply, Request, Review, Rule, Value, Verdict, items, json,
    parallel, text, unique, wait_for,
};

/// The version that Widgets start at.
pub const OLD: &str = "v1alpha1";
/// The version that they move to.
pub const NEW: &str = "v1";
/// The field manager that applies them.
pub const OWNER: &str = "operator";

const NAMESPACES: usize = 3;

/// Widget number `i` is `w{i}`, in the namespace `team-{i % 3}`. Clones are the same fixture.
#[derive(Clone)]
pub struct Widgets {
    pub plane: Plane,
    /// The CRD's name.
    pub name: String,
    pub group: String,
    plural: String,
    namespaced: bool,
    crd: Arc<Mutex<Crd>>,
}

impl Widgets {
    /// Installs [`Crd::widgets`], with no objects.
    pub fn install(plane: &Plane) -> Self {
        Self::install_with(plane, |crd| crd)
    }

    pub fn install_with(plane: &Plane, edit: impl FnOnce(&mut Crd) -> &mut Crd) -> Self {
        let mut crd = Crd::widgets(&format!("{}.example.com", unique("g")));
        edit(&mut crd);
        Self::install_crd(plane, crd)
    }

    pub fn install_crd(plane: &Plane, crd: Crd) -> Self {
        crd.apply(plane.api()).ok();
        Self::installed(plane, crd)
    }

    /// For a CRD that something else has installed.
    pub fn installed(plane: &Plane, crd: Crd) -> Self {
        crd.wait_until_in_effect(plane.api());
        (0..NAMESPACES).for_each(|index| plane.api().ensure_namespace(&Self::namespace(index)));
        Self {
            plane: plane.clone(),
            name: crd.name().to_owned(),
            group: crd.group().to_owned(),
            plural: crd.plural().to_owned(),
            namespaced: crd.is_namespaced(),
            crd: Arc::new(Mutex::new(crd)),
        }
    }

    /// The usual start: `count` objects stored at [`OLD`], in a CRD that now stores [`NEW`].
    pub fn stale(plane: &Plane, count: usize) -> Self {
        let widgets = Self::install(plane);
        widgets.create(count);
        widgets.store(NEW);
        widgets
    }

    pub fn api(&self) -> &Api {
        self.plane.api()
    }

    /// The CRD as its installer last applied it.
    pub fn crd(&self) -> Crd {
        self.crd.lock().unwrap().clone()
    }

    /// The CRD as the server has it.
    pub fn live_crd(&self) -> Value {
        self.api().get(&self.crd().path()).ok()
    }

    /// Applies a change to the CRD, and keeps it if the server does.
    pub fn try_edit(&self, edit: impl FnOnce(&mut Crd) -> &mut Crd) -> Reply {
        let mut crd = self.crd();
        let reply = edit(&mut crd).apply(self.api());
        if reply.is_ok() {
            *self.crd.lock().unwrap() = crd;
        }
        reply
    }

    #[track_caller]
    pub fn edit(&self, edit: impl FnOnce(&mut Crd) -> &mut Crd) {
        self.try_edit(edit).ok();
    }

    #[track_caller]
    pub fn store(&self, version: &str) {
        self.edit(|crd| crd.store(version));
    }

    #[track_caller]
    pub fn remove(&self, version: &str) {
        self.edit(|crd| crd.remove(version));
    }

    /// Sets `storedVersions` with no migration, which the server allows.
    pub fn trim_by_hand(&self, versions: &[&str]) {
        let path = format!("{}/status", self.crd().path());
        self.api().merge_patch(&path, &json!({"status": {"storedVersions": versions}})).ok();
    }

    pub fn namespace(index: usize) -> String {
        format!("team-{}", index % NAMESPACES)
    }

    /// The path that lists them all.
    pub fn collection(&self, version: &str) -> String {
        format!("/apis/{}/{version}/{}", self.group, self.plural)
    }

    pub fn path(&self, version: &str, index: usize) -> String {
        self.path_of(version, &Self::namespace(index), &format!("w{index}"))
    }

    pub fn path_of(&self, version: &str, namespace: &str, name: &str) -> String {
        let scope = if self.namespaced { format!("namespaces/{namespace}/") } else { String::new() };
        format!("/apis/{}/{version}/{scope}{}/{name}", self.group, self.plural)
    }

    /// The manifest of one Widget.
    pub fn object(&self, version: &str, index: usize, spec: Value) -> Value {
        let kind = self.crd.lock().unwrap().kind().to_owned();
        let mut object = json!({"apiVersion": format!("{}/{version}", self.group), "kind": kind,
            "metadata": {"name": format!("w{index}"), "labels": {"app": "shop"}}, "spec": spec});
        if self.namespaced {
            object["metadata"]["namespace"] = Self::namespace(index).into();
        }
        object
    }

    /// The spec that [`Widgets::create`] gives.
    pub fn spec(index: usize) -> Value {
        json!({"size": index + 1, "color": "blue"})
    }

    /// Applies one Widget server-side as [`OWNER`].
    pub fn apply(&self, version: &str, index: usize, spec: Value) -> Reply {
        self.api().apply(&self.path(version, index), OWNER, &self.object(version, index, spec))
    }

    /// Creates Widgets `0..count` through the storage version.
    pub fn create(&self, count: usize) {
        self.create_with(count, Self::spec);
    }

    pub fn create_with(&self, count: usize, spec: impl Fn(usize) -> Value + Sync) {
        let crd = self.crd();
        parallel(count, |index| drop(self.apply(crd.storage_version(), index, spec(index)).ok()));
    }

    /// Writes a Widget's status as a controller would, under a field manager of its own.
    pub fn set_status(&self, version: &str, index: usize, status: Value) {
        let path = format!("{}/status?fieldManager=reconciler", self.path(version, index));
        self.api().merge_patch(&path, &json!({"status": status})).ok();
    }

    #[track_caller]
    pub fn get(&self, version: &str, index: usize) -> Value {
        self.api().get(&self.path(version, index)).ok()
    }

    #[track_caller]
    pub fn list(&self, version: &str) -> Vec<Value> {
        self.api().list(&self.collection(version))
    }

    /// Everything that etcd holds of them.
    pub fn records(&self) -> Vec<Record> {
        self.plane.etcd().records(&self.crd().etcd_prefix())
    }

    /// One Widget as etcd holds it.
    #[track_caller]
    pub fn record(&self, index: usize) -> Record {
        let scope = if self.namespaced { Self::namespace(index) + "/" } else { String::new() };
        let key = format!("{}{scope}w{index}", self.crd().etcd_prefix());
        self.plane.etcd().get(&key).expect("the Widget is in etcd")
    }

    /// How many etcd holds at each version.
    pub fn encodings(&self) -> BTreeMap<String, usize> {
        self.plane.etcd().versions(&self.crd().etcd_prefix())
    }

    pub fn encoded_at(&self, version: &str) -> usize {
        self.encodings().get(version).copied().unwrap_or_default()
    }

    /// The versions that any `managedFields` entry in etcd names.
    pub fn owner_versions(&self) -> BTreeSet<String> {
        let objects: Vec<_> = self.records().iter().map(Record::json).collect();
        let entries = objects.iter().flat_map(|object| items(&object["metadata"]["managedFields"]));
        entries.map(|entry| text(&entry["apiVersion"]).rsplit('/').next().unwrap().to_owned()).collect()
    }

    pub fn stored_versions(&self) -> Vec<String> {
        self.crd().stored_versions(self.api())
    }

    pub fn is_trimmed(&self) -> bool {
        self.stored_versions() == [self.crd().storage_version()]
    }

    #[track_caller]
    pub fn wait_for_trim(&self) {
        wait_for(&format!("the trim of {}", self.name), || self.is_trimmed().then_some(()).ok_or_else(String::new));
    }

    /// Asserts that etcd holds exactly `count` Widgets, all at the storage version, and that only it is listed.
    #[track_caller]
    pub fn assert_migrated(&self, count: usize) {
        let storage = self.crd().storage_version().to_owned();
        let expected = BTreeMap::from_iter((count > 0).then(|| (storage.clone(), count)));
        assert_eq!(self.encodings(), expected, "versions in etcd");
        assert_eq!(self.stored_versions(), [storage], "storedVersions");
    }

    /// Runs `migrate` on this CRD with JSON output, no settle time and no rate limit, plus `flags`.
    #[track_caller]
    pub fn migrate(&self, flags: &str) -> Output {
        self.plane.migrator(&self.migrate_words(flags)).run()
    }

    /// The arguments of [`Widgets::migrate`], for another kubeconfig or a run in the background.
    pub fn migrate_words(&self, flags: &str) -> String {
        format!("migrate {} -o json {FAST} {flags}", self.name)
    }

    /// Whether a request is a real write of one of these Widgets.
    pub fn is_written_by(&self, request: &Request) -> bool {
        request.is_write() && request.path().starts_with(&format!("/apis/{}/", self.group))
    }

    pub fn rule(&self) -> Rule {
        Rule::new(&self.group, &self.plural)
    }

    /// Has admission refuse every write of one Widget, on `/status` too.
    pub fn deny(&self, index: usize) -> Admission {
        let name = format!("w{index}");
        Admission::validating(self.api(), self.rule().with_status(), move |review: &Review| {
            if review.name() == name { Verdict::Deny("frozen by policy".into()) } else { Verdict::Allow }
        })
    }
}
