//! Learns, before an object is written, what the write would lose.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Options;
use super::rewrite::{AttemptError, AttemptResult};
use super::save::{Saver, ToSave};
use super::tally::Notes;
use crate::api::Reason;
use crate::cluster::{Cluster, Endpoint};
use crate::model::loss::{self, Differences, Transform};
use crate::model::migration::route::{LossCheckMethod, OldVersion};
use crate::model::migration::writes::{ObjectWrite, WriteMethod};
use crate::model::saved::{self, SavedObject, SavedValue, ValueState, put_back};
use crate::model::{AcceptedLoss, ApiError, ErrorKind, Identity, Object, ObjectView, Obstacle, Route, remedy};

/// What a write would do to one revision of an object.
pub struct Compared {
    pub id: Identity,
    /// Why it may not be written.
    pub obstacle: Option<Obstacle>,
    pub notes: Notes,
    pub to_save: ToSave,
}

/// What could be learned about the loss from one old version.
enum LossCheck {
    Checked(Differences),
    /// The round trip failed with this error, so only the two versions' views were compared.
    CheckedOneWay(Differences, ApiError),
    /// The round trip failed with this error, and the storage version has no view to compare.
    Unchecked(ApiError),
    /// Values are missing, but the webhook may restore them in a round trip, which cannot be tried yet.
    Undecided(Differences),
}

pub struct Comparison<'a> {
    pub cluster: &'a Cluster,
    pub route: &'a Route,
    pub options: &'a Options,
    pub saver: &'a Saver<'a>,
    /// The object, as read through the version that the migration writes.
    pub object: &'a Object,
    pub may_mutate: bool,
}

