//! `--repair-references`, judged by the real Helm. The garbage collector has its say in `journey`.

use e2e::*;

use crate::fixture::*;

const REPAIR: &str = "--repair-references";

fn chart(widgets: &Widgets, version: &str, size: usize) -> Release {
    Release::new(&widgets.plane, yaml([&widgets.object(version, 0, json!({"size": size}))]))
}

#[test]
fn a_repaired_helm_release_upgrades_after_the_drop() {
    for (major, driver) in [(3, "configmap"), (4, "secret")] {
        let (widgets, name) = (current(Plane::shared(), 0), unique("shop"));
        let helm = |words: &str| widgets.plane.helm(major, &format!("{words} -n team-0")).env("HELM_DRIVER", driver);
        let upgrade = |version, size| {
            let chart = chart(&widgets, version, size);
            helm(&format!("upgrade --install {name}")).arg(chart.chart()).run()
        };
        upgrade(OLD, 1).success();
        upgrade(OLD, 2).success();
        let uid = widgets.get(NEW, 0)["metadata"]["uid"].take();
        // It is unserved already, and that changes nothing.
        widgets.edit(|crd| crd.unserve(OLD));
        let (release, files) = (Release::without(&widgets, OLD), Scratch::new());

        let shown = release.prepare(&format!("{REPAIR} --dry-run")).exits(0).has(
            "warning",
            "HelmReleaseStale",
            &[&name, "team-0", REPAIR],
        );
        let taken = release
            .prepare(&format!("{REPAIR} --backup {}", files.join("backup").display()))
            .passes()
            .lacks("HelmReleaseStale");

        assert_eq!(shown.steps(), taken.steps());
        assert_contains(
            &std::fs::read_to_string(files.join("backup")).unwrap(),
            &format!("sh.helm.release.v1.{name}.v2"),
        );
        release.install().success();
        upgrade(NEW, 3).success();
        let stored = widgets.record(0).json();
        assert_eq!((&stored["spec"]["size"], &stored["metadata"]["uid"]), (&json!(3), &uid));
        helm(&format!("rollback {name} 2")).run().success();
        helm(&format!("rollback {name} 1")).run().exits(1).says("no matches for kind");
    }
}

#[test]
fn a_pending_helm_release_is_left_alone() {
    let (widgets, name) = (current(Plane::shared(), 0), unique("pending"));
    let upgrade = format!("upgrade --install --namespace team-0 {name}");
    chart(&widgets, OLD, 1).helm(3, &upgrade).success();
    let next = chart(&widgets, OLD, 2);
    assert!(kill_after(&widgets.plane, 1, |through| through.helm(3, &upgrade).arg(next.chart())));
    let records = || widgets.plane.etcd().records(&format!("/registry/secrets/team-0/sh.helm.release.v1.{name}."));
    let before = records();

    Release::without(&widgets, OLD).prepare(REPAIR).passes().has("warning", "HelmReleaseStale", &["pending"]);

    assert_eq!((records(), before.len()), (before, 2));
}

#[test]
fn a_child_keeps_all_but_its_reference_even_if_the_repair_is_killed() {
    let widgets = current(Plane::shared(), 1);
    let (name, uid) = (unique("child"), widgets.get(NEW, 0)["metadata"]["uid"].take());
    let path = format!("/api/v1/namespaces/team-0/configmaps/{name}");
    let owner = json!({"apiVersion": format!("{}/{OLD}", widgets.group), "kind": "Widget", "name": "w0", "uid": uid});
    let metadata = json!({"name": name, "ownerReferences": [owner]});
    let mut expected = widgets
        .api()
        .apply(
            &path,
            OWNER,
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}}),
        )
        .ok();
    let release = Release::without(&widgets, OLD);
    let prepare = |through: &Kubeconfig| through.migrator(&format!("prepare {FAST} {REPAIR} -f")).arg(&release.path);
    assert!(kill_after(&widgets.plane, 1, prepare));

    release.prepare(REPAIR).passes().lacks("StaleOwnerReferences");

    let repaired = widgets.api().get(&path).ok();
    expected["metadata"]["ownerReferences"][0]["apiVersion"] = format!("{}/{NEW}", widgets.group).into();
    expected["metadata"]["resourceVersion"] = repaired["metadata"]["resourceVersion"].clone();
    assert_eq!(repaired, expected);
}

