//! What the user has said about a release.

use std::fmt;

use super::code::Code;
use crate::model::{AcceptedLoss, Method};
use crate::release::{ChartPart, Origin};

#[derive(Clone, Debug, Default)]
pub struct CheckOptions {
    pub method: Option<Method>,
    pub field_manager: Option<String>,
    /// The release should be in the cluster already.
    pub installed: bool,
    /// The input is a chart, and so the whole release.
    pub is_chart: bool,
    /// The installer deletes what the input lacks.
    pub prunes: bool,
    /// The namespace and name of the Helm release that the input replaces.
    pub helm_release: Option<(String, String)>,
    /// Every CRD will be migrated, whether the release needs that or not.
    pub migrates_all: bool,
    /// The change takes effect at once, so no migration comes before it.
    pub migrates_none: bool,
    /// References will be repaired, also those to a version that went earlier.
    pub repairs_references: bool,
    /// The values that the install will prune have just been saved.
    pub has_saved_values: bool,
    pub accepted: AcceptedLoss,
    pub ignored: Vec<Ignore>,
}

impl CheckOptions {
    /// A HelmRelease or the like says for itself how its CRDs are installed.
    pub fn for_origin(&self, origin: Option<&Origin>) -> Self {
        let Some((deployer, origin)) = origin.and_then(|origin| origin.deployer.as_ref().zip(Some(origin))) else {
            return self.clone();
        };
        let is_replaced = deployer.is_helm() && origin.part == ChartPart::CrdsFolder;
        let method = Some(if is_replaced { Method::Replace } else { deployer.method });
        Self { method, field_manager: Some(deployer.field_manager().to_owned()), ..self.clone() }
    }

    /// Whether references to versions that have gone already are looked for too.
    pub fn includes_gone_versions(&self) -> bool {
        self.installed || self.repairs_references
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Ignore {
    pub code: Code,
    /// With none, the code is ignored on every resource.
    pub resource: Option<String>,
}

/// As it is typed after `--ignore`.
impl fmt::Display for Ignore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.resource {
            Some(resource) => write!(f, "{}={resource}", self.code),
            None => write!(f, "{}", self.code),
        }
    }
}
