//! A CRD as it was when a migration began. Any later change of how it stores objects is noticed.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{AttemptEnd, Engine};
use crate::api::Reason;
use crate::cluster::crds;
use crate::model::{Crd, Definition, History, Obstacle};

/// How long an installer may take to make anew a CRD that it deleted.
const RECREATION: Duration = Duration::from_secs(20);
/// How far the watch may lag behind a fresh read.
const WATCH_LAG: Duration = Duration::from_secs(15);

pub struct CrdSnapshot<'a> {
    pub engine: &'a Engine,
    pub crd: Crd,
}

impl<'a> CrdSnapshot<'a> {
    /// A snapshot from the watch, which costs no request. [`CrdSnapshot::confirm`] detects if it was out of date.
    pub fn as_watched(engine: &'a Engine, name: &str) -> Option<Self> {
        let seen = engine.catalog.get(name)?;
        engine.catalog.is_live().then(|| Self { engine, crd: Crd::clone(&seen.crd) })
    }

    pub async fn take(engine: &'a Engine, name: &str) -> Result<Self, Obstacle> {
        let deadline = Instant::now() + RECREATION.min(engine.cluster.limits().retry_for);
        loop {
            if let Some(response) = crds::read(&engine.cluster, crds::one(name)).await? {
                return Ok(Self { engine, crd: response.parse(Crd::parse)? });
            }
            if Instant::now() >= deadline {
                return Err(Obstacle::new(
                    Reason::NoMatch,
                    "the CRD was deleted, and its objects with it. Nothing is left to migrate",
                ));
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Resolves when the watch shows a change. This only saves useless work; the proof is [`CrdSnapshot::confirm`].
    pub async fn changed(&self) {
        let (catalog, noted) = (&self.engine.catalog, self.crd.revision());
        catalog.until_generation(&self.crd.name, |seen| self.has_reached(seen, noted.generation)).await;
        catalog.until_generation(&self.crd.name, |seen| !seen.is_some_and(|seen| seen.is_steady_since(&noted))).await;
    }

    /// The schemas for a pass that is about to begin. Passes that run together share the catalog's list, while that is new.
    pub async fn definition(&self) -> Result<Definition, AttemptEnd> {
        if self.engine.scan_slots.running() > 1
            && let Some(listed) = self.engine.catalog.take_just_listed(&self.crd)
        {
            return Ok(listed);
        }
        self.confirm().await
    }

    /// A fresh read of the CRD, if its encoding has been the noted one all along.
    pub async fn confirm(&self) -> Result<Definition, AttemptEnd> {
        let noted = &self.crd;
        let response =
            crds::read(&self.engine.cluster, crds::one(&noted.name).unpaced()).await?.ok_or(AttemptEnd::Restart)?;
        let fresh = response.parse(Definition::parse)?;
        let crd = &fresh.crd;
        let stores_no_more = crd.stored_versions.iter().all(|version| noted.stored_versions.contains(version));
        let is_newly_doubted = crd.needs_migration() && !noted.needs_migration();
        if crd.uid != noted.uid || crd.encoding != noted.encoding || !stores_no_more || is_newly_doubted {
            return Err(AttemptEnd::Restart);
        }
        // Two generations may be two new CA bundles, or a storage change and its reversal. Only the watch knows.
        if crd.generation > noted.generation + 1 {
            let catalog = &self.engine.catalog;
            timeout(WATCH_LAG, catalog.until_generation(&crd.name, |seen| self.has_reached(seen, crd.generation)))
                .await
                .map_err(|_| AttemptEnd::Restart)?;
            catalog.get(&crd.name).filter(|seen| seen.is_steady_since(&noted.revision())).ok_or(AttemptEnd::Restart)?;
        }
        Ok(fresh)
    }

    fn has_reached(&self, seen: Option<&History>, generation: i64) -> bool {
        seen.is_some_and(|seen| seen.crd.uid == self.crd.uid && seen.crd.generation >= generation)
    }
}
