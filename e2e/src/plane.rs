//! A control plane on loopback: etcd and kube-apiserver, with no kubelet.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use crate::etcd_proxy::EtcdProxy;
use crate::{Api, Cmd, Etcd, Kubeconfig, Port, Process, Scratch, Value, base64, json, pki, text, tools, wait_for};

/// How a private control plane differs from the default.
#[derive(Clone, Default)]
#[must_use]
pub struct PlaneOptions {
    version: Option<String>,
    flags: Vec<String>,
    encryption: Option<Value>,
    etcd_delay: Option<Duration>,
    like_production: bool,
}

impl PlaneOptions {
    /// Exactly this Kubernetes version, whatever `K8S_VERSION` says.
    pub fn version(mut self, version: &str) -> Self {
        self.version = Some(version.to_owned());
        self
    }

    /// More flags for the API server, split at white space.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags.extend(flags.split_whitespace().map(str::to_owned));
        self
    }

    /// An EncryptionConfiguration.
    pub fn encryption(mut self, configuration: Value) -> Self {
        self.encryption = Some(configuration);
        self
    }

    /// Delays each of etcd's replies to the API server.
    pub fn etcd_delay(mut self, delay: Duration) -> Self {
        self.etcd_delay = Some(delay);
        self
    }

    /// For a benchmark: etcd syncs its log to disk, and nothing is tuned to save a test's time.
    pub fn like_production(mut self) -> Self {
        self.like_production = true;
        self
    }

    pub fn start(self) -> Plane {
        let files = Arc::new(Scratch::new());
        let secret: [u8; 24] = ring::rand::generate(&ring::rand::SystemRandom::new()).unwrap().expose();
        let token = base64(secret);
        files.write("ca.crt", pki::ca_pem());
        files.write("server.crt", &pki::LOOPBACK.certificate);
        files.write("server.key", &pki::LOOPBACK.key);
        files.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        if let Some(configuration) = &self.encryption {
            files.write(ENCRYPTION_FILE, configuration.to_string());
        }
        let port = Port::reserve();
        let api = Api::new(&format!("https://{}", port.address()), &token);
        let kubeconfig = Kubeconfig::new(files.clone(), api.url(), json!({"token": token}), self.version.clone());
        let etcd = Etcd::start(self.version.as_deref(), self.like_production);
        let etcd_proxy = self.etcd_delay.map(|delay| EtcdProxy::start(&etcd.port, delay));
        let server = Mutex::default();
        let plane = Plane(Arc::new(Parts { server, etcd_proxy, etcd, api, kubeconfig, port, files, options: self }));
        plane.start_server();
        plane
    }
}

/// These are four fifths of `/metrics`, which a check reads six times.
const UNUSED_METRICS: &str = "etcd_request_duration_seconds,apiserver_request_duration_seconds,\
    apiserver_request_sli_duration_seconds,apiserver_watch_cache_read_wait_seconds,apiserver_request_body_size_bytes,\
    apiserver_response_sizes,workqueue_work_duration_seconds,workqueue_queue_duration_seconds,\
    apiserver_admission_controller_admission_duration_seconds";
const ENCRYPTION_FILE: &str = "encryption.json";

/// A running control plane. Clones are the same one, which ends with the last of them.
#[derive(Clone)]
pub struct Plane(Arc<Parts>);

struct Parts {
    server: Mutex<Option<Process>>,
    etcd_proxy: Option<EtcdProxy>,
    etcd: Etcd,
    api: Api,
    kubeconfig: Kubeconfig,
    port: Port,
    files: Arc<Scratch>,
    options: PlaneOptions,
}

