//! Through which versions a CRD's objects are read, checked and written.

use std::collections::BTreeSet;

use crate::api::{Reason, Warning};
use crate::model::crd::version::priority;
use crate::model::crd::{Crd, Definition, Version};
use crate::model::loss::unserved;
use crate::model::object::Object;
use crate::model::object::owners::Labels;
use crate::model::path::{self, AcceptedLoss, MOST_PATHS};
use crate::model::remedy::{self, Obstacle};
use crate::model::text;

/// How to learn what a rewrite would lose of an object stored at an old version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LossCheckMethod {
    /// Conversion is `None`, and the storage schema has room for everything.
    Needless,
    /// Conversion is `None`, so the storage version shows exactly what a rewrite keeps: compare the two views.
    Views,
    /// A webhook converts. Where a value leaves its path, a dry run through the old version shows whether it is kept.
    Webhook,
}

#[derive(Debug)]
pub struct OldVersion {
    pub version: Version,
    pub check: LossCheckMethod,
    /// Whether objects are taken to be stored at it.
    pub may_be_stored: bool,
}

#[derive(Debug)]
pub struct Route {
    pub definition: Definition,
    /// The storage version, unless that is unserved.
    pub write: Version,
    /// Every served version but the storage version.
    pub sources: Vec<OldVersion>,
    /// Unserved versions at which objects may be stored. Only `managedFields` show what an object holds there.
    unreadable: BTreeSet<String>,
    pub labels: Labels,
    /// Set if no object may be written. A CRD without objects can be trimmed all the same.
    pub unwritable: Option<Obstacle>,
    pub warnings: Vec<Warning>,
    /// `write` is not the storage version yet, so the API server cannot dry-run a round trip through it.
    pub is_before_move: bool,
}

/// What the user asks of a migration, as far as it decides the route.
#[derive(Clone, Copy)]
pub struct RouteOptions<'a> {
    /// Objects may be stored at any version, whatever `storedVersions` says.
    pub force: bool,
    pub backs_up: bool,
    pub retire: &'a BTreeSet<String>,
    pub accepted: &'a AcceptedLoss,
}

impl Route {
    pub fn plan(definition: Definition, request: RouteOptions) -> Result<Self, Obstacle> {
        let RouteOptions { force, backs_up, retire, accepted } = request;
        let crd = &definition.crd;
        let storage = definition.storage_schema();
        let covering = crd.served().find(|version| {
            version.name == crd.storage_version || storage.paths_missing_in(definition.schema(&version.name)).is_empty()
        });
        let write = covering.or(crd.served().next()).ok_or_else(remedy::no_served_version)?.clone();
        let mut unwritable = covering.is_none().then(|| storage_unserved(crd));

        let (mut sources, mut unreadable, mut warnings) = (Vec::new(), BTreeSet::new(), Vec::new());
        for version in crd.versions.iter().filter(|version| version.name != crd.storage_version) {
            let is_stored = crd.stored_versions.contains(&version.name);
            let missing = definition.schema(&version.name).paths_missing_in(storage);
            let check = match crd.webhook {
                Some(_) => LossCheckMethod::Webhook,
                None if missing.is_empty() => LossCheckMethod::Needless,
                None => LossCheckMethod::Views,
            };
            if version.served {
                sources.push(OldVersion { version: version.clone(), check, may_be_stored: is_stored || force });
            } else if check == LossCheckMethod::Needless {
                continue;
            } else if is_stored && check == LossCheckMethod::Views && !at_risk(&missing, accepted).is_empty() {
                unwritable.get_or_insert_with(|| unchecked(&version.name, &at_risk(&missing, accepted)));
            } else if is_stored && backs_up {
                unwritable.get_or_insert_with(|| cannot_back_up(&version.name));
            } else if is_stored && check == LossCheckMethod::Views {
                let message = format!(
                    "{} is not served, so what a rewrite loses of objects stored at it can be neither checked nor saved",
                    version.name
                );
                warnings.push(Warning { reason: Reason::LossUnchecked, message });
            } else if is_stored || force {
                unreadable.insert(version.name.clone());
            }
        }
        let labels = labels(crd, retire);
        Ok(Self { definition, write, sources, unreadable, labels, unwritable, warnings, is_before_move: false })
    }

