//! Whether one version could be removed from its CRD today, and what holds it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{CheckOptions, Code, CrdFacts, Dependents, Evidence, Facts, Finding, Gap, Partial, judge};
use crate::api::{PRODUCT, Reason, VersionStatus};
use crate::model::text::shell_word;
use crate::model::{Crd, Obstacle};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Removal {
    pub holds: Vec<Obstacle>,
    /// What could hold it too, and was not looked at in full.
    pub unchecked: Vec<&'static str>,
}

impl Removal {
    pub fn held_by(obstacle: Obstacle) -> Self {
        Self { holds: vec![obstacle], unchecked: Vec::new() }
    }

    /// `None` unless objects may be stored at the version. That takes no request to tell.
    pub fn of_stored(crd: &Crd, version: &str) -> Option<Self> {
        let held = || Self::held_by(Obstacle::new(crd.pending_reason(), format!("objects may be stored at {version}")));
        crd.may_store(version).then(held)
    }

    /// By the judges of `check --retire`. `all` may be about other CRDs and versions too.
    pub fn by_dependents(crd: &Crd, version: &str, all: &Dependents, now: Timestamp) -> Self {
        let is_ours = |of: &str, at: &str| of == crd.name && at == version;
        let dependents = Dependents {
            watchers: only(&all.watchers, |it| is_ours(&it.crd, &it.version) && it.open.has_client()),
            children: only(&all.children, |it| is_ours(&it.crd, &it.version)),
            helm_uses: only(&all.helm_uses, |it| is_ours(&it.crd, &it.version)),
            admission: only(&all.admission, |it| {
                it.set.rules.iter().any(|rule| rule.api_versions.iter().any(|it| it == version))
            }),
        };
        // A write of the last day only warns. If its client writes again, the object's managedFields hold the version.
        let is_watched = !dependents.watchers.found.is_empty();
        let crds = vec![retiring(crd, [version.to_owned()].into())];
        let facts = Facts { dependents, ..Facts::of_crds(crds, &CheckOptions::default(), Some(now)) };
        let hold = |finding: &Finding| {
            let reason = match finding.code {
                _ if matches!(finding.evidence, Evidence::Unchecked(_)) => return None,
                Code::VersionInUse if is_watched => Reason::VersionInUse,
                Code::StaleOwnerReferences => Reason::StaleOwnerReferences,
                Code::HelmReleaseStale => Reason::HelmReleaseStale,
                Code::AdmissionRuleStale => Reason::AdmissionRuleStale,
                _ => return None,
            };
            let repair = format!(
                "run: {PRODUCT} prepare {} --retire {} --repair-references",
                shell_word(&crd.name),
                shell_word(version)
            );
            let advice = if finding.repair.is_some() { &repair } else { &finding.fix.advice };
            Some(Obstacle::new(reason, format!("{}. To let it go, {advice}", finding.message)))
        };
        let has_one_watch = !is_watched && all.watchers.found.iter().any(|it| is_ours(&it.crd, &it.version));
        let gaps = [
            (all.helm_uses.gap.is_some(), "Helm's stored releases"),
            (all.children.gap.is_some(), "the ownerReferences of objects that cannot be listed"),
            (all.admission.gap.is_some(), "admission rules"),
            (all.watchers.gap.is_some() && crd.serves(version), "open watches"),
            (has_one_watch, "one cluster-wide watch, which may be the garbage collector's"),
        ];
        let unchecked = gaps.into_iter().filter(|(is_gap, _)| *is_gap).map(|(_, what)| what).collect();
        // Missing rights are a choice. Any other failure may hide a dependent, and can be mended.
        let failed = [&all.children.gap, &all.helm_uses.gap].into_iter().filter_map(|gap| match gap {
            Some(Gap::Failed(cause)) if cause.reason != Reason::Forbidden => Some(Obstacle::new(
                Reason::RequestFailed,
                format!("what else needs {version} is not known, as {}. Remove that cause", cause.message),
            )),
            _ => None,
        });
        Self { holds: judge(facts).findings.iter().filter_map(hold).chain(failed).collect(), unchecked }
    }

    pub fn not_looked_at(&self) -> Option<String> {
        (!self.unchecked.is_empty()).then(|| format!("Not looked at: {}", self.unchecked.join("; ")))
    }

    pub fn status(&self, version: &str) -> VersionStatus {
        let sentences = self.holds.iter().map(|hold| hold.message.clone()).chain(self.not_looked_at());
        VersionStatus {
            name: version.to_owned(),
            removable: self.holds.is_empty(),
            reason: self.holds.first().map(|hold| hold.reason),
            message: sentences.collect::<Vec<_>>().join(". "),
        }
    }
}

/// The facts of a CRD that is to lose these versions, as far as its dependents need them.
pub fn retiring(crd: &Crd, leaving: BTreeSet<String>) -> CrdFacts {
    let mut facts = CrdFacts::unchanged(crd.clone(), &Value::Null);
    facts.next.versions.retain(|version| !leaving.contains(&version.name));
    CrdFacts { leaving, ..facts }
}

fn only<T: Clone>(all: &Partial<T>, is_wanted: impl Fn(&T) -> bool) -> Partial<T> {
    Partial { found: all.found.iter().filter(|it| is_wanted(it)).cloned().collect(), gap: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::{Children, Watchers};
    use crate::model::Definition;
    use crate::model::server::watches::Watches;
    use crate::survey::testing::{NOW, widgets};

    #[test]
    fn only_what_needs_this_very_version_holds_it() {
        let crd = Definition::from_value(&widgets("v1 v2 v3*").storing("v3").0).unwrap().crd;
        let watch = |version: &str, cluster_wide| Watchers {
            crd: crd.name.clone(),
            version: version.into(),
            open: Watches { cluster_wide, narrower: 0 },
            suspects: BTreeSet::new(),
        };
        let child =
            Children { crd: crd.name.clone(), version: "v1".into(), objects: Default::default(), resources: [].into() };
        let all = Dependents {
            watchers: Partial { found: vec![watch("v1", 2), watch("v2", 1)], gap: None },
            children: Partial { found: vec![child], gap: None },
            helm_uses: Partial::unknown(Gap::OutOfScope),
            ..Dependents::default()
        };
        let [v1, v2] = ["v1", "v2"].map(|version| Removal::by_dependents(&crd, version, &all, NOW.parse().unwrap()));
        assert_eq!(
            Vec::from_iter(v1.holds.iter().map(|hold| hold.reason)),
            [Reason::VersionInUse, Reason::StaleOwnerReferences]
        );
        let unchecked = vec!["Helm's stored releases", "one cluster-wide watch, which may be the garbage collector's"];
        assert_eq!(v2, Removal { holds: Vec::new(), unchecked });
    }

    #[test]
    fn a_look_that_failed_holds_it_unless_rights_are_missing() {
        let crd = Definition::from_value(&widgets("v1 v2*").storing("v2").0).unwrap().crd;
        for (reason, is_removable) in [(Reason::RequestFailed, false), (Reason::Forbidden, true)] {
            let children = Partial::unknown(Gap::Failed(Obstacle::new(reason, "gadgets cannot be listed")));
            let all = Dependents { children, ..Dependents::default() };
            let status = Removal::by_dependents(&crd, "v1", &all, NOW.parse().unwrap()).status("v1");
            assert_eq!((status.removable, status.message.contains("gadgets")), (is_removable, !is_removable));
        }
    }
}
