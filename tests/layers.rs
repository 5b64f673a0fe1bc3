//! Keeps the layout that docs/contributing.md describes. Test code may import anything.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use walkdir::WalkDir;

/// From the top down.
const LAYERS: &str = "cli render controller guard repair convert survey check migrate release cluster model api";
const PURE_LAYERS: [&str; 4] = ["render", "check", "model", "api"];

/// Each module's path, with its code less comments and tests.
fn modules() -> Vec<(Vec<String>, String)> {
    let not_code = Regex::new(r"//.*|(?s)#\[cfg\(test\)\]\n(pub )?mod tests \{.*").unwrap();
    let files = WalkDir::new("src").min_depth(2).into_iter().map(|entry| entry.unwrap().into_path());
    let mut modules = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let steps = file.with_extension("");
        let path: Vec<_> =
            steps.iter().skip(1).filter(|step| *step != "mod").map(|step| step.to_str().unwrap().to_owned()).collect();
        if !path.iter().any(|step| ["tests", "testing", "properties"].contains(&step.as_str())) {
            modules.push((path, not_code.replace_all(&std::fs::read_to_string(file).unwrap(), "").into_owned()));
        }
    }
    assert!(modules.len() > 100, "the source was not found");
    modules
}

/// The paths from the crate's root that a module names.
fn imports(module: &[String], code: &str) -> Vec<Vec<String>> {
    let pattern = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let mut paths = Vec::new();
    for found in pattern.captures_iter(code) {
        let root = if &found[1] == "super" { &module[..module.len() - 1] } else { &[] };
        for last in found.get(3).map_or("", |list| list.as_str()).split(',') {
            let steps = found[2].split("::").chain([last.trim()]).filter(|step| !step.is_empty());
            paths.push(root.iter().cloned().chain(steps.map(str::to_owned)).collect());
        }
    }
    paths.retain(|path: &Vec<String>| !path.is_empty());
    paths
}

#[test]
fn imports_point_down() {
    let rank = |layer: &str| LAYERS.split(' ').position(|known| known == layer).expect("a known layer");
    for (module, code) in modules() {
        for import in imports(&module, &code) {
            assert!(rank(&import[0]) >= rank(&module[0]), "{module:?} imports {import:?}");
        }
    }
}

#[test]
fn the_pure_layers_do_no_io() {
    let io = Regex::new(r"\basync\b|tokio|std::(fs|io|process|env)|::now\(|crate::(cluster|migrate)\b").unwrap();
    for (module, code) in modules().iter().filter(|(module, _)| PURE_LAYERS.contains(&module[0].as_str())) {
        assert_eq!(io.find(code).map(|found| found.as_str()), None, "in {module:?}");
    }
}

/// Among the files and folders of one folder. A file and its own submodules count as one.
#[test]
fn the_pure_layers_have_no_circle_of_imports() {
    let mut edges: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (module, code) in modules().iter().filter(|(module, _)| PURE_LAYERS.contains(&module[0].as_str())) {
        for import in imports(module, code) {
            if let Some(fork) = module.iter().zip(&import).position(|(ours, theirs)| ours != theirs) {
                edges.entry(module[..=fork].join("::")).or_default().insert(import[..=fork].join("::"));
            }
        }
    }
    // What imports nothing that is left cannot be in a circle.
    while let Some(leaf) = edges.keys().find(|from| edges[*from].iter().all(|to| !edges.contains_key(to))).cloned() {
        edges.remove(&leaf);
    }
    assert!(edges.is_empty(), "these lead into a circle: {edges:#?}");
}
