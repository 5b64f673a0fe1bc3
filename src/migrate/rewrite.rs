//! Brings one object to the storage version, with its values and its field owners whole.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::breaker::CircuitBreaker;
use super::compare::{Compared, Comparison};
use super::save::{Saver, ToSave};
use super::scan::Listed;
use super::tally::{Notes, Verdict};
use super::{BYTES_IN_FLIGHT, Engine, Options, Reporter, webhook_probe};
use crate::api::{PRODUCT, Reason};
use crate::cluster::Endpoint;
use crate::model::crd::record::Writers;
use crate::model::{ApiError, Crd, ErrorKind, FieldManager, Identity, Object, Obstacle, Route, Target, remedy};

/// A client that keeps writing an old version would win every time, so we never loop against it.
const MOST_TRIES: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RewriteScope {
    Everything,
    StaleOwners,
}

pub enum AttemptError {
    /// Someone else wrote the object.
    Changed,
    /// A write, or its dry run, failed.
    Api(ApiError),
    /// A read of the object failed, or another request of the check for loss.
    CheckFailed(ApiError),
    Blocked(Obstacle),
    /// A write did harm, so the object counts as failed although it is at the storage version.
    Harmed(Obstacle),
    /// Nothing can be rewritten any more.
    Halted(Obstacle),
}

pub type AttemptResult<T> = Result<T, AttemptError>;

impl From<ApiError> for AttemptError {
    fn from(error: ApiError) -> Self {
        match error.kind {
            // A 404 has several causes, so the object is read again from the main resource to find out which.
            ErrorKind::Conflict | ErrorKind::NotFound(_) => Self::Changed,
            _ => Self::Api(error),
        }
    }
}

impl From<Obstacle> for AttemptError {
    fn from(obstacle: Obstacle) -> Self {
        Self::Blocked(obstacle)
    }
}

pub struct Rewriter<'a> {
    pub engine: &'a Engine,
    /// `None` for a built-in resource.
    pub route: Option<&'a Route>,
    pub options: &'a Options,
    progress: &'a Reporter,
    pub whole: Endpoint,
    pub metadata: Endpoint,
    pub scope: RewriteScope,
    pub target: &'a Target,
    saver: Saver<'a>,
    /// As the CRD's record had them when the pass began.
    known_writers: Writers,
}

