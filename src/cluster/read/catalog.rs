//! Every CRD, kept current by the process's one watch on them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use tokio_util::task::AbortOnDropHandle;

use super::crds;
use super::just_listed::{self, JustListed};
use crate::cluster::Cluster;
use crate::cluster::requests::client::garbled;
use crate::model::{ApiError, Crd, Definition, ErrorKind, History};

pub type Crds = BTreeMap<String, History>;

#[derive(Clone)]
pub struct Catalog {
    crds: watch::Receiver<Crds>,
    /// Announces only new generations, or each of a thousand trims would wake a thousand migrations.
    generations: watch::Sender<()>,
    is_live: Arc<AtomicBool>,
    just_listed: Arc<Mutex<JustListed>>,
    _watch: Arc<AbortOnDropHandle<()>>,
}

impl Catalog {
    /// Returns once the first list is in.
    pub async fn start(cluster: &Cluster) -> Result<Self, ApiError> {
        let (sender, crds) = watch::channel(Crds::new());
        let generations = watch::Sender::new(());
        let is_live = Arc::new(AtomicBool::new(true));
        let just_listed = Arc::new(Mutex::new(JustListed::new()));
        let mut watcher = Watcher {
            just_listed: just_listed.clone(),
            cluster: cluster.clone(),
            crds: sender,
            generations: generations.clone(),
            is_live: is_live.clone(),
            resource_version: String::new(),
        };
        watcher.list().await?;
        let expiring = just_listed.clone();
        let task = tokio::spawn(async move {
            let expire = async {
                tokio::time::sleep(just_listed::GOOD_FOR).await;
                lock(&expiring).clear();
            };
            futures::join!(watcher.run(), expire);
        });
        Ok(Self { crds, generations, is_live, just_listed, _watch: Arc::new(AbortOnDropHandle::new(task)) })
    }

    /// This very revision of a CRD with its schemas, if it was listed moments ago and the watch has shown no later one.
    pub fn take_just_listed(&self, crd: &Crd) -> Option<Definition> {
        let listed = lock(&self.just_listed).take(&crd.name)?;
        let latest = self.get(&crd.name)?.crd;
        let is_latest =
            listed.crd.resource_version == crd.resource_version && latest.resource_version == crd.resource_version;
        (is_latest && self.is_live()).then_some(listed)
    }

    /// False from a failure of the watch until it is open again.
    pub fn is_live(&self) -> bool {
        self.is_live.load(Ordering::Relaxed)
    }

    pub fn subscribe(&self) -> watch::Receiver<Crds> {
        self.crds.clone()
    }

    pub fn all(&self) -> Vec<Arc<Crd>> {
        self.crds.borrow().values().map(|history| history.crd.clone()).collect()
    }

    pub fn get(&self, name: &str) -> Option<History> {
        self.crds.borrow().get(name).cloned()
    }

