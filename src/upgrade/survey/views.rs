//! What the objects are held against as they stream past, by the live version that they are read through.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::change::Change;
use super::prunings::{self, Narrowing};
use crate::model::loss::{self, Through};
use crate::model::object::Object;
use crate::model::path::{self, AcceptedLoss};
use crate::model::saved;
use crate::model::validate::{self, Validator};
use crate::upgrade::facts::{Gap, Invalid, Loss, Losses, ObjectFacts, Pruning, Seen, StorageFix, Validation, When};
use crate::upgrade::{CheckOptions, release};

/// Paths and rules that are kept of one comparison. A map's keys make paths of their own, without end.
const MOST_KEPT: usize = 200;

#[derive(Default)]
pub struct Views<'a> {
    pub by_version: BTreeMap<String, View<'a>>,
    /// Versions of the release at which only its own webhook could show the objects.
    out_of_sight: Vec<String>,
}

#[derive(Default)]
pub struct View<'a> {
    prunings: Vec<PruningCheck<'a>>,
    rules: Vec<RuleCheck<'a>>,
}

struct PruningCheck<'a> {
    narrowing: Narrowing<'a>,
    accepted: &'a AcceptedLoss,
    losses: Losses,
    removes_values: bool,
}

struct RuleCheck<'a> {
    version: &'a str,
    schemas: [&'a Value; 2],
    next: Validator,
    /// A rule that an object breaks already is not the release's doing.
    now: Option<Validator>,
    /// Then the live schema is the release's, so every broken rule counts.
    is_installed: bool,
    ratchets: bool,
    invalid: Invalid,
}

pub fn of<'a>(change: &'a Change, fix: &StorageFix, options: &'a CheckOptions, ratchets: bool) -> Views<'a> {
    let (mut views, accepted) = (Views::default(), &options.accepted);
    for narrowing in prunings::of(change, fix) {
        let view = views.by_version.entry(narrowing.version.to_owned()).or_default();
        view.prunings.push(PruningCheck { narrowing, accepted, losses: Losses::default(), removes_values: false });
    }
    let (now, next) = (&change.now.crd, &change.next.crd);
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
            views.out_of_sight.push(version.to_owned());
            continue;
        };
        let schemas = [release::schema(&change.now_value, through), release::schema(&change.next_value, version)];
        let mut formerly = now.served().map(|served| release::schema(&change.now_value, &served.name));
        if options.installed
            || schemas[0] != schemas[1]
            || (loses_version && formerly.any(|schema| schema != schemas[1]))
        {
            let now = (!loses_version).then(|| Validator::new(schemas[0]));
            let check = RuleCheck {
                version,
                schemas,
                next: Validator::new(schemas[1]),
                now,
                is_installed: options.installed,
                ratchets,
                invalid: Invalid::default(),
            };
            views.by_version.entry(through.to_owned()).or_default().rules.push(check);
        }
    }
    views
}

impl Views<'_> {
    /// Notes what cannot be looked at through any version.
    pub fn note_out_of_sight(&self, facts: &mut ObjectFacts) {
        let unknown = |version: &String| Validation {
            version: version.clone(),
            tightened: Vec::new(),
            seen: Seen::Unknown(Gap::NeedsWebhook),
        };
        facts.validations.extend(self.out_of_sight.iter().map(unknown));
    }
}

