//! Objects that do not fit the new version. What a server lets through depends on its release.

use e2e::*;

use crate::fixtures::*;

/// From this release on, a server lets an update through if the part that breaks a rule is unchanged.
const RATCHETS: Option<u32> = Some(30);
const NEVER: Option<u32> = None;

/// `w0` fits, and `w1` breaks a rule. From the given minor version on, it migrates with its spec and its owner. Before
/// that, it stays and is named with the rule.
#[track_caller]
fn migrates_from(minor: Option<u32>, widgets: &Widgets, rule: &str) {
    let before = widgets.record(1);
    let mut twin = widgets.object(NEW, 1, before.json()["spec"].take());
    twin["metadata"]["name"] = "twin".into();
    let create = format!("{}?dryRun=All", widgets.path_of(NEW, &Widgets::namespace(1), ""));
    assert_eq!(widgets.api().post(&create.replace("/?", "?"), &twin).code, 422, "w1 is valid after all");

    let output = widgets.migrate("");

    assert_eq!(widgets.record(0).version(), NEW, "{output}");
    assert_eq!(managers(widgets, 1), [OWNER], "{output}");
    if minor.is_none_or(|minor| widgets.plane.minor_version() < minor) {
        assert!(widgets.record(1) == before, "w1 was written by {output}");
        let report = output.exits(1).resource();
        assert_eq!(failures(&report), ["w1 Invalid"]);
        assert_contains(failure(&report, "w1"), rule);
        assert!(!widgets.is_trimmed());
    } else {
        output.success();
        widgets.assert_migrated(2);
        assert_eq!(stored_spec(widgets, 1), before.json()["spec"]);
    }
}

#[test]
fn a_value_that_is_out_of_range_now() {
    let specs = [json!({"size": 1}), json!({"size": 500})];
    let widgets = upgraded(|crd| crd, &specs, |crd| crd.field(NEW, "size", json!({"type": "integer", "maximum": 99})));
    migrates_from(RATCHETS, &widgets, "spec.size");
}

#[test]
fn a_field_that_is_required_now() {
    let widgets = upgraded(
        |crd| crd,
        &[json!({"size": 1}), json!({"color": "blue"})],
        |crd| {
            crd.schema(NEW)["properties"]["spec"]["required"] = json!(["size"]);
            crd
        },
    );
    migrates_from(RATCHETS, &widgets, "spec.size");
}

#[test]
fn a_new_rule_over_the_whole_object() {
    let widgets = upgraded(
        |crd| crd,
        &[json!({"size": 1}), json!({"size": 500})],
        |crd| {
            crd.schema(NEW)["x-kubernetes-validations"] =
                json!([{"rule": "self.spec.size < 99", "message": "it is too big"}]);
            crd
        },
    );
    migrates_from(NEVER, &widgets, "it is too big");
}

#[test]
fn a_value_of_the_wrong_type() {
    let specs = [json!({"size": 1}), json!({"color": "blue"})];
    let widgets = upgraded(|crd| crd, &specs, |crd| crd.field(NEW, "color", json!({"type": "integer"})));
    migrates_from(NEVER, &widgets, "spec.color");
}

#[test]
fn a_list_with_duplicate_keys() {
    let mut keyed = list_of(&["name"]);
    keyed["items"]["required"] = json!(["name"]);
    keyed["x-kubernetes-list-type"] = "map".into();
    keyed["x-kubernetes-list-map-keys"] = json!(["name"]);
    let widgets = upgraded(
        |crd| crd.field(OLD, "items", list_of(&["name"])),
        &[json!({"items": [{"name": "a"}]}), json!({"items": [{"name": "a"}, {"name": "a"}]})],
        |crd| crd.field(NEW, "items", keyed),
    );
    migrates_from(RATCHETS, &widgets, "spec.items");
}

/// The default of etcd's `--max-request-bytes`.
const ETCD_LIMIT: usize = 1536 * 1024;

/// Applies a Widget that takes `bytes` in etcd, a few thousand of them for its `managedFields`.
fn apply_with_size(widgets: &Widgets, index: usize, bytes: usize) {
    let apply = |length: usize| {
        let mut object = widgets.object(OLD, index, json!({"note": "x".repeat(length)}));
        (0..300).for_each(|label| object["metadata"]["labels"][format!("label-{label}")] = "".into());
        widgets.api().apply(&widgets.path(OLD, index), OWNER, &object).ok();
    };
    apply(0);
    apply(bytes - widgets.record(index).bytes.len());
}

#[test]
fn an_object_that_a_new_default_takes_past_the_size_limit() {
    let widgets = Widgets::install(Plane::shared());
    apply_with_size(&widgets, 0, ETCD_LIMIT - 5000);
    apply_with_size(&widgets, 1, ETCD_LIMIT - 600);
    widgets.edit(|crd| crd.store(NEW).field(NEW, "motto", json!({"type": "string", "default": "y".repeat(1500)})));

    let output = widgets.migrate(&format!("--retire {OLD}"));

    assert_eq!([managers(&widgets, 0), managers(&widgets, 1)], [[OWNER], [OWNER]], "{output}");
    assert_eq!(widgets.record(0).version(), NEW);
    output.exits(1).says("team-1/w1").says("Make it smaller");
    // The danger was real: a plain patch succeeds, at the cost of every owner.
    widgets.api().merge_patch(&widgets.path(NEW, 1), &json!({})).ok();
    assert!(managers(&widgets, 1).is_empty());
}

#[test]
fn an_object_that_conversion_takes_past_the_size_limit() {
    let webhook = Webhook::conversion(|object, version| {
        match version {
            NEW => object["spec"]["motto"] = "y".repeat(1500).into(),
            _ => drop(take(&mut object["spec"], "motto")),
        }
        Ok(())
    });
    let widgets = Widgets::install(Plane::shared());
    widgets.create(1);
    apply_with_size(&widgets, 1, ETCD_LIMIT - 600);
    widgets.edit(|crd| crd.store(NEW).field(NEW, "motto", string()).convert_with(&webhook));

    let report = migrate_all_but(&widgets, "", &[1]);

    assert_eq!(failures(&report), ["w1 TooLarge"], "{report:#}");
}
