//! The guard with the chart's own rights and webhook configuration, against real Helm upgrades of an operator.

use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use e2e::*;

use crate::find;
use crate::release::{OUR_CRD, Release, render, wait_for_refusal};

const CONFIG: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/sm-storage-migrator";
const SECRET: &str = "/api/v1/namespaces/ops/secrets/sm-storage-migrator-guard";

fn values(port: &Port, failure_policy: &str) -> Value {
    let url = format!("https://{}/validate", port.address());
    json!({"apiGroups": ["example.com"], "guard": {"url": url, "failurePolicy": failure_policy}})
}

/// Runs the command that a refusal ends with.
fn run_printed_command(plane: &Plane, refusal: &str) {
    let command = refusal.rsplit_once("run: kubectl ").expect("a command").1;
    plane.kubectl(command.split(['\n', '"']).next().unwrap()).run().success();
}

fn guarded_operator(major: u8) -> (Release, Replica, Widgets) {
    let (release, port, crd) = (Release::new(major), Port::reserve(), Crd::widgets("example.com"));
    release.deploy(&values(&port, "Ignore")).says("The guard refuses");
    let controller = release.pod().start_guarding_at(port);
    release.upgrade_operator(Some(&crd)).success();
    let widgets = Widgets::installed(&release.plane, crd);
    widgets.create(3);
    Guard::wait_until_in_effect(release.plane.api(), &widgets.crd());
    (release, controller, widgets)
}

