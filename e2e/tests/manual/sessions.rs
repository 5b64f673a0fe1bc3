//! The `console` blocks of a page, typed in order.

use std::collections::BTreeMap;

use e2e::*;

use crate::page::Page;
use crate::terminal::{Terminal, start_plane};

/// Release 2.0 is installed, and the manifests in Git are at v1 already.
const READY_TO_UPGRADE: &str = "
    bash start.sh
    storage-migrator convert cluster/
    kubectl apply --server-side -f cluster/";

#[track_caller]
fn assert_upgraded(plane: &Plane) {
    let crd = Crd::widgets("example.com");
    assert_eq!(plane.etcd().versions(&crd.etcd_prefix()), BTreeMap::from([(NEW.to_owned(), 2)]));
    assert_eq!(items(&plane.api().get(&crd.path()).ok()["spec"]["versions"]).len(), 1);
}

#[test]
fn the_readme_shows_a_real_session() {
    let plane = start_plane();
    let terminal = Terminal::new(Some(&plane));
    terminal.set_up(&format!("{READY_TO_UPGRADE}\nkubectl delete configmap --all\ncp releases/3.0.yaml release.yaml"));

    terminal.follow("README.md");

    assert_upgraded(&plane);
}

#[test]
fn the_tutorial_ends_with_the_version_dropped() {
    let plane = start_plane();

    Terminal::new(Some(&plane)).follow("docs/tutorial.md");

    assert_upgraded(&plane);
}

#[test]
fn the_page_on_upgrades_shows_real_plans() {
    let plane = start_plane();
    let terminal = Terminal::new(Some(&plane));
    terminal.set_up(&format!("{READY_TO_UPGRADE}\ncp releases/3.0.yaml release.yaml"));
    let mut fleet = plane.kubeconfig().document();
    let context = |name| json!({"name": name, "context": {"cluster": "e2e", "user": "e2e"}});
    fleet["contexts"] = json!([context("e2e"), context("staging"), context("production")]);
    std::fs::write(plane.kubeconfig().path(), fleet.to_string()).unwrap();

    terminal.follow("docs/upgrades.md");
}

#[test]
fn the_workflows_for_ci_need_no_right_to_write() {
    let plane = start_plane();
    let mut terminal = Terminal::new(Some(&plane));
    terminal
        .set_up(&format!("{READY_TO_UPGRADE}\nmkdir base\ncp -R cluster base\ncp releases/3.0.yaml cluster/crds.yaml"));
    let viewer = viewer(&plane, &terminal);

    let page = Page::read("docs/ci.md");
    page.assert_is(&page.with_blocks("console", |heading, block| {
        terminal.kubeconfig = heading.contains("read-only").then(|| viewer.clone());
        terminal.replay(block)
    }));
}

/// The account `ci/checker`, with both roles of `config/viewer`.
fn viewer(plane: &Plane, terminal: &Terminal) -> Kubeconfig {
    for role in ["role.yaml", "helm.yaml"] {
        plane.kubectl("apply -f").arg(tools::repository().join("config/viewer").join(role)).run().success();
    }
    terminal.set_up(
        "kubectl create namespace ci
        kubectl create serviceaccount checker --namespace ci
        for role in storage-migrator-viewer storage-migrator-viewer-helm; do
            kubectl create clusterrolebinding $role --clusterrole $role --serviceaccount ci:checker
        done",
    );
    let token = plane.api().service_account_token("ci", "checker");
    wait_until("the roles to be in effect", || plane.api().with_token(&token).get("/api/v1/secrets").is_ok());
    plane.kubeconfig().with_token(&token)
}
