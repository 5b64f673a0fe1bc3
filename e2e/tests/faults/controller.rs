//! The controller outlasts a fault. It is the only one on the shared plane, and takes only what it is asked to.

use std::time::{Duration, Instant};

use e2e::*;

use crate::controller_fixture::*;
use crate::outcome::IMPATIENT;
use crate::webhooks::{converted_by, faithful};

#[test]
fn it_stalls_while_the_conversion_webhook_is_down_and_finishes_by_itself() {
    let webhook = faithful();
    webhook.stop();
    let widgets = converted_by(webhook.conversion_spec(), 10);
    install_our_crd(&widgets.plane);
    let _controller = Controller::start(&widgets.plane, &format!("--no-auto {IMPATIENT}"));

    let migration = Migration::of(&widgets);
    assert_contains(text(&migration.wait_stalled("ConversionUnavailable")["message"]), &webhook.url());
    assert_eq!((widgets.encoded_at(OLD), widgets.is_trimmed()), (10, false));
    webhook.start();

    migration.wait_ready();
    widgets.assert_migrated(10);
}

#[test]
fn forty_crds_whose_webhook_hangs_do_not_hold_up_a_healthy_one() {
    let (plane, gate) = (Plane::start(), Gate::default());
    let held = gate.clone();
    let webhook = Webhook::conversion(move |_, _| {
        held.pass();
        Ok(())
    });
    parallel(40, |_| {
        let widgets = Widgets::install(&plane);
        widgets.create(1);
        widgets.edit(|crd| crd.store(NEW).convert_with(&webhook));
    });
    let healthy = Widgets::stale(&plane, 20);
    install_our_crd(&plane);
    let proxy = Proxy::start(&plane);
    let _controller = Controller::start_with(proxy.kubeconfig(), "--no-auto");
    let hanging = plane.api().list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").into_iter();
    let hanging = hanging.filter(|crd| crd["spec"]["conversion"]["strategy"] == "Webhook");
    Migration::create(&plane, json!({"resources": Vec::from_iter(hanging.map(|crd| crd["metadata"]["name"].clone()))}));
    wait_until("their passes to begin", || proxy.count(|request| request.path().ends_with("/widgets")) >= 16);

    let began = Instant::now();
    Migration::of(&healthy);
    healthy.wait_for_trim();

    println!("it took {:?}", began.elapsed());
    assert!(began.elapsed() < Duration::from_secs(10), "it took {:?}", began.elapsed());
    healthy.assert_migrated(20);
    gate.open();
}