    /// Waits until what is known of one CRD meets the condition.
    pub async fn until(&self, name: &str, condition: impl Fn(Option<&History>) -> bool) {
        if self.subscribe().wait_for(|crds| condition(crds.get(name))).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// The same, for a condition that only a new uid or generation can change.
    pub async fn until_generation(&self, name: &str, condition: impl Fn(Option<&History>) -> bool) {
        // We hold a sender, so the channel cannot close.
        let _ = self.generations.subscribe().wait_for(|()| condition(self.crds.borrow().get(name))).await;
    }
}

fn lock(just_listed: &Mutex<JustListed>) -> MutexGuard<'_, JustListed> {
    just_listed.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Watcher {
    just_listed: Arc<Mutex<JustListed>>,
    cluster: Cluster,
    crds: watch::Sender<Crds>,
    generations: watch::Sender<()>,
    is_live: Arc<AtomicBool>,
    resource_version: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum WatchAction {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl Watcher {
    async fn run(mut self) {
        let mut delay = Duration::ZERO;
        loop {
            let (before, opened) = (self.resource_version.clone(), Instant::now());
            let outcome = match self.watch().await {
                Err(ApiError { kind: ErrorKind::Expired(_) | ErrorKind::Garbled, .. }) => self.list().await,
                other => other,
            };
            if before != self.resource_version || (outcome.is_ok() && opened.elapsed() > Duration::from_secs(1)) {
                delay = Duration::ZERO;
            }
            delay = (delay * 2).clamp(Duration::from_millis(200), Duration::from_secs(5));
            if let Err(error) = outcome {
                self.is_live.store(false, Ordering::Relaxed);
                tracing::warn!(cause = error.without_values(None), "the watch on CRDs broke; reconnecting");
            }
            tokio::time::sleep(delay).await;
        }
    }

    async fn list(&mut self) -> Result<(), ApiError> {
        let mut listed = Crds::new();
        let add = |json: &str| {
            let crd = Crd::parse(json.as_bytes())?;
            lock(&self.just_listed).offer(&crd, json);
            listed.insert(crd.name.clone(), History::record(self.crds.borrow().get(&crd.name), crd));
            Ok(())
        };
        self.resource_version = crds::list(&self.cluster, None, add).await?;
        self.crds.send_replace(listed);
        self.generations.send_replace(());
        Ok(())
    }

    /// Returns `Ok` when the server ends the watch, as it does at `timeoutSeconds`.
    async fn watch(&mut self) -> Result<(), ApiError> {
        // An idle server sends nothing, not even bookmarks. So it is asked to end the watch, and only a silence
        // that outlasts that end means a dead connection.
        let patience = self.cluster.limits().request_timeout;
        let seconds = patience.as_secs() + 1;
        let longest_silence = Duration::from_secs(seconds) + patience;
        let request = crds::all().query("watch", "true").query("allowWatchBookmarks", "true");
        let request = request.query("timeoutSeconds", seconds.to_string());
        let request = request.query("resourceVersion", &self.resource_version);
        let broken = |cause: &dyn std::fmt::Display| ApiError::new(ErrorKind::Unreachable, cause.to_string());
        let opened = timeout(patience, self.cluster.open(&request)).await;
        let (head, body) = opened.map_err(|silence| broken(&silence))??.into_parts();
        self.is_live.store(head.status.is_success(), Ordering::Relaxed);
        lock(&self.just_listed).is_watched = head.status.is_success();
        let bytes = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(64 << 20));
        while let Some(line) = timeout(longest_silence, lines.next()).await.map_err(|silence| broken(&silence))? {
            let line = line.map_err(|error| broken(&error))?;
            if !head.status.is_success() {
                return Err(ApiError::from_reply(head.status.as_u16(), line.as_bytes()));
            }
            self.apply(&line)?;
        }
        Ok(())
    }

    fn apply(&mut self, line: &str) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct WatchEvent<'a> {
            #[serde(rename = "type")]
            action: WatchAction,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let WatchEvent { action, object } = serde_json::from_str(line).map_err(garbled)?;
        let json = object.get().as_bytes();
        if let WatchAction::Bookmark | WatchAction::Error = action {
            let object: serde_json::Value = serde_json::from_slice(json).map_err(garbled)?;
            return match (action, object["metadata"]["resourceVersion"].as_str()) {
                (WatchAction::Bookmark, Some(version)) => {
                    version.clone_into(&mut self.resource_version);
                    Ok(())
                }
                // After any watch error, the resourceVersion is treated as expired, so that the CRDs are listed again.
                _ => Err(ApiError::new(ErrorKind::Expired(None), "the watch ended in an error")),
            };
        }
        let crd = Crd::parse(json).map_err(garbled)?;
        self.resource_version.clone_from(&crd.resource_version);
        let is_known = self.crds.borrow().get(&crd.name).is_some_and(|known| known.crd.revision() == crd.revision());
        self.crds.send_modify(|crds| {
            let earlier = crds.remove(&crd.name);
            if !matches!(action, WatchAction::Deleted) {
                crds.insert(crd.name.clone(), History::record(earlier.as_ref(), crd));
            }
        });
        if !is_known || matches!(action, WatchAction::Deleted) {
            self.generations.send_replace(());
        }
        Ok(())
    }
}
