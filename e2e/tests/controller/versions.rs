//! Which old versions could go, in the metric, in a request and in `status`.

use std::time::Duration;

use e2e::*;

use crate::fixture::*;

fn removable(widgets: &Widgets) -> String {
    format!(r#"version_removable{{resource="{}",version="{OLD}"}}"#, widgets.name)
}

fn held(widgets: &Widgets, reason: &str) -> String {
    format!(r#"version_held{{deprecated="false",reason="{reason}",resource="{}",version="{OLD}"}}"#, widgets.name)
}

fn status(widgets: &Widgets) -> Value {
    widgets.plane.migrator(&format!("status {} -o json", widgets.name)).run().success().resource()
}

#[test]
fn a_child_holds_a_version_in_all_three_until_the_printed_command_has_run() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 1);
    let owner = json!({"apiVersion": format!("{}/{OLD}", widgets.group), "kind": "Widget", "name": "w0",
        "uid": widgets.get(OLD, 0)["metadata"]["uid"]});
    let child = json!({"metadata": {"name": unique("child"), "ownerReferences": [owner]}});
    cluster.api().post("/api/v1/namespaces/team-0/configmaps", &child).ok();
    let controller = Controller::start(&cluster, "--no-auto --recheck 1s");
    controller.wait_for_metric(&held(&widgets, "NeedsMigration"), 1.0);
    assert_eq!(status(&widgets)["versions"][0]["reason"], "NeedsMigration");

    let migration = Migration::with(&widgets, json!({"retireVersions": [OLD]}));
    let blocked = migration.wait_stalled("StaleOwnerReferences");
    controller.wait_for_metric(&held(&widgets, "StaleOwnerReferences"), 1.0);
    assert_eq!((controller.metric(&removable(&widgets)), widgets.is_trimmed()), (0.0, true));
    assert_eq!(status(&widgets)["versions"][0]["reason"], "StaleOwnerReferences");

    let command = text(&blocked["message"]).split_once("run: storage-migrator ").unwrap().1;
    cluster.migrator(&format!("{command} --yes {FAST}")).run().success();
    assert_eq!(condition(&migration.wait_ready(), "Ready")["message"], "every object is stored at its storage version");
    controller.wait_for_metric(&removable(&widgets), 1.0);
    assert_eq!(status(&widgets)["versions"], json!([{"name": OLD, "removable": true, "reason": null}]));
}

#[test]
fn a_helm_release_holds_a_version_and_a_controller_that_may_not_look_says_so() {
    let cluster = Cluster::take();
    let (widgets, chart) = (Widgets::stale(&cluster, 0), Scratch::new());
    chart.write("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    chart.write("templates/widget.yaml", widgets.object(OLD, 0, Widgets::spec(0)).to_string());
    cluster.helm(3, &format!("install {}", unique("app"))).arg(chart.path()).run().success();

    let confined = Controller::start(&cluster, "--api-groups custom");
    let migration = Migration::with(&widgets, json!({"retireVersions": [OLD]}));
    assert_contains(
        text(&condition(&migration.wait_ready(), "Ready")["message"]),
        "Not looked at: Helm's stored releases",
    );
    drop(confined);

    let controller = Controller::start(&cluster, "--api-groups custom,core");
    migration.wait_stalled("HelmReleaseStale");
    controller.wait_for_metric(&held(&widgets, "HelmReleaseStale"), 1.0);
}

/// One manager applies through `v1`, which adds a default, and a second writes through the old version.
fn mixed(cluster: &Plane) -> Widgets {
    let widgets = Widgets::install_with(cluster, |crd| {
        crd.store(NEW).field(NEW, "policy", json!({"type": "string", "default": "x"}))
    });
    widgets.create(1);
    write_old(&widgets);
    assert_contains(&widgets.apply(NEW, 0, Widgets::spec(0)).text(), "field not declared in schema");
    widgets
}

fn write_old(widgets: &Widgets) {
    widgets
        .api()
        .apply(&widgets.path(OLD, 0), "old-client", &widgets.object(OLD, 0, json!({"note": unique("n")})))
        .ok();
}

#[test]
fn mixed_field_owners_are_found_by_the_commands_and_repaired_unasked() {
    let cluster = Cluster::take();
    let widgets = mixed(&cluster);
    let report = status(&widgets);
    assert_eq!((text(&report["phase"]), text(&report["reason"])), ("Pending", "StaleOwners"));
    let check = || cluster.migrator("check -f - --method server").stdin(widgets.crd().0.to_string()).run();
    check().exits(1).says("StaleFieldOwners").says("old-client");

    let _controller = Controller::start(&cluster, "");
    Migration::automatic(&widgets).wait_ready();
    widgets.apply(NEW, 0, Widgets::spec(0)).ok();
    assert_eq!(status(&widgets)["phase"], "Current");
    check().success();
}

#[test]
fn a_client_that_undoes_the_repair_is_named_and_repairs_slow_down() {
    let cluster = Cluster::take();
    let (widgets, proxy) = (mixed(&cluster), Proxy::start(&cluster));
    let client = widgets.clone();
    proxy.intercept(move |request| {
        if request.path() == client.collection(NEW) {
            write_old(&client);
        }
        Action::Forward
    });
    let _controller =
        Controller::start_with(proxy.kubeconfig(), &format!("--recheck 2s --api-groups {}", widgets.group));

    let migration = Migration::automatic(&widgets);
    assert_contains(text(&migration.wait_stalled("StaleOwners")["message"]), "old-client through v1alpha1");
    let repairs = || proxy.count(|request| widgets.is_written_by(request));
    let so_far = repairs();
    holds_for(Duration::from_secs(3), "the repairs back off", || repairs() <= so_far + 2);

    proxy.heal();
    wait_until("a later repair", || widgets.apply(NEW, 0, Widgets::spec(0)).is_ok());
    migration.wait_ready();
}

#[test]
fn kubectl_and_status_tell_what_the_controller_is_doing() {
    let cluster = Cluster::take();
    let (soaking, blocked) = (Widgets::stale(&cluster, 2), lossy(&cluster, 3));
    let _controller = Controller::start(&cluster, "--soak 1h");
    let until = Migration::automatic(&soaking).wait_reason("Soaking")["status"]["waitingUntil"].take();
    let mine = Migration::of(&blocked);
    mine.wait_stalled("DataLoss");

    let table = cluster.kubectl("get storagemigrations").run().success().stdout;
    let row = |name: &str| {
        Vec::from_iter(table.lines().find(|line| line.starts_with(name)).unwrap().split_whitespace().skip(1).take(4))
    };
    assert_eq!(row(&soaking.name), ["False", "Soaking", "0/1", text(&until)]);
    assert_eq!(row(&mine.name), ["False", "DataLoss", "0/1", "0/3"]);
    assert_eq!([status(&soaking), status(&blocked)].map(|mut report| report["reason"].take()), ["Soaking", "DataLoss"]);
}

#[test]
fn a_request_that_no_release_can_serve_names_the_command_that_moves_storage() {
    let cluster = Cluster::take();
    let widgets = Widgets::install_with(&cluster, |crd| crd.add(NEW));
    widgets.create(2);
    let _controller = Controller::start(&cluster, "");
    let migration = Migration::with(&widgets, json!({"retireVersions": [OLD]}));
    let blocked = migration.wait_stalled("StillStorageVersion");

    let command = text(&blocked["message"]).split_once("with: storage-migrator ").unwrap().1;
    cluster.migrator(&format!("{command} --yes {FAST}")).run().success();
    migration.wait_ready();
    widgets.edit(|crd| crd.store(NEW).remove(OLD));
}
