//! A release's schema is read as its installer would read it, and compared with the live one.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_release_is_not_installed_while_the_live_schema_lacks_its_field() {
    let widgets = Fixture::install(Plane::shared());
    let release = Release::of(&widgets, |crd| crd.field(OLD, "extra", json!({"type": "string"})));

    release.check("--installed").blocked_by(&["CrdMissing"]).has("blocker", "CrdMissing", &["spec.extra"]);

    release.install().success();
    release.check("--installed --strict").passes();
}

/// Installs a release that has `spelling` for the word PLACEHOLDER in a field's schema. No check has a finding.
fn install_spelled(schema: Value, spelling: &str) -> (Fixture, Release) {
    let widgets = Fixture::install(Plane::shared());
    // An object that gains a default is a finding of its own.
    widgets.create(schema["default"].is_null().into());
    let written = yaml([&widgets.crd().field(OLD, "mode", schema).0]);
    assert_contains(&written, ": PLACEHOLDER\n");
    let release = Release::new(&widgets.plane, written.replace("PLACEHOLDER", spelling));

    release.check("--strict").passes();
    release.install().success();
    release.check("--strict --installed").passes();
    (widgets, release)
}

#[test]
fn a_default_with_a_leading_zero_is_octal() {
    let (widgets, release) = install_spelled(json!({"type": "integer", "default": "PLACEHOLDER"}), "0644");

    assert_eq!(Crd(widgets.live_crd()).schema(OLD)["properties"]["spec"]["properties"]["mode"]["default"], 0o644);
    // Any other reading of the default would conflict with the manager that installed it.
    release.check("--strict --method server --field-manager another").passes();
}

#[test]
fn an_object_with_only_a_generated_name_is_judged_as_it_will_be_created() {
    let rule = json!([{"rule": "self.metadata.name.startsWith('job-')"}]);
    let widgets = Fixture::install_with(Plane::shared(), |crd| {
        crd.schema(OLD)["x-kubernetes-validations"] = rule;
        crd
    });
    let unnamed = |prefix: &str| {
        let mut object = widgets.object(OLD, 0, Widgets::spec(0));
        object["metadata"] = json!({"generateName": prefix, "namespace": "team-0"});
        object
    };
    for (prefix, is_valid) in [("job-", true), ("job-A-", false)] {
        let findings = Release::new(&widgets.plane, yaml([&widgets.crd().0, &unnamed(prefix)])).check("--strict");

        let created = Release::new(&widgets.plane, yaml([&unnamed(prefix)])).kubectl("create");

        if is_valid {
            findings.passes();
            created.success();
        } else {
            findings.has("blocker", "ManifestInvalid", &["job-A- ("]);
            created.exits(1);
        }
    }

    let former = yaml([&widgets.crd().0, &unnamed("job-")]);
    let narrower = Release::of(&widgets, |crd| crd.without_field(OLD, "color"));
    let offline = Findings::of(Cmd::migrator("check -o json --from - -f").arg(&narrower.path).stdin(former));
    offline.has("blocker", "DataLoss", &["team-0/job-)"]);
}
