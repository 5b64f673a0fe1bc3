//! The watch on StorageMigrations.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};
use tokio::sync::watch;

use super::Context;
use crate::api::{PRODUCT, StorageMigration};
use crate::cluster::Request;

const AFTER_ERROR: Duration = Duration::from_secs(2);
const CACHE_START: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Requests {
    pub store: Store<StorageMigration>,
    changes: watch::Receiver<()>,
}

impl Requests {
    pub async fn synced(&self) {
        if self.store.wait_until_ready().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// In order of name, so that messages which name one of several do not flicker.
    pub fn snapshot(&mut self) -> Vec<Arc<StorageMigration>> {
        self.changes.mark_unchanged();
        let mut all = self.store.state();
        all.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        all
    }

    pub async fn changed(&mut self) {
        if self.changes.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// The store fills only while the stream is polled.
pub fn watch(
    context: &Arc<Context>,
) -> (Requests, impl Stream<Item = Result<StorageMigration, watcher::Error>> + Send + use<>) {
    let (store, writer) = reflector::store();
    let (announce, changes) = watch::channel(());
    let (health, started) = (context.health.clone(), Instant::now());
    let events =
        watcher(Api::<StorageMigration>::all(context.engine.cluster.unpaced_client()), watcher::Config::default())
            .modify(|request| request.metadata.managed_fields = None)
            .reflect(writer)
            .inspect(move |_| announce.send_replace(()))
            .applied_objects()
            .filter_map(move |event| {
                let health = health.clone();
                async move {
                    let Err(error) = &event else { return Some(event) };
                    match error {
                        // The watcher lists again by itself.
                        watcher::Error::WatchError(status) if status.code == 410 => return None,
                        // The first watch on a kind is turned away while the server fills its cache. That is no outage.
                        watcher::Error::WatchError(status)
                        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
                            if status.code == 429 && started.elapsed() < CACHE_START =>
                        {
                            tokio::time::sleep(AFTER_ERROR / 4).await;
                            return None;
                        }
                        watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404 => {
                            tracing::error!(
                                "the StorageMigration CRD is not installed. Run: {PRODUCT} crd | kubectl apply -f -"
                            );
                        }
                        _ => tracing::warn!(%error, "the watch on StorageMigrations broke; reconnecting"),
                    }
                    health.fail_for(AFTER_ERROR * 2);
                    tokio::time::sleep(AFTER_ERROR).await;
                    None
                }
            });
    (Requests { store, changes }, events)
}

/// A request for our own kind. It never queues behind a pass.
pub fn request(below: &[&str]) -> Request {
    let (group, version, plural) =
        (StorageMigration::group(&()), StorageMigration::version(&()), StorageMigration::plural(&()));
    Request::get(["apis", &group, &version, &plural].iter().chain(below)).query("fieldManager", PRODUCT).unpaced()
}
