//! The alert rules, the dashboard, and the metrics that they read.

use e2e::*;

use crate::release::{Release, render};
use crate::{find, read};

fn dashboard() -> Value {
    let objects = render(&json!({"grafanaDashboard": {"enabled": true}}));
    let holder = find(&objects, "ConfigMap");
    assert_eq!(holder["metadata"]["labels"]["grafana_dashboard"], "1");
    serde_json::from_str(text(&holder["data"]["storage-migrator.json"])).unwrap()
}

fn queries(dashboard: &Value) -> Vec<String> {
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    targets.map(|target| text(&target["expr"]).to_owned()).collect()
}

/// The metrics of a controller that has migrated one CRD, and is blocked on another that has lost a value.
fn live_page() -> String {
    let release = Release::new(4);
    let (good, bad) = (Widgets::stale(&release.plane, 2), Widgets::install(&release.plane));
    bad.create(2);
    bad.edit(|crd| crd.store(NEW).without_field(NEW, "color"));
    release.deploy(&json!({"apiGroups": [good.group, bad.group], "leaderElection": false}));
    let controller = release.pod().start();
    for sample in [
        "storage_migrator_trims_total 1",
        r#"storage_migrator_blocked_migrations{reason="DataLoss"} 1"#,
        &format!(r#"storage_migrator_resource_blocked{{reason="DataLoss",resource="{}"}} 1"#, bad.name),
        "storage_migrator_crds_needing_migration 1",
        "storage_migrator_leader 1",
    ] {
        controller.wait_for_metric(sample);
    }
    bad.set_status(OLD, 0, json!({"phase": "Pruned"}));
    controller.wait_for_metric(&format!(r#"storage_migrator_values_lost_total{{resource="{}"}} 1"#, bad.name));
    controller.metrics()
}

#[test]
fn every_metric_that_an_alert_or_the_dashboard_reads_exists() {
    let page = live_page();
    for source in [read("charts/storage-migrator/files/alerts.yaml"), queries(&dashboard()).join("\n")] {
        let words = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let metrics: Vec<_> = words.filter(|word| word.starts_with("storage_migrator_")).collect();
        assert!(!metrics.is_empty());
        for metric in metrics {
            assert_contains(&page, &format!("# TYPE {metric} "));
        }
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_live_page_is_well_formed() {
    Cmd::new("promtool").words("check metrics").stdin(live_page()).run().success();
}

#[test]
#[ignore = "needs promtool"]
fn the_rendered_rules_fire_when_they_should() {
    let objects = render(&json!({"prometheusRule": {"enabled": true, "docsUrl": "https://example.com/docs/"}}));
    let folder = Scratch::new();
    folder.write("rules.yaml", find(&objects, "PrometheusRule")["spec"].to_string());
    folder.write("cases.yaml", include_str!("alert_cases.yaml"));
    let promtool = |words| Cmd::new("promtool").words(words).current_dir(folder.path()).run();
    promtool("check rules rules.yaml").success().says("6 rules found");
    promtool("test rules cases.yaml").success();
}

#[test]
#[ignore = "needs promtool"]
fn the_dashboards_queries_are_valid() {
    let rule = |(index, query): (usize, &String)| json!({"record": format!("query{index}"), "expr": query.replace("$__rate_interval", "5m").replace("$__range", "1d")});
    let rules: Vec<_> = queries(&dashboard()).iter().enumerate().map(rule).collect();
    let folder = Scratch::new();
    let file = folder.write("rules.yaml", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    Cmd::new("promtool").words("check rules").arg(file).run().success().says("11 rules found");
}
