//! CRDs whose objects can be made stale again and again.

use std::collections::BTreeMap;
use std::time::Duration;

use e2e::{Api, Crd, NEW, OLD, OWNER, Plane, Value, Widgets, items, json, parallel, text, wait_within};

use crate::system;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// Matches every CRD of [`crd`].
pub const ALL_CRDS: &str = "*.bench.example.com";
const CRDS_PER_GROUP: usize = 10;

/// CRD number `index`, which serves [`OLD`] and stores [`NEW`].
pub fn crd(index: usize) -> Crd {
    let group = ALL_CRDS.replace('*', &format!("g{}", index / CRDS_PER_GROUP));
    let names = json!({"kind": format!("Widget{index}"), "plural": format!("widget{index}s")});
    let mut crd = Crd::widgets(&group);
    crd.store(NEW).set("/spec", "names", names).set("/metadata", "name", json!(format!("widget{index}s.{group}")));
    crd
}

/// Where the API lists a CRD's objects at [`NEW`].
pub fn collection(crd: &Crd) -> String {
    format!("/apis/{}/{NEW}/{}", crd.group(), crd.plural())
}

pub fn object_path(crd: &Crd, namespace: &str, name: &str) -> String {
    format!("/apis/{}/{NEW}/namespaces/{namespace}/{}/{name}", crd.group(), crd.plural())
}

pub fn install(api: &Api, crds: &[Crd]) {
    // In turn, as the server's naming controller trips over changes to one group that come together.
    for crd in crds {
        api.apply(&crd.path(), "installer", &crd.0).ok();
    }
    crds.iter().for_each(|crd| crd.wait_until_in_effect(api));
}

/// The server builds a CRD's storage and caches at the first request. In a cluster in use, that is long past.
pub fn warm_up(plane: &Plane, crds: &[Crd]) {
    parallel(crds.len(), |index| {
        for version in items(&crds[index].0["spec"]["versions"]).iter().map(|version| text(&version["name"])) {
            let (group, plural) = (crds[index].group(), crds[index].plural());
            let path = format!("/apis/{group}/{version}/{plural}?resourceVersion=0&labelSelector=absent");
            wait_within(Duration::from_secs(600), "a watch cache", || {
                let reply = plane.api().get(&path);
                reply.is_ok().then_some(()).ok_or_else(|| reply.text())
            });
        }
    });
    system::let_calm_down(plane);
}

pub struct Fleet {
    pub plane: Plane,
    pub crds: Vec<Crd>,
    /// Whether the objects have `status.phase`.
    pub has_status: bool,
    objects_each: usize,
    object_bytes: usize,
}

impl Fleet {
    pub fn install(plane: Plane, crds: Vec<Crd>, objects_each: usize, object_bytes: usize) -> Self {
        install(plane.api(), &crds);
        (0..3).for_each(|index| plane.api().ensure_namespace(&Widgets::namespace(index)));
        Self { plane, crds, has_status: true, objects_each, object_bytes }
    }

    /// One CRD, on a control plane of its own.
    pub fn single(objects: usize, object_bytes: usize) -> Self {
        Self::install(Plane::options().like_production().start(), vec![crd(0)], objects, object_bytes)
    }

    /// One CRD that has only [`NEW`], with its objects stored there: nothing is left to migrate.
    pub fn settled(plane: Plane, objects: usize, object_bytes: usize) -> Self {
        let mut only = crd(0);
        only.remove(OLD);
        let fleet = Self::install(plane, vec![only], objects, object_bytes);
        fleet.store_at(NEW);
        warm_up(&fleet.plane, &fleet.crds);
        fleet
    }

    pub fn objects(&self) -> usize {
        self.crds.len() * self.objects_each
    }

    /// Where the API serves object number `index` at the storage version.
    pub fn path(&self, index: usize) -> String {
        object_path(self.crd_of(index), &Widgets::namespace(index), &format!("w{index}"))
    }

    /// Stores every object at the old version and lists that in `storedVersions`, as after an upgrade.
    pub fn make_stale(&self) {
        self.store_at(OLD);
        for crd in &self.crds {
            let status = json!({"status": {"storedVersions": [OLD, NEW]}});
            self.plane.api().merge_patch(&format!("{}/status", crd.path()), &status).ok();
        }
        warm_up(&self.plane, &self.crds);
    }

    pub fn assert_reencoded(&self) {
        // etcd's gateway passes no reply over 4 MiB, so large objects are read one by one.
        if self.object_bytes >= MIB {
            for key in (0..self.objects()).map(|index| self.key(index)) {
                assert_eq!(self.plane.etcd().get(&key).expect("the object is in etcd").version(), NEW, "{key}");
            }
            return;
        }
        for crd in &self.crds {
            let expected = BTreeMap::from([(NEW.to_owned(), self.objects_each)]);
            assert_eq!(self.plane.etcd().versions(&crd.etcd_prefix()), expected, "{} in etcd", crd.name());
        }
    }

    pub fn assert_trimmed(&self) {
        for crd in &self.crds {
            assert_eq!(crd.stored_versions(self.plane.api()), [NEW], "storedVersions of {}", crd.name());
        }
    }

    pub fn store_at(&self, version: &str) {
        let batch = (MIB / 2 / self.object_bytes).clamp(1, 100);
        parallel(self.objects().div_ceil(batch), |number| {
            let indexes = number * batch..self.objects().min((number + 1) * batch);
            self.plane.etcd().put_all(indexes.map(|index| (self.key(index), self.stored_form(version, index))));
        });
    }

    fn crd_of(&self, index: usize) -> &Crd {
        &self.crds[index / self.objects_each]
    }

    fn key(&self, index: usize) -> String {
        format!("{}{}/w{index}", self.crd_of(index).etcd_prefix(), Widgets::namespace(index))
    }

    fn stored_form(&self, version: &str, index: usize) -> String {
        let mut object = stored_object(self.crd_of(index), version, index);
        if !self.has_status {
            object["status"] = json!({});
        }
        let padding = self.object_bytes.saturating_sub(object.to_string().len());
        object["spec"]["note"] = "n".repeat(padding).into();
        object.to_string()
    }
}

/// What etcd holds after an operator's apply and a controller's write of the status.
fn stored_object(crd: &Crd, version: &str, index: usize) -> Value {
    const TIME: &str = "2024-01-01T00:00:00Z";
    let api_version = format!("{}/{version}", crd.group());
    let owners = json!([
        {"manager": OWNER, "operation": "Apply", "apiVersion": api_version, "time": TIME, "fieldsType": "FieldsV1",
            "fieldsV1": {"f:metadata": {"f:labels": {"f:app": {}}},
                "f:spec": {"f:color": {}, "f:note": {}, "f:size": {}}}},
        {"manager": "reconciler", "operation": "Update", "subresource": "status", "apiVersion": api_version,
            "time": TIME, "fieldsType": "FieldsV1", "fieldsV1": {"f:status": {".": {}, "f:phase": {}}}}]);
    json!({"apiVersion": api_version, "kind": crd.kind(),
        "metadata": {"name": format!("w{index}"), "namespace": Widgets::namespace(index), "labels": {"app": "shop"},
            "uid": format!("00000000-0000-4000-8000-{index:012x}"), "creationTimestamp": TIME, "generation": 1,
            "managedFields": owners},
        "spec": {"size": index + 1, "color": "blue", "note": ""}, "status": {"phase": "Ready"}})
}
