//! Writes our record on a CRD when there is no trim request to include it in. A missing record only causes another
//! scan, so a failure here never fails a migration.

use std::time::Duration;

use super::Engine;
use crate::cluster::crds::{self, StatusChange};
use crate::model::crd::record::{self, PassResult, Writers};
use crate::model::{ApiError, Crd, ErrorKind};

const MOST_TRIES: usize = 4;
const PATIENCE: Duration = Duration::from_secs(5);

impl Engine {
    /// `crd` is as it was read before the pass.
    pub(super) async fn remember(&self, crd: &Crd, shown: PassResult, writers: &Writers) {
        if let Ok(Err(error)) = tokio::time::timeout(PATIENCE, self.write_record(crd, shown, writers)).await {
            tracing::debug!(resource = crd.name, cause = error.without_values(None), "the record was not written");
        }
    }

    async fn write_record(&self, before: &Crd, mut shown: PassResult, writers: &Writers) -> Result<(), ApiError> {
        let mut crd = before.clone();
        for _ in 0..MOST_TRIES {
            let now = self.cluster.server_time().unwrap_or_else(jiff::Timestamp::now);
            let Some(conditions) = record::updated_conditions(&crd, shown, writers, now) else { break };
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
            // What the pass has shown holds only for the CRD that it ran on.
            if crd.generation != before.generation || crd.needs_migration() {
                shown = PassResult::Nothing;
            }
        }
        Ok(())
    }
}
