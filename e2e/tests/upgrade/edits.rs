//! Edits of a CRD's spec: only with leave, in a safe order, and finished after a kill.

use e2e::*;

use crate::fixture::*;

/// Widgets at [`OLD`] alone, and a release at [`NEW`] alone.
fn leap(plane: &Plane, count: usize) -> (Fixture, Release) {
    let widgets = Fixture::install(plane);
    widgets.create(count);
    let release = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD));
    (widgets, release)
}

fn the_printed_steps_work((widgets, release): (Fixture, Release), version: &str) {
    let before = snapshot(&widgets);

    let printed = release.migrator(&format!("prepare {FAST}")).run().exits(1).says(ALLOW).stdout;
    let steps = release.prepare("").exits(1).steps();

    assert_eq!(snapshot(&widgets), before);
    for line in steps.iter().flat_map(|step| step.lines()) {
        assert_contains(&printed, line.trim());
    }
    assert_contains(&steps.join("\n"), "kubectl patch");
    paste(&release.kubeconfig, &steps.join("\n")).success();
    release.install().success();
    assert_whole(&widgets, version, 2);
}

#[test]
fn without_leave_a_rollback_is_printed_as_steps_that_work() {
    the_printed_steps_work(rollback(Plane::shared(), 2), OLD);
}

#[test]
fn printed_steps_keep_quotes_in_a_schema_as_text() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(2);
    let described =
        json!({"type": "string", "description": "it's \"$(exit 1)\" `false` \\ !\n\nkubectl no-such-command"});
    let release = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD).field(NEW, "odd", described));

    the_printed_steps_work((widgets, release), NEW);
}

#[test]
fn printed_commands_go_to_the_cluster_that_was_named() {
    let (widgets, mut release) = rollback(Plane::shared(), 1);
    let named = format!("--kubeconfig {} --context e2e", release.kubeconfig.path().display());
    release.kubeconfig = release.kubeconfig.with_token("of-another-cluster");

    paste(&release.kubeconfig, &release.prepare(&named).exits(1).steps().join("\n")).success();

    assert_whole(&widgets, OLD, 1);
}

#[test]
fn a_file_name_in_a_suggested_command_is_quoted() {
    let crd = Crd::widgets(&format!("{}.example.com", unique("quoted")));
    let release = Release::in_chart(Plane::shared(), "it's $(exit 1); a *.yaml", yaml([&crd.0]));

    paste(&release.kubeconfig, release.check("--installed").fix("CrdMissing")).success();

    Plane::shared().api().get(&crd.path()).ok();
}

#[test]
fn a_field_name_in_a_suggested_command_is_quoted() {
    let odd = "it's $(exit 1); odd";
    let widgets = Fixture::install_with(Plane::shared(), |crd| crd.field(OLD, odd, json!({"type": "string"})));
    widgets.create_with(1, |_| json!({"size": 1, odd: "value"}));
    widgets.store(NEW);
    let release = Release::without(&widgets, OLD);

    paste(&release.kubeconfig, release.check("").fix("DataLoss")).success();

    widgets.assert_migrated(1);
}

#[test]
fn a_dry_run_prints_the_steps_in_order_and_changes_nothing() {
    let (widgets, release) = rollback(Plane::shared(), 2);
    let before = snapshot(&widgets);

    let steps = release.prepare(&format!("{ALLOW} --dry-run")).exits(0).steps();
    let printed = release.migrator(&format!("prepare {FAST} {ALLOW} --dry-run")).run().success().stdout;

    assert_eq!(snapshot(&widgets), before);
    let position = |word: &str| steps.iter().position(|step| step.to_lowercase().contains(word));
    assert!(position("storage").is_some() && position("storage") < position("migrate"), "{steps:#?}");
    let places: Vec<_> = steps.iter().map(|step| printed.find(step.lines().next().unwrap())).collect();
    assert!(places[0].is_some() && places.is_sorted(), "{steps:#?} are not in order in:\n{printed}");
}

