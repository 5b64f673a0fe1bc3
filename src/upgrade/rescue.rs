//! Recovers objects that are stored at a version which the CRD no longer has.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Operator;
use super::edit::{self, Edit, Record};
use super::editor::{self, Live};
use super::installer::Provenance;
use super::release::{self, ReleaseCrd};
use super::steps::Terms;
use crate::api::{Phase, Reason, Report};
use crate::cluster::{Endpoint, crds};
use crate::migrate::{Engine, Options, each_object};
use crate::model::crd::Crd;
use crate::model::remedy::{self, Blocker};
use crate::model::reply::{ApiError, Kind};
use crate::model::target::Target;
use crate::model::text;

const POLL: Duration = Duration::from_millis(200);

/// `old` is a release that still had the lost version. Also returns the steps, if they were only to be shown.
pub async fn rescue(
    engine: &Engine,
    name: &str,
    old: Option<&ReleaseCrd>,
    terms: &Terms<'_>,
    operator: &impl Operator,
) -> Result<(Report, Vec<String>), Blocker> {
    let (cluster, options, may_edit) = (&engine.cluster, terms.options, terms.may_edit);
    let mut live = Live::require(cluster, name).await?;
    let mut record = Record::of(&live.value).unwrap_or_default();
    record.installer = record.installer.or_else(|| Provenance::of(&live.value).last_installer());
    // A run that was killed after its last edit has left only the record.
    record.rescued.retain(|version| live.crd.version(version).is_some());

    // A schema that is given only now replaces the guess of an earlier run.
    for version in record.rescued.iter().filter(|_| old.is_some() && may_edit && !options.dry_run) {
        editor::make(cluster, name, &Edit::AddVersion(restored(version, old, &live)?), &record).await?;
    }

    // Each scan shows only the first version that is lost.
    while let Some(version) = lost_version(engine, &live.crd, &record.rescued).await? {
        let edit = Edit::AddVersion(restored(&version, old, &live)?);
        let steps = steps(&live, &version, &edit, &record, terms);
        if options.dry_run || !may_edit {
            return Ok((only_shown(&live.crd, &version, terms), steps));
        }
        operator.confirm(&steps).await?;
        operator.announce(&format!("{name}: {}", edit.describe()));
        record.rescued.insert(version);
        editor::make(cluster, name, &edit, &record).await?;
        live = Live::require(cluster, name).await?;
    }
    if record.rescued.is_empty() {
        if live.crd.is_being_edited && !options.dry_run {
            editor::finish(cluster, name, &record).await?;
            live = Live::require(cluster, name).await?;
        }
        operator.announce(&format!("{name}: no object is stored at a version that is gone"));
        return Ok((engine.inspect(&Target::Custom(live.crd.into()), &BTreeSet::new()).await, Vec::new()));
    }
    if !options.dry_run {
        if !may_edit {
            return Err(Blocker::new(
                Reason::UnfinishedEdit,
                "an earlier rescue is unfinished. Run the command again with --allow-crd-changes",
            ));
        }
        live = list_as_stored(engine, live, &record.rescued).await?;
    }

    let options = Options { retire: record.rescued.clone(), after_own_edit: true, ..options.clone() };
    let migration = vec![(Target::Custom(live.crd.clone().into()), options.clone())];
    operator.confirm_loss(&migration).await?;
    let mut report = operator.migrate(migration).await.pop().unwrap_or_default();
    let versions = text::list(&record.rescued, 10);
    if report.phase == Phase::Current && !options.dry_run {
        let edit = Edit::RemoveVersions(std::mem::take(&mut record.rescued));
        operator.announce(&format!("{name}: {}", edit.describe()));
        editor::make(cluster, name, &edit, &record).await?;
        editor::finish(cluster, name, &record).await?;
    } else if report.phase.is_stuck() {
        let guessed = old.is_none() && report.reason == Some(Reason::DataLoss);
        let hint = if guessed {
            ". Without its schema, its old defaults look like loss: give the old CRD with -f"
        } else {
            ""
        };
        report.warn(
            Reason::VersionGone,
            format!("{versions} stays in the CRD, so that all objects can be read. Run rescue again to finish{hint}"),
        );
    }
    Ok((report, Vec::new()))
}