impl Comparison<'_> {
    /// Compares through each version that it may be stored at. `listed` holds the views that the scan brought along.
    pub async fn run(&self, listed: &HashMap<String, Box<RawValue>>) -> AttemptResult<Compared> {
        let (id, mut notes, mut obstacle) = (self.object.id.clone(), Notes::default(), None);
        match self.route.unseen_loss(self.object, self.options.route_request()) {
            Ok(accepted) => notes.add(Reason::LossUnchecked, accepted.iter().map(|at| unserved(at))),
            Err(unseen) => obstacle = Some(unseen),
        }
        let counts = LazyLock::new(|| saved::count_values(&self.object.value));
        let equal_values = |value: &Value| counts.get(value).copied().unwrap_or(0);
        let mut records = Vec::new();
        let mut views: Vec<(&str, Object)> = Vec::new();
        for source in self.route.sources.iter().filter(|source| self.options.needs_view(source)) {
            let name = &source.version.name;
            let endpoint = Endpoint::custom(self.cluster, self.route.crd(), name);
            let Some(view) = self.view(&endpoint, listed).await? else { continue };
            let (check, after) = self.check(source, &endpoint, &view).await?;
            let mut values = self.values_to_save(&check, name, &view, &after);
            for value in values.iter_mut().filter(|value| value.state == ValueState::AtRisk) {
                value.equal_values = equal_values(&value.value);
            }
            if !values.is_empty() {
                records.push(SavedObject::new(&self.route.crd().name, name, &view, values, Timestamp::now()));
            }
            obstacle = obstacle.or(self.verdict(check, name, &view, &mut notes).err());
            views.push((name, view));
        }
        notes.has_saved_values = !records.is_empty();
        // A backup keeps the view that shows the most of what is lost.
        let shown = |version: &str| records.iter().find(|record| record.version == version).map(|it| it.values.len());
        let fullest =
            views.iter().rev().max_by_key(|(version, _)| shown(version)).map_or(self.object, |(_, view)| view);
        let whole = self.options.store.is_backup().then(|| fullest.value.clone());
        let news = self.follow_up(&records, &views, equal_values, &mut notes).await.map_err(AttemptError::Halted)?;
        records.extend(news);
        Ok(Compared { id, obstacle, notes, to_save: ToSave { records, whole } })
    }

    /// `None` if the object cannot be converted to that version. The server reads an object at the version that it is
    /// stored at with no conversion, so this one is stored at another, and has nothing to lose from here.
    async fn view(
        &self,
        endpoint: &Endpoint,
        listed: &HashMap<String, Box<RawValue>>,
    ) -> AttemptResult<Option<Object>> {
        let view = match listed.get(endpoint.version()).and_then(|json| Object::parse(json.get().as_bytes()).ok()) {
            Some(view) => Ok(view),
            None => endpoint.get(&self.object.id).await,
        };
        match view {
            Ok(view) if view.id == self.object.id => Ok(Some(view)),
            Ok(_) => Err(AttemptError::Changed),
            Err(error) if error.is_conversion() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Also returns what the view was compared with.
    async fn check(
        &self,
        source: &OldVersion,
        endpoint: &Endpoint,
        view: &Object,
    ) -> Result<(LossCheck, Value), ApiError> {
        let definition = &self.route.definition;
        let old = ObjectView { value: &view.value, schema: definition.schema(&source.version.name) };
        let new = ObjectView { value: &self.object.value, schema: definition.schema(&self.route.write.name) };
        if source.check == LossCheckMethod::Needless {
            return Ok((LossCheck::Checked(Differences::default()), Value::Null));
        }
        let stored = definition.storage_schema().stored(new.value);
        if source.check == LossCheckMethod::Views {
            return Ok((LossCheck::Checked(loss::compare(old, &stored, Transform::Pruning)), stored));
        }
        let one_way = match self.route.is_direct().then(|| loss::compare(old, &stored, Transform::OneWay(new.schema))) {
            Some(found) if self.route.is_before_move && loss::may_hide_values(old, new) => {
                return Ok((LossCheck::Undecided(found), stored));
            }
            Some(found)
                if self.route.is_before_move || (found.all_stay_in_place() && !found.may_have_moved_status()) =>
            {
                return Ok((LossCheck::Checked(found), stored));
            }
            other => other,
        };
        match self.round_trip(source, endpoint, view).await {
            Ok((after, admission_too)) => {
                let through = Transform::Conversion { stored: new, admission_too };
                Ok((LossCheck::Checked(loss::compare(old, &after.value, through)), after.value))
            }
            Err(error) if error.is_conversion() || is_refusal(&error) => Ok(match one_way {
                Some(found) => (LossCheck::CheckedOneWay(found, error), stored),
                None => (LossCheck::Unchecked(error), Value::Null),
            }),
            Err(error) => Err(error),
        }
    }

    /// The object after a dry run through the old version, and whether mutating admission may have touched it.
    async fn round_trip(
        &self,
        source: &OldVersion,
        endpoint: &Endpoint,
        view: &Object,
    ) -> Result<(Object, bool), ApiError> {
        // `/status` converts just the same, but is spared the admission of the main resource.
        let has_status = source.version.has_status;
        let trip = |on_status| {
            endpoint.write(&view.id, ObjectWrite { write: WriteMethod::Patch, on_status, owners: None }, true)
        };
        let mut on_status = self.may_mutate && has_status;
        let after = match trip(on_status).await {
            Err(refusal) if has_status && is_refusal(&refusal) => {
                on_status = !on_status;
                trip(on_status).await.map_err(|error| if error.kind == ErrorKind::Forbidden { refusal } else { error })
            }
            other => other,
        }?;
        Ok((after, self.may_mutate && !on_status))
    }

    fn values_to_save(&self, check: &LossCheck, version: &str, view: &Object, after: &Value) -> Vec<SavedValue> {
        let before = ObjectView { value: &view.value, schema: self.route.definition.schema(version) };
        match check {
            LossCheck::Checked(found) | LossCheck::Undecided(found) => {
                saved::to_save(before, after, found, &self.options.accepted)
            }
            // A value that seems to have moved may be lost, and another equal to it by chance.
            LossCheck::CheckedOneWay(found, _) => {
                let values = saved::to_save(before, after, found, &self.options.accepted);
                let mut moved = saved::removed(before, after);
                moved.retain(|moved| values.iter().all(|value| value.path != moved.path));
                [values, moved].concat()
            }
            LossCheck::Unchecked(_) => saved::everything(before),
        }
    }

    fn verdict(&self, check: LossCheck, version: &str, view: &Object, notes: &mut Notes) -> Result<(), Obstacle> {
        let accepted = &self.options.accepted;
        let failed = |error: &ApiError| {
            let said = error.without_values(Some(&view.value));
            format!("its check for loss, a dry run through {version}, fails: {said}")
        };
        match check {
            LossCheck::Checked(found) => judge(found, Reason::DataLoss, accepted, notes),
            LossCheck::CheckedOneWay(found, error) => judge(found, Reason::DataLoss, accepted, notes).map_err(|loss| {
                // Once the refusal is lifted, the round trip may still show that the values are kept.
                let reason = match error.kind {
                    ErrorKind::Denied => Reason::AdmissionDenied,
                    _ => Reason::DataLoss,
                };
                Obstacle {
                    reason,
                    message: format!("{}. Going by the two versions alone, {loss}", failed(&error)),
                    ..loss
                }
            }),
            LossCheck::Undecided(_) => Ok(()),
            LossCheck::Unchecked(_) if accepted.is_everything() => {
                notes.add(Reason::LossUnchecked, [format!("a dry run through {version} fails")]);
                Ok(())
            }
            LossCheck::Unchecked(error) => {
                let storage = &self.route.crd().storage_version;
                let message =
                    format!("{}. Set served: true on {storage}, so that the two can be compared", failed(&error));
                Err(Obstacle::new(Reason::LossUnchecked, message))
            }
        }
    }

    /// Finds out what became of the values that an earlier comparison found at risk, and `current` no longer lists.
    async fn follow_up(
        &self,
        current: &[SavedObject],
        views: &[(&str, Object)],
        equal_values: impl Fn(&Value) -> usize,
        notes: &mut Notes,
    ) -> Result<Vec<SavedObject>, Obstacle> {
        let mut news = Vec::new();
        for earlier in self.saver.watched(&self.object.id.uid).await? {
            let version = &earlier.version;
            let view = match views.iter().find(|(name, _)| name == version) {
                Some((_, view)) => view,
                None if *version == self.route.write.name || self.route.crd().webhook.is_none() => self.object,
                None => continue,
            };
            let listed = current.iter().filter(|record| record.version == *version).flat_map(|record| &record.values);
            let mut values = earlier.values;
            values.retain(|value| !listed.clone().any(|now| now.path == value.path && !now.is_default));
            for value in &mut values {
                let schema = self.route.definition.schema(version);
                value.state = put_back::new_state(value, earlier.generation, view, schema, equal_values(&value.value));
            }
            let lost = values.iter().filter(|value| value.state == ValueState::Lost);
            notes.add(Reason::ValuesLost, lost.map(|value| value.path.path()));
            let mut record = SavedObject::new(&earlier.resource, version, view, values, Timestamp::now());
            record.generation = earlier.generation;
            news.push(record);
        }
        Ok(news)
    }
}

fn unserved(path: &str) -> String {
    format!("{path}, which only a version that is not served could show, and which is not saved")
}

/// Whether admission or validation said no, which they might not on the other subresource.
fn is_refusal(error: &ApiError) -> bool {
    matches!(error.kind, ErrorKind::Denied | ErrorKind::Invalid)
}

/// Blocks on any loss that is not accepted. Otherwise notes all differences.
pub fn judge(found: Differences, reason: Reason, accepted: &AcceptedLoss, notes: &mut Notes) -> Result<(), Obstacle> {
    let refused = found.unaccepted(accepted);
    if !refused.is_empty() {
        return Err(remedy::for_loss(reason, &refused));
    }
    notes.add(
        Reason::HarmlessDifference,
        found.harmless.into_iter().map(|(path, why)| format!("{path} ({})", why.describe())),
    );
    notes.add(Reason::LossAccepted, found.lost.into_iter().map(|lost| lost.path));
    Ok(())
}
