//! `DataLoss` that the schemas alone cause, judged here on what the objects hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checker, Repair, Subject, tolerate};
use crate::cluster::Endpoint;
use crate::migrate::each_object;
use crate::model::loss::{self, Lost, Through, View};
use crate::model::object::Object;
use crate::model::remedy::{self, Blocker};
use crate::model::schema::Schema;
use crate::model::{path, text};
use crate::upgrade::edit::Edit;
use crate::upgrade::finding::{Code, Finding, Severity};

const MOST_KEPT: usize = 200;
const MOST_EXAMPLES: usize = 5;

pub async fn check(checker: &Checker<'_>, subject: &Subject<'_>, repair: &mut Repair) -> Result<Vec<Finding>, Blocker> {
    let (cluster, crd) = (&checker.engine.cluster, &subject.now.crd);
    let command = checker.question.prepare(repair.before.is_some());
    let mut findings = Vec::new();
    let (mut refused, mut accepted) = (Losses::default(), Losses::default());
    for (version, schemas) in prunings(subject, repair) {
        if !crd.version(&version).is_some_and(|version| version.served) {
            findings.extend(unserved(checker, subject, &version, &schemas, repair.migrates, &command));
            continue;
        }
        let (mut refused_here, mut accepted_here) = (0, 0);
        let visit = |object: Object| {
            let harms = schemas.iter().flat_map(|schema| harms(&object, subject.now.schema(&version), schema));
            let (taken, left): (Vec<_>, Vec<_>) =
                harms.partition(|harm| checker.question.accepted.covers(&harm.at.path));
            refused.add(&object, left, &mut refused_here);
            accepted.add(&object, taken, &mut accepted_here);
        };
        if let Err(error) = each_object(cluster, &[Endpoint::custom(cluster, crd, &version)], visit).await {
            let cause = tolerate(remedy::for_resource(error, Some(crd)))?;
            findings.push(Finding::unknown(
                Code::DataLoss,
                &crd.name,
                &format!("{} at {version}", super::WHETHER_LOST),
                &cause,
            ));
            // Every client's writes prune as soon as storage moves.
            repair.is_hopeless |= repair.before.is_some();
        }
        if accepted_here > 0 && !subject.drops(&version) {
            repair.pruned_by_install.push(version);
        }
    }
    let roots = refused.harms.iter().map(|harm| harm.at.root.as_str()).collect();
    findings.extend(refused.finding(subject, Severity::Blocker, super::acceptance(&command, roots)));
    findings.extend(accepted.finding(
        subject,
        Severity::Warning,
        format!("this is accepted. To keep a copy: {command} --backup FILE"),
    ));
    Ok(findings)
}

/// For each live version, the other schemas that objects read through it will have to fit, where they might not.
fn prunings<'a>(subject: &'a Subject, repair: &Repair) -> BTreeMap<String, Vec<&'a Schema>> {
    let (now, next) = (&subject.now, &subject.next);
    let (stored_at, migrated_to) = match &repair.before {
        Some(Edit::MoveStorage(step)) => (&step.to, now.schema(&step.to)),
        Some(_) => (&next.crd.storage_version, next.storage_schema()),
        None => (&now.crd.storage_version, now.storage_schema()),
    };
    let kept = now
        .crd
        .versions
        .iter()
        .filter(|version| (version.served || version.name == *stored_at) && !subject.drops(&version.name));
    let mut pairs: Vec<_> = kept.map(|version| (&version.name, next.schema(&version.name))).collect();
    if repair.migrates && now.crd.webhook.is_none() && !repair.is_hopeless {
        pairs.extend(now.crd.stored_versions.iter().map(|version| (version, migrated_to)));
    }
    // With no webhook in the release, the next write of any client prunes by its storage version.
    if next.crd.webhook.is_none() && now.crd.version(stored_at).is_some() && !repair.is_hopeless {
        let unmigrated = now.crd.stored_versions.iter().filter(|_| !repair.migrates);
        pairs.extend(unmigrated.chain([stored_at]).map(|version| (version, next.storage_schema())));
    }
    let mut prunings: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (version, schema) in pairs {
        if !now.schema(version).paths_missing_in(schema).is_empty() || now.schema(version).is_retyped_in(schema) {
            prunings.entry(version.clone()).or_default().push(schema);
        }
    }
    prunings
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    at: Lost,
    /// Set if the value stays, but breaks this rule.
    misfit: Option<String>,
}

