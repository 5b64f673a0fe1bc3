//! The objects that come with a release.

use std::fmt;

use super::gap::Gap;
use super::names::ObjectName;
use crate::model::validate::BrokenRule;
use crate::release::{Document, Place};

/// An object that comes with the release.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub place: Place,
    pub name: ObjectName,
    pub api_version: String,
    pub kind: String,
    /// Whether `convert` could rewrite it.
    pub is_local_file: bool,
    pub fault: ManifestFault,
}

impl Manifest {
    pub fn new(document: &Document, fault: ManifestFault) -> Self {
        let Document { place, api_version, kind, is_local_file, .. } = document;
        let (place, api_version, kind) = (place.clone(), api_version.clone(), kind.clone());
        Self { place, name: document.into(), api_version, kind, is_local_file: *is_local_file, fault }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name.name, self.place)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ManifestFault {
    Unserved {
        crd: String,
        successor: Option<(String, ConvertBy)>,
    },
    Invalid {
        crd: String,
        broken: Vec<BrokenRule>,
        unknown_fields: Vec<String>,
    },
    Unevaluated {
        crd: String,
        rules: Vec<BrokenRule>,
    },
    /// Neither the release nor the cluster has its kind.
    Undefined,
    /// It is a Helm template, and only the same chart brings its kind or version.
    DefinedTooLate {
        crd: String,
        is_in_crds_folder: bool,
    },
    /// Whether the cluster has its kind is not known.
    Unknown(Gap),
}

/// Where `convert` finds a CRD that serves the version to move to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConvertBy {
    Cluster,
    File(String),
    /// No file will do, and no cluster is known to serve that version yet.
    LaterCluster,
}
