//! `convert`, on files that the real kubectl then applies.

mod files;
mod rules;
mod size;
mod tooling;
mod webhook;

use std::fs;

use e2e::*;

/// A Widget at `v1alpha1`, as a person keeps it in Git.
fn manifest(group: &str) -> String {
    format!(
        "\
# Owned by the platform team.
apiVersion: {group}/v1alpha1  # keep in step
kind: Widget
metadata: {{name: 'a'}}
spec:
  # How many.
  size: 3
  color: \"red\"
"
    )
}

fn read(folder: &Scratch, name: &str) -> String {
    fs::read_to_string(folder.join(name)).unwrap()
}

/// Runs `convert` in the folder with no kubeconfig, by this CRD.
fn offline(folder: &Scratch, crd: &Crd, words: &str) -> Output {
    Cmd::migrator("convert --crds -").words(words).stdin(crd.0.to_string()).current_dir(folder.path()).run()
}