/// A version at which an object is stored, and which is neither in the CRD nor on its way back.
async fn lost_version(engine: &Engine, crd: &Crd, rescued: &BTreeSet<String>) -> Result<Option<String>, Blocker> {
    let at = |version: &str| Endpoint::custom(&engine.cluster, crd, version).metadata();
    // Through a version that was just added, an answer also shows that the server has taken it in.
    let versions = rescued.iter().chain(crd.served().map(|version| &version.name));
    let endpoints: Vec<_> = versions.map(|version| at(version)).collect();
    let deadline = Instant::now() + engine.cluster.limits().retry_for;
    loop {
        match each_object(&engine.cluster, &endpoints, drop).await {
            Ok(_) => return Ok(None),
            Err(ApiError { kind: Kind::VersionGone(version), .. }) if crd.version(&version).is_none() => {
                return Ok(Some(version));
            }
            Err(ApiError { kind: Kind::VersionGone(_) | Kind::NotServed, .. })
                if !rescued.is_empty() && Instant::now() < deadline =>
            {
                tokio::time::sleep(POLL).await
            }
            Err(_) if endpoints.is_empty() => return Err(remedy::no_served_version()),
            Err(error) => return Err(remedy::for_resource(error, Some(crd))),
        }
    }
}

/// The entry for `spec.versions` that brings the version back.
fn restored(version: &str, old: Option<&ReleaseCrd>, live: &Live) -> Result<Value, Blocker> {
    let Some(old) = old else {
        let mut entry = edit::open_version(version, true);
        if live.crd.served().next().is_some_and(|served| served.has_status) {
            entry["subresources"] = json!({"status": {}});
        }
        return Ok(entry);
    };
    let lacking = || {
        Blocker::new(
            Reason::BadInput,
            format!("objects are stored at {version}, which the CRD given with -f lacks too. Give an older one"),
        )
    };
    let mut entry = release::version(&old.outcome(&live.value), version).ok_or_else(lacking)?.clone();
    (entry["served"], entry["storage"]) = (true.into(), false.into());
    // The file may be older than some objects, and no check can see what the read has already pruned.
    entry.pointer_mut("/schema/openAPIV3Schema").into_iter().for_each(|schema| edit::open_up(schema, true));
    Ok(entry)
}

/// Once a version is in `storedVersions`, the API server guards it, and a migration takes its objects to be there.
async fn list_as_stored(engine: &Engine, mut live: Live, versions: &BTreeSet<String>) -> Result<Live, Blocker> {
    let deadline = Instant::now() + engine.cluster.limits().retry_for;
    loop {
        let unlisted: Vec<_> =
            versions.iter().filter(|version| !live.crd.stored_versions.contains(version)).cloned().collect();
        if unlisted.is_empty() {
            return Ok(live);
        }
        match crds::set_stored_versions(
            &engine.cluster,
            &live.crd,
            &[unlisted, live.crd.stored_versions.clone()].concat(),
            false,
        )
        .await
        {
            Err(error) if error.kind != Kind::Conflict || Instant::now() > deadline => return Err(error.into()),
            _ => live = Live::require(&engine.cluster, &live.crd.name).await?,
        }
    }
}

fn only_shown(crd: &Crd, version: &str, terms: &Terms) -> Report {
    let mut report = crd.report();
    if terms.may_edit {
        let message = format!("nothing was written. A rescue would bring {version} back, migrate, and remove it again");
        report.enter(Phase::Pending, Reason::DryRun, message);
        report.warn(Reason::LossUnchecked, format!("objects cannot be checked for loss before {version} is back"));
    } else {
        remedy::for_resource(ApiError::new(Kind::VersionGone(version.to_owned()), ""), Some(crd))
            .aimed_at(&terms.cluster_flags)
            .mark(&mut report);
    }
    report
}

fn steps(live: &Live, version: &str, add: &Edit, record: &Record, terms: &Terms) -> Vec<String> {
    let (name, lost) = (&live.crd.name, BTreeSet::from([version.to_owned()]));
    let mut versions = live.crd.version_names();
    let mut steps =
        vec![terms.edit(name, &versions, add), terms.list_as_stored(&live.crd, version), terms.migrate(name, &lost)];
    versions.push(version.to_owned());
    steps.push(terms.edit(name, &versions, &Edit::RemoveVersions(lost)));
    steps.extend(terms.hand_back(
        name,
        &Provenance::of(&live.value).owners,
        record.installer.as_ref(),
        BTreeSet::new(),
    ));
    steps
}
