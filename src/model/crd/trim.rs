//! Whether a CRD's `status.storedVersions` can be trusted. The API server does not verify a client's write of it.

use std::fmt;

use jiff::Timestamp;

use crate::api::PRODUCT;
use crate::model::object::owners::FieldManager;
use crate::model::text;

/// Who last set `storedVersions`. A client that sets it shows in `managedFields`, but the API server does not.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ListWriter {
    /// Only the API server or this tool has written the list.
    #[default]
    Trusted,
    Other {
        manager: String,
        time: Option<Timestamp>,
    },
    /// The CRD has no `managedFields`, so a client would leave no trace either.
    Untracked,
}

impl ListWriter {
    pub fn of(owners: &[FieldManager]) -> Self {
        if owners.is_empty() {
            return Self::Untracked;
        }
        // Before Kubernetes 1.21 an installer came to own the list by a default, in the same entry as the spec.
        let has_set_list = |owner: &&FieldManager| {
            owner.fields.get("f:status").is_some_and(|status| status.get("f:storedVersions").is_some())
                && !owner.fields.contains_key("f:spec")
        };
        let others = owners.iter().filter(has_set_list).filter(|owner| owner.manager != PRODUCT);
        match others.max_by_key(|owner| owner.time) {
            Some(owner) => Self::Other { manager: owner.manager.clone(), time: owner.time },
            None => Self::Trusted,
        }
    }

    /// When another client wrote the list.
    pub fn time(&self) -> Option<Timestamp> {
        match self {
            Self::Other { time, .. } => *time,
            Self::Trusted | Self::Untracked => None,
        }
    }
}

/// Why objects may be stored at a version that `storedVersions` does not list.
#[derive(Clone, Debug, PartialEq)]
pub enum UnverifiedTrim {
    By { manager: String },
    Untracked,
    OtherMigratorRunning,
    OtherMigratorFailed,
}

impl fmt::Display for UnverifiedTrim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::By { manager } => {
                write!(f, "storedVersions was last set by {}, with no pass of ours since", text::printable(manager))
            }
            Self::Untracked => f.write_str("the CRD has no managedFields that would tell who set storedVersions"),
            Self::OtherMigratorRunning => {
                f.write_str("Kubernetes' own migrator is running, and it may trim storedVersions before it is done")
            }
            Self::OtherMigratorFailed => {
                f.write_str("Kubernetes' own migrator failed, and it trims storedVersions even then")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_owner_of_the_list_tells_who_set_it() {
        let list = json!({"f:storedVersions": {}});
        let installer = json!({"manager": "helm", "fieldsV1": {"f:spec": {}}});
        let other = ListWriter::Other { manager: "kubectl-patch".into(), time: None };
        for (entries, expected) in [
            (json!([]), ListWriter::Untracked),
            (json!([installer]), ListWriter::Trusted),
            (json!([{"manager": "helm", "fieldsV1": {"f:spec": {}, "f:status": list}}]), ListWriter::Trusted),
            (json!([installer, {"manager": PRODUCT, "fieldsV1": {"f:status": list}}]), ListWriter::Trusted),
            (json!([installer, {"manager": "kubectl-patch", "fieldsV1": {"f:status": list}}]), other),
        ] {
            let owners: Vec<FieldManager> = serde_json::from_value(entries.clone()).unwrap();
            assert_eq!(ListWriter::of(&owners), expected, "{entries}");
        }
    }
}
