//! What a migration costs the API server, counted in requests.

use e2e::*;

use crate::fixtures::*;

const OBJECTS: usize = 100;

/// The requests about these Widgets that it takes to migrate them through a webhook.
fn requests_through(webhook: &Webhook) -> usize {
    let specs = Vec::from_iter((0..OBJECTS).map(Widgets::spec));
    let widgets = upgraded(|crd| crd, &specs, |crd| crd.field(NEW, "paint", string()).convert_with(webhook));
    let proxy = Proxy::start(&widgets.plane);

    proxy.kubeconfig().migrator(&widgets.migrate_words("")).run().success();

    widgets.assert_migrated(OBJECTS);
    proxy.count(|request| request.path().starts_with("/apis/g") && request.path().contains("/widgets"))
}

#[test]
fn a_webhook_that_leaves_values_in_place_costs_no_dry_run() {
    let requests = requests_through(&converting(|_| {}));
    println!("{requests} requests");
    assert!(requests <= OBJECTS * 11 / 10, "{requests} requests");
}

#[test]
fn a_webhook_that_moves_values_costs_one() {
    let requests = requests_through(&Webhook::renaming("color", "paint"));
    println!("{requests} requests");
    assert!(requests <= OBJECTS * 21 / 10, "{requests} requests");
}

#[test]
fn the_crds_of_one_command_share_their_reads() {
    const CRDS: usize = 10;
    let (plane, group) = (Plane::shared(), format!("{}.example.com", unique("g")));
    let stale = |index: usize| {
        let (mut crd, plural) = (Crd::widgets(&group), format!("widget{index}s"));
        crd.set("/spec", "names", json!({"kind": format!("Widget{index}"), "plural": plural}));
        crd.set("/metadata", "name", json!(format!("{plural}.{group}")));
        let widgets = Widgets::install_crd(plane, crd);
        widgets.create(5);
        widgets.store(NEW);
        widgets
    };
    let (all, proxy) = (Vec::from_iter((0..CRDS).map(stale)), Proxy::start(plane));

    proxy.kubeconfig().migrator(&format!("migrate *.{group} {FAST}")).run().success();

    all.iter().for_each(|widgets| widgets.assert_migrated(5));
    let reads = |part: &str| proxy.count(|request| request.method == "GET" && request.path().ends_with(part));
    let [crds, discovery, rules] =
        [format!("s.{group}"), format!("/{group}/{NEW}"), "/mutatingwebhookconfigurations".into()]
            .map(|part| reads(&part));
    println!("{crds} CRD reads, {discovery} of discovery, {rules} of rules, {} in all", proxy.requests().len());
    // One sample of the servers is six requests. Unshared, each CRD would take two samples, a read and the rules.
    assert!(crds < CRDS / 2 && discovery <= 6 * CRDS / 2 && rules < CRDS / 2, "{crds}, {discovery}, {rules}");
}
