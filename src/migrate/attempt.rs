//! One attempt to rewrite one object: dry-run, compare, save values, write.

use super::compare::{self, Compared};
use super::rewrite::{AttemptError, AttemptResult, ObjectRewrite, RewriteScope, Rewriter};
use super::save::ToSave;
use crate::api::Reason;
use crate::model::loss::{self, Transform};
use crate::model::migration::writes::{self, NextWrite, ObjectWrite, WriteMethod, WritePlan, WriteStep};
use crate::model::object::owners;
use crate::model::saved::{self, SavedObject};
use crate::model::{Object, ObjectView, Obstacle, Schema};

impl ObjectRewrite<'_> {
    /// Keeps the identity and owners of `object` in step with each write.
    pub async fn attempt(&mut self, object: &mut Object) -> AttemptResult<()> {
        let route = self.rewriter.route;
        let plan = route.map_or(WritePlan::BUILT_IN, |route| WritePlan::of(object, route));
        if self.is_encoded && plan.relabelled.is_none() {
            return Ok(());
        }
        let (mut step, mut first_error) = (WriteStep::First, None);
        loop {
            let error = match self.take(step, object, &plan).await {
                Ok(()) => None,
                Err(AttemptError::Api(error)) => Some(error),
                Err(other) => return Err(other),
            };
            let needs_encoding = !self.is_encoded && self.rewriter.scope == RewriteScope::Everything;
            let answer = error.as_ref().map_or(Ok(()), |error| Err(&error.kind));
            let failure = match plan.next(step, answer, needs_encoding) {
                NextWrite::Send(next) => {
                    (step, first_error) = (next, error);
                    continue;
                }
                NextWrite::Done => None,
                NextWrite::Fail => error,
                NextWrite::FailAsRefused => first_error,
                NextWrite::FailAsUnfit => return Err(unfit(&plan).into()),
            };
            return failure.map_or(Ok(()), |error| Err(AttemptError::Api(error)));
        }
    }

    /// Sends one write. Every write goes through here, so none skips the dry run or precedes the check for loss.
    async fn take(&mut self, step: WriteStep, object: &mut Object, plan: &WritePlan) -> AttemptResult<()> {
        let change = plan.change(step);
        // Admission is dry-run first, or the comparison would blame its changes on the conversion.
        let rehearsed = match self.rehearse(object, change, plan).await {
            Err(blocked @ AttemptError::Blocked(_)) => return Err(blocked),
            other => other,
        };
        if step == WriteStep::First {
            // A failed check must not be mistaken for a refused write, which would trigger the fallback write.
            self.check_and_save(object).await.map_err(|error| match error {
                AttemptError::Api(error) => AttemptError::CheckFailed(error),
                other => other,
            })?;
        }
        let rehearsed = rehearsed?;
        if self.may_mutate
            && let Some(after) = &rehearsed
        {
            self.save_from_admission(object, after).await?;
        }
        self.write(object, change, rehearsed, plan).await
    }

    async fn check_and_save(&mut self, object: &Object) -> AttemptResult<()> {
        let Compared { obstacle, mut notes, to_save, .. } = match self.compared.take() {
            Some(compared) if compared.id == object.id => compared,
            _ if self.is_encoded => self.rewriter.without_comparison(object),
            _ => self.rewriter.compare(object, &self.views, self.may_mutate).await?,
        };
        let saved = self.save(to_save).await;
        notes.has_saved_values &= saved.is_ok();
        self.notes.extend(notes);
        match (obstacle, saved) {
            (Some(obstacle), Err(AttemptError::Blocked(unsaved))) => {
                self.notes.add(unsaved.reason, [unsaved.message]);
                Err(obstacle.into())
            }
            (Some(obstacle), Ok(())) => Err(obstacle.into()),
            (_, saved) => saved,
        }
    }

    /// Saves what admission would remove or change on the write that left `after`.
    async fn save_from_admission(&mut self, object: &Object, after: &Object) -> AttemptResult<()> {
        let Rewriter { target, options, whole, .. } = self.rewriter;
        let found = loss::compare(self.view(object), &after.value, Transform::Admission);
        let values = saved::to_save(self.view(object), &after.value, &found, &options.accepted);
        if values.is_empty() {
            return Ok(());
        }
        let records = vec![SavedObject::new(&target.name(), whole.version(), object, values, jiff::Timestamp::now())];
        self.save(ToSave { records, ..self.rewriter.without_comparison(object).to_save }).await?;
        self.notes.has_saved_values = true;
        Ok(())
    }

    /// Every object needs its backup, but only some have values to save. So only a backup's failure ends the pass.
    async fn save(&self, to_save: ToSave) -> AttemptResult<()> {
        let is_backup = self.rewriter.options.store.is_backup();
        let saved = self.rewriter.save(vec![to_save]).await;
        saved.map_err(if is_backup { AttemptError::Halted } else { AttemptError::Blocked })
    }

    fn view<'a>(&'a self, object: &'a Object) -> ObjectView<'a> {
        let schema = self.rewriter.route.map(|route| route.definition.schema(&route.write.name).as_ref());
        ObjectView { value: &object.value, schema: schema.unwrap_or(Schema::any()) }
    }

    /// Dry-runs the exact write that will be sent, if that can reveal a problem, and returns the resulting object.
    async fn rehearse(
        &mut self,
        object: &Object,
        change: ObjectWrite<'_>,
        plan: &WritePlan,
    ) -> AttemptResult<Option<Object>> {
        let is_patch = change.write == WriteMethod::Patch;
        if is_patch && plan.patch_may_overflow {
            return Err(Obstacle::new(
                Reason::TooLarge,
                "new labels or defaults could take the object past etcd's size limit. Make it smaller",
            )
            .into());
        }
        if !(self.may_mutate || (is_patch && plan.patch_is_risky)) {
            return Ok(None);
        }
        let after =
            self.rewriter.whole.write_as(&writes::unused_manager(&object.owners), &object.id, change, true).await?;
        if owners::were_wiped(change.owners.unwrap_or(&object.owners), &after.owners) {
            return Err(unfit(plan).into());
        }
        if self.may_mutate {
            let found = loss::compare(self.view(object), &after.value, Transform::Admission);
            compare::judge(found, Reason::AdmissionMutates, &self.rewriter.options.accepted, &mut self.notes)?;
        }
        Ok(Some(after))
    }

    async fn write(
        &mut self,
        object: &mut Object,
        change: ObjectWrite<'_>,
        rehearsed: Option<Object>,
        plan: &WritePlan,
    ) -> AttemptResult<()> {
        let (endpoint, dry_run) = (&self.rewriter.metadata, self.rewriter.options.dry_run);
        let after = match rehearsed {
            Some(after) if dry_run => after,
            _ => endpoint.write_as(&writes::unused_manager(&object.owners), &object.id, change, dry_run).await?,
        };
        // In a dry run, the earlier apply, which keeps the generation from rising, was not stored.
        let follows_dry_apply = dry_run && self.is_encoded;
        self.is_encoded = true;
        if after.generation > object.generation && !follows_dry_apply {
            self.notes.add(Reason::GenerationRaised, ["a default or a webhook adds a field".to_owned()]);
        }
        if self.rewriter.route.is_some() && owners::were_wiped(change.owners.unwrap_or(&object.owners), &after.owners) {
            // The wipe was not predicted. Sending the old entries back needs no conversion and no extra space.
            let restore = ObjectWrite { write: WriteMethod::Patch, on_status: false, owners: Some(&object.owners) };
            let restored =
                endpoint.write(&after.id, restore, dry_run).await.is_ok_and(|after| !after.owners.is_empty());
            let state = if restored {
                "They were put back as they were"
            } else {
                "Have each owner apply it again, with --force-conflicts"
            };
            let message = format!("the API server dropped its managedFields on a write. {state}");
            return Err(AttemptError::Harmed(Obstacle::new(Reason::OwnershipAtRisk, message)));
        }
        if change.owners.is_some()
            && let Some(relabelled) = &plan.relabelled
        {
            self.notes.add(Reason::OwnershipDropped, relabelled.dropped.iter().cloned());
        }
        (object.id, object.generation, object.owners) = (after.id, after.generation, after.owners);
        Ok(())
    }
}

/// Why the API server cannot keep track of an object's field owners through a write.
fn unfit(plan: &WritePlan) -> Obstacle {
    match &plan.violation {
        Some(rule) => Obstacle::new(
            Reason::Invalid,
            format!("{rule} at the storage version, and a rewrite would wipe its managedFields. Correct that field"),
        ),
        None => Obstacle::new(
            Reason::OwnershipAtRisk,
            "a rewrite would wipe its managedFields, as an entry needs a conversion that fails. Fix the conversion webhook",
        ),
    }
}
