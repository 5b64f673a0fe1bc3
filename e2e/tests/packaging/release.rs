//! The chart, rendered or installed by real Helm.

use std::path::PathBuf;

use e2e::*;

pub const OUR_CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/storagemigrations.storage-migrator.io";
pub const REQUESTS: &str = "/apis/storage-migrator.io/v1alpha1/storagemigrations";

pub fn chart() -> PathBuf {
    tools::repository().join("charts/storage-migrator")
}

pub fn template(major: u8, kubernetes: &str, values: &Value) -> Output {
    Cmd::new(tools::helm(major))
        .words("template sm --namespace ops --values - --kube-version")
        .arg(kubernetes)
        .arg(chart())
        .stdin(values.to_string())
        .run()
}

pub fn render(values: &Value) -> Vec<Value> {
    yaml_documents(&template(4, "1.34.0", values).success().stdout)
}

/// The release `sm` in the namespace `ops`, on a control plane of its own.
pub struct Release {
    pub plane: Plane,
    pub chart: PathBuf,
    major: u8,
}

impl Release {
    pub fn new(major: u8) -> Self {
        Self::on(Plane::options(), major)
    }

    pub fn on(options: PlaneOptions, major: u8) -> Self {
        // As on OpenShift, where an owner reference that blocks deletion needs a right of its own.
        let strict = "--enable-admission-plugins=OwnerReferencesPermissionEnforcement";
        Self { plane: options.flags(strict).start(), chart: chart(), major }
    }

    pub fn helm(&self, words: &str) -> Cmd {
        self.plane.helm(self.major, words).words("--namespace ops")
    }

    /// Installs or upgrades, with no wait before a migration.
    #[track_caller]
    pub fn deploy(&self, values: &Value) -> Output {
        let command = self.helm("upgrade sm --install --create-namespace --set soak=0s,settle=0s --values -");
        let output = command.arg(&self.chart).stdin(values.to_string()).run().success();
        wait_until("our CRD", || self.plane.api().get(REQUESTS).is_ok());
        output
    }

    /// Installs or upgrades an operator whose chart has this CRD among its templates, or none.
    pub fn upgrade_operator(&self, crd: Option<&Crd>) -> Output {
        let chart = Scratch::new();
        chart.write("Chart.yaml", "{apiVersion: v2, name: operator, version: 1.0.0}");
        chart.write("templates/settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
        crd.iter().for_each(|crd| drop(chart.write("templates/crd.yaml", crd.0.to_string())));
        self.helm("upgrade operator --install").arg(chart.path()).run()
    }

    pub fn pod(&self) -> Pod {
        let path = "/apis/apps/v1/namespaces/ops/deployments/sm-storage-migrator";
        Pod::of(&self.plane, &self.plane.api().get(path).ok())
    }

    pub fn request(&self, name: &str, spec: Value) {
        let request = json!({"apiVersion": "storage-migrator.io/v1alpha1", "kind": "StorageMigration",
            "metadata": {"name": name}, "spec": spec});
        self.plane.api().post(REQUESTS, &request).ok();
    }

    /// Waits until a request's Ready condition has this reason, and returns the request.
    #[track_caller]
    pub fn wait_for_reason(&self, name: &str, reason: &str) -> Value {
        wait_for(&format!("{name} to be {reason}"), || {
            let request = self.plane.api().get(&format!("{REQUESTS}/{name}")).json();
            let mut conditions = items(&request["status"]["conditions"]).iter();
            if conditions.any(|condition| condition["type"] == "Ready" && condition["reason"] == reason) {
                Ok(request)
            } else {
                Err(request["status"].to_string())
            }
        })
    }
}

/// A trim by this account, as a dry run.
pub fn try_trim(account: &Api, widgets: &Widgets) -> Reply {
    let path = format!("{}/status?dryRun=All", widgets.crd().path());
    account.merge_patch(&path, &json!({"status": {"storedVersions": [NEW]}}))
}

/// A change to a CRD's spec by this account, as a dry run.
pub fn try_spec_edit(account: &Api, widgets: &Widgets) -> Reply {
    let path = format!("{}?dryRun=All", widgets.crd().path());
    account.merge_patch(&path, &json!({"spec": {"names": {"shortNames": ["wd"]}}}))
}

/// Waits until the policy, which takes a moment to load, refuses a write with this message.
#[track_caller]
pub fn wait_for_refusal(message: &str, write: impl Fn() -> Reply) {
    wait_for(message, || {
        let reply = write();
        let refused = reply.code == 403 && reply.text().contains(message);
        refused.then_some(()).ok_or_else(|| reply.text())
    });
}
