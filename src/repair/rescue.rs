//! Recovers objects that are stored at a version which the CRD no longer has.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::execute::Executor;
use super::execute::edit::FreshCrd;
use super::migrations;
use super::plan::{self, RepairOptions};
use super::prompt::Prompt;
use super::step::{Stage, Step};
use crate::api::{Reason, Report};
use crate::cluster::Endpoint;
use crate::migrate::{Engine, Options, each_object};
use crate::model::crd::edit;
use crate::model::crd::json::version_entry;
use crate::model::{ApiError, Crd, ErrorKind, Obstacle, Provenance, Target, remedy};
use crate::release::{Release, ReleaseCrd};

const POLL: Duration = Duration::from_millis(200);

pub enum Rescued {
    /// No object is stored at a version that is gone.
    NotNeeded(Report),
    /// In a dry run, or without `--allow-crd-changes`. The CRD is as it is.
    OnlyShown { version: String, crd: Box<Crd>, provenance: Provenance, steps: Vec<Step> },
    /// Unless the report is Current, these versions are still in the CRD.
    Migrated { versions: BTreeSet<String>, report: Report },
}

/// `old` is a release that still had the lost version.
pub async fn rescue(
    engine: &Engine,
    name: &str,
    old: Option<&Release>,
    (repair, options): (RepairOptions, &Options),
    prompt: &impl Prompt,
) -> Result<Rescued, Obstacle> {
    let executor = Executor { engine, options, may_edit_crds: repair.may_edit_crds, prompt };
    let (old, writes) = (old.and_then(|release| release.crds.get(name)), repair.may_edit_crds && !options.dry_run);
    // A schema that is given only now replaces the guess of an earlier run.
    let mut has_better_schemas = old.is_some() && writes;
    // Each scan shows only the first version that is lost, so it plans again after each one is back.
    loop {
        let live = FreshCrd::require(&engine.cluster, name).await?;
        if let Some(obstacle) = remedy::unreadable_edit(&live.crd) {
            return Err(obstacle.aimed_at(&engine.cluster.flags()));
        }
        let provenance = Provenance::of(&live.value);
        let rescued = live.crd.rescued_versions();
        let lost = lost_version(engine, &live.crd, &rescued).await?;
        let replaced = if has_better_schemas { rescued.clone() } else { BTreeSet::new() };
        let entries: Vec<_> =
            replaced.iter().chain(&lost).map(|version| restored(version, old, &live)).collect::<Result<_, _>>()?;
        let restoring = entries.len();
        let steps = plan::rescue(&live.crd, entries, &rescued, provenance.last_installer(), repair);
        match lost {
            Some(version) if !writes => {
                return Ok(Rescued::OnlyShown { version, crd: live.crd.into(), provenance, steps });
            }
            Some(_) => prompt.confirm(&[], &steps).await?,
            None if restoring == 0 => return finish(&executor, name, rescued, &steps).await,
            None => {}
        }
        executor.run(&steps[..restoring]).await?;
        has_better_schemas = false;
    }
}

/// Takes the steps that are left once every object can be read.
async fn finish(
    executor: &Executor<'_, impl Prompt>,
    name: &str,
    versions: BTreeSet<String>,
    steps: &[Step],
) -> Result<Rescued, Obstacle> {
    let Executor { engine, options, prompt, .. } = executor;
    if versions.is_empty() {
        if !options.dry_run {
            executor.run(steps).await?;
        }
        let crd = FreshCrd::require(&engine.cluster, name).await?.crd;
        return Ok(Rescued::NotNeeded(engine.inspect(&Target::Custom(crd.into()), &versions).await.0));
    }
    let mut reports = if options.dry_run {
        executor.migrate(&Vec::from_iter(steps), true).await?
    } else if executor.may_edit_crds {
        // Only with the versions listed as stored does a dry run show what their objects would lose.
        let (listing, rest) = steps.split_at(steps.partition_point(|step| step.stage() < Stage::Migrations));
        executor.run(listing).await?;
        migrations::confirm_loss(engine, &executor.migrations(&Vec::from_iter(rest), false).await?, *prompt).await?;
        executor.run(rest).await?.reports
    } else {
        let message = "an earlier rescue is unfinished. Run the command again with --allow-crd-changes";
        return Err(Obstacle::new(Reason::UnfinishedEdit, message));
    };
    Ok(Rescued::Migrated { versions, report: reports.pop().unwrap_or_default() })
}

/// A version at which an object is stored, and which is neither in the CRD nor on its way back.
async fn lost_version(engine: &Engine, crd: &Crd, rescued: &BTreeSet<String>) -> Result<Option<String>, Obstacle> {
    let at = |version: &str| Endpoint::custom(&engine.cluster, crd, version).metadata();
    // Through a version that was just added, an answer also shows that the server has taken it in.
    let versions = rescued.iter().chain(crd.served().map(|version| &version.name));
    let endpoints: Vec<_> = versions.map(|version| at(version)).collect();
    let deadline = Instant::now() + engine.cluster.limits().retry_for;
    loop {
        match each_object(&engine.cluster, &endpoints, drop).await {
            Ok(_) => return Ok(None),
            Err(ApiError { kind: ErrorKind::VersionGone(version), .. }) if crd.version(&version).is_none() => {
                return Ok(Some(version));
            }
            Err(ApiError { kind: ErrorKind::VersionGone(_) | ErrorKind::NotServed, .. })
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
fn restored(version: &str, old: Option<&ReleaseCrd>, live: &FreshCrd) -> Result<Value, Obstacle> {
    let Some(old) = old else {
        let mut entry = edit::open_version(version, true);
        if live.crd.served().next().is_some_and(|served| served.has_status) {
            entry["subresources"] = json!({"status": {}});
        }
        return Ok(entry);
    };
    let lacking = || {
        Obstacle::new(
            Reason::BadInput,
            format!("objects are stored at {version}, which the CRD given with -f lacks too. Give an older one"),
        )
    };
    let mut entry = version_entry(&old.outcome(&live.value), version).ok_or_else(lacking)?.clone();
    (entry["served"], entry["storage"]) = (true.into(), false.into());
    // The file may be older than some objects, and no check can see what the read has already pruned.
    entry.pointer_mut("/schema/openAPIV3Schema").into_iter().for_each(|schema| open_up(schema, true));
    Ok(entry)
}

/// Makes a schema keep the fields that it does not know, so that a read shows all that is stored.
fn open_up(schema: &mut Value, is_resource: bool) {
    let Some(schema) = schema.as_object_mut() else { return };
    let is_resource = is_resource || schema.get("x-kubernetes-embedded-resource") == Some(&Value::Bool(true));
    if schema.get("type").is_some_and(|kind| kind == "object") && !schema.contains_key("additionalProperties") {
        schema.insert("x-kubernetes-preserve-unknown-fields".to_owned(), true.into());
    }
    for (keyword, below) in schema {
        match (keyword.as_str(), below) {
            ("properties", Value::Object(fields)) => {
                let own = fields.iter_mut().filter(|(name, _)| !(is_resource && *name == "metadata"));
                own.for_each(|(_, field)| open_up(field, false));
            }
            ("items" | "additionalProperties", below) => open_up(below, false),
            _ => {}
        }
    }
}
