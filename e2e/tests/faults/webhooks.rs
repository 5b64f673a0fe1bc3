//! Webhooks that are down, slow or not trusted.

use std::thread;
use std::time::Duration;

use e2e::*;

use crate::outcome::*;

/// Stale Widgets, whose conversion webhook arrives with the new version.
pub fn converted_by(conversion: Value, count: usize) -> Widgets {
    let widgets = Widgets::install(Plane::shared());
    widgets.create(count);
    widgets.edit(|crd| crd.store(NEW).set("/spec", "conversion", conversion));
    widgets
}

pub fn faithful() -> Webhook {
    Webhook::conversion(|_, _| Ok(()))
}

#[test]
fn a_conversion_webhook_that_is_down_is_named_and_a_rerun_finishes() {
    let webhook = faithful();
    webhook.stop();
    let widgets = converted_by(webhook.conversion_spec(), 30);
    let proxy = Proxy::start(&widgets.plane);

    let message = gave_up(migrate_through(&proxy, &widgets, IMPATIENT), &widgets, 1, "ConversionUnavailable");

    for clue in [&webhook.url(), "connection refused", "Bring it back"] {
        assert_contains(&message, clue);
    }
    assert!(proxy.count(|request| request.path().contains("/widgets/") || request.path().ends_with("/widgets")) < 20);
    webhook.start();
    widgets.migrate("").success();
    widgets.assert_migrated(30);
}

#[test]
fn a_conversion_webhook_that_dies_during_the_pass_ends_it_early() {
    // A value moves, so that each object needs the webhook even where the server's cache has converted it already.
    let webhook = std::sync::Arc::new(Webhook::renaming("color", "note"));
    let widgets = converted_by(webhook.conversion_spec(), MANY);
    let (proxy, doomed) = (Proxy::start(&widgets.plane), webhook.clone());
    proxy.intercept(move |request| {
        if request.is_write() {
            doomed.stop();
        }
        Action::Forward
    });

    gave_up(migrate_through(&proxy, &widgets, IMPATIENT), &widgets, 1, "ConversionUnavailable");

    assert_no_storm(&proxy);
    for record in widgets.records() {
        assert_eq!(record.json()["metadata"]["managedFields"][0]["manager"], OWNER, "{}", record.key);
    }
}

#[test]
fn a_conversion_webhook_with_a_wrong_ca_is_named() {
    let webhook = faithful();
    let mut conversion = webhook.conversion_spec();
    conversion["webhook"]["clientConfig"]["caBundle"] = wrong_ca_bundle().into();
    let widgets = converted_by(conversion, 3);

    let message = gave_up(widgets.migrate(IMPATIENT), &widgets, 1, "ConversionUnavailable");

    assert_contains(&message, &webhook.url());
    assert_contains(&message, "certificate");
}

#[test]
fn a_slow_conversion_webhook_is_waited_for() {
    let webhook = Webhook::conversion(|_, _| {
        thread::sleep(Duration::from_millis(200));
        Ok(())
    });
    let widgets = converted_by(webhook.conversion_spec(), 3);

    widgets.migrate("").success();

    widgets.assert_migrated(3);
    assert!(webhook.calls() >= 3);
}

#[test]
fn a_conversion_webhook_that_never_answers_ends_it_in_time_and_is_named() {
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::conversion(move |_, _| {
        held.pass();
        Ok(())
    });
    let widgets = converted_by(webhook.conversion_spec(), 3);

    let output = widgets.migrate(&format!("{IMPATIENT} --request-timeout 2s"));

    gate.wait_for_arrival();
    gate.open();
    assert_eq!((widgets.encoded_at(OLD), widgets.is_trimmed()), (3, false));
    assert!(output.code != Some(0) && output.elapsed < Duration::from_secs(45), "{output}");
    output.says("did not answer within 2s").says(&webhook.url());
}

#[test]
fn an_admission_webhook_that_is_down_is_reported_once() {
    let widgets = Widgets::stale(Plane::shared(), MANY);
    let policy = Admission::validating(widgets.api(), widgets.rule(), |_| Verdict::Allow);
    policy.webhook.stop();
    let proxy = Proxy::start(&widgets.plane);

    let message = gave_up(migrate_through(&proxy, &widgets, IMPATIENT), &widgets, 1, "AdmissionUnavailable");

    assert_contains(&message, "failed calling webhook");
    assert_no_storm(&proxy);
}

#[test]
fn a_conversion_webhook_that_hangs_up_on_one_object_stops_no_other() {
    let webhook = Webhook::conversion(|object, _| match object["metadata"]["name"] == "w7" {
        true => std::panic::resume_unwind(Box::new("hang up")),
        false => Ok(()),
    });
    let widgets = converted_by(webhook.conversion_spec(), 30);

    let report = widgets.migrate("").exits(1).resource();

    assert_eq!((widgets.encoded_at(NEW), widgets.is_trimmed()), (29, false));
    let [failure] = items(&report["failures"]) else { panic!("expected one failure in {report:#}") };
    assert_eq!((text(&failure["name"]), text(&failure["reason"])), ("w7", "ConversionFailed"));
}

#[test]
fn a_conversion_webhook_that_never_answers_for_one_object_stops_no_other() {
    let gate = Gate::default();
    let held = gate.clone();
    let webhook = Webhook::conversion(move |object, _| {
        if object["metadata"]["name"] == "w0" {
            held.pass();
        }
        Ok(())
    });
    let widgets = converted_by(webhook.conversion_spec(), 10);

    let output = widgets.migrate(&format!("{IMPATIENT} --request-timeout 3s"));

    gate.open();
    let report = output.exits(1).resource();
    assert_eq!((widgets.encoded_at(NEW), widgets.is_trimmed()), (9, false));
    let [failure] = items(&report["failures"]) else { panic!("expected one failure in {report:#}") };
    assert_eq!((text(&failure["name"]), text(&failure["reason"])), ("w0", "ConversionFailed"));
}

#[test]
fn a_conversion_webhook_that_answers_503_to_everything_is_an_outage() {
    let port = Port::reserve();
    let _proxy_with_no_backend = Listener::always(&port, Reply::new(503, "text/plain", "no healthy upstream"));
    let mut conversion = faithful().conversion_spec();
    conversion["webhook"]["clientConfig"]["url"] = format!("https://{}/", port.address()).into();
    for count in [1, 3] {
        let widgets = converted_by(conversion.clone(), count);
        gave_up(widgets.migrate(IMPATIENT).never_says("delete"), &widgets, 1, "ConversionUnavailable");
        let status = widgets.plane.migrator(&format!("status {} -o json", widgets.name)).run().resource();
        assert_eq!(status["reason"], "ConversionUnavailable");
    }
}