fn helm_destroys_nothing_until_told_to(major: u8) {
    let (release, controller, widgets) = guarded_operator(major);
    let (plane, records) = (&release.plane, widgets.records());
    let narrower = widgets.crd().without_field(OLD, "color").clone();

    let refusal = release.upgrade_operator(Some(&narrower)).exits(1).says("3 objects would lose spec.color");
    assert_eq!((widgets.records(), &widgets.get(OLD, 0)["spec"]["color"]), (records.clone(), &json!("blue")));
    run_printed_command(plane, &refusal.stderr);
    release.upgrade_operator(Some(&narrower)).success().says("the values are saved");
    wait_until("the value to be pruned", || widgets.get(OLD, 0)["spec"]["color"].is_null());

    // Helm 3 only logs a delete that is refused, so the event has to tell what to do.
    release.upgrade_operator(None).exits(if major == 3 { 0 } else { 1 });
    assert_eq!(widgets.records(), records);
    controller.wait_for_metric(r#"storage_migrator_guard_decisions_total{verdict="denied"} 2"#);
    let note = wait_for("the event", || {
        let events = plane.api().list("/apis/events.k8s.io/v1/namespaces/default/events");
        events
            .iter()
            .map(|event| text(&event["note"]).to_owned())
            .find(|note| note.contains("to delete"))
            .ok_or_else(String::new)
    });
    assert_contains(&note, "3 objects (team-0/w0, team-1/w1, team-2/w2)");
    release.upgrade_operator(Some(&narrower)).success();
    run_printed_command(plane, &note);
    release.helm("uninstall operator").run().success();
    wait_until("the objects to go", || widgets.records().is_empty());
    controller.stop();
}

#[test]
fn helm_3_destroys_nothing_until_told_to() {
    helm_destroys_nothing_until_told_to(3);
}

#[test]
fn helm_4_destroys_nothing_until_told_to() {
    helm_destroys_nothing_until_told_to(4);
}

#[test]
fn it_outlives_its_own_upgrade_and_holds_nothing_up_once_it_is_down() {
    let (release, controller, widgets) = guarded_operator(4);
    let (api, account) = (release.plane.api(), release.pod().account());
    let certificate = || (api.get(CONFIG).ok()["webhooks"].take(), api.get(SECRET).ok()["data"].take());
    let before = certificate();
    release.helm("upgrade sm --reuse-values --set commonLabels.team=a").arg(&release.chart).run().success();
    assert_eq!(certificate(), before);

    if release.plane.minor_version() >= 30 {
        for (path, value) in [
            ("/webhooks/0/rules/0/resources/0", json!("secrets")),
            ("/webhooks/0/clientConfig/url", json!("https://127.0.0.1:1/validate")),
            ("/webhooks/0/failurePolicy", json!("Fail")),
            ("/webhooks/0/matchConditions", json!([{"name": "never", "expression": "false"}])),
            ("/metadata/labels/team", json!("b")),
        ] {
            let patch = json!([{"op": "add", "path": path, "value": value}]);
            wait_for_refusal("only the caBundle", || account.json_patch(&format!("{CONFIG}?dryRun=All"), &patch));
        }
    }
    assert_eq!(account.get("/api/v1/namespaces/ops/secrets/sh.helm.release.v1.sm.v1").code, 403);

    release.request("mine", json!({"resources": [widgets.name]}));
    api.delete(&format!("{OUR_CRD}?dryRun=All")).ok();
    controller.stop();
    api.delete(&widgets.crd().path()).ok();
}

/// Stands in for a Service: each connection goes to the backend of the moment.
fn service(port: &Port, backend: Arc<Mutex<String>>) -> Listener {
    Listener::start(port, move |mut client| {
        let Ok(mut server) = TcpStream::connect(backend.lock().unwrap().clone()) else { return };
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
        let _ = (io::copy(&mut client, &mut server), server.shutdown(Shutdown::Both));
    })
}

#[test]
fn a_rolling_restart_fails_no_request() {
    let (release, front) = (Release::new(3), Port::reserve());
    let widgets = Widgets::install_crd(&release.plane, Crd::widgets("example.com"));
    widgets.create(1);
    release.deploy(&values(&front, "Fail"));
    let start = || {
        let port = Port::reserve();
        (port.address(), release.pod().start_guarding_at(port))
    };
    let mut replicas = vec![start(), start()];
    let backend = Arc::new(Mutex::new(replicas[0].0.clone()));
    let _service = service(&front, backend.clone());
    Guard::wait_until_in_effect(release.plane.api(), &widgets.crd());
    let delete = || widgets.api().delete(&format!("{}?dryRun=All", widgets.crd().path())).text();

    for _ in 0..2 {
        let (_, mut stopping) = replicas.remove(0);
        stopping.process.sigterm();
        // A Service learns of it late.
        (0..20).for_each(|_| assert_contains(&delete(), "would delete its 1 object"));
        backend.lock().unwrap().clone_from(&replicas[0].0);
        replicas.push(start());
        while stopping.process.is_running() {
            assert_contains(&delete(), "would delete its 1 object");
            thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    drop(replicas);
    assert_contains(&delete(), "failed calling webhook");
    release.helm("upgrade sm --reuse-values --set commonLabels.team=a").arg(&release.chart).run().success();
}

#[test]
fn the_webhook_leads_to_the_containers_port_unless_it_is_off() {
    let objects = render(&json!({"guard": {"port": 10250}}));
    assert_eq!(objects, render(&json!({"guard": {"port": 10250}})));
    let target = &find(&objects, "ValidatingWebhookConfiguration")["webhooks"][0]["clientConfig"]["service"];
    let (service, deployment) = (find(&objects, "Service"), find(&objects, "Deployment"));
    let (port, container) = (&service["spec"]["ports"][1], &deployment["spec"]["template"]["spec"]["containers"][0]);
    assert_eq!((&target["name"], &target["port"]), (&service["metadata"]["name"], &port["port"]));
    assert_eq!(container["ports"][1], json!({"name": port["targetPort"], "containerPort": 10250}));
    assert!(items(&container["args"]).contains(&json!("--guard-listen=0.0.0.0:10250")));

    for off in [json!("off"), json!(false)] {
        assert!(!json!(render(&json!({"guard": {"mode": off}}))).to_string().contains("guard"));
    }
}
