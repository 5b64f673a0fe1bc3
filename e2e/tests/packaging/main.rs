//! The ways to install: the chart, kustomize, the documented hook and recipes, and the release files.
//!
//! The ignored tests need `dist/` or a system package. `make test-dist` runs them.

mod account;
mod alerts;
mod bundle;
mod default;
mod dist;
mod guard;
mod hook;
mod kustomize;
mod lifecycle;
mod plugin;
mod recipes;
mod release;
mod values;
mod viewer;

use std::fs;

use e2e::*;

/// The text of a file in the repository.
fn read(path: &str) -> String {
    fs::read_to_string(tools::repository().join(path)).unwrap()
}

/// The YAML blocks of a Markdown page.
fn yaml_blocks(page: &str) -> Vec<String> {
    let page = read(page);
    let starts = page.split("```yaml\n").skip(1);
    starts.map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

#[track_caller]
fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind}"))
}

/// `count` Widgets of `example.com`, the group that the docs use, stored at the old version.
fn example_widgets(plane: &Plane, count: usize) -> Widgets {
    let widgets = Widgets::install_crd(plane, Crd::widgets("example.com"));
    widgets.create(count);
    widgets.store(NEW);
    widgets
}

/// Dates a CRD's last change long ago, so that a pod with its default arguments has nothing to wait out.
fn backdate(api: &Api, crd: &Crd) {
    let mut owners = api.get(&crd.path()).ok()["metadata"]["managedFields"].take();
    for owner in owners.as_array_mut().unwrap() {
        owner["time"] = "2020-01-01T00:00:00Z".into();
    }
    // The server ignores a write that changes nothing but these times.
    let metadata = json!({"managedFields": owners, "annotations": {"backdated": unique("")}});
    assert_contains(&api.merge_patch(&crd.path(), &json!({"metadata": metadata})).ok().to_string(), "2020-01-01");
}
