//! The checks that a CRD's objects stream past, grouped by the live version that they are read through.
//!
//! They own their data, so that they can run on another thread.

use std::collections::{BTreeMap, BTreeSet};

use super::change::CrdChange;
use super::narrowing::{self, Narrowing};
use crate::check::facts::{
    Consequence, Gap, Loss, Losses, ObjectFacts, Observation, PruneTime, Pruning, RuleFacts, RuleViolations, StorageFix,
};
use crate::model::crd::json::version_schema;
use crate::model::loss::{self, Transform};
use crate::model::server::ServerVersion;
use crate::model::validate::{self, BrokenRule, Effects, Validator};
use crate::model::{AcceptedLoss, Object, ObjectView, path, saved};

/// Paths and rules that are kept of one comparison. A map's keys make paths of their own, without end.
const MOST_KEPT: usize = 200;

pub struct ObjectChecks {
    server: ServerVersion,
    pub by_version: BTreeMap<String, VersionChecks>,
    /// Versions of the release at which only its own webhook could show the objects.
    needing_webhook: Vec<String>,
}

pub struct VersionChecks {
    version: String,
    prunings: Vec<PruningCheck>,
    rules: Vec<RuleCheck>,
}

struct PruningCheck {
    narrowing: Narrowing,
    accepted: AcceptedLoss,
    /// The sender of the change may have no right to read the objects, so the result must not tell their values.
    hides_values: bool,
    server: ServerVersion,
    losses: Losses,
    removes_values: bool,
}

struct RuleCheck {
    version: String,
    now: Validator,
    next: Validator,
    /// Whether `now` is asked too. A rule that an object breaks already is not the release's doing.
    compares: bool,
    /// Then the live schema is the release's, so every broken rule counts.
    is_installed: bool,
    server: ServerVersion,
    /// Whether the live CRD serves the version already, so that its clients meet the change unawares.
    is_known_version: bool,
    has_status: bool,
    invalid: RuleViolations,
}

impl ObjectChecks {
    fn none(server: ServerVersion) -> Self {
        Self { server, by_version: BTreeMap::new(), needing_webhook: Vec::new() }
    }

    /// There are none unless the two CRDs alone leave a doubt.
    pub fn for_loss(change: &CrdChange, fix: &StorageFix, accepted: &AcceptedLoss, server: ServerVersion) -> Self {
        let mut checks = Self::none(server);
        for narrowing in narrowing::of(change, fix) {
            let mut accepted = accepted.union(&change.now.crd.overrides.accepted);
            // A migration runs before the release's annotation is in the cluster.
            if narrowing.when != PruneTime::Migration {
                accepted = accepted.union(&change.next.crd.overrides.accepted);
            }
            checks.add_pruning(narrowing, accepted, false);
        }
        checks
    }

    pub(super) fn for_unknown_sender(narrowings: &[Narrowing], accepted: &AcceptedLoss, server: ServerVersion) -> Self {
        let mut checks = Self::none(server);
        narrowings.iter().for_each(|narrowing| checks.add_pruning(narrowing.clone(), accepted.clone(), true));
        checks
    }

    fn add_pruning(&mut self, narrowing: Narrowing, accepted: AcceptedLoss, hides_values: bool) {
        let server = self.server;
        let prunings = &mut self.through(&narrowing.version).prunings;
        prunings.push(PruningCheck {
            narrowing,
            accepted,
            hides_values,
            server,
            losses: Losses::default(),
            removes_values: false,
        });
    }

