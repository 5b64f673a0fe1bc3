//! Shortens `status.storedVersions`. The API server takes our word for it, so everything is checked once more.

use std::time::Duration;

use tokio::time::Instant;

use super::fence::{self, Servers};
use super::pass::CleanPass;
use super::pin::Pin;
use super::{PASSES_AT_ONCE, Stop};
use crate::api::Reason;
use crate::cluster::crds;
use crate::model::crd::Crd;
use crate::model::remedy::Blocker;
use crate::model::reply::Kind;

/// How long a trim waits for other passes to end, so that one sample of the servers serves them all.
const LINGER: Duration = Duration::from_millis(400);

/// Returns whether it was we who trimmed. After a dry run's pass, the trim is a dry run too.
///
/// `confirmed` is a read that the pin has confirmed. If the CRD is still exactly that, no fresh read could say more.
pub async fn trim(pin: &Pin<'_>, proof: CleanPass, confirmed: Crd) -> Result<bool, Stop> {
    let ended = Instant::now();
    if pin.engine.turns.available_permits() < PASSES_AT_ONCE {
        tokio::time::sleep(LINGER).await;
    }
    if let Servers::Stale(_) = fence::survey(pin, ended).await? {
        return Err(Stop::Restart);
    }
    let cluster = &pin.engine.cluster;
    let deadline = Instant::now() + cluster.limits().retry_for;
    let mut confirmed = Some(confirmed).filter(Crd::needs_migration);
    loop {
        let is_first_try = confirmed.is_some();
        let fresh = match confirmed.take() {
            Some(crd) => crd,
            None => pin.confirm().await?.crd,
        };
        if !fresh.needs_migration() {
            return Ok(false);
        }
        match crds::set_stored_versions(
            cluster,
            &fresh,
            std::slice::from_ref(&fresh.storage_version),
            proof.is_dry_run(),
        )
        .await
        {
            Ok(()) => return Ok(!proof.is_dry_run()),
            Err(error) if !matches!(error.kind, Kind::Conflict | Kind::NotFound(_)) => return Err(error.into()),
            Err(_) if is_first_try || Instant::now() < deadline => {}
            Err(_) => {
                let message = "something writes the CRD so often that the trim never gets in between. Stop it, then migrate again";
                return Err(Blocker::new(Reason::CrdUnstable, message).into());
            }
        }
    }
}
