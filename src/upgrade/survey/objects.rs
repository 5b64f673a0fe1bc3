//! Streams a CRD's objects past the checks: once, unless the checks need the views of several versions.

use super::gap;
use super::views::Views;
use crate::api::Reason;
use crate::cluster::{Cluster, Endpoint};
use crate::migrate::each_object;
use crate::model::crd::Crd;
use crate::model::object::Object;
use crate::model::remedy::{self, Blocker};
use crate::model::reply::{ApiError, Kind};
use crate::upgrade::facts::{Census, CrdFacts, Fact, Gap, ObjectFacts, Objects, Seen, StorageFix};

const MOST_MANAGERS: usize = 100;

pub async fn survey(cluster: &Cluster, crd: &CrdFacts, mut views: Views<'_>) -> Result<ObjectFacts, Blocker> {
    let mut facts = ObjectFacts::unchanged();
    // Until its rescue ends, nothing but our record says that objects are stored at a version.
    let rescued = crd.record.iter().flat_map(|record| &record.rescued);
    facts.lost_version = rescued.into_iter().find(|version| crd.now.version(version).is_some()).cloned();
    take_census(cluster, crd, &mut views, &mut facts).await?;
    if facts.are_none() {
        return Ok(facts);
    }
    views.note_out_of_sight(&mut facts);
    for (version, mut view) in views.by_version {
        let seen = if crd.now.serves(&version) {
            match each_object(cluster, &[Endpoint::custom(cluster, &crd.now, &version)], |object| view.visit(&object))
                .await
            {
                Ok(_) => Seen::Objects(()),
                Err(error) => Seen::Unknown(unlisted(cluster, &crd.now, error)?),
            }
        } else {
            Seen::Unserved
        };
        view.finish(&version, &seen, &mut facts);
    }
    Ok(facts)
}

/// It lists through the version that a migration would write, which tries the very conversion that this needs, and takes
/// that version's view along.
async fn take_census(
    cluster: &Cluster,
    crd: &CrdFacts,
    views: &mut Views<'_>,
    facts: &mut ObjectFacts,
) -> Result<(), Blocker> {
    let mut versions: Vec<&str> = crd.now.served().map(|version| version.name.as_str()).collect();
    if let StorageFix::Move(step) = &crd.storage_fix {
        versions.sort_by_key(|version| *version != step.to);
    }
    let Some(first) = versions.first().copied() else {
        facts.census = Err(gap(remedy::no_served_version())?);
        return Ok(());
    };
    let mut view = views.by_version.remove(first);
    let mut endpoints: Vec<_> =
        versions.iter().map(|version| Endpoint::custom(cluster, &crd.now, version).metadata()).collect();
    if view.is_some() {
        endpoints[0] = Endpoint::custom(cluster, &crd.now, first);
    }
    let mut census = Census::default();
    let visit = |object: Object| {
        census.add(&object, &crd.next);
        view.iter_mut().for_each(|view| view.visit(&object));
    };
    let seen;
    (facts.census, seen) = match each_object(cluster, &endpoints, visit).await {
        Ok(true) => (Ok(census), Seen::Objects(())),
        Ok(false) => {
            let cause = Blocker::new(Reason::ConversionFailed, format!("some objects cannot be converted to {first}"));
            (Ok(Census { conversion_fails: true, ..census }), Seen::Unknown(Gap::Failed(cause)))
        }
        Err(error) => {
            if let Kind::VersionGone(version) = &error.kind {
                facts.lost_version = Some(version.clone());
            }
            let gap = unlisted(cluster, &crd.now, error)?;
            (Err(gap.clone()), Seen::Unknown(gap))
        }
    };
    view.into_iter().for_each(|view| view.finish(first, &seen, facts));
    Ok(())
}

/// Every object of a CRD, by name.
pub async fn count(cluster: &Cluster, crd: &Crd) -> Result<Fact<Objects>, Blocker> {
    let endpoints: Vec<_> =
        crd.served().map(|version| Endpoint::custom(cluster, crd, &version.name).metadata()).collect();
    let mut objects = Objects::default();
    Ok(match each_object(cluster, &endpoints, |object| objects.add(&object.id)).await {
        Ok(_) => Ok(objects),
        Err(error) => Err(unlisted(cluster, crd, error)?),
    })
}

fn unlisted(cluster: &Cluster, crd: &Crd, error: ApiError) -> Result<Gap, Blocker> {
    gap(remedy::for_resource(error, Some(crd)).aimed_at(&cluster.flags()))
}

impl Census {
    pub(super) fn add(&mut self, object: &Object, next: &Crd) {
        self.count += 1;
        self.has_untracked |= object.owners.is_empty();
        let mut is_stale = false;
        for entry in &object.owners {
            let writes = self.writes.entry(entry.version().to_owned()).or_default();
            if let Some(time) =
                entry.time.filter(|_| writes.len() < MOST_MANAGERS || writes.contains_key(&entry.manager))
            {
                writes.entry(entry.manager.clone()).and_modify(|latest| *latest = time.max(*latest)).or_insert(time);
            }
            if next.version(entry.version()).is_none() {
                is_stale = true;
                self.stale.versions.insert(entry.version().to_owned());
                self.stale.managers.extend((self.stale.managers.len() < MOST_MANAGERS).then(|| entry.manager.clone()));
            }
        }
        if is_stale {
            self.stale.objects.add(&object.id);
        }
    }
}