#[test]
fn an_edit_changes_only_the_storage_flags() {
    let (widgets, release) = rollback(Plane::shared(), 1);
    widgets.edit(|crd| crd.label("team", "shop").annotate("note", "kept"));
    let mut expected = Crd(widgets.live_crd());
    expected.store(OLD);

    release.prepare(ALLOW).passes().lacks("CompetingInstallers");

    let live = widgets.live_crd();
    assert_eq!(live["spec"], expected.0["spec"]);
    for field in ["labels", "annotations"] {
        assert_eq!(live["metadata"][field], expected.0["metadata"][field]);
    }
}

/// Kills `prepare` before each of its writes in turn, and runs it again.
fn survives_every_kill(start: impl Fn() -> (Fixture, Release), version: &str) {
    for writes in 1.. {
        let (widgets, release) = start();
        let prepare = |through: &Kubeconfig| through.migrator(&format!("prepare {FAST} {ALLOW} -f")).arg(&release.path);
        if !kill_after(&widgets.plane, writes, prepare) {
            return assert!(writes > 3, "an edit, a rewrite and a trim took only {writes} writes");
        }

        release.prepare(ALLOW).passes().lacks("CompetingInstallers");

        release.install().success();
        assert_whole(&widgets, version, 1);
    }
}

#[test]
fn a_rollback_that_is_killed_at_any_write_is_finished_by_the_next_run() {
    survives_every_kill(|| rollback(Plane::shared(), 1), OLD);
}

#[test]
fn a_new_version_that_is_killed_at_any_write_is_finished_by_the_next_run() {
    survives_every_kill(|| leap(Plane::shared(), 1), NEW);
}

#[test]
fn a_refusal_after_a_kill_still_moves_storage_back() {
    let webhook = Webhook::conversion(|object, version| {
        if version == OLD {
            object["spec"].as_object_mut().unwrap().remove("color");
            // The value might be in there, so only a trial can tell that it is lost.
            object["metadata"]["annotations"]["converted"] = "yes".into();
        }
        Ok(())
    });
    let widgets = Fixture::install_with(troubled_plane(), |crd| crd.store(NEW).convert_with(&webhook));
    widgets.create(2);
    let release = Release::of(&widgets, |crd| crd.store(OLD).remove(NEW));
    let (spec, records) = (widgets.live_crd()["spec"].take(), widgets.records());
    let prepare = |through: &Kubeconfig| through.migrator(&format!("prepare {FAST} {ALLOW} -f")).arg(&release.path);
    assert!(kill_after(&widgets.plane, 1, prepare));
    assert_eq!(Crd(widgets.live_crd()).storage_version(), OLD);

    release.prepare(ALLOW).exits(1).says("spec.color");

    assert_eq!(widgets.live_crd()["spec"], spec);
    assert_eq!(widgets.records(), records);
    assert_no_open_edit(&widgets);
}

fn answer(command: Cmd, answer: &str) -> Output {
    let mut process = command.on_terminal().spawn();
    process.wait_for_line("[y/N]");
    process.type_line(answer);
    process.wait()
}

#[test]
fn on_a_terminal_an_edit_is_shown_and_confirmed() {
    let (widgets, release) = rollback(Plane::shared(), 2);
    let (prepare, before) = (|| release.migrator(&format!("prepare {FAST} {ALLOW}")), snapshot(&widgets));

    let screen = answer(prepare(), "").exits(1).stdout;
    let shown = screen.split("[y/N]").next().unwrap();
    assert!(shown.contains(&widgets.name) && shown.contains(OLD), "{screen}");
    assert_eq!(snapshot(&widgets), before);

    answer(prepare(), "y").success();
    assert_whole(&widgets, OLD, 2);
}

#[test]
fn on_a_terminal_accepted_loss_is_shown_and_confirmed_unless_yes() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create(2);
    widgets.edit(|crd| crd.store(NEW).without_field(NEW, "color"));
    let (release, before) = (Release::without(&widgets, OLD), snapshot(&widgets));
    let prepare = || release.migrator(&format!("prepare {FAST} --allow-data-loss"));

    let screen = answer(prepare(), "n").exits(1).stdout;
    assert_contains(screen.split("[y/N]").next().unwrap(), "spec.color");
    assert_eq!(snapshot(&widgets), before);

    prepare().arg("--yes").on_terminal().run().success().never_says("[y/N]");
    widgets.assert_migrated(2);
}
