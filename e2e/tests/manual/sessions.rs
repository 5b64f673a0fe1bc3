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
    let (bare, plane) = (start_plane(), start_plane());
    let (before, terminal, git) = (Terminal::new(Some(&bare)), Terminal::new(Some(&plane)), Terminal::new(None));
    before.set_up("bash start.sh");
    git.set_up(&pull_request("3.0", "3.1"));
    let sandbox = Sandbox::install(&plane);

    let page = Page::read("README.md");
    page.assert_is(&page.with_blocks("console", |heading, block| match heading {
        "The problem" => before.replay(block),
        "Check a pull request" => git.replay(block),
        _ => terminal.replay(block),
    }));

    assert_upgraded(&plane);
    sandbox.controller.stop();
}

/// A Git repository whose folder `cluster/` has one release on `main`, and another in the working tree.
fn pull_request(from: &str, to: &str) -> String {
    format!(
        "mkdir -p cluster
        cp widgets.yaml cluster/
        storage-migrator convert cluster/ --crds releases/2.0.yaml
        cp releases/{from}.yaml cluster/crds.yaml
        git init --quiet --initial-branch main
        git add cluster
        git -c user.name=test -c user.email=test@example.com commit --quiet --message base
        cp releases/{to}.yaml cluster/crds.yaml"
    )
}

#[test]
fn get_started_ends_with_the_version_dropped() {
    let plane = start_plane();
    let sandbox = Sandbox::install(&plane);

    Terminal::new(Some(&plane)).follow("docs/start/get-started.md");

    assert_upgraded(&plane);
    sandbox.controller.stop();
}

#[test]
fn the_guide_to_upgrades_drops_the_version_and_plans_a_rollback() {
    let plane = start_plane();
    let terminal = Terminal::new(Some(&plane));
    terminal.set_up(&format!("{READY_TO_UPGRADE}\ncp releases/3.0.yaml release.yaml"));

    let page = Page::read("docs/guides/upgrade.md");
    page.assert_is(&page.with_blocks("console", |heading, block| {
        if heading == "Roll back" {
            assert_upgraded(&plane);
            terminal.set_up("kubectl apply --server-side -f releases/2.0.yaml");
        }
        terminal.replay(block)
    }));
}

#[test]
fn an_operators_author_needs_no_cluster() {
    Terminal::new(None).follow("docs/guides/operator-authors.md");
}

#[test]
fn the_workflows_for_ci_need_no_right_to_write() {
    let plane = start_plane();
    let mut terminal = Terminal::new(Some(&plane));
    terminal.set_up(&format!("{READY_TO_UPGRADE}\n{}", pull_request("2.0", "3.0")));
    let viewer = viewer(&plane, &terminal);

    let page = Page::read("docs/guides/gitops.md");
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
