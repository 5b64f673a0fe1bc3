//! docs/examples/hook.yaml, in an operator's chart.

use e2e::*;

use crate::release::{try_spec_edit, try_trim};
use crate::{backdate, read};

#[test]
fn the_hook_carries_an_upgrade_by_helm_3() {
    three_releases(3);
}

#[test]
fn the_hook_carries_an_upgrade_by_helm_4() {
    three_releases(4);
}

fn three_releases(major: u8) {
    let plane = Plane::shared();
    let foreign = Widgets::stale(plane, 0);
    let operator = Operator { major, namespace: unique("operator") };
    let mut one = Crd::widgets(&operator.group());
    one.field(OLD, "note", json!({"type": "string", "default": "from-the-old-version"}));
    let two = one.clone().store(NEW).without_field(NEW, "note").clone();
    let three = two.clone().remove(OLD).clone();
    let in_etcd = || Vec::from_iter(plane.etcd().versions(&one.etcd_prefix()));
    let widget = |version: &str, name: &str| {
        let path = format!("/apis/{}/{version}/namespaces/default/widgets/{name}", one.group());
        let object = json!({"apiVersion": format!("{}/{version}", one.group()), "kind": "Widget",
            "metadata": {"name": name}, "spec": {"size": 1}});
        plane.api().apply(&path, OWNER, &object).ok();
    };

    // A first install, with no CRD yet.
    let (job, helm) = operator.deploy_with_hook(&one, |pod| {
        pod.assert_restricted();
        let account = pod.account();
        assert_eq!(account.get("/api/v1/secrets").code, 403);
        assert_eq!(try_trim(&account, &foreign).code, 403);
        assert_eq!(try_spec_edit(&account, &foreign).code, 403);
    });
    job.success();
    helm.success();
    one.wait_until_in_effect(plane.api());
    widget(OLD, "a");
    widget(OLD, "b");

    // Skipping the release in between.
    backdate(plane.api(), &one);
    let (job, helm) = operator.deploy_with_hook(&three, |_| ());
    job.exits(1).says("StillStorageVersion");
    helm.exits(1).says("pre-upgrade");
    assert_eq!(one.stored_versions(plane.api()), [OLD]);

    operator.start(&two, "").wait().success();
    two.wait_until_in_effect(plane.api());
    backdate(plane.api(), &two);
    let (job, helm) = operator.deploy_with_hook(&three, |pod| {
        let dry_run = format!("{}?dryRun=All", one.path());
        assert_eq!(pod.account().merge_patch(&dry_run, &json!({})).code, 403);
    });
    job.success();
    helm.success();
    three.wait_until_in_effect(plane.api());
    assert_eq!(in_etcd(), [(NEW.to_owned(), 2)]);
    let saved =
        format!("/api/v1/namespaces/{}/secrets?labelSelector=storage-migrator.io/saved-values", operator.namespace);
    assert_eq!(plane.api().list(&saved).len(), 1);
    widget(NEW, "a");

    backdate(plane.api(), &three);
    let (job, helm) = operator.deploy_with_hook(&three, |_| ());
    job.success();
    helm.success();
    let kinds = "get jobs,serviceaccounts,clusterroles,clusterrolebindings -o name --namespace";
    plane
        .kubectl(kinds)
        .arg(&operator.namespace)
        .run()
        .success()
        .never_says(&format!("{}-migrate", operator.namespace));
}

/// An operator's release, named after its namespace.
struct Operator {
    major: u8,
    namespace: String,
}

impl Operator {
    fn group(&self) -> String {
        format!("{}.example.com", self.namespace)
    }

    fn start(&self, crd: &Crd, hook: &str) -> Upgrade {
        let chart = Scratch::new();
        chart.write("Chart.yaml", "{apiVersion: v2, name: operator, version: 1.0.0}");
        chart.write("values.yaml", "storageMigrator: {image: storage-migrator}");
        chart.write("templates/crd.yaml", format!("{:#}", crd.0));
        chart.write("templates/storage-migration.yaml", hook);
        let words = format!("upgrade {0} --install --create-namespace --namespace {0}", self.namespace);
        let helm = Plane::shared().helm(self.major, &words).arg(chart.path()).spawn();
        Upgrade { helm, _chart: chart }
    }

    /// Runs the Job that Helm waits for. Returns how the Job ended, and how Helm did.
    fn deploy_with_hook(&self, crd: &Crd, inspect: impl Fn(&Pod)) -> (Output, Output) {
        let plane = Plane::shared();
        let hook = read("docs/examples/hook.yaml").replacen("example.com", &self.group(), 1);
        let mut upgrade = self.start(crd, &hook);
        let path = format!("/apis/batch/v1/namespaces/{0}/jobs/{0}-migrate", self.namespace);
        let job = wait_for("a new Job", || {
            assert!(upgrade.helm.is_running(), "Helm did not wait for a Job");
            let job = plane.api().get(&path);
            let is_new = job.is_ok() && job.json()["status"]["startTime"].is_null();
            is_new.then(|| job.json()).ok_or_else(|| job.text())
        });
        let pod = Pod::of(plane, &job);
        // A real pod takes longer to start than the binding takes to come into effect.
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?limit=1";
        wait_until("the hook's rights", || pod.account().get(crds).is_ok());
        inspect(&pod);
        let output = pod.command(None).run();
        let status = final_status(&job, output.code == Some(0));
        plane.api().merge_patch(&format!("{path}/status"), &json!({"status": status})).ok();
        (output, upgrade.wait())
    }
}

struct Upgrade {
    helm: Process,
    _chart: Scratch,
}

impl Upgrade {
    fn wait(self) -> Output {
        self.helm.wait()
    }
}

/// What the Job controller would write.
fn final_status(job: &Value, succeeded: bool) -> Value {
    let time = &job["metadata"]["creationTimestamp"];
    let holds = |kind: &str| json!({"type": kind, "status": "True"});
    if !succeeded {
        let conditions = [holds("FailureTarget"), holds("Failed")];
        return json!({"startTime": time, "failed": 1, "conditions": conditions});
    }
    let mut conditions = vec![holds("Complete")];
    if Plane::shared().minor_version() > 30 {
        conditions.insert(0, holds("SuccessCriteriaMet"));
    }
    json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions})
}
