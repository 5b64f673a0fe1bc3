//! `prepare` saves what its own edits, and the install, put at stake.

use std::time::Duration;

use e2e::*;

use crate::fixture::*;

/// Widgets that still store the old version, behind a webhook that drops `spec.legacy`. With `stamps`, the webhook also adds
/// an annotation, in which it might have kept the value.
fn behind_lossy_webhook(count: usize, stamps: bool) -> (Widgets, Webhook) {
    let webhook = Webhook::conversion(move |object, version| {
        object["spec"].as_object_mut().unwrap().remove("legacy");
        if stamps && version == NEW {
            object["metadata"]["annotations"]["converted"] = "yes".into();
        }
        Ok(())
    });
    let widgets = Widgets::install_with(Plane::shared(), |crd| {
        crd.field(OLD, "legacy", string()).add(NEW).convert_with(&webhook)
    });
    parallel(count, |index| {
        let collection = widgets.path_of(OLD, &Widgets::namespace(index), "");
        widgets
            .api()
            .post(collection.trim_end_matches('/'), &widgets.object(OLD, index, json!({"legacy": PRECIOUS})))
            .ok();
    });
    (widgets, webhook)
}

fn prepare(widgets: &Widgets) -> String {
    format!("prepare {} --retire {OLD} --allow-crd-changes {FAST}", widgets.name)
}

fn storage(widgets: &Widgets) -> String {
    Crd(widgets.live_crd()).storage_version().to_owned()
}

#[test]
fn a_loss_that_the_two_views_show_is_refused_before_storage_moves() {
    let ((widgets, _webhook), user) = (behind_lossy_webhook(3, false), User::of(Plane::shared()));
    let before = widgets.live_crd();

    user.command(&prepare(&widgets)).run().exits(1).says("--allow-data-loss=spec.legacy");

    assert_eq!(widgets.live_crd(), before);
}

#[test]
fn a_trial_ends_at_its_first_refusal_and_what_others_prune_meanwhile_was_saved() {
    let (widgets, _webhook) = behind_lossy_webhook(300, true);
    let (proxy, operator) = (Proxy::start(&widgets.plane), widgets.clone());
    let user = User { kubeconfig: proxy.kubeconfig().clone(), ..User::of(&widgets.plane) };
    let is_tried = |request: &Request| request.target.contains("dryRun") && request.path().contains("/namespaces/");
    let once = std::sync::Once::new();
    proxy.intercept(move |request| {
        if is_tried(request) {
            once.call_once(|| operator.set_status(OLD, 299, json!({"phase": "Ready"})));
        }
        Action::Forward
    });

    user.command(&prepare(&widgets)).run().exits(1).says("storage-migrator restore");

    assert!(proxy.count(is_tried) < 100, "{} dry runs", proxy.count(is_tried));
    assert_eq!((storage(&widgets).as_str(), &stored(&widgets, 299)["spec"]), (OLD, &json!({})));
    user.restore(&widgets, "").success();
    assert_eq!(stored(&widgets, 299)["spec"]["legacy"], PRECIOUS);
}

#[test]
fn a_signal_undoes_a_trial() {
    let (widgets, _webhook) = behind_lossy_webhook(3, true);
    let (proxy, gate) = (Proxy::start(&widgets.plane), Gate::default());
    let held = gate.clone();
    proxy.intercept(move |request| {
        if request.target.contains("dryRun") && request.path().contains("/namespaces/") {
            held.pass();
        }
        Action::Forward
    });
    let mut process = proxy.kubeconfig().migrator(&prepare(&widgets)).spawn();
    gate.wait_for_arrival();
    assert_eq!(storage(&widgets), NEW);

    process.sigint();

    process.wait_within(Duration::from_secs(30)).exits(1).says("move storage back");
    gate.open();
    assert_eq!(storage(&widgets), OLD);
    assert_eq!(widgets.live_crd()["metadata"]["annotations"]["storage-migrator.io/edit"], Value::Null);
}

#[test]
fn check_says_to_save_a_status_field_that_the_install_will_prune() {
    let (widgets, user) = (with_cloud_ids(Plane::shared(), 1), User::of(Plane::shared()));
    let mut next = widgets.crd();
    next.store(NEW);
    let file = user.state.write("release.json", next.0.to_string());

    let check = user.command(&format!("check -f {}", file.display())).run().success();

    check.says("would lose status.cloudId").says("Next: save the values first: storage-migrator prepare");
    user.command(&format!("prepare --strict -f {}", file.display())).run().success().says("Next: install");
    assert_contains(&user.saved(), &cloud_id(0));
}

#[test]
fn what_the_install_will_prune_is_saved_with_no_flag() {
    let (widgets, user) = (with_cloud_ids(Plane::shared(), 2), User::of(Plane::shared()));
    let old = widgets.crd();
    let mut next = widgets.crd();
    next.without_field(OLD, "color").schema(OLD)["properties"]["status"]["properties"] = json!({"phase": string()});
    let file = user.state.write("release.json", next.0.to_string());

    user.command(&format!("prepare -f {} --allow-data-loss=spec.color {FAST}", file.display())).run().success();

    next.apply(widgets.api()).ok();
    wait_until("the values to be pruned", || {
        widgets.set_status(OLD, 1, json!({"phase": unique("probe")}));
        stored(&widgets, 1)["spec"]["color"].is_null()
    });
    old.apply(widgets.api()).ok();
    user.restore(&widgets, "").success();
    assert_eq!(
        (stored(&widgets, 1)["spec"].take(), stored(&widgets, 1)["status"]["cloudId"].take()),
        (Widgets::spec(1), json!(cloud_id(1)))
    );
}