/// The state of one object's rewrite.
pub struct ObjectRewrite<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub may_mutate: bool,
    pub views: HashMap<String, Box<RawValue>>,
    pub notes: Notes,
    /// Whether it was written since the fence, by us or by anyone.
    pub is_encoded: bool,
    /// The comparison that was made with its page.
    pub compared: Option<Compared>,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        engine: &'a Engine,
        target: &'a Target,
        route: Option<&'a Route>,
        options: &'a Options,
        progress: &'a Reporter,
        scope: RewriteScope,
    ) -> Self {
        let whole = Endpoint::of(&engine.cluster, target, route.map(|route| route.write.name.as_str()));
        let saver = Saver::new(&engine.cluster, &options.store, target);
        let known_writers = target.crd().map(Crd::writers).unwrap_or_default();
        Self {
            engine,
            route,
            options,
            progress,
            metadata: whole.metadata(),
            whole,
            scope,
            target,
            saver,
            known_writers,
        }
    }

    /// `views` are the same revision at other versions, as far as a page has brought them along.
    pub async fn compare(
        &self,
        object: &Object,
        views: &HashMap<String, Box<RawValue>>,
        may_mutate: bool,
    ) -> AttemptResult<Compared> {
        let Self { engine, options, saver, .. } = self;
        match self.route {
            Some(route) if self.scope == RewriteScope::Everything => {
                Comparison { cluster: &engine.cluster, route, options, saver, object, may_mutate }.run(views).await
            }
            _ => Ok(self.without_comparison(object)),
        }
    }

    /// For an object that is not converted by the write, and so loses nothing to it.
    pub fn without_comparison(&self, object: &Object) -> Compared {
        let to_save =
            ToSave { records: Vec::new(), whole: self.options.store.is_backup().then(|| object.value.clone()) };
        Compared { id: object.id.clone(), obstacle: None, notes: Notes::default(), to_save }
    }

    /// A dry run saves nothing.
    pub async fn save(&self, objects: Vec<ToSave>) -> Result<(), Obstacle> {
        if self.options.dry_run {
            return Ok(());
        }
        let saved = self.saver.save(objects).await;
        let newly_lost = self.saver.take_newly_lost();
        if newly_lost > 0 {
            self.progress.send_modify(|progress| progress.values_lost += newly_lost);
        }
        saved
    }

    /// Rewrites one object. An error ends the whole pass.
    pub async fn rewrite(&self, listed: Listed, may_mutate: bool) -> Result<(Identity, Verdict, Notes), Obstacle> {
        let Listed { json, is_as_asked, views, compared } = listed;
        let weight = u32::try_from(json.get().len()).unwrap_or(u32::MAX).min(BYTES_IN_FLIGHT);
        let _room = self.engine.bytes.acquire_many(weight).await;
        let mut rewrite =
            ObjectRewrite { rewriter: self, may_mutate, views, notes: Notes::default(), is_encoded: false, compared };
        // Its values are saved even if another client's write comes first, and voids the comparison.
        rewrite.notes.has_saved_values = rewrite.compared.as_ref().is_some_and(|it| it.notes.has_saved_values);
        let parsed = Object::parse(json.get().as_bytes());
        let (id, verdict) = match parsed {
            Ok(object) => {
                drop(json);
                (object.id.clone(), rewrite.run(object, is_as_asked).await?)
            }
            Err(_) => {
                let message = "an object is not valid JSON, or is nested over 128 levels deep, so it cannot be checked. Edit or delete it";
                let id = Identity::of(json.get()).map_err(|_| Obstacle::new(Reason::RequestFailed, message))?;
                (id, Verdict::Failed(Obstacle::new(Reason::LossUnchecked, message)))
            }
        };
        Ok((id, verdict, rewrite.notes))
    }

    /// Returns the object's failure, or as an error a cause that is not the object's own.
    async fn blame(&self, error: ApiError, object: &Object, is_of_check: bool) -> Result<Obstacle, Obstacle> {
        let crd = self.route.map(Route::crd);
        // A write that gets no reply at all may just as well be held up by admission.
        let may_be_conversion =
            error.may_be_one_objects_conversion() && (is_of_check || error.kind != ErrorKind::Unreachable);
        if let Some(crd) = crd.filter(|crd| may_be_conversion && crd.webhook.is_some()) {
            let endpoints: Vec<_> =
                crd.served().map(|it| Endpoint::custom(&self.engine.cluster, crd, &it.name)).collect();
            if !webhook_probe::converts_some_object(&endpoints).await {
                return Err(remedy::for_resource(error, Some(crd)));
            }
            if error.is_timeout {
                return Ok(remedy::conversion_hangs());
            }
        }
        // A webhook may quote a Secret decoded, which no redaction would recognize.
        remedy::for_object(&error, &object.id, crd.map(|_| &object.value))
            .ok_or_else(|| remedy::for_resource(error, crd))
    }

    fn stale(&self, owners: &[FieldManager]) -> Vec<FieldManager> {
        self.route.into_iter().flat_map(|route| route.labels.stale(owners)).cloned().collect()
    }

    /// Keeps who wrote which version of the object, and when. Relabelling erases that for an old version, and makes the
    /// storage version's own writers look no different from those whom we moved there.
    fn keep_writers(&self, object: &Object) {
        if self.route.is_none() {
            return;
        }
        let created = || object.value["metadata"]["creationTimestamp"].as_str()?.parse().ok();
        self.progress.send_if_modified(|progress| {
            for owner in object.owners.iter().filter(|owner| owner.manager != PRODUCT) {
                if let Some(time) = owner.time.or_else(created)
                    && !self.known_writers.accounts_for(&owner.manager, time)
                {
                    progress.writers.add(owner.version(), &owner.manager, time);
                }
            }
            // No subscriber needs to be woken for this change.
            false
        });
    }
}

