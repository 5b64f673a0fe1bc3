//! One try at one object: rehearse, compare, back up, write.

use super::compare::{self, Comparison, is_refusal};
use super::rewrite::{Attempt, Job, Rewriter, Scope, Setback};
use crate::api::Reason;
use crate::cluster::Change;
use crate::model::loss::{self, Through, View};
use crate::model::object::Object;
use crate::model::owners;
use crate::model::remedy::Blocker;
use crate::model::reply::{ApiError, Kind};
use crate::model::schema::Schema;
use crate::model::writes::{Plan, Write};

impl Job<'_> {
    /// Keeps the identity and owners of `object` in step with each write.
    pub async fn attempt(&mut self, object: &mut Object) -> Attempt<()> {
        let route = self.rewriter.route;
        let plan = route.map_or(Plan::BUILT_IN, |route| Plan::of(object, route));
        if self.is_encoded && plan.relabelled.is_none() {
            return Ok(());
        }
        let relabelled = plan.relabelled.as_ref().map(|relabelled| relabelled.owners.as_slice());
        let patch = Change { write: Write::Patch, on_status: plan.on_status, owners: relabelled };
        let apply = Change { write: Write::Apply, on_status: false, owners: None };
        let first = if plan.first == Write::Patch { patch } else { apply };

        // Admission goes first, or its changes would show in the comparison as the conversion's.
        let mut outcome = self.rehearse(object, first, &plan).await;
        if let Err(Setback::Blocked(blocker)) = outcome {
            return Err(blocker.into());
        }
        self.check_and_save(object).await?;
        if let Ok(rehearsed) = outcome {
            outcome = self.write(object, first, rehearsed, &plan).await.map(|()| None);
        }
        let is_patch_due = first.write == Write::Apply && relabelled.is_some();
        match outcome {
            Err(Setback::Api(refusal)) if is_refusal(&refusal) && !self.is_encoded => {
                self.write_status(object, first, refusal, &plan).await
            }
            Err(Setback::Api(ApiError { kind: Kind::Untyped, .. })) if plan.violation.is_some() => {
                Err(unfit(&plan).into())
            }
            // An apply fails if it cannot convert the object to each owner's version. With new labels, a patch need not.
            Ok(_) | Err(Setback::Api(ApiError { kind: Kind::Untyped | Kind::ConversionRefused, .. }))
                if is_patch_due =>
            {
                let rehearsed = self.rehearse(object, patch, &plan).await?;
                self.write(object, patch, rehearsed, &plan).await
            }
            other => other.map(drop),
        }
    }

    async fn check_and_save(&mut self, object: &Object) -> Attempt<()> {
        let Rewriter { engine, route, options, scope, .. } = *self.rewriter;
        let mut original = None;
        if let Some(route) = route.filter(|_| !self.is_encoded) {
            // After a trim by hand, an owner's label is the only hint that an object is not where storedVersions says.
            let is_doubted = scope == Scope::StaleOwners || options.force;
            let hints: Vec<_> = route.labels.stale(&object.owners).filter(|_| is_doubted).collect();
            for owner in hints.iter().filter(|owner| route.unreadable.contains(owner.version())) {
                route.unseen_loss(owner, &options.accepted).map_or(Ok(()), Err)?;
                self.notes.add(
                    Reason::LossUnchecked,
                    [format!("a field owner names {}, which is not served", owner.version())],
                );
            }
            let is_named = |name: &str| hints.iter().any(|owner| owner.version() == name);
            let sources =
                route.sources.iter().filter(|source| source.is_suspect || is_named(&source.version.name)).collect();
            let comparison =
                Comparison { cluster: &engine.cluster, route, options, object, may_mutate: self.may_mutate };
            original = comparison.run(sources, &self.views, &mut self.notes).await?;
        }
        if let Some(backup) = options.backup.as_ref().filter(|_| !self.is_saved && !options.dry_run) {
            let (value, lost) = original
                .map_or_else(|| (object.value.clone(), Vec::new()), |original| (original.object.value, original.lost));
            backup.save(value, lost).await.map_err(Setback::Halted)?;
            self.is_saved = true;
        }
        Ok(())
    }

    /// Dry-runs the very write that is to be sent, if that can find something, and returns what it would leave.
    async fn rehearse(&mut self, object: &Object, change: Change<'_>, plan: &Plan) -> Attempt<Option<Object>> {
        let is_patch = change.write == Write::Patch;
        if is_patch && plan.patch_may_overflow {
            return Err(Blocker::new(
                Reason::TooLarge,
                "new labels or defaults could take the object past etcd's size limit. Make it smaller",
            )
            .into());
        }
        if !(self.may_mutate || (is_patch && plan.patch_is_risky)) {
            return Ok(None);
        }
        let after = self.rewriter.whole.write(&object.id, change, true).await?;
        if owners::were_wiped(change.owners.unwrap_or(&object.owners), &after.owners) {
            return Err(unfit(plan).into());
        }
        if self.may_mutate {
            let anything = Schema::anything();
            let schema = self.rewriter.route.map_or(&anything, |route| route.definition.schema(&route.write.name));
            let found = loss::compare(View { value: &object.value, schema }, &after.value, Through::Admission);
            compare::judge(found, Reason::AdmissionMutates, &self.rewriter.options.accepted, &mut self.notes)?;
        }
        Ok(Some(after))
    }

    async fn write(
        &mut self,
        object: &mut Object,
        change: Change<'_>,
        rehearsed: Option<Object>,
        plan: &Plan,
    ) -> Attempt<()> {
        let dry_run = self.rewriter.options.dry_run;
        let after = match rehearsed.filter(|_| dry_run) {
            Some(after) => after,
            None => self.rewriter.metadata.write(&object.id, change, dry_run).await?,
        };
        // In a dry run, the apply that would spare the generation has not happened.
        let follows_dry_apply = dry_run && self.is_encoded;
        self.is_encoded = true;
        if after.generation > object.generation && !follows_dry_apply {
            self.notes.add(Reason::GenerationRaised, ["a default or a webhook adds a field".to_owned()]);
        }
        if self.rewriter.route.is_some() && owners::were_wiped(change.owners.unwrap_or(&object.owners), &after.owners) {
            // For a cause that nothing foretold. Sent as they were, the entries ask no conversion and no room of the server.
            let restore = Change { write: Write::Patch, on_status: false, owners: Some(&object.owners) };
            let restored = self
                .rewriter
                .metadata
                .write(&after.id, restore, dry_run)
                .await
                .is_ok_and(|after| !after.owners.is_empty());
            let state = if restored {
                "They were put back as they were"
            } else {
                "Have each owner apply it again, with --force-conflicts"
            };
            let message = format!("the API server dropped its managedFields on a write. {state}");
            return Err(Setback::Harmed(Blocker::new(Reason::OwnershipAtRisk, message)));
        }
        if let Some(relabelled) = plan.relabelled.as_ref().filter(|_| change.owners.is_some()) {
            self.notes.add(Reason::OwnershipDropped, relabelled.dropped.iter().cloned());
        }
        (object.id, object.generation, object.owners) = (after.id, after.generation, after.owners);
        Ok(())
    }

    /// `/status` re-encodes the whole object, but ignores new labels, and can change nothing outside `status`.
    async fn write_status(
        &mut self,
        object: &mut Object,
        refused: Change<'_>,
        refusal: ApiError,
        plan: &Plan,
    ) -> Attempt<()> {
        let can_help = self.rewriter.scope == Scope::Everything
            && plan.can_apply
            && self.rewriter.route.is_some_and(|route| route.write.has_status);
        if !can_help {
            return Err(Setback::Api(refusal));
        }
        let write = if object.owners.is_empty() { Write::Patch } else { Write::Apply };
        match self.write(object, Change { write, on_status: !refused.on_status, owners: None }, None, plan).await {
            Ok(()) if plan.relabelled.is_none() => Ok(()),
            // As the object is encoded now, this only tells why its owners are stale.
            Ok(()) => Err(Setback::Api(refusal)),
            Err(Setback::Api(error)) if is_refusal(&error) || error.kind == Kind::Forbidden => {
                Err(Setback::Api(refusal))
            }
            Err(other) => Err(other),
        }
    }
}

/// Why the API server cannot keep track of an object's field owners through a write.
fn unfit(plan: &Plan) -> Blocker {
    match &plan.violation {
        Some(rule) => Blocker::new(
            Reason::Invalid,
            format!("{rule} at the storage version, and a rewrite would wipe its managedFields. Correct that field"),
        ),
        None => Blocker::new(
            Reason::OwnershipAtRisk,
            "a rewrite would wipe its managedFields, as an entry needs a conversion that fails. Fix the conversion webhook",
        ),
    }
}