impl View<'_> {
    pub fn visit(&mut self, object: &Object) {
        self.prunings.iter_mut().for_each(|check| check.visit(object));
        self.rules.iter_mut().for_each(|check| check.visit(object));
    }

    /// `seen` says how the look through `version` went.
    pub fn finish(self, version: &str, seen: &Seen<()>, facts: &mut ObjectFacts) {
        fn with<T>(seen: &Seen<()>, found: T) -> Seen<T> {
            match seen {
                Seen::Objects(()) => Seen::Objects(found),
                Seen::Unserved => Seen::Unserved,
                Seen::NoObjects => Seen::NoObjects,
                Seen::Unknown(gap) => Seen::Unknown(gap.clone()),
            }
        }
        for PruningCheck { narrowing, losses, removes_values, .. } in self.prunings {
            let (when, preferred) = (narrowing.when, narrowing.preferred.map(|it| it.version.to_owned()));
            // A field of status blocks nothing, unless a migration would prune it and cannot read it to save it first. A
            // linter tells of it too.
            let has_status = matches!((seen, when), (Seen::NoObjects, _) | (Seen::Unserved, When::Migration));
            let at_risk =
                narrowing.at_risk().into_iter().filter(|at| has_status || !path::is_within(at, "status")).collect();
            facts.prunings.push(Pruning {
                version: version.to_owned(),
                when,
                preferred,
                at_risk,
                removes_values: removes_values.then(|| narrowing.to.clone()),
                seen: with(seen, losses),
            });
        }
        for RuleCheck { version, schemas: [now, next], invalid, .. } in self.rules {
            let tightened = if matches!(seen, Seen::NoObjects) { validate::tightened(now, next) } else { Vec::new() };
            facts.validations.push(Validation { version: version.to_owned(), tightened, seen: with(seen, invalid) });
        }
    }
}

impl PruningCheck<'_> {
    fn visit(&mut self, object: &Object) {
        let Narrowing { from, to, .. } = self.narrowing;
        let value = self.narrowing.at_stake(&object.value);
        let stored = to.stored(&value);
        let view = loss::View { value: &value, schema: from };
        let found = loss::compare(view, &stored, Through::Pruning);
        self.removes_values |= found.removed().next().is_some();
        if found.removed().any(|at| path::is_within(at, "status")) {
            let mut of_status = saved::to_save(view, &stored, &found, self.accepted);
            of_status.retain(|saved| saved.path.starts_with("status") && !saved.is_trivial());
            if !of_status.is_empty() {
                self.losses.status.objects.add(&object.id);
                keep(&mut self.losses.status.paths, of_status.iter().map(|saved| saved.path.path()));
            }
        }
        let lost = found.lost;
        let misfit = to.violation(&stored).filter(|rule| !path::is_within(&rule.path(), "status"));
        let misfit = if misfit.is_some() && self.narrowing.was_fit(&value) { misfit } else { None };
        for (is_accepted, loss) in [(false, &mut self.losses.refused), (true, &mut self.losses.accepted)] {
            let lost: Vec<_> = lost.iter().filter(|lost| self.accepted.covers(&lost.path) == is_accepted).collect();
            let misfit = misfit.as_ref().filter(|rule| self.accepted.covers(&rule.path()) == is_accepted);
            if lost.is_empty() && misfit.is_none() {
                continue;
            }
            let Loss { objects, paths, roots, misfits } = loss;
            objects.add(&object.id);
            keep(paths, lost.iter().map(|lost| lost.path.clone()));
            keep(roots, lost.iter().map(|lost| lost.root.clone()).chain(misfit.map(|rule| rule.path())));
            if misfits.len() < MOST_KEPT {
                misfits.extend(misfit.map(|rule| (rule.path(), rule.to_string())));
            }
        }
    }
}

impl RuleCheck<'_> {
    fn visit(&mut self, object: &Object) {
        let validate::Validation { mut broken, mut unevaluated } = self.next.check(&object.value);
        if let Some(now) = self.now.as_ref().filter(|_| !broken.is_empty() || !unevaluated.is_empty()) {
            let already = now.check(&object.value);
            broken.retain(|rule| self.is_installed || !already.broken.contains(rule));
            unevaluated.retain(|rule| !already.unevaluated.contains(rule));
        }
        keep(&mut self.invalid.unevaluated, unevaluated);
        if !broken.is_empty() {
            let is_unwritable = broken.iter().any(|rule| rule.refuses_every_write(self.ratchets));
            let breach = if is_unwritable { &mut self.invalid.unwritable } else { &mut self.invalid.editable };
            breach.objects.add(&object.id);
            keep(&mut breach.rules, broken);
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
