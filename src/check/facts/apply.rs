//! What the API server would say to the install of a CRD.

use std::collections::BTreeSet;

use super::gap::Partial;
use crate::model::{Installer, Method};

/// What the API server would say to one way of installing a CRD.
pub struct ApplyFacts {
    pub method: Method,
    pub installer: Installer,
    pub refusals: Partial<Refusal>,
}

/// Why the API server refuses a CRD, apart from `storedVersions`, which has findings of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    Conflict {
        fields: BTreeSet<String>,
        managers: BTreeSet<String>,
    },
    LeftoverWebhook,
    /// `preserveUnknownFields: true` stays, and the release needs pruning.
    PruningOff,
    /// Of apiextensions v1beta1. It goes away if `newcomer`, a version that only the release has, is added first.
    LeftoverSchema {
        newcomer: Option<String>,
    },
    Immutable {
        field: String,
    },
    AnnotationTooLong,
    TooLarge,
    OldApiVersion,
    UnknownFields {
        said: String,
    },
    Invalid {
        said: String,
    },
    Denied {
        said: String,
    },
}