#[test]
fn a_release_that_the_drop_has_broken_is_found_afterwards_and_can_be_uninstalled() {
    let (widgets, name) = (current(Plane::shared(), 0), unique("shop"));
    let mut hook = widgets.object(OLD, 3, json!({"size": 1}));
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-delete"});
    let upgrade = |size: Value| {
        let chart = Release::new(&widgets.plane, yaml([&widgets.object(OLD, 0, json!({"size": size})), &hook]));
        chart.helm(3, &format!("upgrade --install --namespace team-0 {name}"))
    };
    upgrade(json!(1)).success();
    upgrade(json!("refused, so that this revision fails")).exits(1);
    let release = Release::without(&widgets, OLD);
    release.install().success();

    release.check("--installed").has("warning", "HelmReleaseStale", &[&name, REPAIR]);
    release.prepare(REPAIR).passes().lacks("HelmReleaseStale");

    widgets.plane.helm(3, &format!("uninstall --namespace team-0 {name}")).run().success();
    let left: Vec<_> = widgets.records().iter().map(|record| record.json()["metadata"]["name"].take()).collect();
    assert_eq!(left, ["w3"], "only the hook's object stays");
}

#[test]
fn a_child_whose_storage_version_is_unserved_is_not_written() {
    let owners = current(Plane::shared(), 1);
    let children = Fixture::install_with(Plane::shared(), |crd| crd.store(NEW).without_field(OLD, "color"));
    children.create(1);
    let uid = owners.get(NEW, 0)["metadata"]["uid"].take();
    let owner = json!({"apiVersion": format!("{}/{OLD}", owners.group), "kind": "Widget", "name": "w0", "uid": uid});
    children.api().merge_patch(&children.path(NEW, 0), &json!({"metadata": {"ownerReferences": [owner]}})).ok();
    children.edit(|crd| crd.unserve(NEW));
    let before = children.records();

    Release::without(&owners, OLD).prepare(REPAIR).exits(1).says("Set served: true on v1");

    assert_eq!(children.records(), before);
}

#[test]
fn a_controller_revision_is_repointed_however_its_data_is_spelled() {
    let (widgets, name) = (current(Plane::shared(), 1), unique("revision"));
    let revisions = "/apis/apps/v1/namespaces/team-0/controllerrevisions";
    let metadata = json!({"name": name, "ownerReferences": [old_reference(&widgets)]});
    let body = format!(r#"{{"metadata": {metadata}, "revision": 1, "data": {{"z": "a && b", "a": 1.0}}}}"#);
    let mut expected =
        widgets.api().send("POST", revisions, &[("Content-Type", "application/json")], body.as_bytes()).ok();
    let release = Release::without(&widgets, OLD);

    paste(&release.kubeconfig, release.check("").fix("StaleOwnerReferences")).success();

    let repaired = widgets.api().get(&format!("{revisions}/{name}")).ok();
    expected["metadata"]["ownerReferences"][0]["apiVersion"] = format!("{}/{NEW}", widgets.group).into();
    expected["metadata"]["resourceVersion"] = repaired["metadata"]["resourceVersion"].clone();
    assert_eq!(repaired, expected);
}

/// Makes the first of `children` a child of the first of `owners`.
fn adopt(owners: &Widgets, children: &Widgets, version: &str) {
    let mut child = children.object(version, 0, Widgets::spec(0));
    child["metadata"]["ownerReferences"] = json!([old_reference(owners)]);
    children.api().apply(&children.path(version, 0), OWNER, &child).ok();
}

#[test]
fn a_child_whose_field_owners_name_a_version_that_is_gone_keeps_them() {
    let (owners, children) = (current(Plane::shared(), 1), current(Plane::shared(), 0));
    adopt(&owners, &children, OLD);
    children.remove(OLD);
    let mut expected = children.record(0).json()["metadata"]["managedFields"].take();
    let release = Release::without(&owners, OLD);

    paste(&release.kubeconfig, release.check("").fix("StaleOwnerReferences")).success();

    release.check("").lacks("StaleOwnerReferences");
    expected[0]["apiVersion"] = format!("{}/{NEW}", children.group).into();
    assert_eq!(children.record(0).json()["metadata"]["managedFields"], expected);
}

#[test]
fn a_repair_that_fails_suggests_what_helps_and_not_itself() {
    let (owners, children) = (current(Plane::shared(), 1), Fixture::install(Plane::shared()));
    adopt(&owners, &children, OLD);
    children.store(NEW);
    let release = Release::without(&owners, OLD);

    let stopped = release.migrator(&format!("prepare {FAST} {REPAIR}")).run().exits(1).never_says(REPAIR);

    paste(&release.kubeconfig, stopped.stdout.split('`').nth(1).expect("a command")).success();
    release.prepare(REPAIR).passes().lacks("StaleOwnerReferences");
}

/// An application's Helm release, applied client-side.
struct Shop<'a> {
    widgets: &'a Widgets,
    major: u8,
    name: String,
}

