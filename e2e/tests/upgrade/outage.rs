//! The commands and the claims of docs/guides/troubleshooting.md.

use e2e::*;

use crate::fixture::*;

const PAGE: &str = include_str!("../../../docs/guides/troubleshooting.md");
const NAMESPACE: &str = "team-0";

/// Runs the first shell block under a heading, with real names in place of its examples.
fn follow(heading: &str, widgets: &Widgets, helm_release: &str) -> Output {
    let (_, section) = PAGE.split_once(&format!("# {heading}\n")).expect("the heading");
    let block = section.split("```").nth(1).and_then(|block| block.strip_prefix("sh\n")).expect("a shell block");
    let script = block.replace("example.com", &widgets.group).replace("my-namespace", NAMESPACE);
    shell(widgets.plane.kubeconfig(), &script.replace("my-release", helm_release))
}

fn diagnose(widgets: &Widgets) -> Output {
    follow("Diagnose with kubectl", widgets, "")
}

/// Asserts that a tool says this, and that a search for it finds the page.
#[track_caller]
fn says_as_quoted(output: Output, error: &str) {
    assert_contains(&PAGE.replace('\n', " "), error);
    output.exits(1).says(error);
}

#[test]
fn the_diagnosis_tells_the_states_apart() {
    let (widgets, webhook) = (Fixture::stale(troubled_plane(), 2), Webhook::conversion(|_, _| Ok(())));
    let healthy = diagnose(&widgets).success().says("stored: [\"v1alpha1\",\"v1\"]\nconversion: None");
    healthy.says("version: v1 served=true storage=true\n").says("w1");

    webhook.stop();
    widgets.edit(|crd| crd.convert_with(&webhook).add("v1beta1"));
    wait_until("the webhook to be in use", || !widgets.api().get(&widgets.collection(NEW)).is_ok());
    says_as_quoted(diagnose(&widgets), "conversion webhook for");

    widgets.edit(|crd| crd.set("/spec", "conversion", json!({"strategy": "None"})));
    strand(&widgets);
    says_as_quoted(diagnose(&widgets), "request to convert CR from an invalid group/version");
}

#[test]
fn the_backup_holds_a_value_that_the_preferred_version_lacks() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(1);
    widgets.edit(|crd| crd.without_field(NEW, "color"));
    let files = Scratch::new();

    let (_, section) = PAGE.split_once("save it before you change anything").expect("the advice");
    let script = section.split("```").nth(1).and_then(|block| block.strip_prefix("sh\n")).expect("a shell block");
    let script =
        format!("cd {}\n{}\ncat *.yaml", files.path().display(), script.replace("example.com", &widgets.group));

    shell(widgets.plane.kubeconfig(), &script).success().says("color: blue");
}

#[test]
fn an_apply_that_fails_on_field_owners_works_after_the_command() {
    let widgets = Fixture::stale(Plane::shared(), 1);
    widgets.api().merge_patch(&widgets.path(NEW, 0), &json!({})).ok();
    widgets.trim_by_hand(&[NEW]);
    widgets.remove(OLD);
    let object = Release::new(&widgets.plane, yaml([&widgets.object(NEW, 0, Widgets::spec(0))]));
    let apply = || object.kubectl(&format!("apply --server-side --field-manager {OWNER}"));
    diagnose(&widgets).success();
    says_as_quoted(apply(), "request to convert CR to an invalid group/version");

    widgets.migrate(&format!("--retire {OLD}")).success();

    apply().success();
}

#[test]
fn a_removed_field_comes_back_with_the_previous_crd_until_its_object_is_written() {
    let widgets = current(Plane::shared(), 2);
    let has_color = |index| widgets.get(NEW, index)["spec"]["color"] == "blue";
    widgets.edit(|crd| crd.without_field(NEW, "color"));
    wait_until("the value to be hidden", || !has_color(0));
    widgets.set_status(NEW, 1, json!({"phase": "Ready"}));

    widgets.edit(|crd| crd.field(NEW, "color", json!({"type": "string"})));

    wait_until("the value to be back", || has_color(0));
    assert!(!has_color(1));
}

fn chart(widgets: &Widgets, version: &str, size: usize) -> Release {
    Release::new(&widgets.plane, yaml([&widgets.object(version, 0, json!({"size": size}))]))
}

#[test]
fn a_pending_helm_release_moves_again() {
    for major in [3, 4] {
        let (widgets, name) = (current(Plane::shared(), 0), unique("pending"));
        let upgrade = format!("upgrade --install --namespace {NAMESPACE} {name}");
        chart(&widgets, NEW, 1).helm(major, &upgrade).success();
        let next = chart(&widgets, NEW, 2);
        assert!(kill_after(&widgets.plane, 1, |through| through.helm(major, &upgrade).arg(next.chart())));
        says_as_quoted(next.helm(major, &upgrade), "another operation (install/upgrade/rollback) is in progress");

        follow("A pending or failed Helm release", &widgets, &name).success();

        next.helm(major, &upgrade).success();
        assert_eq!(widgets.record(0).json()["spec"]["size"], 2);
    }
}

#[test]
fn a_helm_release_that_names_a_dropped_version_upgrades_again() {
    for major in [3, 4] {
        let (widgets, name) = (current(Plane::shared(), 0), unique("stale"));
        let upgrade = format!("upgrade --install --namespace {NAMESPACE} {name}");
        chart(&widgets, OLD, 1).helm(major, &upgrade).success();
        widgets.migrate(&format!("--retire {OLD}")).success();
        widgets.remove(OLD);
        let (next, uid) = (chart(&widgets, NEW, 2), widgets.get(NEW, 0)["metadata"]["uid"].take());
        says_as_quoted(next.helm(major, &upgrade), "unable to build kubernetes objects from current release manifest");

        follow("A Helm release that names a dropped version", &widgets, &name).success();

        next.helm(major, &upgrade).success();
        let stored = widgets.record(0).json();
        assert_eq!((&stored["spec"]["size"], &stored["metadata"]["uid"]), (&json!(2), &uid));
    }
}