impl ObjectRewrite<'_> {
    async fn run(&mut self, mut object: Object, is_as_asked: bool) -> Result<Verdict, Obstacle> {
        let Rewriter { route, options, scope, .. } = *self.rewriter;
        if scope == RewriteScope::StaleOwners && self.rewriter.stale(&object.owners).is_empty() {
            self.rewriter.keep_writers(&object);
            return Ok(Verdict::Skipped);
        }
        if let Some(obstacle) = route.and_then(|route| route.unwritable.clone()) {
            return Err(obstacle);
        }

        // Of a built-in, such as a Secret, the values are read only if something needs them.
        let needs_values = route.is_some() || self.may_mutate || options.store.is_backup();
        let reader = if needs_values { &self.rewriter.whole } else { &self.rewriter.metadata };
        let mut must_read = !is_as_asked || (route.is_none() && needs_values);
        let mut failure = AttemptError::Changed;
        for _ in 0..MOST_TRIES {
            if std::mem::replace(&mut must_read, true) {
                match reader.get(&object.id).await {
                    Ok(fresh) => {
                        // A 409 alone proves nothing, as anything on the way can send one. A new resourceVersion does.
                        self.is_encoded |= fresh.id != object.id;
                        object = fresh;
                    }
                    Err(ApiError { kind: ErrorKind::NotFound(name), .. }) if name == object.id.name => {
                        return Ok(Verdict::Skipped);
                    }
                    Err(error) => {
                        failure = AttemptError::CheckFailed(error);
                        break;
                    }
                }
            }
            let stale = self.rewriter.stale(&object.owners);
            self.rewriter.keep_writers(&object);
            let writers = stale.iter().filter(|owner| !self.rewriter.known_writers.has_relabelled(owner));
            let writers = writers.map(|owner| format!("{} at {}", owner.manager, owner.version()));
            self.notes.add(Reason::OldVersionWriters, writers);
            match self.attempt(&mut object).await {
                Ok(()) => return Ok(self.done(&object, "the API server did not take the new labels")),
                Err(AttemptError::Changed) => {}
                Err(other) => {
                    failure = other;
                    break;
                }
            }
        }

        let is_unchecked = matches!(failure, AttemptError::CheckFailed(_));
        let obstacle = match failure {
            AttemptError::Changed => Obstacle::new(
                Reason::RequestFailed,
                "every write met a conflict, as a client keeps writing the object. Migrate again",
            ),
            AttemptError::Api(error) | AttemptError::CheckFailed(error) => {
                self.rewriter.blame(error, &object, is_unchecked).await?
            }
            AttemptError::Blocked(obstacle) => obstacle,
            AttemptError::Harmed(obstacle) => return Ok(Verdict::Failed(obstacle)),
            AttemptError::Halted(obstacle) => return Err(obstacle),
        };
        // If only owners needed repair, a refusal is no failure. Loss is one, and so is an outage, for a retry. A
        // denial that has paths comes from the check for loss, which could not clear those paths.
        let is_loss = matches!(obstacle.reason, Reason::DataLoss | Reason::LossUnchecked | Reason::BackupFailed)
            || (obstacle.reason == Reason::AdmissionDenied && !obstacle.paths.is_empty());
        let is_refusal = !is_loss && !is_unchecked && !CircuitBreaker::may_be_shared(obstacle.reason);
        let only_owners_left = self.is_encoded || (scope == RewriteScope::StaleOwners && is_refusal);
        Ok(if only_owners_left { self.done(&object, &obstacle.message) } else { Verdict::Failed(obstacle) })
    }

    /// The verdict on an object that is at the storage version. `cause` is why any of its owners are still stale.
    fn done(&mut self, object: &Object, cause: &str) -> Verdict {
        let stale = self.rewriter.stale(&object.owners);
        let is_gone = |owner: &&FieldManager| {
            self.rewriter.route.is_some_and(|route| route.crd().version(owner.version()).is_none())
        };
        if let Some(owner) = stale.iter().find(is_gone) {
            let message = format!(
                "server-side apply fails, as a field owner names the removed {}, and that cannot be repaired: {cause}",
                owner.version()
            );
            return Verdict::Failed(Obstacle::new(Reason::StaleOwners, message));
        }
        if !stale.is_empty() {
            self.notes.add(Reason::StaleOwners, [cause.to_owned()]);
        }
        Verdict::Stored { was_written: self.is_encoded, stale }
    }
}