    /// The route that a migration would take once storage has moved to this served version.
    pub fn before_move(mut definition: Definition, to: &str, request: RouteOptions) -> Result<Self, Obstacle> {
        to.clone_into(&mut definition.crd.storage_version);
        Ok(Self { is_before_move: true, ..Self::plan(definition, request)? })
    }

    /// Blocks if the object may hold a value that only an unserved version could show. Otherwise returns the paths of such
    /// values whose loss is accepted.
    pub fn unseen_loss(&self, object: &Object, request: RouteOptions) -> Result<BTreeSet<String>, Obstacle> {
        let mut accepted = BTreeSet::new();
        for version in &self.unreadable {
            let paths = unserved::paths_at_risk(&self.definition, version, object);
            let refused = at_risk(&paths, request.accepted);
            if !refused.is_empty() {
                return Err(match self.crd().webhook {
                    Some(_) => not_converted(version, &refused, object.owners.is_empty()),
                    None => unchecked(version, &refused),
                });
            }
            if request.backs_up && !paths.is_empty() {
                return Err(cannot_back_up(version));
            }
            accepted.extend(paths);
        }
        Ok(accepted)
    }

    /// Whether objects are read and written through the storage version itself.
    pub fn is_direct(&self) -> bool {
        self.write.name == self.crd().storage_version
    }

    pub fn crd(&self) -> &Crd {
        &self.definition.crd
    }
}

pub fn labels(crd: &Crd, retire: &BTreeSet<String>) -> Labels {
    let is_future = |name: &&String| {
        priority(name) > priority(&crd.storage_version)
            && !crd.stored_versions.contains(name)
            && !retire.contains(*name)
    };
    Labels {
        api_version: format!("{}/{}", crd.group, crd.storage_version),
        future: crd.served().map(|version| &version.name).filter(is_future).cloned().collect(),
    }
}

fn at_risk<'a>(paths: &'a BTreeSet<String>, accepted: &AcceptedLoss) -> Vec<&'a str> {
    paths.iter().map(String::as_str).filter(|at| !accepted.covers(at)).collect()
}

fn cannot_back_up(version: &str) -> Obstacle {
    Obstacle::new(
        Reason::BackupFailed,
        format!(
            "{version} is not served, so the values that a rewrite may lose cannot be read, and the backup would lack them. Set \
             served: true on {version} until the migration is done, or go without --backup"
        ),
    )
}

fn storage_unserved(crd: &Crd) -> Obstacle {
    let storage = &crd.storage_version;
    Obstacle::new(
        Reason::StorageVersionUnserved,
        format!(
            "the storage version {storage} is not served, and a write through any served version would drop fields that only \
             {storage} has. Set served: true on {storage}"
        ),
    )
}

fn unchecked(version: &str, at_risk: &[&str]) -> Obstacle {
    let message = format!(
        "objects stored at {version} may hold {}, which the storage version lacks, and {version} is not served, so that can be \
         neither checked nor saved. {}",
        text::list(at_risk, MOST_PATHS),
        serve_or_accept(version, at_risk)
    );
    Obstacle::new(Reason::LossUnchecked, message)
}

fn not_converted(version: &str, at_risk: &[&str], has_no_owners: bool) -> Obstacle {
    let evidence = if has_no_owners {
        "it has no managedFields that would tell what it holds".to_owned()
    } else {
        format!("its managedFields name {}, which the converted object lacks", text::list(at_risk, MOST_PATHS))
    };
    let message = format!(
        "{evidence}, and {version} is not served, so what the conversion webhook drops can be neither checked nor saved. {}",
        serve_or_accept(version, at_risk)
    );
    let paths = at_risk.iter().take(MOST_PATHS).map(|at| text::clip(at, 300)).collect();
    Obstacle { reason: Reason::DataLoss, message, paths }
}

fn serve_or_accept(version: &str, at_risk: &[&str]) -> String {
    let flags = path::acceptance_flags(at_risk.iter().copied());
    format!(
        "Set served: true on {version} until the migration is done, or accept the loss for good with {flags} (in a \
         StorageMigration: spec.allowDataLoss)"
    )
}