    /// Adds the validation rules of each version that the release serves.
    pub fn with_rules(mut self, change: &CrdChange, is_installed: bool) -> Self {
        let (now, next, server) = (&change.now.crd, &change.next.crd, self.server);
        // Clients of a version that goes will have to pass the rules of one that stays.
        let loses_version = now.served().any(|version| !next.serves(&version.name));
        for version in next.served().map(|version| version.name.as_str()) {
            let is_converted_anew = next.webhook.is_some() && now.webhook.is_none() && version != now.storage_version;
            let through = match now.served().next() {
                _ if is_converted_anew => None,
                _ if now.serves(version) => Some(version),
                Some(served) if next.webhook.is_none() && now.webhook.is_none() => Some(served.name.as_str()),
                _ => None,
            };
            let Some(through) = through else {
                self.needing_webhook.push(version.to_owned());
                continue;
            };
            let schemas = [version_schema(&change.now_value, through), version_schema(&change.next_value, version)];
            let mut formerly = now.served().map(|served| version_schema(&change.now_value, &served.name));
            if is_installed
                || schemas[0] != schemas[1]
                || (loses_version && formerly.any(|schema| schema != schemas[1]))
            {
                self.through(through).rules.push(RuleCheck {
                    version: version.to_owned(),
                    now: Validator::new(schemas[0]).on(server),
                    next: Validator::new(schemas[1]).on(server),
                    compares: !loses_version,
                    is_installed,
                    server,
                    is_known_version: through == version,
                    has_status: next.version(version).is_some_and(|version| version.has_status),
                    invalid: RuleViolations::default(),
                });
            }
        }
        self
    }

    fn through(&mut self, version: &str) -> &mut VersionChecks {
        let empty = || VersionChecks { version: version.to_owned(), prunings: Vec::new(), rules: Vec::new() };
        self.by_version.entry(version.to_owned()).or_insert_with(empty)
    }

    /// Adds the results of all checks that are left. `seen` says how the read through each version went.
    pub fn finish(self, seen: impl Fn(&str) -> Observation<()>, facts: &mut ObjectFacts) {
        let unknown =
            |version| RuleFacts { version, tightened: Vec::new(), seen: Observation::Unknown(Gap::NeedsWebhook) };
        facts.validations.extend(self.needing_webhook.into_iter().map(unknown));
        self.by_version.into_iter().for_each(|(version, checks)| checks.finish(&seen(&version), facts));
    }
}

impl VersionChecks {
    pub fn visit(&mut self, object: &Object) {
        self.prunings.iter_mut().for_each(|check| check.visit(object));
        self.rules.iter_mut().for_each(|check| check.visit(object));
    }

    pub fn finish(self, seen: &Observation<()>, facts: &mut ObjectFacts) {
        for PruningCheck { narrowing, losses, removes_values, .. } in self.prunings {
            let (when, preferred) = (narrowing.when, narrowing.preferred.clone());
            // A field of status counts only where it cannot be read: a migration could not save it first, and a check
            // with no objects names every field that goes.
            let has_status =
                matches!((seen, when), (Observation::NoObjects, _) | (Observation::Unserved, PruneTime::Migration));
            let at_risk =
                narrowing.at_risk().into_iter().filter(|at| has_status || !path::is_within(at, "status")).collect();
            facts.prunings.push(Pruning {
                version: self.version.clone(),
                when,
                preferred,
                at_risk,
                removes_values: removes_values.then(|| narrowing.to.clone()),
                seen: seen.with(losses),
            });
        }
        for RuleCheck { version, now, next, invalid, .. } in self.rules {
            let tightened =
                if matches!(seen, Observation::NoObjects) { next.tightened_since(&now) } else { Vec::new() };
            facts.validations.push(RuleFacts { version, tightened, seen: seen.with(invalid) });
        }
    }
}

