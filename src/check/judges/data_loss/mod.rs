mod unseen;
mod webhook;

pub use self::webhook::lost_in_conversion;
use crate::check::{
    Code, CrdFacts, Evidence, Facts, Finding, Fix, FixCommand, Gap, Judge, JudgeRule, Loss, Observation, PruneTime,
    Pruning, Severity, UnknownFields,
};
use crate::model::MOST_PATHS;
use crate::model::text::{list, shell_word};

pub const JUDGE: Judge = Judge::new(Code::DataLoss, "whether objects would lose values", JudgeRule::EachCrd(find));

fn find(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    if crd.objects.are_none() && facts.has_cluster() {
        return Vec::new();
    }
    let migrates = crd.needs_migration(&facts.options);
    let happens = |pruning: &&Pruning| match pruning.when {
        PruneTime::Install => true,
        PruneTime::Migration => migrates && !is_cleared_by_owners(crd, pruning),
        PruneTime::Unmigrated => !migrates,
        PruneTime::Unserved => false,
    };
    let prunings: Vec<_> = crd.objects.prunings.iter().filter(happens).collect();
    let (by_kubectl, by_storage): (Vec<_>, Vec<_>) = prunings.iter().partition(|pruning| pruning.preferred.is_some());
    let is_saved = facts.options.has_saved_values;
    let mut findings = seen(crd, &by_storage, is_saved);
    findings.extend(seen(crd, &by_kubectl, is_saved));
    if !is_saved {
        findings.extend(status_pruned(crd, &prunings));
    }
    findings.extend(unseen::findings(crd, &prunings, facts));
    findings.extend(crd.objects.prunings.iter().filter_map(|pruning| unseen::schema_cut(crd, pruning)));
    findings.extend(webhook::findings(crd, migrates));
    if crd.unknown_fields == UnknownFields::StayPreserved
        && facts.options.for_origin(crd.origin.as_ref()).method.is_none()
    {
        findings.push(JUDGE.unchecked(crd.name(), &Gap::PruningStaysOff));
    }
    findings
}

/// For an unserved version that `storedVersions` does not list, a migration goes by each object's `managedFields`. It
/// refuses none if they all have some, and none names that version.
fn is_cleared_by_owners(crd: &CrdFacts, pruning: &Pruning) -> bool {
    let Ok(metadata) = &crd.objects.metadata else { return false };
    let is_unnamed = !metadata.has_untracked && !metadata.writes.contains_key(&pruning.version);
    matches!(pruning.seen, Observation::Unserved) && crd.doubt_about(&pruning.version).is_some() && is_unnamed
}

