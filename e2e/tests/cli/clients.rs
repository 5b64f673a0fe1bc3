//! Runs each thing that opens a connection against one server, which plays every part.

use e2e::*;

/// Whoever calls a server.
#[derive(Clone, Copy, Debug)]
pub enum Client {
    /// The real kubectl, which shows what the others must do.
    Kubectl,
    Cluster,
    Download,
    Oidc,
    Webhook,
}

pub const CLIENTS: [Client; 5] = [Client::Kubectl, Client::Cluster, Client::Download, Client::Oidc, Client::Webhook];

/// An API server, a web site, an OIDC issuer and a conversion webhook, under a certificate of the test's choice.
pub struct Server {
    _listener: Listener,
    pub port: Port,
    files: Scratch,
}

impl Server {
    pub fn start(identity: &Identity) -> Self {
        let port = Port::reserve();
        Self { _listener: Listener::https_as(identity, &port, answer), port, files: Scratch::new() }
    }

    /// A command that succeeds only if `client` reaches this server as `host`, while it trusts only `authority`.
    pub fn call(&self, client: Client, host: &str, authority: &Identity) -> Cmd {
        let url = format!("https://{host}:{}", self.port.number);
        let bundle = base64(&authority.certificate);
        let cluster = json!({"server": url, "certificate-authority-data": bundle});
        match client {
            Client::Kubectl => with_cluster(&cluster).kubectl("get --raw /version"),
            Client::Cluster => with_cluster(&cluster).migrator("status"),
            Client::Download => Cmd::migrator(&format!("check -f {url}/crd.json --from"))
                .arg(self.files.write("crd.json", crd().0.to_string()))
                .env("SSL_CERT_FILE", self.files.write("ca.pem", &authority.certificate)),
            Client::Oidc => {
                let provider = json!({"name": "oidc", "config": {"idp-issuer-url": url, "client-id": "kubectl",
                    "idp-certificate-authority-data": bundle, "refresh-token": "first"}});
                Plane::shared().kubeconfig().with_user(json!({"auth-provider": provider})).migrator("status")
            }
            Client::Webhook => {
                let mut crd = crd();
                let webhook = json!({"conversionReviewVersions": ["v1"],
                    "clientConfig": {"url": format!("{url}/convert"), "caBundle": bundle}});
                crd.store(NEW).set("/spec", "conversion", json!({"strategy": "Webhook", "webhook": webhook}));
                let widget = format!("apiVersion: example.com/{OLD}\nkind: Widget\nmetadata:\n  name: a\n");
                Cmd::migrator("convert --crds -").arg(self.files.write("w.yaml", widget)).stdin(crd.0.to_string())
            }
        }
    }
}

/// The shared plane's kubeconfig, with another `cluster` block.
pub fn with_cluster(cluster: &Value) -> Kubeconfig {
    let kubeconfig = Plane::shared().kubeconfig().with_server("");
    let mut document = kubeconfig.document();
    document["clusters"][0]["cluster"] = cluster.clone();
    std::fs::write(kubeconfig.path(), document.to_string()).unwrap();
    kubeconfig
}

fn crd() -> Crd {
    Crd::widgets("example.com")
}

fn answer(request: &Request) -> Reply {
    let api = Plane::shared().api();
    let body = match request.path() {
        "/crd.json" => crd().0,
        "/.well-known/openid-configuration" => {
            json!({"token_endpoint": format!("https://{}/token", request.header("host").unwrap())})
        }
        "/token" => json!({"id_token": api.token()}),
        "/convert" => {
            let review = &request.json()["request"];
            let mut object = review["objects"][0].clone();
            object["apiVersion"] = review["desiredAPIVersion"].clone();
            json!({"response": {"uid": review["uid"], "result": {"status": "Success"}, "convertedObjects": [object]}})
        }
        // The cluster has no CRDs, so that those of other tests cannot disturb `status`.
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions" => json!({"metadata": {}, "items": []}),
        _ => return api.get(&request.target),
    };
    Reply::new(200, "application/json", body.to_string())
}
