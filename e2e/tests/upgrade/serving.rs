//! CRDs that apply, and then do not work.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_crd_whose_kind_is_in_use_is_never_served() {
    let widgets = current(troubled_plane(), 0);
    let mut gadgets = widgets.crd();
    gadgets.set("/metadata", "name", json!(format!("gadgets.{}", widgets.group)));
    gadgets.set("/spec", "names", json!({"kind": "Widget", "plural": "gadgets", "singular": "gadget"}));
    let release = Release::new(&widgets.plane, yaml([&gadgets.0]));

    release.check("").blocked_by(&["CrdNotServed"]).has("blocker", "CrdNotServed", &[&widgets.name]);

    release.install().success();
    wait_until("the conflict to show", || widgets.api().get(&gadgets.path()).text().contains("is already in use"));
    release.check("--installed").blocked_by(&["CrdNotServed"]).has("blocker", "CrdNotServed", &[&widgets.name]);
    widgets.api().delete(&gadgets.path()).ok();
}

#[test]
fn installed_means_that_the_conversion_webhook_answers() {
    for objects in [0, 1] {
        let webhook = Webhook::conversion(|_, _| Ok(()));
        let widgets = Fixture::install_with(troubled_plane(), |crd| {
            crd.schema(OLD)["required"] = json!(["spec"]);
            crd.schema(OLD)["properties"]["spec"]["required"] = json!(["size"]);
            crd.store(NEW).convert_with(&webhook)
        });
        widgets.create(objects);
        let release = Release::of(&widgets, |crd| crd);
        release.check("--installed --strict").passes();

        webhook.stop();

        release.check("--installed --retry-for 1s").blocked_by(&["ConversionUnavailable"]);
    }
}

#[test]
fn installed_means_that_the_ca_bundle_is_no_placeholder() {
    let widgets = uninstalled(troubled_plane());
    let client = json!({"url": "https://127.0.0.1:1/convert", "caBundle": "Cg=="});
    let conversion =
        json!({"strategy": "Webhook", "webhook": {"clientConfig": client, "conversionReviewVersions": ["v1"]}});
    let release = Release::of(&widgets, |crd| crd.store(NEW).set("/spec", "conversion", conversion));
    release.install().success();

    release.check("--installed").blocked_by(&["CrdNotServed"]).has("blocker", "CrdNotServed", &["caBundle"]);
}
