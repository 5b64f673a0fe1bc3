use crate::api::Reason;
use crate::model::remedy::Blocker;
use crate::upgrade::facts::{CrdFacts, Facts, Gap, ServingFault};
use crate::upgrade::finding::{Cause, Finding};

pub fn judge(crd: &CrdFacts, facts: &Facts) -> Vec<Finding> {
    let installed = crd.serving.found.iter().find_map(|fault| match fault {
        ServingFault::Unreadable { version, cause } if is_conversion(cause.reason) => {
            Some(Cause::InstalledWebhookFails { version: version.clone(), cause: cause.clone() })
        }
        _ => None,
    });
    let cause = installed.or_else(|| if crd.needs_migration(&facts.options) { before_migration(crd) } else { None });
    Vec::from_iter(cause.map(|cause| Finding::new(crd.name(), cause)))
}

pub fn is_conversion(reason: Reason) -> bool {
    matches!(reason, Reason::ConversionUnavailable | Reason::ConversionFailed)
}

fn before_migration(crd: &CrdFacts) -> Option<Cause> {
    let cause = match (&crd.objects.census, &crd.rehearsal) {
        (Ok(census), _) if census.conversion_fails => None,
        (Err(Gap::Failed(cause)), _) if is_conversion(cause.reason) => Some(cause.clone()),
        (_, Some(Ok(report))) if report.phase.is_stuck() && report.reason.is_some_and(is_conversion) => {
            Some(Blocker::new(report.reason?, report.message.clone()?))
        }
        _ => return None,
    };
    Some(Cause::WebhookFails { webhook: crd.now.webhook.clone().unwrap_or_default(), cause })
}
