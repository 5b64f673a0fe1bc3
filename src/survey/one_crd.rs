//! The survey of one change to one CRD, for a caller that holds both sides and cannot wait long.

use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::objects;
use crate::api::Reason;
use crate::check::compare::{CrdChange, ObjectChecks};
use crate::check::{CheckOptions, Facts, Gap, ObjectFacts, Observation};
use crate::cluster::Cluster;
use crate::model::Obstacle;

/// The facts that tell whether the change loses values or strands objects. This sends no write and no dry run, and runs
/// no validation rule. What is not read by the deadline is unknown.
pub async fn one_crd(
    cluster: &Cluster,
    change: &CrdChange,
    options: &CheckOptions,
    deadline: Instant,
) -> Result<Facts, Obstacle> {
    let mut crd = change.facts(None);
    let checks = || ObjectChecks::for_loss(change, &crd.storage_fix, &options.accepted);
    if crd.may_strand_objects() || !checks().by_version.is_empty() {
        crd.objects = match timeout_at(deadline, objects::read(cluster, &crd, checks())).await {
            Ok(read) => read?,
            Err(_) => {
                let gap = Gap::Failed(Obstacle::new(Reason::TimedOut, "its objects could not all be read in time"));
                let mut unread = ObjectFacts { metadata: Err(gap.clone()), ..ObjectFacts::not_read() };
                checks().finish(|_| Observation::Unknown(gap.clone()), &mut unread);
                unread
            }
        };
    }
    Ok(Facts::of_crds(vec![crd], options, Some(cluster.server_time().unwrap_or_else(Timestamp::now))))
}
