//! With a conversion webhook.

use e2e::*;

use crate::{manifest, offline, read};

const GROUP: &str = "example.com";

/// `v1` calls the size `replicas`, and has a default of its own.
fn renamed<'a>(crd: &'a mut Crd, webhook: &Webhook) -> &'a mut Crd {
    crd.store(NEW).without_field(NEW, "size").convert_with(webhook);
    crd.field(NEW, "replicas", json!({"type": "integer"}));
    crd.field(NEW, "paused", json!({"type": "boolean"}));
    crd.field(NEW, "mode", json!({"type": "string", "default": "auto"}))
}

fn rename(object: &mut Value, version: &str) {
    let (from, to) = if version == OLD { ("replicas", "size") } else { ("size", "replicas") };
    if let Some(value) = object["spec"].as_object_mut().and_then(|spec| spec.remove(from)) {
        object["spec"][to] = value;
    }
}

/// Answers with all that Go types add.
fn like_go(object: &mut Value, version: &str) -> Result<(), String> {
    rename(object, version);
    (object["metadata"]["creationTimestamp"], object["status"]) = (Value::Null, json!({}));
    if version == NEW {
        (object["spec"]["mode"], object["spec"]["paused"]) = ("auto".into(), false.into());
        object["spec"]["note"] = "the webhook's own default".into();
    }
    Ok(())
}

fn expected(group: &str) -> String {
    manifest(group).replace(OLD, NEW).replace("size", "replicas")
}

/// Converts the usual manifest through this webhook, and gives what the file then holds.
fn through(webhook: &Webhook) -> (Output, String) {
    let git = Scratch::new();
    git.write("w.yaml", manifest(GROUP));
    let output = offline(&git, renamed(&mut Crd::widgets(GROUP), webhook), "w.yaml");
    (output, read(&git, "w.yaml"))
}

#[test]
fn the_file_follows_a_rename_and_gains_nothing_and_the_cluster_stores_nothing() {
    let (webhook, git) = (Webhook::conversion(like_go), Scratch::new());
    let widgets = Widgets::install_with(Plane::shared(), |crd| renamed(crd, &webhook));
    let file = git.write("w.yaml", manifest(&widgets.group));
    let proxy = Proxy::start(&widgets.plane);

    proxy.kubeconfig().migrator("convert").arg(&file).run().success().never_says("warning");

    assert_eq!(read(&git, "w.yaml"), expected(&widgets.group));
    assert_eq!(proxy.count(|request| request.method != "GET"), 0);
    widgets.plane.kubectl("apply -f").arg(&file).run().success();
    let stored = widgets.api().get(&widgets.path_of(NEW, "default", "a")).ok();
    assert_eq!(stored["spec"], json!({"replicas": 3, "color": "red", "mode": "auto"}));
}

/// With no pods there is nothing behind a Service, so the proxy in front of the API server answers for the webhook.
#[test]
fn a_service_is_reached_through_the_api_server() {
    let (webhook, git) = (Webhook::conversion(like_go), Scratch::new());
    let widgets = Widgets::install_with(Plane::shared(), |crd| {
        let service = json!({"namespace": "operators", "name": "widgets", "path": "/convert", "port": 9443});
        renamed(crd, &webhook).set("/spec/conversion/webhook", "clientConfig", json!({"service": service}))
    });
    let file = git.write("w.yaml", manifest(&widgets.group));
    let reads_crds = json!([{"apiGroups": ["apiextensions.k8s.io"], "resources": ["*"], "verbs": ["list"]}]);
    widgets.plane.limited(&reads_crds).migrator("convert").arg(&file).run().exits(3).says("services/proxy");
    widgets.plane.migrator("convert").arg(&file).run().exits(1).says("\"widgets\" not found");
    offline(&git, &widgets.crd(), "w.yaml").exits(1).says("without --crds");

    let (proxy, behind) = (Proxy::start(&widgets.plane), Api::new(webhook.url().trim_end_matches('/'), "none"));
    proxy.intercept(move |request| match request.path() {
        "/api/v1/namespaces/operators/services/https%3Awidgets%3A9443/proxy/convert" => {
            Action::Reply(behind.post("/", &request.json()))
        }
        _ => Action::Forward,
    });
    proxy.kubeconfig().migrator("convert").arg(&file).run().success();

    assert_eq!(read(&git, "w.yaml"), expected(&widgets.group));
}