impl Plane {
    /// The plane of this test binary. Its tests keep apart by API group, and never stop it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Plane> = LazyLock::new(Plane::start);
        &SHARED
    }

    /// A private plane.
    pub fn start() -> Self {
        Self::options().start()
    }

    pub fn options() -> PlaneOptions {
        PlaneOptions::default()
    }

    /// The API, as the administrator.
    pub fn api(&self) -> &Api {
        &self.0.api
    }

    pub fn etcd(&self) -> &Etcd {
        &self.0.etcd
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Kubeconfig {
        &self.0.kubeconfig
    }

    /// The kubeconfig of a new ServiceAccount with only these RBAC rules.
    pub fn limited(&self, rules: &Value) -> Kubeconfig {
        self.kubeconfig().with_token(&self.api().limited_token(rules))
    }

    pub fn migrator(&self, words: &str) -> Cmd {
        self.kubeconfig().migrator(words)
    }

    pub fn kubectl(&self, words: &str) -> Cmd {
        self.kubeconfig().kubectl(words)
    }

    pub fn helm(&self, major: u8, words: &str) -> Cmd {
        self.kubeconfig().helm(major, words)
    }

    /// The 34 of Kubernetes 1.34.
    pub fn minor_version(&self) -> u32 {
        text(&self.api().get("/version").ok()["minor"]).parse().unwrap()
    }

    pub fn server_pid(&self) -> u32 {
        self.0.server.lock().unwrap().as_ref().expect("the API server runs").pid()
    }

    /// Kills the API server. etcd stays.
    pub fn stop_server(&self) {
        *self.0.server.lock().unwrap() = None;
    }

    /// Starts the stopped API server on the same port, and waits until it is ready.
    pub fn start_server(&self) {
        let etcd = self.0.etcd_proxy.as_ref().map_or(&self.etcd().port, |proxy| &proxy.port);
        let server = self.spawn_server(&self.0.port, etcd, self.api());
        *self.0.server.lock().unwrap() = Some(server);
    }

    pub fn restart_server(&self) {
        self.stop_server();
        self.start_server();
    }

    /// Restarts a plane that was started with encryption under another configuration.
    pub fn restart_with_encryption(&self, configuration: &Value) {
        assert!(self.0.options.encryption.is_some(), "the plane was started without encryption");
        self.0.files.write(ENCRYPTION_FILE, configuration.to_string());
        self.restart_server();
    }

    /// Another API server on the same etcd.
    pub fn second_server(&self) -> SecondServer {
        let (port, etcd_proxy) = (Port::reserve(), EtcdProxy::start(&self.etcd().port, Duration::ZERO));
        let api = Api::new(&format!("https://{}", port.address()), self.api().token());
        let process = self.spawn_server(&port, &etcd_proxy.port, &api);
        let kubeconfig = self.kubeconfig().with_server(api.url());
        SecondServer { _process: process, etcd_proxy, api, kubeconfig, _port: port }
    }

    /// Runs kube-controller-manager with only these controllers, such as `garbagecollector,namespace`.
    pub fn controller_manager(&self, controllers: &str, flags: &str) -> Process {
        let mut process = Cmd::new(self.program("kube-controller-manager"))
            .arg("--kubeconfig")
            .arg(self.kubeconfig().path())
            .words(&format!("--controllers={controllers} --leader-elect=false --secure-port=0 {flags}"))
            .words(if self.minor_version() < 22 { "--port=0" } else { "" })
            .words("--v=1")
            .spawn()
            .quiet();
        process.wait_for_line("Started ");
        process
    }

    fn program(&self, name: &str) -> std::path::PathBuf {
        tools::kubernetes(name, self.0.options.version.as_deref())
    }

    fn spawn_server(&self, port: &Port, etcd: &Port, api: &Api) -> Process {
        let Parts { files, options, .. } = &*self.0;
        let encryption = options.encryption.as_ref().map(|_| format!("--encryption-provider-config={ENCRYPTION_FILE}"));
        let mut command = Cmd::new(self.program("kube-apiserver"));
        // Older servers cannot disable a metric.
        if !options.like_production && options.version.as_deref().is_none_or(|version| version >= "1.21") {
            command = command.with_rare_garbage_collection().arg(format!("--disabled-metrics={UNUSED_METRICS}"));
        }
        let mut process = command
            .current_dir(files.path())
            .words(&format!("--etcd-servers=http://{} --secure-port={}", etcd.address(), port.number))
            .words("--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none")
            .words("--tls-cert-file=server.crt --tls-private-key-file=server.key --cert-dir=.")
            .words("--client-ca-file=ca.crt --token-auth-file=tokens.csv --authorization-mode=RBAC")
            .words("--service-account-key-file=server.crt --service-account-signing-key-file=server.key")
            .words("--service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24")
            .words("--disable-admission-plugins=ServiceAccount")
            .args(encryption)
            .args(&options.flags)
            .spawn()
            .quiet();
        wait_for("the API server", || {
            assert!(process.is_running(), "kube-apiserver ended:\n{}", process.stderr_tail());
            let ready = api.get("/readyz").is_ok() && api.get("/api/v1/namespaces/default").is_ok();
            ready.then_some(()).ok_or_else(|| process.stderr_tail())
        });
        process
    }
}

/// An API server that can be kept from hearing of CRD changes.
pub struct SecondServer {
    _process: Process,
    etcd_proxy: EtcdProxy,
    api: Api,
    kubeconfig: Kubeconfig,
    _port: Port,
}

impl SecondServer {
    pub fn api(&self) -> &Api {
        &self.api
    }

    pub fn url(&self) -> &str {
        self.api.url()
    }

    pub fn kubeconfig(&self) -> &Kubeconfig {
        &self.kubeconfig
    }

    /// Holds back etcd's replies about CRDs. It goes on serving their objects as it last knew them.
    pub fn stall(&self) {
        self.etcd_proxy.stall_crds(true);
    }

    pub fn resume(&self) {
        self.etcd_proxy.stall_crds(false);
    }
}
