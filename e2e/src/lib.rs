//! The harness: a real etcd and kube-apiserver on loopback, and the built binary run against them.
//!
//! ```ignore
//! let widgets = Widgets::stale(Plane::shared(), 100); // stored at v1alpha1, while v1 is storage
//! widgets.migrate("").success();
//! widgets.assert_migrated(100); // judged by etcd
//! ```
//!
//! Every helper panics when it cannot do its job, and every process and folder ends with the test process.

mod admission;
mod api;
mod charts;
mod command;
mod crd;
mod dice;
mod etcd;
mod etcd_proxy;
mod guard;
mod kubeconfig;
mod pki;
mod plane;
mod pod;
mod process;
mod proxy;
mod repository;
mod sandbox;
pub mod scenario;
mod scratch;
mod secrets;
mod server;
mod site;
pub mod tools;
mod viewer;
mod wait;
mod webhook;
mod widgets;

pub use admission::{Admission, Review, Rule, Verdict};
pub use api::{Api, Reply};
pub use charts::Charts;
pub use command::{Cmd, Output};
pub use crd::{Crd, storage_version_hash};
pub use dice::Dice;
pub use etcd::{Etcd, Record};
pub use guard::Guard;
pub use kubeconfig::Kubeconfig;
pub use pki::{
    Identity, ca_bundle, client_certificate, p521_client_certificate, version_1_client_certificate, wrong_ca_bundle,
};
pub use plane::{Plane, PlaneOptions, SecondServer};
pub use pod::{Pod, Replica};
pub use process::Process;
pub use proxy::{Action, Proxy};
pub use repository::{Repository, path_with_helm};
pub use sandbox::{Sandbox, example_files};
pub use scratch::{Port, Scratch, unique};
pub use secrets::EncryptedSecrets;
pub use serde_json::{Value, json};
pub use server::{Listener, Request};
pub use site::Site;
pub use wait::{Gate, holds_for, parallel, wait_for, wait_until, wait_within};
pub use webhook::Webhook;
pub use widgets::{NEW, OLD, OWNER, Widgets};

use base64::prelude::{BASE64_STANDARD, Engine};

/// The flags of a test that is about neither the fence nor the rate limit.
pub const FAST: &str = "--settle 0s --qps 0";

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The elements of a JSON array; none for anything else.
pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// A JSON string's text; empty for anything else.
pub fn text(string: &Value) -> &str {
    string.as_str().unwrap_or_default()
}

/// The documents of a YAML stream, less the empty ones.
pub fn yaml_documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::read::<_, Value>(&mut yaml.as_bytes())
        .map(|document| document.expect("valid YAML"))
        .filter(|document| !document.is_null())
        .collect()
}

#[track_caller]
pub fn assert_contains(haystack: &str, needle: &str) {
    assert!(haystack.contains(needle), "no {needle:?} in:\n{haystack}");
}
