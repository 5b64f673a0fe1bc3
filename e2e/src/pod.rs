//! Stands in for the kubelet, which the test control plane lacks.

use crate::{Api, Cmd, Plane, Port, Process, Value, assert_contains, items, json, text, unique, wait_for, wait_until};

/// The pod of a Deployment or a Job.
pub struct Pod {
    plane: Plane,
    namespace: String,
    template: Value,
}

impl Pod {
    pub fn of(plane: &Plane, workload: &Value) -> Self {
        Self {
            plane: plane.clone(),
            namespace: text(&workload["metadata"]["namespace"]).to_owned(),
            template: workload["spec"]["template"].clone(),
        }
    }

    /// The API as the pod's ServiceAccount.
    pub fn account(&self) -> Api {
        let name = text(&self.template["spec"]["serviceAccountName"]);
        let admin = self.plane.api();
        admin.with_token(&admin.service_account_token(&self.namespace, name))
    }

    /// The binary with the container's arguments and environment, under its account's token.
    /// Only the addresses of its probes and its guard differ, as there is no network namespace.
    pub fn command(&self, listen: Option<&[Port; 2]>) -> Cmd {
        let container = self.container();
        assert!(container["command"].is_null(), "the image's entry point");
        let arguments = items(&container["args"]).iter().map(|argument| match listen {
            Some([port, _]) if text(argument).starts_with("--listen=") => format!("--listen={}", port.address()),
            Some([_, port]) if text(argument).starts_with("--guard-listen=") => {
                format!("--guard-listen={}", port.address())
            }
            _ => text(argument).replace("$$", "$"),
        });
        let kubeconfig = self.plane.kubeconfig().with_token(self.account().token());
        let command = kubeconfig.migrator("").args(arguments);
        items(&container["env"]).iter().fold(command, |command, variable| {
            let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
                None => text(&variable["value"]),
                Some("metadata.namespace") => &self.namespace,
                Some(other) => panic!("no stand-in for {other}"),
            };
            command.env(text(&variable["name"]), value)
        })
    }

    /// Starts the controller, and returns once the container's own probes pass.
    pub fn start(&self) -> Replica {
        self.start_guarding_at(Port::reserve())
    }

    pub fn start_guarding_at(&self, guard: Port) -> Replica {
        let ports = [Port::reserve(), guard];
        let mut process = self.command(Some(&ports)).spawn();
        let http = Api::new(&format!("http://{}", ports[0].address()), "");
        for probe in ["livenessProbe", "readinessProbe"] {
            let request = &self.container()[probe]["httpGet"];
            assert_eq!(request["port"], self.container()["ports"][0]["name"]);
            wait_until(probe, || {
                assert!(process.is_running(), "the controller ended");
                http.get(text(&request["path"])).is_ok()
            });
        }
        Replica { process, http, _ports: ports }
    }

    /// Asserts that the server's restricted level admits this pod, and that it is enforced.
    pub fn assert_restricted(&self) {
        let (api, name) = (self.plane.api(), unique("restricted"));
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        api.post("/api/v1/namespaces", &json!({"metadata": {"name": name, "labels": labels}})).ok();
        let pods = format!("/api/v1/namespaces/{name}/pods?dryRun=All");
        let mut pod = self.template.clone();
        pod["metadata"]["name"] = "trial".into();
        api.post(&pods, &pod).ok();
        pod["spec"]["containers"][0]["securityContext"] = json!({});
        assert_contains(&api.post(&pods, &pod).text(), "violates PodSecurity");
    }

    fn container(&self) -> &Value {
        &self.template["spec"]["containers"][0]
    }
}

/// A running controller.
pub struct Replica {
    pub process: Process,
    http: Api,
    _ports: [Port; 2],
}

impl Replica {
    pub fn metrics(&self) -> String {
        self.http.get("/metrics").text()
    }

    pub fn reports(&self, sample: &str) -> bool {
        self.metrics().lines().any(|line| line == sample)
    }

    #[track_caller]
    pub fn wait_for_metric(&self, sample: &str) {
        wait_for(sample, || self.reports(sample).then_some(()).ok_or_else(|| self.metrics()));
    }

    /// Stops it as the kubelet would, and asserts that it lacked no right on the way.
    #[track_caller]
    pub fn stop(mut self) {
        self.process.sigterm();
        self.process.wait().success().never_says("is forbidden");
    }
}
