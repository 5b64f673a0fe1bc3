//! Tells when one cluster-scoped object may have changed.

use std::fmt::Debug;

use futures::{Stream, StreamExt};
use kube::core::PartialObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource};

use crate::cluster::Cluster;

/// An error of the watch counts too, as it may have hidden a change. The right to watch this one name is enough.
pub fn of<K>(cluster: &Cluster, name: &str) -> impl Stream<Item = ()> + Unpin + use<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let by_name = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let events = watcher(Api::<PartialObjectMeta<K>>::all(cluster.unpaced_client()), by_name);
    events.default_backoff().touched_objects().map(drop).boxed()
}