#[test]
fn a_webhook_that_drops_a_value_is_refused_even_if_an_equal_one_remains() {
    let webhook = Webhook::conversion(|object, version| {
        object["spec"].as_object_mut().unwrap().remove("size");
        object["spec"]["replicas"] = if version == NEW { 3.into() } else { Value::Null };
        Ok(())
    });

    let (output, after) = through(&webhook);

    output.exits(1).says("w.yaml, line 2: Widget a would lose spec.size (line 7)");
    assert_eq!(after, manifest(GROUP));
}

#[test]
fn a_webhook_that_converts_one_way_only_is_enough_where_each_value_shows() {
    let webhook = Webhook::conversion(|object, version| match version {
        NEW => like_go(object, version),
        _ => Err("no way back".to_owned()),
    });

    let (output, after) = through(&webhook);

    output.success();
    assert_eq!(after, expected(GROUP));
}

#[test]
fn a_value_that_a_webhook_keeps_in_an_annotation_stays_in_the_file() {
    let webhook = Webhook::conversion(|object, version| {
        if version == OLD {
            object["spec"]["color"] = object["metadata"]["annotations"]["color"].clone();
        } else if let Some(color) = object["spec"].as_object_mut().unwrap().remove("color") {
            object["metadata"]["annotations"] = json!({"color": color});
        }
        like_go(object, version)
    });

    let (output, after) = through(&webhook);

    output.success();
    let annotated = expected(GROUP).replace("'a'", "'a', annotations: {color: \"red\"}");
    assert_eq!(after, annotated.replace("  color: \"red\"\n", ""));
}

#[test]
fn a_webhook_that_fails_is_down_or_is_not_trusted_changes_nothing() {
    let webhook = Webhook::conversion(|object, _| Err(format!("{} is no colour", object["spec"]["color"])));
    let (refused, after) = through(&webhook);
    refused.exits(1).says("\"<value>\" is no colour");
    assert_eq!(after, manifest(GROUP));

    let (git, mut crd, calls) = (Scratch::new(), Crd::widgets(GROUP), webhook.calls());
    git.write("w.yaml", manifest(GROUP));
    renamed(&mut crd, &webhook).set("/spec/conversion/webhook/clientConfig", "caBundle", wrong_ca_bundle().into());
    offline(&git, &crd, "w.yaml").exits(1).says("certificate");
    assert_eq!(webhook.calls(), calls);

    webhook.stop();
    let (down, after) = through(&webhook);
    down.exits(1).says(&webhook.url());
    assert_eq!(after, manifest(GROUP));
}

#[test]
fn a_zero_or_a_directive_is_kept_and_a_null_that_cannot_follow_is_refused() {
    let webhook = Webhook::conversion(|object, version| {
        rename(object, version);
        object["spec"]
            .as_object_mut()
            .into_iter()
            .for_each(|spec| spec.retain(|key, value| *value != 0 && !key.starts_with('$')));
        Ok(())
    });
    let (git, mut crd) = (Scratch::new(), Crd::widgets(GROUP));
    renamed(&mut crd, &webhook);
    for (written, converted) in [("size: 0", "replicas: 0"), ("$patch: delete", "$patch: delete")] {
        git.write("w.yaml", manifest(GROUP).replace("size: 3", written));

        offline(&git, &crd, "w.yaml").success().never_says("loses");

        assert_eq!(read(&git, "w.yaml"), expected(GROUP).replace("replicas: 3", converted));
    }
    git.write("w.yaml", manifest(GROUP).replace("size: 3", "size: null"));
    offline(&git, &crd, "w.yaml").exits(1).says("would lose spec.size");
}
