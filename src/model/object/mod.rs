//! One stored object, as the API server showed it.

pub mod owners;
pub mod references;

use serde::Deserialize;
use serde_json::Value;

use self::owners::FieldManager;
use crate::api::{Failure, Reason};

/// What identifies one revision of one object.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub namespace: Option<String>,
    pub name: String,
    #[serde(default)]
    pub uid: String,
    #[serde(default)]
    pub resource_version: String,
}

impl Identity {
    /// Reads no more than it must, so that an object too deep to parse can still be named.
    pub fn of(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct WithIdentity {
            metadata: Identity,
        }
        serde_json::from_str(json).map(|head: WithIdentity| head.metadata)
    }

    pub fn failure(&self, reason: Reason, message: String) -> Failure {
        Failure { namespace: self.namespace.clone(), name: self.name.clone(), reason, message, paths: Vec::new() }
    }
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub id: Identity,
    pub generation: Option<i64>,
    pub owners: Vec<FieldManager>,
    /// All of it but `managedFields`, which are in `owners`.
    pub value: Value,
    /// Its length as JSON.
    pub size: usize,
}

impl Object {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let mut value: Value = serde_json::from_slice(json)?;
        let owners =
            value.get_mut("metadata").and_then(Value::as_object_mut).and_then(|meta| meta.remove("managedFields"));
        Ok(Self {
            id: Identity::deserialize(&value["metadata"])?,
            generation: value["metadata"]["generation"].as_i64(),
            owners: serde_json::from_value::<Option<_>>(owners.unwrap_or_default())?.unwrap_or_default(),
            value,
            size: json.len(),
        })
    }
}
