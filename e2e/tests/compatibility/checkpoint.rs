//! A StorageMigration that the first release's controller left half done.

use std::collections::BTreeSet;

use e2e::*;

const REQUESTS: &str = "/apis/storage-migrator.io/v1alpha1/storagemigrations";
const OBJECTS: usize = 260;
/// The objects that are behind the fixture's checkpoint.
const DONE: usize = 20;

#[test]
fn it_is_kept_whole_and_the_pass_goes_on_from_its_checkpoint() {
    let plane = Plane::shared();
    let api = plane.api();
    plane.kubectl("apply --server-side -f -").stdin(Cmd::migrator("crd").run().success().stdout).run().success();
    let widgets = Widgets::install_crd(plane, Crd::widgets("checkpoint.example.com"));
    widgets.create(OBJECTS);
    widgets.store(NEW);
    let page = api.get(&format!("{}?limit={DONE}", widgets.collection(NEW))).ok();
    let done: BTreeSet<_> = items(&page["items"]).iter().map(|object| rewrite(&widgets, object)).collect();
    assert_eq!(widgets.encoded_at(NEW), DONE);

    // The uid and the token are the API server's, and mean nothing to another one.
    let mut request: Value = serde_json::from_str(include_str!("fixtures/checkpoint.json")).unwrap();
    let checkpoint = &mut request["status"]["resources"][0]["checkpoint"];
    checkpoint["crd"]["uid"] = widgets.live_crd()["metadata"]["uid"].take();
    checkpoint["continue"] = page["metadata"]["continue"].clone();
    request["metadata"] = json!({"name": "retire"});
    wait_until("our CRD", || api.post(REQUESTS, &request).is_ok());
    let stored = api.merge_patch(&format!("{REQUESTS}/retire/status"), &json!({"status": request["status"]})).ok();
    assert_holds(&stored, &request);

    let (proxy, port) = (Proxy::start(plane), Port::reserve());
    let words = format!("controller {FAST} --no-auto --listen {}", port.address());
    let _controller = proxy.kubeconfig().migrator(&words).spawn();

    plane.kubectl("wait storagemigration/retire --for=condition=Ready --timeout=2m").run().success();
    widgets.assert_migrated(OBJECTS);
    let status = api.get(&format!("{REQUESTS}/retire")).ok()["status"].take();
    assert_eq!(status["resources"][0]["objects"]["migrated"], OBJECTS);
    assert_eq!(proxy.count(|request| widgets.is_written_by(request) && done.contains(request.path())), 0);
}

/// Does to an object what the killed pass did, and returns its path.
fn rewrite(widgets: &Widgets, object: &Value) -> String {
    let metadata = &object["metadata"];
    let path = widgets.path_of(NEW, text(&metadata["namespace"]), text(&metadata["name"]));
    let mut owners = metadata["managedFields"].clone();
    owners[0]["apiVersion"] = object["apiVersion"].clone();
    widgets.api().merge_patch(&path, &json!({"metadata": {"managedFields": owners}})).ok();
    path
}

/// Asserts that every value of `part` is in `whole`, which may have gained defaults.
fn assert_holds(whole: &Value, part: &Value) {
    match part {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| assert_holds(&whole[key], value)),
        Value::Array(elements) => {
            elements.iter().enumerate().for_each(|(index, value)| assert_holds(&whole[index], value));
        }
        scalar => assert_eq!(whole, scalar),
    }
}
