//! Streams a CRD's objects past the checks: once, unless the checks need the views of several versions.

use std::future::pending;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::failure::gap;
use crate::api::Reason;
use crate::check::compare::{ObjectChecks, VersionChecks};
use crate::check::{CrdFacts, Fact, Gap, MetadataFacts, ObjectFacts, Objects, Observation, StorageFix};
use crate::cluster::{Cluster, Endpoint, Page};
use crate::migrate::{each_object, each_readable_page};
use crate::model::{ApiError, Crd, ErrorKind, Object, Obstacle, remedy};

pub async fn read(cluster: &Cluster, crd: &CrdFacts, mut checks: ObjectChecks) -> Result<ObjectFacts, Obstacle> {
    // Until its rescue ends, nothing but our record says that objects are stored at a version.
    let mut facts = ObjectFacts { lost_version: crd.now.rescued_versions().pop_first(), ..ObjectFacts::not_read() };
    read_metadata(cluster, crd, &mut checks, &mut facts).await?;
    if facts.are_none() {
        return Ok(facts);
    }
    for (version, of_version) in checks.by_version.extract_if(.., |version, _| crd.now.serves(version)) {
        let endpoint = Endpoint::custom(cluster, &crd.now, &version);
        let (of_version, listed) = scan(cluster, &[endpoint], of_version, VersionChecks::visit, pending()).await;
        let seen = match listed {
            Ok(_) => Observation::Objects(()),
            Err(error) => Observation::Unknown(unlisted(cluster, &crd.now, error)?),
        };
        of_version.finish(&seen, &mut facts);
    }
    checks.finish(|_| Observation::Unserved, &mut facts);
    Ok(facts)
}

/// This lists through the version that a migration would write, which tries the very conversion that a migration needs.
/// The checks of that version run on the same list.
async fn read_metadata(
    cluster: &Cluster,
    crd: &CrdFacts,
    checks: &mut ObjectChecks,
    facts: &mut ObjectFacts,
) -> Result<(), Obstacle> {
    let mut versions: Vec<&str> = crd.now.served().map(|version| version.name.as_str()).collect();
    if let StorageFix::Move(step) = &crd.storage_fix {
        versions.sort_by_key(|version| *version != step.to);
    }
    let Some(first) = versions.first().copied() else {
        facts.metadata = Err(gap(remedy::no_served_version())?);
        return Ok(());
    };
    let of_first = checks.by_version.remove(first);
    let mut endpoints: Vec<_> =
        versions.iter().map(|version| Endpoint::custom(cluster, &crd.now, version).metadata()).collect();
    if of_first.is_some() {
        endpoints[0] = Endpoint::custom(cluster, &crd.now, first);
    }
    let next = crd.next.clone();
    let visit = move |(metadata, checks): &mut (MetadataFacts, Option<VersionChecks>), object: &Object| {
        metadata.add(object, &next);
        checks.iter_mut().for_each(|checks| checks.visit(object));
    };
    let ((metadata, of_first), listed) =
        scan(cluster, &endpoints, (MetadataFacts::default(), of_first), visit, pending()).await;
    let seen;
    (facts.metadata, seen) = match listed {
        Ok(true) => (Ok(metadata), Observation::Objects(())),
        Ok(false) => {
            let cause = Obstacle::new(Reason::ConversionFailed, format!("some objects cannot be converted to {first}"));
            (Ok(MetadataFacts { conversion_fails: true, ..metadata }), Observation::Unknown(Gap::Failed(cause)))
        }
        Err(error) => {
            if let ErrorKind::VersionGone(version) = &error.kind {
                facts.lost_version = Some(version.clone());
            }
            let gap = unlisted(cluster, &crd.now, error)?;
            (Err(gap.clone()), Observation::Unknown(gap))
        }
    };
    of_first.into_iter().for_each(|checks| checks.finish(&seen, facts));
    Ok(())
}

/// Like [`each_object`], but objects are parsed and visited on another thread, while the next page is fetched. So no
/// check can hold up the probes of a controller. If this future is dropped, that thread stops at the next object.
pub async fn scan<T: Send + 'static>(
    cluster: &Cluster,
    endpoints: &[Endpoint],
    mut state: T,
    visit: impl Fn(&mut T, &Object) + Send + 'static,
    give_up: impl Future<Output = ApiError>,
) -> (T, Result<bool, ApiError>) {
    let (pages, mut queue) = mpsc::channel::<Page>(1);
    let dropped = CancellationToken::new();
    let _on_drop = dropped.clone().drop_guard();
    let worker = tokio::task::spawn_blocking(move || {
        let mut parsed = Ok(());
        while parsed.is_ok()
            && let Some(page) = queue.blocking_recv()
        {
            let mut objects = page.parsed(Object::parse).take_while(|_| !dropped.is_cancelled());
            parsed = objects.try_for_each(|object| object.map(|object| visit(&mut state, &object)));
        }
        (state, parsed)
    });
    // The worker hangs up only after an error, which is then the one that counts.
    let send = async move |page| pages.send(page).await.map_err(|_| ApiError::new(ErrorKind::Garbled, ""));
    let listed = tokio::select! {
        listed = each_readable_page(cluster, endpoints, send) => listed,
        error = give_up => Err(error),
    };
    let (state, parsed) = worker.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    (state, parsed.and(listed))
}

/// Every object of a CRD, by name.
pub async fn names(cluster: &Cluster, crd: &Crd) -> Result<Fact<Objects>, Obstacle> {
    let endpoints: Vec<_> =
        crd.served().map(|version| Endpoint::custom(cluster, crd, &version.name).metadata()).collect();
    let mut objects = Objects::default();
    Ok(match each_object(cluster, &endpoints, |object| objects.add(&object.id)).await {
        Ok(_) => Ok(objects),
        Err(error) => Err(unlisted(cluster, crd, error)?),
    })
}

fn unlisted(cluster: &Cluster, crd: &Crd, error: ApiError) -> Result<Gap, Obstacle> {
    gap(remedy::for_resource(error, Some(crd)).aimed_at(&cluster.flags()))
}
