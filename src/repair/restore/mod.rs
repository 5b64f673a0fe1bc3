//! `restore`: decides, for each saved value of one resource, whether it can go back, and has those written that can.

mod put_back;
pub mod saved_file;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;

use self::put_back::WriteError;
use self::saved_file::SavedInput;
use crate::api::Reason;
use crate::cluster::{Endpoint, crds};
use crate::migrate::{Engine, Options, SingleRewrite};
use crate::model::saved::SavedObject;
use crate::model::saved::copy::{CopyVerdict, WholeCopy};
use crate::model::saved::location::ValuePath;
use crate::model::saved::put_back::{Presence, SavedLeaf, kept, latest};
use crate::model::{
    AcceptedLoss, ApiError, Definition, ErrorKind, Identity, Object, ObjectView, Obstacle, Route, Schema, Target, loss,
    path, remedy,
};

const MOST_CONFLICTS: u32 = 8;
/// Right after a rollback, the API server may go on pruning by the earlier CRD for a moment.
const CATCH_UP: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct RestoreFilter {
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// With none, every path is wanted.
    pub paths: AcceptedLoss,
}

impl RestoreFilter {
    pub fn is_given(&self) -> bool {
        self.namespace.is_some() || self.name.is_some() || !self.paths.is_empty()
    }
}

pub struct Restored {
    pub id: Identity,
    pub path: String,
    pub outcome: ValueOutcome,
}

#[derive(Default)]
pub struct Restoration {
    /// In order of namespace and name.
    pub values: Vec<Restored>,
    /// Records of what was put back. Once saved, they keep a later `restore` from undoing a deliberate removal.
    pub records: Vec<SavedObject>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ValueOutcome {
    /// The value was put back, or would be if this were not a dry run.
    PutBack,
    AlreadyThere,
    Edited,
    Deleted,
    /// The storage version has no field for a value that `version` showed.
    NoPlace {
        version: String,
    },
    /// The schema has the field, but a webhook does not let the value stay.
    NotKept,
    /// There is no evidence that a rewrite removed the value, rather than someone on purpose.
    Unclear,
    Failed(Obstacle),
}

impl ValueOutcome {
    pub fn is_in_place(&self) -> bool {
        matches!(self, Self::PutBack | Self::AlreadyThere)
    }
}

type Outcomes = BTreeMap<ValuePath, ValueOutcome>;

/// One place from which values of one object come.
enum ValueSource<'a> {
    Records { last: &'a SavedObject, leaves: Vec<SavedLeaf> },
    Copy(&'a WholeCopy),
}

/// An error is one that all objects share.
pub async fn restore(
    engine: &Engine,
    target: &Target,
    input: &SavedInput,
    filter: &RestoreFilter,
    options: &Options,
) -> Result<Restoration, Obstacle> {
    let origins = origins(target, input, filter);
    if origins.is_empty() {
        return Ok(Restoration::default());
    }
    let single = match target.crd() {
        Some(crd) => {
            let definition = engine.cluster.send(&crds::one(&crd.name)).await?.parse(Definition::parse)?;
            Some(SingleRewrite::plan(definition, options)?)
        }
        None => None,
    };
    let rewrite = match &single {
        Some(single) => Some(single.start(engine).await),
        None => None,
    };
    let restorer = Restorer {
        engine,
        target,
        route: single.as_ref().map(|single| &single.route),
        rewrite,
        filter,
        dry_run: options.dry_run,
        patience: Instant::now() + CATCH_UP,
    };
    let objects = stream::iter(origins.into_values()).map(|(id, origins)| restorer.object(id, origins));
    let (values, records): (Vec<_>, Vec<_>) =
        objects.buffered(engine.cluster.limits().concurrency).try_collect().await?;
    Ok(Restoration { values: values.into_iter().flatten().collect(), records: records.concat() })
}

type ByObject<'a> = BTreeMap<(Option<String>, String), (Identity, Vec<ValueSource<'a>>)>;

/// For each object, the latest first.
fn origins<'a>(target: &Target, input: &'a SavedInput, filter: &RestoreFilter) -> ByObject<'a> {
    let (resource, (group, kind)) = (target.name(), target.group_and_kind());
    let mut records: BTreeMap<_, Vec<&SavedObject>> = BTreeMap::new();
    for record in input.parsed.objects.iter().filter(|record| record.resource == resource) {
        records.entry((record.uid.as_str(), record.version.as_str())).or_default().push(record);
    }
    let mut records = Vec::from_iter(records);
    records.sort_by_key(|(_, records)| std::cmp::Reverse(records.iter().map(|record| record.time).max()));
    let records = records.into_iter().filter_map(|(_, records)| {
        Some((records.first()?.id(), ValueSource::Records { last: records.last()?, leaves: latest(records) }))
    });
    let is_of_target = |copy: &&WholeCopy| copy.api_version().0 == group && copy.object.value["kind"] == kind;
    let copies =
        input.copies.iter().rev().filter(is_of_target).map(|copy| (copy.object.id.clone(), ValueSource::Copy(copy)));

    let mut all = ByObject::new();
    for (id, origin) in records.chain(copies) {
        let is_wanted = filter.name.as_ref().is_none_or(|name| *name == id.name)
            && (filter.namespace.is_none() || filter.namespace == id.namespace);
        if is_wanted {
            all.entry((id.namespace.clone(), id.name.clone())).or_insert((id, Vec::new())).1.push(origin);
        }
    }
    all
}

