//! Shortens `status.storedVersions`. The API server does not verify the new list, so we check everything again.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::AttemptEnd;
use super::fence::{self, ServersState};
use super::pass::CleanPass;
use super::snapshot::CrdSnapshot;
use crate::api::Reason;
use crate::cluster::crds::{self, StatusChange};
use crate::model::crd::record::{self, PassResult, Writers};
use crate::model::{Crd, ErrorKind, Obstacle};

/// The longest that a trim waits for other passes to end, so that one sample of the servers serves them all.
const LINGER: Duration = Duration::from_secs(1);

/// Trims the CRD that the pass ran on, and records the pass in the same request. Returns whether it was we who trimmed.
/// After a dry run's pass, the trim is a dry run too.
///
/// `confirmed` is a read that the snapshot has confirmed. If the CRD is still exactly that, no fresh read could say more.
pub async fn trim(
    proof: &CleanPass<'_, CrdSnapshot<'_>>,
    confirmed: Crd,
    writers: &Writers,
) -> Result<bool, AttemptEnd> {
    let (snapshot, ended) = (proof.resource(), Instant::now());
    let _ = timeout(LINGER, snapshot.engine.scan_slots.until_none_runs()).await;
    if let ServersState::Stale(_) = fence::survey(snapshot, ended).await? {
        return Err(AttemptEnd::Restart);
    }
    let cluster = &snapshot.engine.cluster;
    let deadline = Instant::now() + cluster.limits().retry_for;
    let mut confirmed = Some(confirmed);
    loop {
        let is_first_try = confirmed.is_some();
        let fresh = match confirmed.take() {
            Some(crd) => crd,
            None => snapshot.confirm().await?.crd,
        };
        let now = cluster.server_time().unwrap_or_else(jiff::Timestamp::now);
        let change = StatusChange {
            stored_versions: Some(std::slice::from_ref(&fresh.storage_version)),
            conditions: record::updated_conditions(&fresh, PassResult::AllRewritten, writers, now),
        };
        let request = crds::set_status(&fresh, &change).dry_run(proof.is_dry_run());
        // A retry after a conflict is not paced, as any delay lets another client change the CRD again.
        match cluster.send(&if is_first_try { request } else { request.unpaced() }).await {
            Ok(_) => return Ok(fresh.needs_trim() && !proof.is_dry_run()),
            Err(error) if !matches!(error.kind, ErrorKind::Conflict | ErrorKind::NotFound(_)) => {
                return Err(error.into());
            }
            Err(_) if is_first_try || Instant::now() < deadline => {}
            Err(_) => {
                let message = "something writes the CRD so often that the trim never gets in between. Stop it, then migrate again";
                return Err(Obstacle::new(Reason::CrdUnstable, message).into());
            }
        }
    }
}
