//! Writes our record on a CRD when there is no trim request to include it in. A missing record only causes another
//! scan, so a failure here never fails a migration.

use std::time::Duration;

use jiff::Timestamp;

use super::Engine;
use crate::cluster::crds::{self, StatusChange};
use crate::model::crd::Condition;
use crate::model::crd::record::{self, PassResult, Writers};
use crate::model::{ApiError, Crd, ErrorKind};

const MOST_TRIES: usize = 4;
const PATIENCE: Duration = Duration::from_secs(5);

impl Engine {
    /// `before` is the CRD as it was read before the pass.
    pub(super) async fn remember(&self, before: &Crd, mut shown: PassResult, writers: &Writers) {
        let update = |crd: &Crd, now| {
            // What the pass has shown holds only for the CRD that it ran on.
            if crd != before && (crd.generation != before.generation || crd.needs_migration()) {
                shown = PassResult::Nothing;
            }
            record::updated_conditions(crd, shown, writers, now)
        };
        if let Ok(Err(error)) = tokio::time::timeout(PATIENCE, self.write_record(before, update)).await {
            tracing::debug!(resource = before.name, cause = error.without_values(None), "the record was not written");
        }
    }

    /// Tells the controller that leads to migrate this CRD with no soak.
    pub async fn request_pass(&self, crd: &Crd) -> Result<(), ApiError> {
        self.write_record(crd, record::with_pass_requested).await
    }

    async fn write_record(
        &self,
        before: &Crd,
        mut update: impl FnMut(&Crd, Timestamp) -> Option<Vec<Condition>>,
    ) -> Result<(), ApiError> {
        let mut crd = before.clone();
        for _ in 0..MOST_TRIES {
            let now = self.cluster.server_time().unwrap_or_else(Timestamp::now);
            let Some(conditions) = update(&crd, now) else { break };
            let change = StatusChange { stored_versions: None, conditions: Some(conditions) };
            match self.cluster.send(&crds::set_status(&crd, &change).unpaced()).await.map(drop) {
                Err(ApiError { kind: ErrorKind::Conflict, .. }) => {}
                other => return other,
            }
            let Some(fresh) = crds::read(&self.cluster, crds::one(&crd.name).unpaced()).await? else { break };
            crd = fresh.parse(Crd::parse)?;
            if crd.uid != before.uid {
                break;
            }
        }
        Ok(())
    }
}
