//! The same release passes or fails by how it is installed. The real installer is the judge.

use e2e::*;

use crate::fixture::*;

const CLIENT: (&str, &str) = ("client", "apply");
const SERVER: (&str, &str) = ("server", "apply --server-side");
const REPLACE: (&str, &str) = ("replace", "replace");
const LEFTOVER: &str = "webhookClientConfig";

fn without_webhook(widgets: &Widgets) -> Release {
    Release::of(widgets, |crd| crd.store(NEW).remove(OLD).set("/spec", "conversion", json!({"strategy": "None"})))
}

/// A CRD at [`NEW`] with a conversion webhook, installed by this kubectl command.
fn with_webhook(webhook: &Webhook, command: &str) -> Fixture {
    let widgets = uninstalled(troubled_plane());
    Release::of(&widgets, |crd| crd.store(NEW).convert_with(webhook)).kubectl(command).success();
    widgets.crd().store(NEW).wait_until_in_effect(widgets.api());
    widgets.apply(NEW, 0, Widgets::spec(0)).ok();
    widgets
}

/// Only `refused` leaves the webhook block behind, after an install by `installed`.
fn a_leftover_webhook_is_removed(installed: (&str, &str), refused: (&str, &str)) {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let widgets = with_webhook(&webhook, installed.1);
    let release = without_webhook(&widgets);
    let flags = format!("--method {}", refused.0);

    for (method, command) in [installed, REPLACE] {
        release.kubectl(&format!("{command} --dry-run=server")).success();
        release.check(&format!("--method {method}")).passes().lacks("ApplyRejected");
    }
    release.kubectl(refused.1).exits(1).says(LEFTOVER);
    release.check(&flags).blocked_by(&["ApplyRejected"]).has("blocker", "ApplyRejected", &["conversion.webhook"]);
    release.check("").passes().has("warning", "ApplyRejected", &[refused.0]);

    release.prepare(&format!("{flags} {ALLOW}")).passes();

    release.kubectl(refused.1).success();
    assert_eq!(widgets.live_crd()["spec"]["conversion"], json!({"strategy": "None"}));
    assert_whole(&widgets, NEW, 1);
}

#[test]
fn a_client_side_apply_after_a_server_side_one_leaves_the_webhook_block() {
    a_leftover_webhook_is_removed(SERVER, CLIENT);
}

#[test]
fn a_server_side_apply_after_a_client_side_one_leaves_the_webhook_block() {
    a_leftover_webhook_is_removed(CLIENT, SERVER);
}

#[test]
fn the_printed_steps_remove_a_leftover_webhook_block() {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let widgets = with_webhook(&webhook, SERVER.1);
    let (release, before) = (without_webhook(&widgets), snapshot(&widgets));

    let printed = release.prepare("--method client").exits(1).steps().join("\n");
    assert_eq!(snapshot(&widgets), before);
    paste(&release.kubeconfig, &printed).success();

    release.kubectl(CLIENT.1).success();
    assert_whole(&widgets, NEW, 1);
}

#[test]
fn after_a_rollback_is_prepared_each_kubectl_method_works_unforced() {
    for (installed, (method, command)) in [(CLIENT, CLIENT), (SERVER, SERVER), (CLIENT, SERVER), (CLIENT, REPLACE)] {
        let widgets = uninstalled(Plane::shared());
        Release::of(&widgets, |crd| crd.store(NEW)).kubectl(installed.1).success();
        widgets.crd().store(NEW).wait_until_in_effect(widgets.api());
        widgets.apply(NEW, 0, Widgets::spec(0)).ok();
        let release = Release::of(&widgets, |crd| crd);

        release.prepare(&format!("--method {method} {ALLOW}")).passes();

        release.kubectl(command).success();
        assert_whole(&widgets, OLD, 1);
    }
}

#[test]
fn after_a_rollback_is_prepared_helm_upgrades_unforced() {
    for major in [3, 4] {
        let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
        Release::of(&widgets, |crd| crd.store(NEW)).helm(major, &format!("install {name}")).success();
        widgets.crd().store(NEW).wait_until_in_effect(widgets.api());
        widgets.apply(NEW, 0, Widgets::spec(0)).ok();
        let release = Release::of(&widgets, |crd| crd);
        release.helm(major, &format!("upgrade {name}")).exits(1).says("storedVersions");

        release.prepare(&format!("--method helm {ALLOW}")).passes();

        release.helm(major, &format!("upgrade {name}")).success();
        assert_whole(&widgets, OLD, 1);
    }
}

/// A chart's webhook, whose `caBundle` another controller injects. Gives the Helm release's name.
fn injected_by_another(widgets: &Widgets, webhook: &Webhook, major: u8) -> String {
    let (name, mut conversion) = (unique("operator"), webhook.conversion_spec());
    conversion["webhook"]["clientConfig"] = json!({"url": webhook.url()});
    let installed = Release::of(widgets, |crd| crd.store(NEW).set("/spec", "conversion", conversion));
    installed.helm(major, &format!("install {name}")).success();
    let injected = json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": ca_bundle()}}}}});
    widgets.api().merge_patch(&format!("{}?fieldManager=cainjector", widgets.crd().path()), &injected).ok();
    name
}

