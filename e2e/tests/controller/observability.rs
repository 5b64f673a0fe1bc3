//! Events, logs and metrics.

use e2e::*;

use crate::fixture::*;

#[track_caller]
fn wait_for_event(plane: &Plane, migration: &Migration, kind: &str, reason: &str) -> Value {
    wait_for(&format!("a {kind} event {reason}"), || {
        let mut events = plane.api().list("/apis/events.k8s.io/v1/namespaces/default/events");
        events.retain(|event| event["regarding"]["name"] == migration.name);
        let event = events.iter().find(|event| event["type"] == kind && event["reason"] == reason);
        event.cloned().ok_or_else(|| format!("{events:#?}"))
    })
}

#[test]
fn events_tell_of_a_block_and_of_the_end_even_for_the_longest_name() {
    let cluster = Cluster::take();
    let group = format!("{0}.{0}.{0}.{1}.org", "a".repeat(63), "b".repeat(49));
    let widgets = Widgets::install_crd(&cluster, Crd::widgets(&group));
    assert_eq!(widgets.name.len(), 253);
    widgets.create(1);
    widgets.store(NEW);
    // Longer than the 1 KiB that an event's note may have.
    let excuse = "a very long excuse ".repeat(100);
    let denial =
        Admission::validating(cluster.api(), widgets.rule().with_status(), move |_| Verdict::Deny(excuse.clone()));
    let _controller = Controller::start(&cluster, "--soak 0s");
    let migration = Migration::automatic(&widgets);

    let blocked = wait_for_event(&cluster, &migration, "Warning", "AdmissionDenied");
    drop(denial);

    assert_eq!(blocked["regarding"]["kind"], "StorageMigration");
    assert_contains(text(&blocked["note"]), &widgets.name);
    wait_for_event(&cluster, &migration, "Normal", "Migrated");
}

#[test]
fn logs_go_to_stderr_as_plain_text_or_as_json() {
    let cluster = Cluster::take();
    for (flags, is_json) in [("", false), ("--log-format json", true)] {
        let widgets = Widgets::stale(&cluster, 1);
        let mut controller = Controller::start(&cluster, &format!("--soak 0s {flags}"));
        Migration::automatic(&widgets).wait_ready();
        controller.process.sigterm();

        let output = controller.process.wait().success().says(&widgets.name).never_says(cluster.api().token());

        assert!(output.stdout.is_empty() && !output.stderr.contains('\x1b'), "{output}");
        for line in output.stderr.lines() {
            let entry: Value = serde_json::from_str(line).unwrap_or_default();
            assert_eq!(entry["level"].is_string(), is_json, "{line}");
        }
    }
}

#[test]
fn metrics_follow_a_block_and_its_end_and_name_no_object() {
    let cluster = Cluster::take();
    let widgets = Widgets::stale(&cluster, 10);
    let denial = widgets.deny(7);
    let controller = Controller::start(&cluster, "--soak 0s");
    let blocked = r#"blocked_migrations{reason="AdmissionDenied"}"#;

    controller.wait_for_metric(blocked, 1.0);
    assert_eq!(controller.metric("crds_needing_migration"), 1.0);
    assert!(controller.metric(r#"objects_total{outcome="migrated"}"#) >= 9.0);
    assert!(controller.metric(r#"objects_total{outcome="failed"}"#) >= 1.0);
    assert_eq!((controller.metric("trims_total"), controller.metric("leader")), (0.0, 1.0));
    let named = format!(r#"resource_blocked{{reason="AdmissionDenied",resource="{}"}}"#, widgets.name);
    assert_eq!(controller.metric(&named), 1.0);
    let page = controller.get("/metrics").text();
    for unbounded in ["w7", "team-1", "frozen"] {
        assert!(!page.contains(unbounded), "{unbounded} in:\n{page}");
    }

    drop(denial);
    controller.wait_for_metric("trims_total", 1.0);
    controller.wait_for_metric(blocked, 0.0);
    controller.wait_for_metric("crds_needing_migration", 0.0);
    assert!(!controller.get("/metrics").text().contains(&widgets.name));
}

#[test]
fn a_request_that_is_blocked_for_two_causes_shows_both_and_its_next_attempt() {
    let cluster = Cluster::take();
    let (lossy, denied) = (lossy(&cluster, 1), Widgets::stale(&cluster, 1));
    let _denial = denied.deny(0);
    let controller = Controller::start(&cluster, "--no-auto");

    let migration = Migration::create(&cluster, json!({"resources": [lossy.name, denied.name]}));

    let object = migration.wait("stalled twice", |object| {
        let message = text(&condition(object, "Stalled")["message"]);
        message.contains(&lossy.name) && message.contains(&denied.name)
    });
    let first = text(&resource(&object)["nextAttemptTime"]);
    assert!(first > text(&condition(&object, "Stalled")["lastTransitionTime"]), "{object:#}");
    migration.wait("due again", |object| text(&resource(object)["nextAttemptTime"]) > first);
    wait_for_event(&cluster, &migration, "Warning", "DataLoss");
    wait_for_event(&cluster, &migration, "Warning", "AdmissionDenied");
    let series = format!(r#"resource_blocked{{reason="DataLoss",resource="{}"}}"#, lossy.name);
    controller.wait_for_metric(&series, 1.0);

    cluster.api().delete(&lossy.crd().path()).ok();

    controller.wait_for_metric(&series, 0.0);
}