fn harms(object: &Object, now: &Schema, next: &Schema) -> Vec<Harm> {
    let stored = next.stored(&object.value);
    let lost = loss::compare(View { value: &object.value, schema: now }, &stored, Through::Pruning).lost;
    let misfit = next.violation(&stored).filter(|_| now.violation(&object.value).is_none());
    let misfit = misfit.filter(|rule| !path::is_within(&rule.path(), "status"));
    let misfit =
        misfit.map(|rule| Harm { at: Lost { path: rule.path(), root: rule.path() }, misfit: Some(rule.to_string()) });
    lost.into_iter().map(|at| Harm { at, misfit: None }).chain(misfit).collect()
}

/// What the objects hold cannot be seen, so all that the schema allows is at stake.
fn unserved(
    checker: &Checker,
    subject: &Subject,
    version: &str,
    schemas: &[&Schema],
    migrates: bool,
    command: &str,
) -> Option<Finding> {
    let missing: BTreeSet<_> =
        schemas.iter().flat_map(|schema| subject.now.schema(version).paths_missing_in(schema)).collect();
    let at_stake: BTreeSet<_> =
        missing.iter().map(String::as_str).filter(|at| !path::is_within(at, "status")).collect();
    at_stake.first()?;
    let message = format!(
        "objects may hold {}, which would be pruned, and as {version} is not served that cannot be checked",
        text::list(&at_stake, path::MOST_PATHS)
    );
    let refused: BTreeSet<_> = at_stake.into_iter().filter(|at| !checker.question.accepted.covers(at)).collect();
    let (severity, fix) = match refused.is_empty() {
        true => (Severity::Warning, format!("this is accepted. To see what it means, set served: true on {version}")),
        false => (
            if migrates { Severity::Blocker } else { Severity::Unknown },
            format!(
                "set served: true on {version} and check again, or accept the loss: {command} {}",
                path::acceptance_flags(refused)
            ),
        ),
    };
    Some(Finding::new(Code::DataLoss, severity, subject.name(), message, fix))
}

#[derive(Default)]
struct Losses {
    /// The most that one version showed, as the same objects are seen through each.
    objects: u64,
    examples: BTreeSet<String>,
    harms: BTreeSet<Harm>,
}

impl Losses {
    fn add(&mut self, object: &Object, harms: Vec<Harm>, at_this_version: &mut u64) {
        if !harms.is_empty() {
            *at_this_version += 1;
            self.objects = self.objects.max(*at_this_version);
            self.examples.extend((self.examples.len() < MOST_EXAMPLES).then(|| object.id.to_string()));
            self.harms.extend(harms.into_iter().take(MOST_KEPT.saturating_sub(self.harms.len())));
        }
    }

    fn finding(&self, subject: &Subject, severity: Severity, fix: String) -> Option<Finding> {
        self.harms.first()?;
        let lost: BTreeSet<_> =
            self.harms.iter().filter(|harm| harm.misfit.is_none()).map(|harm| &harm.at.path).collect();
        let rules: BTreeSet<_> = self.harms.iter().filter_map(|harm| harm.misfit.as_ref()).collect();
        let effects = [
            (!lost.is_empty()).then(|| format!("lose {}", text::list(lost, path::MOST_PATHS))),
            (!rules.is_empty())
                .then(|| format!("lose their field owners at the next write, since {}", text::list(rules, 5))),
        ];
        let effects = effects.into_iter().flatten().collect::<Vec<_>>().join(", and ");
        let message = format!(
            "{}, such as {}, would {effects}",
            text::count(self.objects, "object"),
            text::list(&self.examples, MOST_EXAMPLES)
        );
        Some(Finding::new(Code::DataLoss, severity, subject.name(), message, fix))
    }
}
