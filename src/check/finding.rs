//! What is wrong with one resource, and how a judge says so.

use std::collections::BTreeSet;

use serde::Serialize;

use super::code::Code;
use super::facts::{CrdFacts, Facts, Gap, Manifest, Objects};
use super::fix::{Fix, Repair};
use super::options::Ignore;
use crate::model::text::shell_word;
use crate::release::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    /// It could not be checked.
    Unknown,
}

impl Severity {
    pub fn blocker_if(condition: bool) -> Self {
        if condition { Self::Blocker } else { Self::Warning }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub resource: String,
    /// What will break.
    pub message: String,
    pub fix: Fix,
    /// `None` if `prepare` cannot remove it.
    pub repair: Option<Repair>,
    pub evidence: Evidence,
    pub paths: BTreeSet<String>,
    pub objects: Option<Objects>,
    pub locations: Vec<Place>,
    /// Whether it is an unknown that could have been a blocker.
    pub may_hide_blocker: bool,
    pub is_ignored: bool,
}

/// What a plan or a suggested command needs to know of a finding, beyond its code and its repair.
#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    Nothing,
    /// The check could not be made.
    Unchecked(Gap),
    /// Values would be lost. These paths would accept that.
    Loss {
        to_accept: BTreeSet<String>,
    },
    /// The loss is accepted. Unless `by_install`, only a migration causes it.
    AcceptedLoss {
        by_install: bool,
        is_saved: bool,
    },
    /// Values may be lost that only this unserved version could show.
    UnseenLoss {
        version: String,
        to_accept: BTreeSet<String>,
        migrates: bool,
    },
    /// The install prunes values of `status`, before any migration could save them.
    StatusLoss,
    /// Only a move of storage can show what the conversion webhook loses.
    ConversionUntried,
    /// Helm is in the middle of an operation on the release.
    PendingHelmRelease,
    /// `prepare` has just tried to remove it.
    RepairFailed,
}

impl Finding {
    pub fn with_paths(self, paths: impl IntoIterator<Item = String>) -> Self {
        Self { paths: paths.into_iter().collect(), ..self }
    }

    pub fn with_objects(self, objects: Objects) -> Self {
        Self { objects: Some(objects), ..self }
    }

    pub fn with_repair(self, repair: impl Into<Option<Repair>>) -> Self {
        Self { repair: repair.into(), ..self }
    }

    pub fn with_evidence(self, evidence: Evidence) -> Self {
        Self { evidence, ..self }
    }

    /// Takes its objects and its places from these manifests.
    pub fn with_manifests(self, manifests: &[&Manifest]) -> Self {
        let locations = manifests.iter().map(|manifest| manifest.place.clone()).collect();
        Self { locations, ..self.with_objects(manifests.iter().map(|manifest| manifest.name.clone()).collect()) }
    }

    /// Names the place in its message too.
    pub fn caused_at(self, place: Option<&Place>) -> Self {
        let Some(place) = place else { return self };
        Self {
            message: format!("{}. See {place}", self.message.trim_end_matches('.')),
            locations: vec![place.clone()],
            ..self
        }
    }

    pub fn is_blocker(&self) -> bool {
        self.severity == Severity::Blocker
    }

    pub fn is_covered_by(&self, ignore: &Ignore) -> bool {
        ignore.code == self.code && ignore.resource.as_ref().is_none_or(|resource| *resource == self.resource)
    }

    /// The paths that would accept its loss.
    pub fn paths_to_accept(&self) -> impl Iterator<Item = &str> {
        let paths = match &self.evidence {
            Evidence::Loss { to_accept } | Evidence::UnseenLoss { to_accept, .. } => Some(to_accept),
            _ => None,
        };
        paths.into_iter().flatten().map(String::as_str)
    }

    /// Whether the install will remove values, which `prepare` has yet to save.
    pub fn needs_saving(&self) -> bool {
        matches!(self.evidence, Evidence::StatusLoss | Evidence::AcceptedLoss { by_install: true, is_saved: false })
    }

    /// Whether it makes the command exit with 1.
    pub fn fails(&self, is_strict: bool) -> bool {
        !self.is_ignored && (is_strict || self.is_blocker() || self.may_hide_blocker)
    }
}

/// Makes the findings of one code.
pub struct Judge {
    pub code: Code,
    /// What it checks, starting with "whether".
    pub question: &'static str,
    can_block: bool,
    pub needs_cluster: bool,
    rule: JudgeRule,
}

pub enum JudgeRule {
    Release(fn(&Facts) -> Vec<Finding>),
    EachCrd(fn(&CrdFacts, &Facts) -> Vec<Finding>),
    OncePerCrd(fn(&CrdFacts, &Facts) -> Option<Finding>),
}

impl Judge {
    pub const fn new(code: Code, question: &'static str, rule: JudgeRule) -> Self {
        Self { code, question, can_block: true, needs_cluster: false, rule }
    }

    /// None of its findings is ever a blocker, so a check that failed hides none.
    pub const fn warns_only(self) -> Self {
        Self { can_block: false, ..self }
    }

    /// Files can never show all that it looks for.
    pub const fn needs_cluster(self) -> Self {
        Self { needs_cluster: true, ..self }
    }

    pub fn find(&self, facts: &Facts) -> Vec<Finding> {
        match self.rule {
            JudgeRule::Release(find) => find(facts),
            JudgeRule::EachCrd(find) => facts.crds.iter().flat_map(|crd| find(crd, facts)).collect(),
            JudgeRule::OncePerCrd(find) => facts.crds.iter().filter_map(|crd| find(crd, facts)).collect(),
        }
    }

    pub fn finding(&self, severity: Severity, resource: &str, message: impl Into<String>, fix: Fix) -> Finding {
        Finding {
            code: self.code,
            severity,
            resource: resource.to_owned(),
            message: message.into(),
            fix,
            repair: None,
            evidence: Evidence::Nothing,
            paths: BTreeSet::new(),
            objects: None,
            locations: Vec::new(),
            may_hide_blocker: self.can_block && severity == Severity::Unknown,
            is_ignored: false,
        }
    }

    pub fn blocker(&self, resource: &str, message: impl Into<String>, fix: Fix) -> Finding {
        self.finding(Severity::Blocker, resource, message, fix)
    }

    pub fn warning(&self, resource: &str, message: impl Into<String>, fix: Fix) -> Finding {
        self.finding(Severity::Warning, resource, message, fix)
    }

    pub fn unchecked(&self, resource: &str, gap: &Gap) -> Finding {
        self.unchecked_if(self.can_block, resource, gap)
    }

    /// `may_block` says whether the check could have found a blocker.
    pub fn unchecked_if(&self, may_block: bool, resource: &str, gap: &Gap) -> Finding {
        let mut advice = "remove that cause, then check again".to_owned();
        if may_block {
            advice += &format!(". To go on without this check, add {}", self.ignore_flag(resource));
        }
        let message = format!("{} could not be checked: {gap}", self.question);
        let finding = self.finding(Severity::Unknown, resource, message, Fix::by_hand(advice));
        Finding { may_hide_blocker: may_block, ..finding.with_evidence(Evidence::Unchecked(gap.clone())) }
    }

    pub fn ignore_flag(&self, resource: &str) -> String {
        ignore_flag(self.code, resource)
    }
}

pub fn ignore_flag(code: Code, resource: &str) -> String {
    format!("--ignore {}", shell_word(&format!("{code}={resource}")))
}