impl<'a> Shop<'a> {
    fn install(widgets: &'a Widgets, major: u8, objects: &[Value]) -> Self {
        let shop = Self { widgets, major, name: unique("shop") };
        shop.upgrade(objects).success();
        shop
    }

    fn helm(&self, verb: &str) -> Cmd {
        let method = if self.major == 4 && verb != "uninstall" { "--server-side=false" } else { "" };
        self.widgets.plane.helm(self.major, &format!("{verb} -n team-0 {method} {}", self.name))
    }

    fn upgrade(&self, objects: &[Value]) -> Output {
        let chart = Release::new(&self.widgets.plane, yaml(objects));
        self.helm("upgrade --install").arg(chart.chart()).run()
    }

    fn manifest(&self) -> String {
        self.widgets.plane.helm(self.major, &format!("get manifest -n team-0 {}", self.name)).run().success().stdout
    }

    /// What etcd holds of its revisions.
    fn records(&self) -> Vec<Record> {
        self.widgets.plane.etcd().records(&format!("/registry/secrets/team-0/sh.helm.release.v1.{}.", self.name))
    }

    /// Asserts that the repair and its dry run both refuse with these words, and write nothing.
    #[track_caller]
    fn assert_refused(&self, prepare: impl Fn(&str) -> Findings, words: &[&str]) {
        let before = self.records();
        for flags in [format!("{REPAIR} --dry-run"), REPAIR.to_owned()] {
            let output = prepare(&flags).exits(1).output.never_says(&SIZE.to_string());
            let output = output.says(&format!("the Helm release team-0/{} was left as it is", self.name));
            let output = output.says("Upgrade the release to a chart that uses");
            words.iter().fold(output, |output, word| output.says(word));
        }
        assert_eq!(self.records(), before);
    }

    /// Asserts that the repair changes the version in the manifest, and nothing else.
    #[track_caller]
    fn assert_only_repointed(&self, prepare: impl Fn(&str) -> Findings) {
        let before = self.manifest();
        prepare(&format!("{REPAIR} --dry-run")).exits(0);
        prepare(REPAIR).passes().lacks("HelmReleaseStale");
        assert_eq!(self.manifest(), before.replace(OLD, NEW));
    }
}

/// A value that no message may hold.
const SIZE: u64 = 7_654_321;

fn sized(widgets: &Widgets) -> Value {
    widgets.object(OLD, 0, json!({"size": SIZE}))
}

fn uninstall_hook(widgets: &Widgets, spec: Value) -> Value {
    let mut hook = widgets.object(OLD, 3, spec);
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-delete"});
    hook
}

fn converted_by(webhook: &Webhook) -> Fixture {
    Fixture::install_with(troubled_plane(), |crd| crd.store(NEW).convert_with(webhook))
}

fn renamed_by(webhook: &Webhook) -> Fixture {
    Fixture::install_with(troubled_plane(), |crd| {
        crd.store(NEW)
            .without_field(NEW, "size")
            .field(NEW, "replicas", json!({"type": "integer"}))
            .convert_with(webhook)
    })
}

/// A webhook by which `size` keeps its name, and is `factor` times as large at the new version.
fn scaling(factor: u64) -> Webhook {
    Webhook::conversion(move |object, version| {
        if let Some(size) = object["spec"]["size"].as_u64() {
            object["spec"]["size"] = (if version == NEW { size * factor } else { size / factor }).into();
        }
        Ok(())
    })
}

