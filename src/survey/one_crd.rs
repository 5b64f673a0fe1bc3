//! The survey of one change to one CRD, for a caller that holds both sides and cannot wait long.

use futures::future::join_all;
use jiff::Timestamp;

use super::failure::gap;
use super::{objects, sample};
use crate::check::compare::{IncomingChange, VersionChecks};
use crate::check::{CheckOptions, Facts, MetadataFacts, Observation};
use crate::cluster::{Cluster, Endpoint};
use crate::model::{Obstacle, remedy};

/// The facts that tell whether the change loses values or strands objects. This sends no write and no dry run, and runs
/// no validation rule. To stop it at a deadline, drop it.
pub async fn one_crd(cluster: &Cluster, change: &IncomingChange) -> Result<Facts, Obstacle> {
    let (mut crd, mut checks, now) = (change.facts(), change.checks(cluster.version()), change.now());
    // What no list can show matters only if there are objects at all.
    if !change.stranded_versions().is_empty() || checks.by_version.keys().any(|version| !now.serves(version)) {
        crd.objects.metadata = match sample::first_objects(cluster, now).await {
            Ok(objects) => Ok(MetadataFacts { count: objects.count, ..MetadataFacts::default() }),
            Err(cause) => Err(gap(cause)?),
        };
    }
    let scan = async |(version, checks): (String, VersionChecks)| {
        let endpoints = [Endpoint::custom(cluster, now, &version)];
        objects::scan(cluster, &endpoints, checks, VersionChecks::visit, sample::webhook_hangs(cluster, now, &version))
            .await
    };
    let served = checks.by_version.extract_if(.., |version, _| now.serves(version));
    for (checks, listed) in join_all(served.map(scan)).await {
        let seen = match listed {
            Ok(_) => Observation::Objects(()),
            Err(error) => Observation::Unknown(gap(remedy::for_resource(error, Some(now)))?),
        };
        checks.finish(&seen, &mut crd.objects);
    }
    checks.finish(|_| Observation::Unserved, &mut crd.objects);
    let options = CheckOptions { migrates_none: true, ..CheckOptions::default() };
    Ok(Facts::of_crds(vec![crd], &options, Some(cluster.server_time().unwrap_or_else(Timestamp::now))))
}
