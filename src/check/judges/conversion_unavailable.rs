use super::phrases::is_conversion;
use crate::check::{
    Code, CrdFacts, Facts, Finding, Fix, FixCommand, Gap, Judge, JudgeRule, MissingService, ServingFault,
};
use crate::model::text::shell_word;

pub const JUDGE: Judge =
    Judge::new(Code::ConversionUnavailable, "whether the conversion webhook works", JudgeRule::Release(find))
        .needs_cluster();

fn find(facts: &Facts) -> Vec<Finding> {
    let failing = facts.crds.iter().filter_map(|crd| failing(crd, facts));
    failing.chain(facts.missing_services.iter().map(missing_service)).collect()
}

fn missing_service(MissingService { crd, service, gap }: &MissingService) -> Finding {
    let message = format!(
        "its conversion webhook is the Service {service}, which is neither in the cluster nor in the release, so no object \
         can be converted"
    );
    let advice = "correct the Service's name and namespace in the CRD, or first install what brings that Service";
    gap.as_ref().map_or_else(|| JUDGE.blocker(crd, message, Fix::by_hand(advice)), |gap| JUDGE.unchecked(crd, gap))
}

fn failing(crd: &CrdFacts, facts: &Facts) -> Option<Finding> {
    let installed = crd.serving.found.iter().find_map(|fault| match fault {
        ServingFault::Unreadable { version, cause } if is_conversion(cause.reason) => {
            let advice = "see that the operator's pods are ready, and that the CRD's caBundle signs their certificate";
            Some((format!("the installed CRD cannot be read at {version}: {cause}"), Fix::by_hand(advice)))
        }
        _ => None,
    });
    let (message, fix) =
        installed.or_else(|| if crd.needs_migration(&facts.options) { before_migration(crd) } else { None })?;
    Some(JUDGE.blocker(crd.name(), message, fix))
}

fn before_migration(crd: &CrdFacts) -> Option<(String, Fix)> {
    let restore = Fix::by_hand("restore the previous operator so that its webhook answers, then migrate, then upgrade");
    let (cause, fix) = match (&crd.objects.metadata, &crd.dry_run) {
        (Ok(metadata), _) if metadata.conversion_fails => {
            let webhook = crd.now.webhook.as_deref().unwrap_or_default();
            let dry_run = FixCommand::Ours(format!("migrate {} --dry-run", shell_word(crd.name())));
            let fix = Fix::run("fix the webhook or the objects. This names them", dry_run);
            (format!("the conversion webhook at {webhook} fails for some objects"), fix)
        }
        (Err(Gap::Failed(cause)), _) if is_conversion(cause.reason) => (cause.to_string(), restore),
        (_, Some(Ok(report))) if report.phase.is_stuck() && report.reason.is_some_and(is_conversion) => {
            (report.message.clone()?, restore)
        }
        _ => return None,
    };
    Some((format!("the release needs a migration, but {cause}"), fix))
}
