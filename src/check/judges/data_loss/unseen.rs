//! Loss that no version can show, or that concerns a version which will not be served.

use std::collections::BTreeSet;

use super::{JUDGE, preferred_is_narrower};
use crate::check::judges::phrases::{ADD_OBJECTS, aside};
use crate::check::{
    CheckOptions, CrdFacts, Evidence, Facts, Finding, Fix, FixCommand, Observation, PruneTime, Pruning, Repair,
    Severity, StorageFix,
};
use crate::model::text::list;
use crate::model::{Edit, MOST_PATHS};

/// Where the objects cannot be read, all that the schema allows is at stake.
pub fn findings(crd: &CrdFacts, prunings: &[&Pruning], facts: &Facts) -> Vec<Finding> {
    let at_risk = |is_wanted: &dyn Fn(&Pruning) -> bool| -> BTreeSet<String> {
        prunings.iter().filter(|pruning| is_wanted(pruning)).flat_map(|pruning| pruning.at_risk.clone()).collect()
    };
    let mut findings = Vec::new();
    for version in crd.now.version_names() {
        let paths = at_risk(&|pruning| pruning.version == version && matches!(pruning.seen, Observation::Unserved));
        findings.push(unserved(crd, version, paths, &facts.options));
    }
    let warning = |message: String| JUDGE.warning(crd.name(), message, Fix::by_hand(ADD_OBJECTS));
    let removed = at_risk(&|pruning| matches!(pruning.seen, Observation::NoObjects) && pruning.preferred.is_none());
    let message = format!(
        "the release removes or narrows {}. An object that holds a value there could lose it",
        list(&removed, MOST_PATHS)
    );
    findings.push(warning(message).with_paths(removed));
    if let Some(version) = prunings.iter().find_map(|pruning| pruning.preferred.as_deref()) {
        let hidden = at_risk(&|pruning| matches!(pruning.seen, Observation::NoObjects) && pruning.preferred.is_some());
        let message = format!(
            "{}. An object that holds a value there would lose it at any write through {version}, even `kubectl annotate`",
            preferred_is_narrower(version, &list(&hidden, MOST_PATHS))
        );
        findings.push(warning(message).with_paths(hidden));
    }
    findings.retain(|finding| !finding.paths.is_empty());
    for pruning in prunings {
        if let Observation::Unknown(gap) = &pruning.seen {
            findings.push(JUDGE.unchecked(crd.name(), gap));
        }
    }
    findings
}

fn unserved(crd: &CrdFacts, version: String, paths: BTreeSet<String>, options: &CheckOptions) -> Finding {
    let migrates = crd.needs_migration(options);
    let mut accepted = options.accepted.union(&crd.now.overrides.accepted);
    if !migrates {
        accepted = accepted.union(&crd.next.overrides.accepted);
    }
    let to_accept: BTreeSet<_> = paths.iter().filter(|path| !accepted.covers(path)).cloned().collect();
    let message = format!(
        "objects may hold {}, which would be pruned, and as {version} is not served that cannot be checked",
        list(&paths, MOST_PATHS)
    );
    let (severity, fix) = if to_accept.is_empty() {
        (
            Severity::Warning,
            Fix::by_hand(format!("this is accepted. To see what it means, set served: true on {version}")),
        )
    } else {
        let advice = format!("set served: true on {version} and check again, or accept the loss");
        let severity = if migrates { Severity::Blocker } else { Severity::Unknown };
        (severity, Fix::run(advice, FixCommand::AcceptLoss { show_values: None }))
    };
    let evidence = Evidence::UnseenLoss { version, to_accept, migrates };
    JUDGE.finding(severity, crd.name(), message, fix).with_paths(paths).with_evidence(evidence)
}

/// The release keeps a stored version only as a name. A migration before the install averts the loss.
pub fn schema_cut(crd: &CrdFacts, pruning: &Pruning) -> Option<Finding> {
    if pruning.when != PruneTime::Unserved || !pruning.may_lose() {
        return None;
    }
    let (paths, objects) = match &pruning.seen {
        Observation::Objects(losses) => {
            let mut loss = losses.refused.clone();
            loss.overlay(&losses.accepted);
            (loss.all_paths(), Some(loss.objects))
        }
        _ => (pruning.at_risk.clone(), None),
    };
    let version = &pruning.version;
    let message = format!(
        "the release keeps {version} but cuts its schema, while objects may still be stored at it{}. They would lose {} as \
         they are read",
        aside(crd.doubt_about(version)),
        list(&paths, MOST_PATHS)
    );
    let edit = match &crd.storage_fix {
        StorageFix::Move(step) => Some(Edit::MoveStorage(step.clone())),
        _ => None,
    };
    let severity = Severity::blocker_if(!matches!(pruning.seen, Observation::NoObjects));
    let finding = JUDGE.finding(severity, crd.name(), message, Fix::prepare());
    Some(Finding { paths, objects, ..finding.with_repair(Repair::migrate([version.clone()], edit)) })
}
