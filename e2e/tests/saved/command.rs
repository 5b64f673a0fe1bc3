//! What the commands save, and where.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use e2e::*;

use crate::fixture::*;

#[test]
fn a_status_field_is_saved_with_no_flag_and_comes_back_after_a_rollback() {
    let (widgets, user) = (with_cloud_ids(Plane::shared(), 30), User::of(Plane::shared()));
    widgets.store(NEW);
    user.migrate(&widgets, "--dry-run").success();
    assert_eq!(user.saved(), "");

    let report = user.migrate(&widgets, "").success().resource();

    widgets.assert_migrated(30);
    assert_eq!(stored(&widgets, 7)["status"], json!({"phase": "Ready"}));
    let [file] = &user.files()[..] else { panic!("{:?}", user.files()) };
    assert_eq!(
        (text(&report["savedValues"]["place"]), &report["savedValues"]["objects"]),
        (file.to_str().unwrap(), &json!(30))
    );
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!user.saved().contains("Ready") && !user.saved().contains("blue"), "only what is removed is saved");
    user.restore(&widgets, "").exits(1).says("First install a release").says("stores v1alpha1");

    widgets.store(OLD);
    let before = widgets.records();
    user.restore(&widgets, "--dry-run").success().says("would be put back");
    assert_eq!(widgets.records(), before);
    user.restore(&widgets, "").success().says("Restored: status.cloudId");

    for index in 0..30 {
        assert_eq!(stored(&widgets, index)["status"], json!({"phase": "Ready", "cloudId": cloud_id(index)}));
    }
    let restored = widgets.records();
    user.restore(&widgets, "").success().never_says("Restored:");
    assert_eq!(widgets.records(), restored);
}

#[test]
fn a_run_that_removes_nothing_needs_no_place_and_one_that_cannot_save_writes_only_the_rest() {
    let (widgets, user) = (with_cloud_ids(Plane::shared(), 1), User::of(Plane::shared()));
    user.state.write("storage-migrator", "a file is in the way");
    user.migrate(&Widgets::stale(Plane::shared(), 2), "").success();
    widgets.apply(OLD, 1, Widgets::spec(1)).ok();
    widgets.store(NEW);

    let report = user.migrate(&widgets, "").exits(1).says("--save-namespace").resource();

    assert_eq!((&report["reason"], &report["savedValues"]), (&json!("BackupFailed"), &Value::Null));
    assert_eq!([0, 1].map(|index| widgets.record(index).version()), [OLD, NEW]);
}

#[test]
fn a_blocked_value_is_saved_once_and_its_loss_to_another_client_is_told() {
    let (widgets, user) = (with_legacy(Plane::shared(), 2), User::of(Plane::shared()));
    user.migrate(&widgets, "").exits(1);
    user.migrate(&widgets, "").exits(1).never_says("ValuesLost");
    assert_eq!(user.saved().matches(PRECIOUS).count(), 2);

    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));

    user.migrate(&widgets, "").exits(1).says("ValuesLost").says("spec.legacy (team-0/w0)");
    user.migrate(&widgets, "--allow-data-loss=spec.legacy").success().says("spec.legacy (team-0/w0)");
    user.migrate(&widgets, "--force").success().says("spec.legacy (team-0/w0)");
    widgets.store(OLD);
    user.restore(&widgets, "").success();
    assert_eq!([0, 1].map(|index| stored(&widgets, index)["spec"]["legacy"].take()), [PRECIOUS; 2]);
}