impl PruningCheck {
    fn visit(&mut self, object: &Object) {
        let Narrowing { from, to, .. } = &self.narrowing;
        let value = self.narrowing.at_stake(&object.value);
        let stored = to.decoded(&value);
        let view = ObjectView { value: &value, schema: from };
        let found = loss::compare(view, &stored, Transform::Pruning);
        let shown = |at: &str| if self.hides_values { from.without_user_keys(at) } else { at.to_owned() };
        self.removes_values |= found.removed().next().is_some();
        if found.removed().any(|at| path::is_within(at, "status")) {
            let mut of_status = saved::to_save(view, &stored, &found, &self.accepted);
            of_status.retain(|saved| saved.path.starts_with("status") && !saved.is_trivial());
            if !of_status.is_empty() {
                self.losses.status.objects.add(&object.id);
                keep(&mut self.losses.status.paths, of_status.iter().map(|saved| shown(&saved.path.path())));
            }
        }
        let lost = found.lost;
        let mut misfit = to.violation_on(self.server, &stored);
        if self.hides_values && misfit.is_some() {
            // A default that makes a duplicate key in a list would confirm the sender's guess at a value.
            let mut pruned = value.clone().into_owned();
            to.prune(&mut pruned);
            misfit = to.violation_on(self.server, &pruned);
        }
        let misfit = if misfit.is_some() && self.narrowing.was_fit(&value, self.server) { misfit } else { None };
        for (is_accepted, loss) in [(false, &mut self.losses.refused), (true, &mut self.losses.accepted)] {
            let lost: Vec<_> = lost.iter().filter(|lost| self.accepted.covers(&lost.path) == is_accepted).collect();
            let misfit = misfit.as_ref().filter(|rule| self.accepted.covers(&rule.path()) == is_accepted);
            if lost.is_empty() && misfit.is_none() {
                continue;
            }
            let Loss { objects, paths, roots, misfits } = loss;
            objects.add(&object.id);
            keep(paths, lost.iter().map(|lost| shown(&lost.path)));
            keep(roots, lost.iter().map(|lost| shown(&lost.root)).chain(misfit.map(|rule| shown(&rule.path()))));
            if misfits.len() < MOST_KEPT {
                misfits.extend(misfit.map(|rule| (shown(&rule.path()), rule.to_string())));
            }
        }
    }
}

impl RuleCheck {
    fn visit(&mut self, object: &Object) {
        let validate::Validation { mut broken, mut unevaluated } = self.next.check(&object.value);
        if self.compares && !(broken.is_empty() && unevaluated.is_empty()) {
            let already = self.now.check(&object.value);
            broken.retain(|rule| self.is_installed || !already.broken.contains(rule));
            unevaluated.retain(|rule| !already.unevaluated.contains(rule));
        }
        keep(&mut self.invalid.unevaluated, unevaluated);
        // Before the install, that is a loss of field owners.
        if self.is_installed && !broken.is_empty() {
            self.note(object, Consequence::Untracked, Vec::from_iter(self.next.untracked(&object.value)));
        }
        if self.is_known_version {
            let Effects { defaults, mut merges, mut duplicates, mut dropped } =
                self.next.effects_since(&self.now, &object.value);
            let is_applied = |rule: &BrokenRule| object.owners.iter().any(|owner| owner.has_applied(&rule.path));
            let is_in_status = |rule: &BrokenRule| path::is_within(&rule.path, "status");
            merges.retain(|rule| !is_in_status(rule) || is_applied(rule));
            // What applies `status` is the operator, which the release replaces.
            duplicates.retain(|rule| !is_in_status(rule) && is_applied(rule));
            dropped.retain(|rule| !is_in_status(rule) && is_applied(rule));
            broken.retain(|rule| !duplicates.contains(rule));
            self.note(object, Consequence::AppliesRefused, duplicates);
            self.note(object, Consequence::ManifestOutdated, dropped);
            self.note(object, Consequence::Defaulted, defaults);
            self.note(object, Consequence::MergedAnew, merges);
        }
        if broken.iter().any(|rule| rule.refuses_every_write(self.server)) {
            return self.note(object, Consequence::WritesRefused, broken);
        }
        let (on_status, others) =
            broken.into_iter().partition(|rule| rule.refuses_status_writes(self.has_status, self.server));
        self.note(object, Consequence::StatusWritesRefused, on_status);
        self.note(object, Consequence::Ratcheted, others);
    }

    fn note(&mut self, object: &Object, consequence: Consequence, rules: Vec<BrokenRule>) {
        if !rules.is_empty() {
            let all = self.invalid.by_consequence.entry(consequence).or_default();
            all.objects.add(&object.id);
            keep(&mut all.rules, rules);
        }
    }
}

fn keep<T: Ord>(kept: &mut BTreeSet<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if kept.len() < MOST_KEPT {
            kept.insert(item);
        }
    }
}
