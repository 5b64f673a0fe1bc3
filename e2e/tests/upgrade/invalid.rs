//! Objects and manifests that the new schema refuses, as the real server then does.

use e2e::*;

use crate::fixture::*;

#[test]
fn stored_objects_that_break_a_new_rule_are_named() {
    let widgets = Fixture::install(Plane::shared());
    widgets.create_with(4, |index| json!({"size": index}));
    let release = Release::of(&widgets, |crd| {
        crd.schema(OLD)["properties"]["spec"]["x-kubernetes-validations"] = json!([{"rule": "self.size >= 2"}]);
        crd
    });
    let ratchets = widgets.plane.minor_version() >= 30;

    let findings = release.check("").has(
        if widgets.plane.minor_version() >= 33 { "warning" } else { "blocker" },
        "ObjectsInvalid",
        &["self.size >= 2", "OLM"],
    );

    let named = json!([{"namespace": "team-0", "name": "w0"}, {"namespace": "team-1", "name": "w1"}]);
    assert_eq!(findings.first("ObjectsInvalid")["objects"], named);
    release.install().success();
    let takes = |index, patch: Value| {
        widgets.api().merge_patch(&format!("{}?dryRun=All", widgets.path(OLD, index)), &patch).is_ok()
    };
    wait_until("the rule to be in effect", || !takes(0, json!({"spec": {"color": "red"}})));
    assert_eq!([1, 2, 3].map(|index| takes(index, json!({"spec": {"color": "red"}}))), [false, true, true]);
    assert_eq!(takes(0, json!({"metadata": {"labels": {"a": "b"}}})), ratchets);
}

#[test]
fn manifests_that_the_new_schema_refuses_are_named_by_line() {
    let widgets = current(Plane::shared(), 0);
    let mut crd = widgets.crd();
    crd.schema(NEW)["properties"]["spec"]["required"] = json!(["size"]);
    let specs = [json!({"size": 1}), json!({"color": "red"}), json!({"size": 1, "shape": "round"})];
    let manifests: Vec<_> =
        specs.into_iter().enumerate().map(|(index, spec)| widgets.object(NEW, index, spec).to_string()).collect();
    let release = Release::new(&widgets.plane, format!("---\n{}\n---\n{}\n", crd.0, manifests.join("\n---\n")));

    let findings = release.check("").blocked_by(&["ManifestInvalid"]);

    let file = release.path.to_str();
    assert_eq!(
        findings.first("ManifestInvalid")["locations"],
        json!([{"file": file, "line": 6}, {"file": file, "line": 8}])
    );
    crd.apply(widgets.api()).ok();
    let applies = |manifest: &String| {
        widgets.plane.kubectl("apply --server-side --dry-run=server -f -").stdin(manifest).run().code == Some(0)
    };
    wait_until("the rule to be in effect", || !applies(&manifests[1]));
    assert_eq!([applies(&manifests[0]), applies(&manifests[2])], [true, false]);
}

#[test]
fn a_kind_that_nobody_defines_fails_the_apply() {
    let widgets = current(Plane::shared(), 0);
    let object = |api_version: &str, kind: &str| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": unique("a")}});
    let documents = [
        widgets.crd().0,
        object("v1", "ConfigMap"),
        object("moved.example.com/v1", "Gadget"),
        object("policy/v1", "Nonsense"),
    ];
    let release = Release::new(&widgets.plane, yaml(&documents));

    let findings =
        release.check("").blocked_by(&["CrdMissing"]).has("blocker", "CrdMissing", &["Gadget", "release.yaml, line "]);

    assert_eq!(
        Vec::from_iter(findings.all.iter().map(|finding| &finding["resource"])),
        ["Gadget.moved.example.com", "Nonsense.policy"]
    );
    release.kubectl("apply --server-side --dry-run=server").exits(1).says("no matches for kind \"Gadget\"");
}
