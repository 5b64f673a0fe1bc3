//! etcd, read directly: the only proof of how an object is stored.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Api, Cmd, Port, Process, Scratch, Value, base64, items, json, text, tools, wait_for};

pub struct Etcd {
    _process: Process,
    gateway: Api,
    pub(crate) port: Port,
    _peer_port: Port,
    _data: Scratch,
}

/// One key of etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub key: String,
    pub bytes: Vec<u8>,
    pub mod_revision: u64,
}

impl Record {
    /// The value of a custom object or a CRD, which are stored as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|error| panic!("{} is not JSON: {error}", self.key))
    }

    /// The version that it is encoded at, without the group.
    pub fn version(&self) -> String {
        text(&self.json()["apiVersion"]).rsplit('/').next().unwrap().to_owned()
    }
}

impl Etcd {
    pub(crate) fn start(version: Option<&str>, like_production: bool) -> Self {
        let (port, peer_port, data) = (Port::reserve(), Port::reserve(), Scratch::new());
        let (url, peer) = (format!("http://{}", port.address()), format!("http://{}", peer_port.address()));
        let command = Cmd::new(tools::kubernetes("etcd", version));
        let mut process = if like_production { command } else { command.with_rare_garbage_collection() }
            .env("ETCD_UNSUPPORTED_ARCH", "arm64")
            .arg("--data-dir")
            .arg(data.join("etcd"))
            .words(&format!("--listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls={peer}"))
            .words(&format!("--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"))
            .words(&format!("--unsafe-no-fsync={} --quota-backend-bytes=8000000000", !like_production))
            .words("--heartbeat-interval=20 --election-timeout=200")
            .spawn()
            .quiet();
        let gateway = Api::new(&url, "");
        wait_for("etcd", || {
            assert!(process.is_running(), "etcd ended:\n{}", process.stderr_tail());
            let health = gateway.get("/health");
            health.is_ok().then_some(()).ok_or_else(|| health.text())
        });
        Self { _process: process, gateway, port, _peer_port: peer_port, _data: data }
    }

    /// Every key under a prefix such as `/registry/secrets/`, in order, at one revision.
    pub fn records(&self, prefix: &str) -> Vec<Record> {
        let end = base64([prefix.as_bytes(), &[0xff]].concat());
        let mut request = json!({"key": base64(prefix), "range_end": end, "limit": 1000});
        let mut records = Vec::new();
        loop {
            let page = self.call("range", &request);
            records.extend(items(&page["kvs"]).iter().map(record));
            let Some(last) = records.last().filter(|_| page["more"] == true) else {
                return records;
            };
            request["key"] = base64(format!("{}\0", last.key)).into();
            if request["revision"].is_null() {
                request["revision"] = page["header"]["revision"].clone();
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<Record> {
        items(&self.call("range", &json!({"key": base64(key)}))["kvs"]).first().map(record)
    }

    /// How many objects under a prefix are encoded at each version.
    pub fn versions(&self, prefix: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for record in self.records(prefix) {
            *counts.entry(record.version()).or_default() += 1;
        }
        counts
    }

    /// Writes behind the API server's back, to set up a state that it would refuse.
    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        self.call("put", &json!({"key": base64(key), "value": base64(bytes)}));
    }

    /// [`Etcd::put`] for many keys at one revision. etcd takes 128 at most, and 1.5 MiB in all.
    pub fn put_all(&self, pairs: impl IntoIterator<Item = (String, String)>) {
        let put = |(key, value)| json!({"request_put": {"key": base64(key), "value": base64(value)}});
        self.call("txn", &json!({"success": Vec::from_iter(pairs.into_iter().map(put))}));
    }

    pub fn delete(&self, key: &str) {
        self.call("deleterange", &json!({"key": base64(key)}));
    }

    pub fn revision(&self) -> u64 {
        text(&self.call("range", &json!({"key": base64("/")}))["header"]["revision"]).parse().unwrap()
    }

    /// Forgets all history. Continue tokens then expire, on a server with `--watch-cache=false`.
    pub fn compact(&self) {
        self.put("/e2e/compaction", "");
        self.call("compaction", &json!({"revision": self.revision(), "physical": true}));
    }

    fn call(&self, method: &str, request: &Value) -> Value {
        self.gateway.post(&format!("/v3/kv/{method}"), request).ok()
    }
}

fn record(pair: &Value) -> Record {
    let decode = |field: &str| BASE64_STANDARD.decode(text(&pair[field])).unwrap();
    Record {
        key: String::from_utf8(decode("key")).unwrap(),
        bytes: decode("value"),
        mod_revision: text(&pair["mod_revision"]).parse().unwrap(),
    }
}
