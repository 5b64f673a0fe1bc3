//! A controller that guards CRDs, with a webhook configuration of its own.

use std::sync::Mutex;

use crate::{
    Api, Cmd, Crd, FAST, Kubeconfig, Plane, Port, Process, Value, json, unique, wait_for, wait_until, yaml_documents,
};

const CONFIGS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const MIGRATIONS: &str = "/apis/storage-migrator.io/v1alpha1/storagemigrations";
const LABEL: &str = "guarded-by";

/// It sees only the CRDs that it was told to [`Guard::cover`], so tests can share a plane. A request that it fails to answer
/// is refused, so that no test passes for want of a guard.
pub struct Guard {
    pub process: Process,
    /// The name of its webhook configuration, and of the namespace of its Secrets.
    pub name: String,
    pub port: Port,
    api: Api,
    http: Api,
    _probes: Port,
}

impl Guard {
    pub fn start(plane: &Plane, flags: &str) -> Self {
        Self::start_with(plane, plane.kubeconfig(), 10, flags)
    }

    pub fn start_with(plane: &Plane, kubeconfig: &Kubeconfig, timeout_seconds: u32, flags: &str) -> Self {
        let (api, name, port, probes) = (plane.api().clone(), unique("guard"), Port::reserve(), Port::reserve());
        install_our_crd(&api);
        api.ensure_namespace(&name);
        let rule = json!({"apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["v1"],
            "resources": ["customresourcedefinitions"], "operations": ["UPDATE", "DELETE"]});
        let webhook = json!({"name": "guard.storage-migrator.io", "admissionReviewVersions": ["v1"], "rules": [rule],
            "sideEffects": "NoneOnDryRun", "timeoutSeconds": timeout_seconds, "objectSelector": {"matchLabels": {LABEL: name}},
            "clientConfig": {"url": format!("https://{}/validate", port.address())}});
        api.post(CONFIGS, &json!({"metadata": {"name": name}, "webhooks": [webhook]})).ok();

        let mode = if flags.contains("--guard ") { "" } else { "--guard deny" };
        let (listen, guard_listen) = (probes.address(), port.address());
        let words = format!(
            "controller {FAST} {mode} {flags} --listen {listen} --guard-listen {guard_listen} --guard-config {name} \
             --guard-namespace {name} --save-namespace {name}"
        );
        let (mut process, http) = (kubeconfig.migrator(&words).spawn(), Api::new(&format!("http://{listen}"), ""));
        wait_until("the guard to be ready", || {
            assert!(process.is_running(), "the controller ended");
            http.get("/readyz").is_ok()
        });
        Self { process, name, port, api, http, _probes: probes }
    }

    /// Puts an installed CRD under this guard.
    pub fn cover(&self, crd: &Crd) {
        let label = json!({"metadata": {"labels": {LABEL: self.name}}});
        wait_until("the label to be accepted", || self.api.merge_patch(&crd.path(), &label).is_ok());
        Self::wait_until_in_effect(&self.api, crd);
    }

    /// Waits until the API server asks some guard about this CRD, and gets an answer.
    pub fn wait_until_in_effect(api: &Api, crd: &Crd) {
        let live = api.get(&crd.path()).ok();
        let served = crate::items(&live["spec"]["versions"]).iter().position(|version| version["served"] == true);
        let unserve =
            json!([{"op": "replace", "path": format!("/spec/versions/{}/served", served.unwrap()), "value": false}]);
        wait_for("the guard to answer", || {
            let reply = api.json_patch(&format!("{}?dryRun=All", crd.path()), &unserve);
            reply.warnings().contains("stops serving").then_some(()).ok_or_else(|| reply.text())
        });
    }

    pub fn config_path(&self) -> String {
        format!("{CONFIGS}/{}", self.name)
    }

    /// How many requests have had this verdict.
    pub fn decisions(&self, verdict: &str) -> u64 {
        let series = format!("storage_migrator_guard_decisions_total{{verdict=\"{verdict}\"}} ");
        let page = self.http.get("/metrics").text();
        page.lines().find_map(|line| line.strip_prefix(&series)).expect("the series").parse().unwrap()
    }

    /// The Secrets that hold saved values.
    pub fn saved_values(&self) -> Vec<Value> {
        self.api
            .list(&format!("/api/v1/namespaces/{}/secrets?labelSelector=storage-migrator.io/saved-values", self.name))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.api.delete(&self.config_path());
    }
}

fn install_our_crd(api: &Api) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let is_served = || api.get(&format!("{MIGRATIONS}?resourceVersion=0")).is_ok();
    if !is_served() {
        Crd(yaml_documents(&Cmd::migrator("crd").run().success().stdout).remove(0)).apply(api).ok();
        wait_until("our kind to be served", is_served);
    }
}