/// Runs `prepare` through a proxy that shows it the CRD's webhook as a Service that it may not call.
fn prepare_out_of_reach(widgets: &Widgets, flags: &str) -> Findings {
    let (proxy, mut crd, path) = (Proxy::start(&widgets.plane), widgets.live_crd(), widgets.crd().path());
    crd["spec"]["conversion"]["webhook"]["clientConfig"] = json!({"service": {"namespace": "a", "name": "b"}});
    proxy.intercept(move |request| {
        if request.path().starts_with("/api/v1/namespaces/a/services/") {
            Action::Reply(Reply::status(403, "Forbidden", "no right to services/proxy"))
        } else if request.method == "GET" && request.path() == path {
            Action::Reply(Reply::new(200, "application/json", crd.to_string()))
        } else {
            Action::Forward
        }
    });
    Findings::of(
        proxy.kubeconfig().migrator(&format!("prepare {} --retire {OLD} -o json {FAST} {flags}", widgets.name)),
    )
}

#[test]
fn a_rollback_to_a_repaired_revision_keeps_a_renamed_value() {
    for major in [3, 4] {
        let webhook = Webhook::renaming("size", "replicas");
        let widgets = renamed_by(&webhook);
        let objects = |version, field: &str, count: u64| {
            let [alone, listed] = [0, 6].map(|index| widgets.object(version, index, json!({field: count})));
            vec![alone, json!({"apiVersion": "v1", "kind": "List", "items": [listed]})]
        };
        let hook = uninstall_hook(&widgets, json!({"size": 9}));
        let shop = Shop::install(&widgets, major, &[objects(OLD, "size", 3), vec![hook]].concat());
        let release = Release::without(&widgets, OLD);

        release.prepare(&format!("{REPAIR} --dry-run")).exits(0);
        release.prepare(REPAIR).passes().lacks("HelmReleaseStale");
        release.install().success();
        shop.upgrade(&objects(NEW, "replicas", 5)).success();
        shop.helm("rollback").arg("1").run().success();

        for index in [0, 6] {
            assert_eq!(widgets.record(index).json()["spec"], json!({"replicas": 3}), "Helm {major}");
        }
        shop.helm("uninstall").run().success();
        assert_eq!(widgets.record(3).json()["spec"], json!({"replicas": 9}), "the hook's object");
    }
}

#[test]
fn a_renamed_value_is_refused_once_the_old_version_is_gone() {
    let webhook = Webhook::renaming("size", "replicas");
    let widgets = renamed_by(&webhook);
    let shop = Shop::install(&widgets, 3, &[sized(&widgets)]);
    let release = Release::without(&widgets, OLD);
    release.prepare("").passes();
    release.install().success();

    shop.assert_refused(|flags| release.prepare(flags), &["Widget w0", "spec.size"]);
}

#[test]
fn after_the_drop_a_converted_value_is_told_from_an_edited_one() {
    for factor in [1, 1000] {
        let webhook = scaling(factor);
        let widgets = converted_by(&webhook);
        let shop = Shop::install(&widgets, 4, &[widgets.object(OLD, 0, json!({"size": SIZE, "color": "red"}))]);
        widgets.api().merge_patch(&widgets.path(NEW, 0), &json!({"spec": {"color": "blue"}})).ok();
        let release = Release::without(&widgets, OLD);
        release.prepare("").passes();
        release.install().success();

        match factor {
            1 => shop.assert_only_repointed(|flags| release.prepare(flags)),
            _ => shop.assert_refused(|flags| release.prepare(flags), &["Widget w0", "changes spec.size."]),
        }
    }
}

#[test]
fn objects_that_stay_the_same_are_repointed_where_only_the_api_server_reaches_the_webhook() {
    let webhook = scaling(1);
    let widgets = converted_by(&webhook);
    let shop = Shop::install(&widgets, 3, &[sized(&widgets), uninstall_hook(&widgets, json!({"size": 1}))]);

    shop.assert_only_repointed(|flags| prepare_out_of_reach(&widgets, flags));
}

