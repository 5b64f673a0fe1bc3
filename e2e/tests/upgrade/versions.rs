//! Releases that lack a version which the cluster still needs.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_stored_version_is_migrated_away() {
    let widgets = Fixture::stale(Plane::shared(), 5);
    let (release, spec) = (Release::without(&widgets, OLD), widgets.live_crd()["spec"].take());
    release.install().exits(1).says("storedVersions");

    let findings = release.check("").exits(1).has("blocker", "StoredVersionDropped", &[OLD, "storage-migrator "]);
    assert!(findings.all.iter().all(|finding| finding["resource"] == *widgets.name), "{}", findings.output);
    let findings = findings.lacks("ApplyRejected").lacks("DataLoss");
    paste(&release.kubeconfig, findings.fix("StoredVersionDropped")).success();

    assert_eq!(widgets.live_crd()["spec"], spec);
    release.install().success();
    assert_whole(&widgets, NEW, 5);
    widgets.apply(NEW, 0, json!({"size": 7})).ok();
}

#[test]
fn a_rollback_moves_storage_back() {
    let (widgets, release) = rollback(Plane::shared(), 4);
    release.install().exits(1).says("storedVersions");

    release.check("").exits(1).has("blocker", "StorageVersionDropped", &["rollback", OLD, ALLOW]);
    release.prepare(ALLOW).passes();

    release.install().success();
    assert_whole(&widgets, OLD, 4);
    widgets.apply(OLD, 0, json!({"size": 7})).ok();
}

#[test]
fn a_release_that_drops_the_storage_version_for_a_newer_one_moves_storage_forward() {
    let widgets = Fixture::install_with(Plane::shared(), |crd| crd.add(NEW));
    widgets.create(3);
    let release = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD));
    release.install().exits(1).says("storedVersions");

    let findings = release.check("").exits(1).has("blocker", "StorageVersionDropped", &[OLD]);
    // Nothing in a cluster tells whether there was a release in between.
    assert!(!text(&findings.first("StorageVersionDropped")["message"]).contains("skipped"));
    release.prepare(ALLOW).passes();

    release.install().success();
    assert_whole(&widgets, NEW, 3);
}

#[test]
fn with_no_common_version_that_of_the_release_is_added_first() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(3);
    let release = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD));
    release.install().exits(1).says("storedVersions");

    release.check("").exits(1).has("blocker", "NoCommonVersion", &[OLD, ALLOW]).lacks("StorageVersionDropped");
    release.prepare(ALLOW).passes();

    release.install().success();
    assert_whole(&widgets, NEW, 3);
}

#[test]
fn field_owners_at_a_dropped_version_are_relabelled() {
    let widgets = Fixture::stale(Plane::shared(), 3);
    (0..3).for_each(|index| drop(widgets.api().merge_patch(&widgets.path(NEW, index), &json!({})).ok()));
    widgets.trim_by_hand(&[NEW]);
    let release = Release::without(&widgets, OLD);
    release.kubectl("apply --server-side --field-manager installer --dry-run=server").success();

    release.check("").blocked_by(&["StaleFieldOwners", "StoredVersionDropped"]).has(
        "blocker",
        "StaleFieldOwners",
        &[OLD, OWNER],
    );
    release.prepare("").passes();

    release.install().success();
    assert_whole(&widgets, NEW, 3);
    assert_eq!(widgets.apply(NEW, 0, json!({"size": 7})).ok()["spec"], json!({"size": 7}));
}

#[test]
fn a_failing_conversion_webhook_stops_the_migration_until_it_is_back() {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let widgets = Fixture::install(troubled_plane());
    widgets.create(3);
    widgets.edit(|crd| crd.store(NEW).convert_with(&webhook));
    let (release, before) = (Release::without(&widgets, OLD), snapshot(&widgets));
    webhook.stop();

    let said = [webhook.url().trim_end_matches('/').to_owned(), "refused".to_owned()];
    let said = said.each_ref().map(String::as_str);
    release.check("--retry-for 1s").exits(1).has("blocker", "ConversionUnavailable", &said);
    release.prepare(&format!("{ALLOW} --retry-for 1s")).exits(1).has("blocker", "ConversionUnavailable", &said);
    assert_eq!(snapshot(&widgets), before);

    webhook.start();
    release.prepare("").passes();
    release.install().success();
    assert_whole(&widgets, NEW, 3);
}

#[test]
fn an_object_that_cannot_be_rewritten_is_named_and_keeps_the_release_blocked() {
    let widgets = Fixture::stale(Plane::shared(), 3);
    let _denial = widgets.deny(1);

    let findings = Release::without(&widgets, OLD).prepare("").exits(1).has("blocker", "StoredVersionDropped", &[]);

    assert_eq!(findings.output.resource()["failures"][0]["name"], "w1");
    assert_eq!(widgets.stored_versions(), [OLD, NEW]);
}

#[test]
fn retire_stands_for_the_live_crd_less_that_version() {
    let widgets = Fixture::stale(Plane::shared(), 3);
    let run =
        |words: &str| Findings::of(widgets.plane.migrator(&format!("{words} {} --retire {OLD} -o json", widgets.name)));

    run("check").exits(1).has("blocker", "StoredVersionDropped", &[OLD]).lacks("ApplyRejected");
    run(&format!("prepare {FAST}")).passes();

    run("check").passes();
    Release::without(&widgets, OLD).install().success();
    assert_whole(&widgets, NEW, 3);
}

#[test]
fn retiring_the_storage_version_moves_storage() {
    let (widgets, release) = rollback(Plane::shared(), 2);
    let run =
        |words: &str| Findings::of(widgets.plane.migrator(&format!("{words} {} --retire {NEW} -o json", widgets.name)));

    run("check").exits(1).has("blocker", "StorageVersionDropped", &[]);
    run(&format!("prepare {FAST} {ALLOW}")).passes();

    release.install().success();
    assert_whole(&widgets, OLD, 2);
}

#[test]
fn retire_never_passes_quietly_over_a_mistyped_or_only_version() {
    let widgets = Fixture::install(Plane::shared());
    let check = |flags: &str| widgets.plane.migrator(&format!("check {} {flags}", widgets.name)).run();

    check("--retire v1alpah1").success().says("v1alpah1");
    assert_ne!(check(&format!("--retire {OLD}")).says(OLD).code, Some(0));
    check("").exits(2).says("--retire");
}
