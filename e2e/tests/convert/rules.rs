//! The result must be an object that the API server takes.

use e2e::*;

use crate::{manifest, offline, read};

fn owner_required(crd: &mut Crd) -> &mut Crd {
    crd.store(NEW).field(NEW, "owner", json!({"type": "string"}));
    crd.schema(NEW)["properties"]["spec"]["required"] = json!(["owner"]);
    crd
}

#[test]
fn a_result_is_an_error_only_if_the_api_server_refuses_it() {
    let widgets = Widgets::install_with(Plane::shared(), |crd| {
        let color = json!({"type": "string", "enum": ["red"]});
        owner_required(crd).field(NEW, "color", color).schema(NEW)["properties"]["status"]["required"] = json!(["a"]);
        crd
    });
    let complete = manifest(&widgets.group) + "  owner: me\n";
    for (before, broken) in [
        (manifest(&widgets.group), Some("spec.owner (required)")),
        (complete.replace("red", "blue"), Some("spec.color (enum")),
        (complete + "  note: null\nstatus: {}\n", None),
    ] {
        let (git, after) = (Scratch::new(), before.replace(OLD, NEW));
        let file = git.write("w.yaml", &before);
        let code = i32::from(broken.is_some());

        let output = widgets.plane.migrator("convert").arg(&file).run().exits(code);

        output.says(broken.unwrap_or("0 errors")).never_says("blue");
        assert_eq!(read(&git, "w.yaml"), if broken.is_some() { before } else { after.clone() });
        widgets.plane.kubectl("create --dry-run=server -f -").stdin(after).run().exits(code);
    }
}

#[test]
fn a_patch_need_not_have_a_required_field() {
    let git = Scratch::new();
    git.write("kustomization.yaml", "patches:\n- path: size.yaml\n");
    git.write("size.yaml", manifest("example.com"));

    offline(&git, owner_required(&mut Crd::widgets("example.com")), "size.yaml").success().says("Converted 1 object");
}

#[test]
fn a_variable_excuses_only_the_rules_on_its_own_value() {
    let (git, mut release) = (Scratch::new(), Crd::widgets("example.com"));
    let red = json!({"type": "string", "enum": ["red"]});
    let shades = json!({"type": "array", "items": {"type": "object", "additionalProperties": red}});
    release.store(NEW).field(NEW, "color", red).field(NEW, "shades", shades);
    let rule = json!([{"rule": "!has(self.note) || self.note == 'a'"}]);
    release.schema(NEW)["properties"]["spec"]["x-kubernetes-validations"] = rule;
    for (color, code, said) in [("blue", 1, "it breaks spec.color (enum"), ("${COLOR}", 0, "0 errors")] {
        let more = "  note: echo ${HOME}\n  shades: [{top: '${TOP}'}]\n";
        git.write("w.yaml", manifest("example.com").replace("red", color) + more);

        offline(&git, &release, "w.yaml").exits(code).says(said);
    }
}

#[test]
fn a_typed_list_applies_again_after_its_version_was_dropped() {
    let widgets = Widgets::install_with(Plane::shared(), |crd| crd.store(NEW).remove(OLD));
    let old = format!("apiVersion: {}/{OLD}", widgets.group);
    for before in [
        format!("{old}\nkind: WidgetList\nitems:\n- metadata: {{name: a}}\n"),
        format!(
            "{old}\nitems:\n- metadata: {{name: a}}\n- {{{old}, kind: Widget, metadata: {{name: b}}}}\nkind: WidgetList\n"
        ),
        format!("{old}\nkind: WidgetList\nitems:\n- {{{old}, kind: Widget, metadata: {{name: a}}}}\n"),
    ] {
        let git = Scratch::new();
        let file = git.write("list.yaml", &before);

        widgets.plane.migrator("convert").arg(&file).run().success();

        widgets.plane.kubectl("create --dry-run=server -f").arg(&file).run().success().says("/a created");
        assert_eq!(read(&git, "list.yaml"), before.replace(OLD, NEW));
    }
}