#[test]
fn the_right_to_create_secrets_is_enough_and_a_retry_adds_none() {
    let (plane, namespace) = (Plane::shared(), new_namespace(Plane::shared()));
    let widgets = with_legacy(plane, 3);
    let rules = json!([
        {"apiGroups": [widgets.group, "apiextensions.k8s.io", "admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]);
    let (hook, flag) =
        (User { kubeconfig: plane.limited(&rules), ..User::of(plane) }, format!("--save-namespace {namespace}"));
    hook.migrate(&widgets, "--save-namespace absent --allow-data-loss")
        .exits(1)
        .says("namespace absent does not exist");
    hook.migrate(&widgets, &flag).exits(1);
    hook.migrate(&widgets, &flag).exits(1);
    assert_eq!(secrets(plane, &namespace).len(), 1);

    hook.migrate(&widgets, &format!("{flag} --allow-data-loss=spec.legacy")).success();

    widgets.store(OLD);
    let export = plane.kubectl(&format!("get secrets -o yaml -n {namespace}")).run().success().stdout;
    let file = hook.state.write("saved.yaml", export);
    User::of(plane).restore(&widgets, &format!("--from {} --name w0", file.display())).success();
    assert_eq!(
        outcomes(&User::of(plane).restore(&widgets, &format!("{flag} -o json")).success()),
        ["w0 Present", "w1 Restored", "w2 Restored"]
    );
    assert_eq!((hook.files().len(), stored(&widgets, 2)["spec"]["legacy"].take()), (0, json!(PRECIOUS)));
}

#[test]
fn of_a_value_that_keeps_changing_the_first_and_the_latest_are_kept() {
    let (plane, namespace) = (Plane::shared(), new_namespace(Plane::shared()));
    let (widgets, user) = (with_legacy(plane, 1), User::of(plane));
    for value in ["one", "two", "three", "four", "four"] {
        let (record, mut object) = (widgets.record(0), stored(&widgets, 0));
        object["spec"]["legacy"] = format!("value-{value}").into();
        plane.etcd().put(&record.key, object.to_string());
        wait_until("the value", || widgets.list(OLD)[0]["spec"] == object["spec"]);
        user.migrate(&widgets, "").exits(1);
        user.migrate(&widgets, &format!("--save-namespace {namespace}")).exits(1);
    }
    for saved in [user.saved(), secrets(plane, &namespace).concat()] {
        assert!(
            saved.matches("value-").count() == 2 && saved.contains("value-one") && saved.contains("value-four"),
            "{saved}"
        );
    }
}

#[test]
#[ignore = "it takes most of a minute: make test-large"]
fn past_64_mib_of_secrets_the_crd_blocks_until_the_printed_command_has_made_room() {
    let plane = Plane::start();
    let (widgets, user) = (with_cloud_ids(&plane, 1), User::of(&plane));
    widgets.store(NEW);
    let labels = json!({"storage-migrator.io/saved-values": "true", "storage-migrator.io/resource": widgets.name});
    let filler = base64("x".repeat(1 << 20));
    parallel(64, |index| {
        let secret =
            json!({"metadata": {"name": format!("full{index}-0"), "labels": labels}, "data": {"values.jsonl": filler}});
        plane.api().post("/api/v1/namespaces/default/secrets", &secret).ok();
    });

    let report = user.migrate(&widgets, "--save-namespace default").exits(1).resource();

    assert_eq!((&report["reason"], widgets.encoded_at(OLD)), (&json!("BackupFailed"), 1));
    let other = with_cloud_ids(&plane, 1);
    other.store(NEW);
    user.migrate(&other, "--save-namespace default").success();
    let command = text(&report["failures"][0]["message"]).split_once("reads: ").unwrap().1;
    let path = format!("{}:/usr/bin:/bin", tools::kubernetes("kubectl", None).parent().unwrap().display());
    plane.kubeconfig().command("/bin/sh", "-c").arg(command).env("PATH", path).run().success();
    user.migrate(&widgets, "--save-namespace default").success();
}

#[test]
fn what_admission_restamps_is_saved_and_what_it_removes_blocks() {
    let (widgets, user) = (Widgets::stale(Plane::shared(), 2), User::of(Plane::shared()));
    widgets.store(OLD);
    let marks = json!({"metadata": {"annotations": {"stamp": PRECIOUS}}});
    (0..2).for_each(|index| drop(widgets.api().merge_patch(&widgets.path(OLD, index), &marks).ok()));
    widgets.store(NEW);
    let _admission = Admission::mutating(widgets.api(), widgets.rule(), |review| {
        Verdict::Patch(match review.name() {
            "w0" => json!([{"op": "replace", "path": "/metadata/annotations/stamp", "value": "later"}]),
            _ => json!([{"op": "remove", "path": "/metadata/labels/app"}]),
        })
    });

    let report = user.migrate(&widgets, "").exits(1).resource();

    assert_eq!((&report["failures"][0]["name"], &report["reason"]), (&json!("w1"), &json!("AdmissionMutates")));
    assert_eq!(stored(&widgets, 1)["metadata"]["labels"]["app"], "shop");
    assert_eq!(stored(&widgets, 0)["metadata"]["annotations"]["stamp"], "later");
    assert_contains(&user.saved(), PRECIOUS);
}

#[test]
fn a_webhook_that_moves_a_status_field_removes_nothing() {
    let webhook = Webhook::conversion(|object, version| {
        let (from, to) = if version == OLD { ("id", "cloudId") } else { ("cloudId", "id") };
        if let Some(value) = object["status"].as_object_mut().and_then(|status| status.remove(from)) {
            object["status"][to] = value;
        }
        Ok(())
    });
    let (widgets, user) = (with_cloud_ids(Plane::shared(), 2), User::of(Plane::shared()));
    widgets.edit(|crd| {
        crd.store(NEW).schema(NEW)["properties"]["status"]["properties"]["id"] = string();
        crd.convert_with(&webhook)
    });

    user.migrate(&widgets, "").success();

    assert_eq!((stored(&widgets, 1)["status"]["id"].take(), user.files().len()), (json!(cloud_id(1)), 0));
}

#[test]
fn a_backup_tells_of_a_lost_value_too_but_not_of_one_that_its_owner_has_moved() {
    let (widgets, user) = (with_legacy(Plane::shared(), 2), User::of(Plane::shared()));
    let flag = format!("--backup {}", user.state.join("backup.yaml").display());
    user.migrate(&widgets, &flag).exits(1);

    widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
    widgets.apply(NEW, 1, json!({"note": PRECIOUS})).ok();

    user.migrate(&widgets, &flag).success().says("ValuesLost").says("spec.legacy (team-0/w0)");
}
