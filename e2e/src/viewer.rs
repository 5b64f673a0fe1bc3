//! The read-only roles of `config/viewer`.

use std::fs;

use crate::{Kubeconfig, Plane, Value, items, tools, yaml_documents};

impl Plane {
    /// An account with the rules of `config/viewer/role.yaml`, for the custom objects of these groups.
    pub fn viewer(&self, groups: &[&str]) -> Kubeconfig {
        self.limited(&rules("role.yaml", groups).into())
    }

    /// The same, with those of `config/viewer/helm.yaml` too.
    pub fn helm_viewer(&self, groups: &[&str]) -> Kubeconfig {
        self.limited(&[rules("role.yaml", groups), rules("helm.yaml", groups)].concat().into())
    }
}

fn rules(file: &str, groups: &[&str]) -> Vec<Value> {
    let role = fs::read_to_string(tools::repository().join("config/viewer").join(file)).unwrap();
    items(&yaml_documents(&role.replace("example.com", &groups.join(", ")))[0]["rules"]).to_vec()
}