#[test]
fn a_changed_value_is_refused_where_only_the_api_server_reaches_the_webhook() {
    let webhook = scaling(1000);
    let widgets = converted_by(&webhook);
    let shop = Shop::install(&widgets, 3, &[sized(&widgets)]);

    shop.assert_refused(|flags| prepare_out_of_reach(&widgets, flags), &["Widget w0", "spec.size", "Service a/b"]);
}

#[test]
fn a_release_is_left_alone_while_the_webhook_is_down() {
    let webhook = scaling(1000);
    let widgets = converted_by(&webhook);
    let shop = Shop::install(&widgets, 3, &[sized(&widgets)]);
    let release = Release::without(&widgets, OLD);
    release.prepare("").passes();
    webhook.stop();

    shop.assert_refused(|flags| release.prepare(flags), &["Widget w0", "spec.size", "conversion webhook"]);
}

#[test]
fn an_old_default_that_the_webhook_carries_over_is_not_dropped_from_a_release() {
    let webhook = Webhook::renaming("size", "replicas");
    let widgets = Fixture::install_with(troubled_plane(), |crd| {
        crd.store(NEW).field(OLD, "size", json!({"type": "integer", "default": SIZE})).without_field(NEW, "size");
        crd.field(NEW, "replicas", json!({"type": "integer"})).convert_with(&webhook)
    });
    let shop = Shop::install(&widgets, 3, &[widgets.object(OLD, 0, json!({"color": "red"}))]);
    let release = Release::without(&widgets, OLD);

    shop.assert_refused(|flags| release.prepare(flags), &["Widget w0", "spec.replicas, whose default differs"]);
}

#[test]
fn one_hook_that_cannot_move_keeps_the_release_as_it_is_for_every_crd() {
    let fine = current(Plane::shared(), 0);
    let narrowed = Fixture::install_with(Plane::shared(), |crd| crd.store(NEW).without_field(NEW, "size"));
    let shop = Shop::install(&fine, 4, &[sized(&fine), uninstall_hook(&narrowed, json!({"size": SIZE}))]);
    let release = Release::new(&fine.plane, yaml([&fine.crd().remove(OLD).0, &narrowed.crd().remove(OLD).0]));

    shop.assert_refused(|flags| release.prepare(flags), &["Widget w3", "would lose spec.size"]);
}

#[test]
fn a_revision_is_put_back_if_the_next_cannot_be_written() {
    let widgets = current(Plane::shared(), 0);
    let shop = Shop::install(&widgets, 3, &[sized(&widgets)]);
    shop.upgrade(&[widgets.object(OLD, 0, json!({"size": "refused"}))]).exits(1);
    let (proxy, failed) = (Proxy::start(&widgets.plane), format!("{}.v2", shop.name));
    proxy.intercept(move |request| {
        let is_refused = request.is_write() && request.path().ends_with(&failed);
        if is_refused { Action::Reply(Reply::status(400, "BadRequest", "not this one")) } else { Action::Forward }
    });
    let first = || widgets.api().get(&format!("/api/v1/namespaces/team-0/secrets/sh.helm.release.v1.{}.v1", shop.name));
    let (before, release) = (first().ok()["data"].take(), Release::without(&widgets, OLD));

    proxy.kubeconfig().migrator(&format!("prepare {FAST} {REPAIR} -f")).arg(&release.path).run().exits(1);

    assert!(first().ok()["data"] == before, "the deployed revision was changed");
}

#[test]
fn a_dry_run_judges_by_the_version_that_the_plan_adds() {
    let widgets = Fixture::install(Plane::shared());
    let shop = Shop::install(&widgets, 3, &[sized(&widgets), uninstall_hook(&widgets, json!({"note": "bye"}))]);
    let narrower = Release::of(&widgets, |crd| crd.store(NEW).without_field(NEW, "note").remove(OLD));
    let alike = Release::of(&widgets, |crd| crd.store(NEW).remove(OLD));

    shop.assert_refused(|flags| narrower.prepare(&format!("{ALLOW} {flags}")), &["Widget w3", "spec.note"]);
    shop.assert_only_repointed(|flags| alike.prepare(&format!("{ALLOW} {flags}")));
}
