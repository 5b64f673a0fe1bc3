//! Widgets on their way to another release.

use std::ops::Deref;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use e2e::*;

pub use crate::release::*;

/// A second plane, for CRDs that cannot be listed at some point. A check looks for children among all resources, so
/// these would add findings to the tests on the shared one.
pub fn troubled_plane() -> &'static Plane {
    static PLANE: LazyLock<Plane> = LazyLock::new(Plane::start);
    &PLANE
}

/// Widgets whose CRD goes when the test ends. A check lists every resource, so each one left would slow all later tests.
pub struct Fixture(Widgets);

impl Fixture {
    pub fn install(plane: &Plane) -> Self {
        Self(Widgets::install(plane))
    }

    pub fn install_with(plane: &Plane, edit: impl FnOnce(&mut Crd) -> &mut Crd) -> Self {
        Self(Widgets::install_with(plane, edit))
    }

    pub fn stale(plane: &Plane, count: usize) -> Self {
        Self(Widgets::stale(plane, count))
    }
}

impl Deref for Fixture {
    type Target = Widgets;

    fn deref(&self) -> &Widgets {
        &self.0
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // Not through the API, whose finalizer would wait for ever for objects that cannot be read.
        self.plane.etcd().delete(&crd_key(self));
    }
}

pub fn crd_key(widgets: &Widgets) -> String {
    format!("/registry/apiextensions.k8s.io/customresourcedefinitions/{}", widgets.name)
}

impl Release {
    /// The installed CRD with a change.
    pub fn of(widgets: &Widgets, edit: impl FnOnce(&mut Crd) -> &mut Crd) -> Self {
        Self::new(&widgets.plane, yaml([&edit(&mut widgets.crd()).0]))
    }

    pub fn without(widgets: &Widgets, version: &str) -> Self {
        Self::of(widgets, |crd| crd.remove(version))
    }

    /// The unforced apply of the manager that installed the Widgets' CRD.
    pub fn install(&self) -> Output {
        self.kubectl("apply --server-side --field-manager installer")
    }
}

/// Widgets that were written and stored at [`NEW`], and a release that has only [`OLD`].
pub fn rollback(plane: &Plane, count: usize) -> (Fixture, Release) {
    let widgets = Fixture::install(plane);
    let release = Release::of(&widgets, |crd| crd);
    widgets.store(NEW);
    widgets.create(count);
    (widgets, release)
}

/// Widgets that have only ever been at [`NEW`], in a CRD that still serves [`OLD`].
pub fn current(plane: &Plane, count: usize) -> Fixture {
    let widgets = Fixture::install_with(plane, |crd| crd.store(NEW));
    widgets.create(count);
    widgets
}

/// Widgets whose CRD is gone again, for a real tool to install.
pub fn uninstalled(plane: &Plane) -> Fixture {
    let widgets = Fixture::install(plane);
    widgets.api().delete(&widgets.crd().path()).ok();
    wait_until("the CRD to go", || widgets.api().get(&widgets.crd().path()).code == 404);
    widgets
}

/// Trims by hand and drops [`OLD`], so that the Widgets stored at it cannot be read.
pub fn strand(widgets: &Widgets) {
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    wait_until("LIST to fail", || widgets.api().get(&widgets.collection(NEW)).code == 500);
}

/// Asserts that etcd holds every Widget as it was created, at `version` alone, and that no edit is left open.
#[track_caller]
pub fn assert_whole(widgets: &Widgets, version: &str, count: usize) {
    assert_eq!(Vec::from_iter(widgets.encodings()), [(version.to_owned(), count)], "versions in etcd");
    assert_eq!(widgets.stored_versions(), [version], "storedVersions");
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [version], "versions in managedFields");
    for index in 0..count {
        assert_eq!(widgets.record(index).json()["spec"], Widgets::spec(index));
    }
    assert_eq!(widgets.list(version).len(), count);
    assert_no_open_edit(widgets);
}

#[track_caller]
pub fn assert_no_open_edit(widgets: &Widgets) {
    assert_eq!(widgets.live_crd()["metadata"]["annotations"]["storage-migrator.io/edit"], Value::Null);
}

/// The CRD and its objects as etcd holds them, with their revisions.
pub fn snapshot(widgets: &Widgets) -> Vec<(u64, Value)> {
    let crd = widgets.plane.etcd().get(&crd_key(widgets));
    crd.iter().chain(&widgets.records()).map(|record| (record.mod_revision, record.json())).collect()
}

/// Kills a command once it has made `writes` writes. False if it finished with no more than that.
pub fn kill_after(plane: &Plane, writes: usize, command: impl FnOnce(&Kubeconfig) -> Cmd) -> bool {
    let (proxy, seen) = (Proxy::start(plane), AtomicUsize::new(0));
    proxy.intercept(move |request| {
        let is_too_late = is_change(request) && seen.fetch_add(1, Ordering::SeqCst) >= writes;
        if is_too_late { Action::Hang } else { Action::Forward }
    });
    let mut process = command(proxy.kubeconfig()).spawn();
    wait_until("the next write, or the end", || proxy.count(is_change) > writes || !process.is_running());
    let is_cut_short = process.is_running();
    if is_cut_short {
        process.sigkill();
    } else {
        process.wait().success();
    }
    is_cut_short
}

/// A write that is not a mere question about rights.
pub fn is_change(request: &Request) -> bool {
    request.is_write() && !request.path().starts_with("/apis/authorization.k8s.io/")
}

/// An entry of `ownerReferences` that names the first Widget at [`OLD`].
pub fn old_reference(widgets: &Widgets) -> Value {
    let uid = &widgets.record(0).json()["metadata"]["uid"];
    json!({"apiVersion": format!("{}/{OLD}", widgets.group), "kind": "Widget", "name": "w0", "uid": uid})
}