struct Restorer<'a, R> {
    engine: &'a Engine,
    target: &'a Target,
    /// These two are `None` for a built-in resource.
    route: Option<&'a Route>,
    rewrite: Option<R>,
    filter: &'a RestoreFilter,
    dry_run: bool,
    patience: Instant,
}

/// How far one object's values from one origin have come.
#[derive(Default)]
struct RestoreProgress {
    outcomes: Outcomes,
    is_rewritten: bool,
}

impl<R: AsyncFn(&Identity) -> Result<(), Obstacle>> Restorer<'_, R> {
    async fn object(
        &self,
        id: Identity,
        origins: Vec<ValueSource<'_>>,
    ) -> Result<(Vec<Restored>, Vec<SavedObject>), Obstacle> {
        let (mut restored, mut records, mut told) = (Vec::new(), Vec::new(), BTreeSet::new());
        for origin in &origins {
            let outcomes = self.origin(&id, origin).await?;
            records.extend(origin.kept(&outcomes));
            for (at, outcome) in outcomes {
                // Each path is reported once. Earlier records of it, or those from another version, are skipped.
                if told.insert((at.clone(), outcome == ValueOutcome::Deleted)) {
                    restored.push(Restored { id: id.clone(), path: at.path(), outcome });
                }
            }
        }
        Ok((restored, records))
    }

    async fn origin(&self, id: &Identity, origin: &ValueSource<'_>) -> Result<Outcomes, Obstacle> {
        let mut progress = RestoreProgress::default();
        let mut conflicts = 0;
        let failure = loop {
            match self.attempt(id, origin, &mut progress).await {
                Ok(()) => return Ok(progress.outcomes),
                Err(WriteError::Changed) if conflicts < MOST_CONFLICTS => conflicts += 1,
                Err(WriteError::Changed) => {
                    break Obstacle::new(Reason::RequestFailed, "a client keeps writing the object. Run restore again");
                }
                Err(WriteError::NotYetKept) => tokio::time::sleep(CATCH_UP / 10).await,
                Err(WriteError::Refused(cause)) if cause.reason.is_access() => return Err(cause),
                Err(WriteError::Refused(cause)) => break cause,
            }
        };
        if progress.outcomes.is_empty() {
            progress.outcomes = self.all_as(origin, ValueOutcome::NotKept);
        }
        for outcome in progress.outcomes.values_mut().filter(|outcome| **outcome == ValueOutcome::NotKept) {
            *outcome = ValueOutcome::Failed(failure.clone());
        }
        Ok(progress.outcomes)
    }

    /// A value that is to be written counts as not kept until it is read back.
    async fn attempt(
        &self,
        id: &Identity,
        origin: &ValueSource<'_>,
        progress: &mut RestoreProgress,
    ) -> Result<(), WriteError> {
        let version = origin.version();
        let reader = self.endpoint(self.route.is_some_and(|route| route.crd().serves(version)).then_some(version));
        let Some(seen) = self.get(&reader, id).await?.filter(|live| origin.is_of(live)) else {
            progress.outcomes = self.all_as(origin, ValueOutcome::Deleted);
            return Ok(());
        };
        let mut missing = Vec::new();
        for (leaf, outcome) in self.judge(origin, &seen, self.schema(&reader)) {
            let was_tried = progress.outcomes.get(&leaf.at) == Some(&ValueOutcome::NotKept);
            let is_ours = was_tried && outcome == Some(ValueOutcome::AlreadyThere);
            let shown = if is_ours { ValueOutcome::PutBack } else { outcome.clone().unwrap_or(ValueOutcome::NotKept) };
            progress.outcomes.insert(leaf.at.clone(), shown);
            missing.extend(outcome.is_none().then_some(leaf));
        }
        if missing.is_empty() {
            return Ok(());
        }

        let (writer, object) = self.writer(&reader, seen).await?;
        for leaf in missing.extract_if(.., |leaf| leaf.at.schema(self.schema(&writer)).is_none()) {
            // A default needs no place: it comes back with its version.
            if leaf.is_default {
                progress.outcomes.remove(&leaf.at);
            } else {
                progress.outcomes.insert(leaf.at, ValueOutcome::NoPlace { version: version.to_owned() });
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        if let Some(rewrite) = &self.rewrite
            && !std::mem::replace(&mut progress.is_rewritten, true)
        {
            rewrite(id).await.map_err(WriteError::Refused)?;
            return Err(WriteError::Changed);
        }
        let write = put_back::ValueWriter {
            endpoint: &writer,
            schema: self.schema(&writer),
            route: self.route,
            dry_run: self.dry_run,
            may_wait: Instant::now() < self.patience,
        };
        let mut after = write.send(object, &missing).await?;
        if !self.dry_run {
            after = self.get(&reader, id).await?.ok_or(WriteError::Changed)?.value;
        }
        for leaf in missing.into_iter().filter(|leaf| leaf.is_in(&after)) {
            progress.outcomes.insert(leaf.at, ValueOutcome::PutBack);
        }
        Ok(())
    }

    /// The wanted values, each with its outcome unless it is to be written.
    fn judge(&self, origin: &ValueSource, live: &Object, schema: &Schema) -> Vec<(SavedLeaf, Option<ValueOutcome>)> {
        let evidence = |leaf: &SavedLeaf| {
            let is_asked_for = self.filter.paths.covers(&leaf.at.path());
            if leaf.was_kept && !is_asked_for { CopyVerdict::Unclear } else { CopyVerdict::Lost }
        };
        let leaves = match origin {
            ValueSource::Records { leaves, .. } => leaves.iter().map(|leaf| (leaf.clone(), evidence(leaf))).collect(),
            ValueSource::Copy(copy) => {
                copy.differences(live, self.route.map(|route| &route.definition), &self.filter.paths)
            }
        };
        let judge = |(leaf, evidence): (SavedLeaf, CopyVerdict)| {
            let outcome = match (evidence, leaf.presence(live, schema)) {
                (_, Presence::Present) => Some(ValueOutcome::AlreadyThere),
                (CopyVerdict::Lost, Presence::Missing) => None,
                _ if leaf.is_trivial() => return None,
                (_, Presence::Edited | Presence::ParentGone) if leaf.was_kept => return None,
                (CopyVerdict::Unclear, _) => Some(ValueOutcome::Unclear),
                _ => Some(ValueOutcome::Edited),
            };
            Some((leaf, outcome))
        };
        leaves.into_iter().filter(|(leaf, _)| self.is_wanted(leaf)).filter_map(judge).collect()
    }

    fn all_as(&self, origin: &ValueSource, outcome: ValueOutcome) -> Outcomes {
        let places: Vec<_> = match origin {
            ValueSource::Records { leaves, .. } => {
                let is_missed =
                    |leaf: &&SavedLeaf| outcome != ValueOutcome::Deleted || !(leaf.is_trivial() || leaf.was_kept);
                let wanted = leaves.iter().filter(is_missed).filter(|leaf| self.is_wanted(leaf));
                wanted.map(|leaf| leaf.at.clone()).collect()
            }
            // A deleted object is not reported if its backup names no lost value.
            ValueSource::Copy(copy) if copy.named.is_empty() && outcome == ValueOutcome::Deleted => Vec::new(),
            ValueSource::Copy(_) => vec![Default::default()],
        };
        places.into_iter().map(|at| (at, outcome.clone())).collect()
    }

    fn is_wanted(&self, leaf: &SavedLeaf) -> bool {
        let (wanted, at) = (&self.filter.paths, leaf.at.path());
        wanted.is_empty() || wanted.covers(&at) || wanted.paths().any(|wanted| path::is_within(wanted, &at))
    }

    /// A write through another version than the storage version drops what only that one has. So it is used only behind a
    /// webhook, which may keep a value elsewhere, and only if it shows all that is stored.
    async fn writer(&self, reader: &Endpoint, seen: Object) -> Result<(Endpoint, Object), WriteError> {
        let storage = self.endpoint(None);
        if reader.version() == storage.version() {
            return Ok((storage, seen));
        }
        let stored = self.get(&storage, &seen.id).await?.filter(|stored| stored.id == seen.id);
        let stored = stored.ok_or(WriteError::Changed)?;
        let views = [(&stored, &storage), (&seen, reader)]
            .map(|(it, at)| ObjectView { value: &it.value, schema: self.schema(at) });
        let has_webhook = self.route.is_some_and(|route| route.crd().webhook.is_some());
        let shows_all = loss::between_versions(views[0], views[1]).removed().next().is_none();
        Ok(if has_webhook && shows_all { (reader.clone(), seen) } else { (storage, stored) })
    }

    /// `None` if it was deleted.
    async fn get(&self, endpoint: &Endpoint, id: &Identity) -> Result<Option<Object>, WriteError> {
        match endpoint.get(id).await {
            Ok(object) => Ok(Some(object)),
            Err(ApiError { kind: ErrorKind::NotFound(_) | ErrorKind::NamespaceGone, .. }) => Ok(None),
            Err(error) => Err(WriteError::Refused(remedy::for_resource(error, self.target.crd()))),
        }
    }

    /// With no version, the one that a migration writes through.
    fn endpoint(&self, version: Option<&str>) -> Endpoint {
        let version = version.or(self.route.map(|route| route.write.name.as_str()));
        Endpoint::of(&self.engine.cluster, self.target, version)
    }

    fn schema(&self, endpoint: &Endpoint) -> &Schema {
        self.route.map_or(Schema::any(), |route| route.definition.schema(endpoint.version()))
    }
}

impl ValueSource<'_> {
    fn version(&self) -> &str {
        match self {
            Self::Records { last, .. } => &last.version,
            Self::Copy(copy) => copy.api_version().1,
        }
    }

    fn kept(&self, outcomes: &Outcomes) -> Option<SavedObject> {
        let Self::Records { last, leaves } = self else { return None };
        let values = kept(leaves.iter().filter(|leaf| outcomes.get(&leaf.at) == Some(&ValueOutcome::PutBack)));
        (!values.is_empty()).then(|| last.with_values(values, Timestamp::now()))
    }

    fn is_of(&self, live: &Object) -> bool {
        match self {
            Self::Records { last, .. } => live.id.uid == last.uid,
            Self::Copy(copy) => copy.is_of(live),
        }
    }
}