/// The same objects show through each version, so all that was seen makes one finding, and one more for what is accepted.
fn seen(crd: &CrdFacts, prunings: &[&Pruning], is_saved: bool) -> Vec<Finding> {
    let (mut refused, mut accepted) = (Loss::default(), Loss::default());
    let mut by_install = false;
    for pruning in prunings {
        let Observation::Objects(losses) = &pruning.seen else { continue };
        refused.overlay(&losses.refused);
        accepted.overlay(&losses.accepted);
        by_install |= losses.accepted.objects.count > 0 && pruning.when != PruneTime::Migration;
    }
    // The version that shows the most of what is at stake is the one to read the objects through.
    let paths_shown = |pruning: &&&Pruning| match &pruning.seen {
        Observation::Objects(losses) => Some(losses.refused.paths.len() + losses.accepted.paths.len()),
        _ => None,
    };
    let fullest = prunings.iter().max_by_key(paths_shown);
    let preferred = fullest.and_then(|pruning| Some((pruning.preferred.as_deref()?, &pruning.version)));
    let finding = |severity, loss: Loss, fix, evidence| {
        let message = match preferred {
            None if matches!(crd.unknown_fields, UnknownFields::Pruned(_)) => {
                format!("once preserveUnknownFields is off, {}", effect(&loss))
            }
            None => effect(&loss),
            Some((name, _)) => format!(
                "{}. At any write through {name}, even `kubectl annotate`, {}",
                preferred_is_narrower(name, "all that is stored"),
                effect(&loss)
            ),
        };
        let finding = JUDGE.finding(severity, crd.name(), message, fix).with_evidence(evidence);
        (loss.objects.count > 0).then(|| finding.with_paths(loss.all_paths()).with_objects(loss.objects))
    };
    let fix = match preferred {
        Some((name, shown_at)) => keep_from_kubectl(crd, name, shown_at),
        None if refused.paths.is_empty() => Fix::run(
            "remove those values first, with --subresource=status for one of status. Or accept that",
            FixCommand::AcceptLoss { show_values: None },
        ),
        None => move_or_accept(),
    };
    let evidence = Evidence::Loss { to_accept: refused.roots.clone() };
    let blocker = finding(Severity::Blocker, refused, fix, evidence);

    let has_none_to_save = accepted.paths.is_empty();
    let is_saved = (is_saved || has_none_to_save) && by_install;
    let fix = if by_install && crd.is_refused_by_guard {
        Fix::run(
            "the guard refuses this until the CRD accepts it too. To save the values and see to that",
            FixCommand::Prepare,
        )
    } else if has_none_to_save {
        Fix::by_hand("this is accepted. After the install, correct those values and apply the manifests again")
    } else if is_saved {
        Fix::by_hand("this is accepted, and the values are saved")
    } else {
        save_accepted()
    };
    let warning = finding(Severity::Warning, accepted, fix, Evidence::AcceptedLoss { by_install, is_saved });
    blocker.into_iter().chain(warning).collect()
}

fn effect(Loss { objects, paths, misfits, .. }: &Loss) -> String {
    let lost: Vec<_> = paths.iter().filter(|path| !misfits.contains_key(*path)).collect();
    let effects = [
        (!lost.is_empty()).then(|| format!("lose {}", list(lost, MOST_PATHS))),
        (!misfits.is_empty()).then(|| {
            format!(
                "refuse every server-side apply and lose their field owners at the next write, since {}",
                list(misfits.values(), 5)
            )
        }),
    ];
    format!("{objects} would {}", effects.into_iter().flatten().collect::<Vec<_>>().join(", and "))
}

fn preferred_is_narrower(version: &str, what: &str) -> String {
    format!(
        "kubectl prefers {version}, the release's highest served version, which cannot hold {what}, and no webhook converts"
    )
}

fn move_or_accept() -> Fix {
    Fix::run("move the values to fields that stay, or accept their loss", FixCommand::AcceptLoss { show_values: None })
}

fn save_accepted() -> Fix {
    Fix::run("this is accepted. To save the values first", FixCommand::Prepare)
}

/// A plain `kubectl get` would go through the preferred version, and so lack the very values.
fn keep_from_kubectl(crd: &CrdFacts, preferred: &str, shown_at: &str) -> Fix {
    let resource = shell_word(&crd.name().replacen('.', &format!(".{shown_at}."), 1));
    let advice = format!(
        "Give them a place in {preferred}, stop serving {preferred}, or add a conversion webhook. Or accept their loss"
    );
    Fix::run(advice, FixCommand::AcceptLoss { show_values: Some(format!("get {resource} -A -o yaml")) })
}

fn status_pruned(crd: &CrdFacts, prunings: &[&Pruning]) -> Option<Finding> {
    let mut all = Loss::default();
    for pruning in prunings.iter().filter(|pruning| pruning.when != PruneTime::Migration) {
        if let Observation::Objects(losses) = &pruning.seen {
            all.overlay(&losses.status);
        }
    }
    let Loss { objects, paths, .. } = all;
    let message = format!(
        "after the install, {objects} would lose {} at the next write. A rollback may need those values",
        list(&paths, MOST_PATHS)
    );
    let finding = JUDGE.warning(crd.name(), message, Fix::run("save the values first", FixCommand::Prepare));
    (objects.count > 0).then(|| finding.with_evidence(Evidence::StatusLoss).with_paths(paths).with_objects(objects))
}
