use e2e::*;

fn migrate(plane: &Plane, targets: &str) -> Output {
    plane.migrator(&format!("migrate {targets} -o json {FAST}")).run()
}

fn names(output: &Output) -> Vec<String> {
    items(&output.json()["resources"]).iter().map(|entry| text(&entry["name"]).to_owned()).collect()
}

fn stale(plane: &Plane, crd: Crd) -> Widgets {
    let widgets = Widgets::install_crd(plane, crd);
    widgets.create(2);
    widgets.store(NEW);
    widgets
}

#[test]
fn a_selector_takes_the_crds_with_that_label() {
    let (chosen, other) = (Widgets::stale(Plane::shared(), 2), Widgets::stale(Plane::shared(), 2));
    chosen.edit(|crd| crd.label("selected-by", "command"));

    migrate(Plane::shared(), "-l selected-by=command").success();

    chosen.assert_migrated(2);
    assert_eq!(other.encoded_at(OLD), 2);
}

#[test]
fn a_mistyped_target_suggests_the_nearest_name_and_migrates_nothing() {
    let widgets = stale(Plane::shared(), Crd::widgets("spelling.example.com"));
    let other = Widgets::stale(Plane::shared(), 1);

    let output = migrate(Plane::shared(), &format!("{} widgets.speling.example.com", other.name)).exits(2);

    output.says("widgets.speling.example.com").says(&widgets.name);
    assert_eq!((widgets.encoded_at(OLD), other.encoded_at(OLD)), (2, 1));
}

#[test]
fn ignore_not_found_passes_over_a_missing_target() {
    let widgets = Widgets::stale(Plane::shared(), 1);

    assert!(names(&migrate(Plane::shared(), "absent.example.com --ignore-not-found").success()).is_empty());
    migrate(Plane::shared(), &format!("absent.example.com {} --ignore-not-found", widgets.name)).success();

    widgets.assert_migrated(1);
}

#[test]
fn all_takes_every_crd_and_one_that_is_blocked_stops_no_other() {
    let plane = Plane::start();
    let (blocked, free) = (Widgets::stale(&plane, 2), Widgets::stale(&plane, 2));
    let _denial = blocked.deny(0);
    assert_eq!(names(&plane.migrator("status -o json").run().success()).len(), 2);

    let output = migrate(&plane, "--all").exits(1);

    assert_eq!(names(&output).len(), 2);
    free.assert_migrated(2);
    assert_eq!(blocked.stored_versions(), [OLD, NEW]);
}
