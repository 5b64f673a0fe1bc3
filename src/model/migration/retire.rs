//! Decides whether a version can be removed from a CRD.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::{Failure, PRODUCT, Phase, Reason, Report, Warning};
use crate::model::crd::Crd;
use crate::model::object::Identity;
use crate::model::object::owners::FieldManager;
use crate::model::remedy::Obstacle;
use crate::model::text;

const MOST_NAMED: usize = 100;

/// The objects whose field owners name each version.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StaleObjects(BTreeMap<String, StaleAtVersion>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StaleAtVersion {
    pub objects: u64,
    pub examples: Vec<Failure>,
}

impl StaleAtVersion {
    pub fn obstacle(&self, version: &str) -> Obstacle {
        let message = format!(
            "the field owners of {} still name {version}, so server-side apply would fail once it is removed. Move any client that \
             writes {version} to a newer version, let admission allow the update, and migrate again",
            text::count(self.objects, "object")
        );
        Obstacle::new(Reason::StaleOwners, message)
    }
}

impl StaleObjects {
    pub fn record<'a>(&mut self, id: &Identity, owners: impl IntoIterator<Item = &'a FieldManager>) {
        let mut managers: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for owner in owners {
            managers.entry(owner.version()).or_default().insert(&owner.manager);
        }
        for (version, managers) in managers {
            let at_version = self.0.entry(version.to_owned()).or_default();
            at_version.objects += 1;
            if at_version.examples.len() < MOST_NAMED {
                let message = format!("its managedFields name {version}, for {}", text::list(managers, 5));
                at_version.examples.push(id.failure(Reason::StaleOwners, message));
            }
        }
    }

    pub fn of(&self, version: &str) -> Option<&StaleAtVersion> {
        self.0.get(version)
    }
}

/// Blocks a report that is otherwise fine if one of the versions cannot be removed yet. `successor` is a version that
/// storage could move to.
pub fn judge(report: &mut Report, retire: &BTreeSet<String>, stale: &StaleObjects, successor: Option<&str>) {
    if report.phase.is_stuck() {
        return;
    }
    let storage = report.storage_version.clone();
    let mut others = retire.iter().filter(|version| Some(*version) != storage.as_ref());
    if let Some((version, at_version)) = others.find_map(|version| Some((version, stale.of(version)?))) {
        at_version.obstacle(version).mark(report);
        report.failures.extend(at_version.examples.iter().cloned());
    }
    // Retiring the storage version overrides the report's reason. The stale objects stay listed.
    if let Some(storage) = storage.filter(|storage| retire.contains(storage)) {
        let advice = match successor {
            None => "First install a release that stores another one, then migrate".to_owned(),
            Some(successor) => format!(
                "If no release stores {successor} before the one that drops {storage}, move storage with: {PRODUCT} prepare {} \
                 --retire {} --allow-crd-changes",
                text::shell_word(&report.name),
                text::shell_word(&storage)
            ),
        };
        let message = format!("{storage} is still the storage version. {advice}");
        report.enter(Phase::Blocked, Reason::StillStorageVersion, message);
    }
}

/// The flags that ask about these versions, each after a space, for a suggested command.
pub fn flags(versions: &BTreeSet<String>) -> String {
    versions.iter().map(|version| format!(" --retire {}", text::shell_word(version))).collect()
}

/// A warning for each version that none of the CRDs has.
pub fn unknown_versions<'a>(retire: &BTreeSet<String>, crds: impl Iterator<Item = &'a Crd> + Clone) -> Vec<Warning> {
    let is_known = |version: &String| {
        crds.clone().any(|crd| crd.version(version).is_some() || crd.stored_versions.contains(version))
    };
    let warning = |version| Warning {
        reason: Reason::UnknownVersion,
        message: format!("no target has a version {version}: it is already gone, or mistyped"),
    };
    retire.iter().filter(|version| !is_known(version)).map(warning).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::object::owners::tests::owner;

    #[test]
    fn a_version_can_go_unless_it_is_stored_or_named_by_a_field_owner() {
        let mut stale = StaleObjects::default();
        stale.record(&Identity::default(), &[owner("m", "v1", json!({}))]);
        for (retire, reason, named) in [
            ("v0", None, 0),
            ("v0 v1", Some(Reason::StaleOwners), 1),
            ("v2", Some(Reason::StillStorageVersion), 0),
            ("v1 v2", Some(Reason::StillStorageVersion), 1),
        ] {
            let mut report = Report { storage_version: Some("v2".into()), phase: Phase::Current, ..Report::default() };
            judge(&mut report, &retire.split(' ').map(str::to_owned).collect(), &stale, None);
            assert_eq!((report.reason, report.failures.len()), (reason, named), "{retire}");
        }
        let crd = Crd { stored_versions: vec!["v1".into()], ..Crd::default() };
        assert_eq!(unknown_versions(&["v1".into(), "v9".into()].into(), [&crd].into_iter()).len(), 1);
    }
}
