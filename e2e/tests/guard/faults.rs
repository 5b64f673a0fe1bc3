//! A slow or failing API server, a conversion webhook that is down, and a certificate that is lost.

use std::time::Duration;

use e2e::*;

use crate::{ACCEPT, drop_color, guarded, refusal, warnings};

/// Three Widgets whose guard has 3 s to answer, and lists them through a proxy.
fn proxied() -> (Guard, Widgets, Proxy) {
    let (plane, proxy) = (Plane::shared(), Proxy::start(Plane::shared()));
    let (guard, widgets) =
        (Guard::start_with(plane, proxy.kubeconfig(), 5, "--no-auto --retry-for 1s"), Widgets::install(plane));
    widgets.create(3);
    guard.cover(&widgets.crd());
    (guard, widgets, proxy)
}

fn on_lists(proxy: &Proxy, action: impl Fn() -> Action + Send + Sync + 'static) {
    proxy.intercept(move |request| if request.path().ends_with("/widgets") { action() } else { Action::Forward });
}

#[test]
fn a_look_that_outlasts_its_request_has_the_answer_for_the_next_try() {
    let (_guard, widgets, proxy) = proxied();
    on_lists(&proxy, || Action::Delay(Duration::from_secs(4)));
    let drop_note = || widgets.try_edit(|crd| crd.without_field(OLD, "note"));
    assert_contains(&refusal(drop_note()), "is not finished");
    wait_until("a later try", || drop_note().is_ok());
}

#[test]
fn a_look_that_fails_refuses_all_but_a_change_of_status() {
    let (_guard, widgets, proxy) = proxied();
    on_lists(&proxy, || Action::Reply(Reply::status(503, "ServiceUnavailable", "etcd is away")));
    assert_contains(&refusal(widgets.try_edit(drop_color)), "could not be checked (ServerUnavailable)");
    assert_contains(&refusal(widgets.api().delete(&widgets.crd().path())), "could not be checked");
    let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status";
    assert_contains(
        &warnings(widgets.try_edit(|crd| crd.set(status, "properties", json!({})))),
        "could not be checked",
    );
    proxy.heal();
    assert_contains(&refusal(widgets.try_edit(drop_color)), "would lose spec.color");
}

#[test]
fn an_accepted_loss_that_cannot_be_saved_is_refused() {
    let (_guard, widgets, proxy) = proxied();
    proxy.intercept(|request| match request.is_write() && request.path().ends_with("/secrets") {
        true => Action::Reply(Reply::status(403, "Forbidden", "exceeded quota")),
        false => Action::Forward,
    });
    let accept = || widgets.try_edit(|crd| drop_color(crd).annotate(ACCEPT, "spec.color"));
    assert_contains(&refusal(accept()), "could not be saved");
    proxy.heal();
    accept().ok();
}

#[test]
fn a_conversion_webhook_that_is_not_up_or_hangs_refuses_no_update() {
    let (_guard, widgets) = guarded("");
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::conversion(move |_, _| {
        held.pass();
        Ok(())
    });
    webhook.stop();
    let brought = widgets.try_edit(|crd| crd.store(NEW).without_field(NEW, "color").convert_with(&webhook));
    assert_contains(&warnings(brought), "could not be checked");
    assert_contains(&warnings(widgets.try_edit(|crd| crd.without_field(NEW, "size"))), "ConversionUnavailable");
    // What can be read with no webhook is still guarded.
    assert_contains(&refusal(widgets.try_edit(drop_color)), "would lose spec.color");
    assert_contains(&refusal(widgets.api().delete(&widgets.crd().path())), "its 3 objects");

    webhook.start();
    assert_contains(&warnings(widgets.try_edit(|crd| crd.without_field(NEW, "note"))), "ConversionUnavailable");
    gate.open();
}

#[test]
fn a_conversion_webhook_that_is_down_excuses_no_drop_of_a_version_that_may_be_stored() {
    let ((_guard, widgets), webhook) = (guarded(""), Webhook::conversion(|_, _| Ok(())));
    webhook.stop();
    widgets.edit(|crd| crd.store(NEW).unserve(OLD).convert_with(&webhook));
    widgets.trim_by_hand(&[NEW]);
    assert_contains(&refusal(widgets.try_edit(|crd| crd.remove(OLD))), "storage-migrator migrate");
}

#[test]
fn a_lost_bundle_or_secret_is_replaced() {
    let (guard, widgets) = guarded("");
    let (api, secret) = (widgets.api(), format!("/api/v1/namespaces/{0}/secrets/{0}-guard", guard.name));
    let bundle = || api.get(&guard.config_path()).ok()["webhooks"][0]["clientConfig"]["caBundle"].take();
    let wipe = || {
        api.json_patch(&guard.config_path(), &json!([{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]))
            .ok()
    };
    let first = bundle();
    wipe();
    wait_until("the same bundle", || bundle() == first);

    api.merge_patch(&secret, &json!({"data": {"tls.key": base64("damaged")}})).ok();
    wipe();
    wait_until("a new bundle", || bundle().is_string() && bundle() != first);
    wait_until("its certificate", || guard.process.stderr().matches("serves its certificate").count() == 2);
    Guard::wait_until_in_effect(api, &widgets.crd());
}