#[test]
fn helm_3_removes_a_webhook_block_with_an_injected_certificate() {
    let (widgets, webhook) = (uninstalled(troubled_plane()), Webhook::conversion(|_, _| Ok(())));
    let name = injected_by_another(&widgets, &webhook, 3);
    let release = without_webhook(&widgets);

    release.check("--method helm").passes().lacks("ApplyRejected").lacks("CompetingInstallers");

    release.helm(3, &format!("upgrade {name}")).success();
}

#[test]
fn helm_4_leaves_an_injected_certificate_behind() {
    let (widgets, webhook) = (uninstalled(troubled_plane()), Webhook::conversion(|_, _| Ok(())));
    let upgrade = format!("upgrade {}", injected_by_another(&widgets, &webhook, 4));
    let release = without_webhook(&widgets);
    release.helm(4, &upgrade).exits(1).says("spec.conversion");

    release.check("--method helm").blocked_by(&["ApplyRejected"]).lacks("CompetingInstallers");
    release.check("").blocked_by(&["ApplyRejected"]);
    release.prepare(ALLOW).passes();

    release.helm(4, &upgrade).success();
}

#[test]
fn a_crd_that_helm_would_refuse_to_adopt_is_not_called_safe() {
    let widgets = current(Plane::shared(), 0);
    let release = Release::of(&widgets, |crd| crd.label("release", "next"));
    release.helm(3, &format!("install {}", unique("operator"))).exits(1).says("cannot be imported");

    release.check("--method helm --strict").exits(1).says("ApplyRejected").says("Helm");
}

#[test]
fn an_apply_conflict_names_the_other_manager_and_hides_no_other_blocker() {
    let widgets = Fixture::stale(Plane::shared(), 1);
    let release = Release::without(&widgets, OLD);
    release.kubectl("apply --server-side --field-manager newcomer").exits(1).says("conflict");

    let findings = release.check("--method server --field-manager newcomer").exits(1);

    findings.has("blocker", "ApplyRejected", &["installer", "conflict"]).has("blocker", "StoredVersionDropped", &[]);
    release.check("--method server").lacks("ApplyRejected");
}

#[test]
fn flux_forces_its_apply_so_that_a_conflict_is_no_blocker() {
    let widgets = current(Plane::shared(), 0);
    let release = Release::of(&widgets, |crd| crd.add("v2"));

    release.check("--method server --field-manager kustomize-controller").passes().lacks("ApplyRejected");

    release.kubectl("apply --server-side --field-manager kustomize-controller --force-conflicts").success();
}

#[test]
fn a_denial_of_the_crd_shows_behind_the_refusal_of_a_stored_version() {
    let widgets = Fixture::stale(troubled_plane(), 1);
    let rule = Rule::new("apiextensions.k8s.io", "customresourcedefinitions");
    let rule = rule.set("objectSelector", json!({"matchLabels": {"channel": widgets.group}}));
    let guard = Admission::validating(widgets.api(), rule, |_| Verdict::Deny("no experimental channel".into()));
    guard.wait_until_in_effect(widgets.api());
    let release = Release::of(&widgets, |crd| crd.remove(OLD).label("channel", &widgets.group));
    release.install().exits(1).says("storedVersions").never_says("experimental");

    release.check("").exits(1).has("blocker", "StoredVersionDropped", &[]).has(
        "blocker",
        "ApplyRejected",
        &["experimental"],
    );
}

#[test]
fn a_release_that_no_repair_can_help_is_blocked_with_the_reason_of_the_server() {
    let widgets = current(Plane::shared(), 1);
    let (release, before) = (Release::of(&widgets, |crd| crd.cluster_scoped()), snapshot(&widgets));
    release.install().exits(1).says("immutable");

    for findings in [release.check(""), release.prepare(ALLOW)] {
        findings.blocked_by(&["ApplyRejected"]).has("blocker", "ApplyRejected", &["spec.scope", "immutable"]);
    }

    assert_eq!(snapshot(&widgets), before);
}

#[test]
fn a_crd_too_large_for_the_annotation_of_a_client_side_apply_is_foretold() {
    let widgets = current(Plane::shared(), 0);
    let documented = json!({"type": "string", "description": "word ".repeat(60_000)});
    let release = Release::of(&widgets, |crd| crd.field(NEW, "manual", documented));
    release.kubectl("apply --dry-run=server").exits(1).says("262144");

    release.check("--method client").blocked_by(&["ApplyRejected"]).has("blocker", "ApplyRejected", &["262144"]);
    release.check("--method server").passes();
}
