//! Learns, before an object is written, what the write would lose.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::Options;
use super::rewrite::{Attempt, AttemptError};
use super::tally::Notes;
use crate::api::Reason;
use crate::cluster::{Change, Cluster, Endpoint};
use crate::model::loss::{self, Differences, Through, View};
use crate::model::object::Object;
use crate::model::path::AcceptedLoss;
use crate::model::remedy::{self, Blocker};
use crate::model::reply::{ApiError, Kind};
use crate::model::route::{Check, Route, Source};
use crate::model::writes::Write;

/// The object at the old version that shows the most of it, and the accepted paths that it will lose.
pub struct Original {
    pub object: Object,
    pub lost: Vec<String>,
}

/// What could be learned about the loss from one old version.
enum LossCheck {
    Checked(Differences),
    /// The way back failed with this error, so only the two versions' views were compared.
    CheckedOneWay(Differences, ApiError),
    /// The way back failed with this error, and the storage version has no view to compare.
    Unchecked(ApiError),
}

pub struct Comparison<'a> {
    pub cluster: &'a Cluster,
    pub route: &'a Route,
    pub options: &'a Options,
    /// As the version that is written through shows it.
    pub object: &'a Object,
    pub may_mutate: bool,
}

impl Comparison<'_> {
    /// Compares through each source. `listed` holds the views that the scan brought along.
    pub async fn run(
        &self,
        sources: Vec<&Source>,
        listed: &HashMap<String, Box<RawValue>>,
        notes: &mut Notes,
    ) -> Attempt<Option<Original>> {
        let mut original: Option<Original> = None;
        for source in
            sources.into_iter().filter(|source| source.check != Check::Needless || self.options.backup.is_some())
        {
            let name = &source.version.name;
            let endpoint = Endpoint::custom(self.cluster, self.route.crd(), name);
            let view = match listed.get(name).and_then(|json| Object::parse(json.get().as_bytes()).ok()) {
                Some(view) => Ok(view),
                None => endpoint.get(&self.object.id).await,
            };
            let view = match view {
                Ok(view) if view.id == self.object.id => view,
                Ok(_) => return Err(AttemptError::Changed),
                // The server reads an object at the version that it is stored at with no conversion. So this one is
                // stored at another, and has nothing to lose from here.
                Err(error) if error.is_conversion() => continue,
                Err(error) => return Err(error.into()),
            };
            let check = self.check(source, &endpoint, &view).await?;
            let lost = self.verdict(check, name, &view, notes)?;
            if original.as_ref().is_none_or(|best| lost.len() > best.lost.len()) {
                original = Some(Original { object: view, lost });
            }
        }
        Ok(original)
    }

    async fn check(&self, source: &Source, endpoint: &Endpoint, view: &Object) -> Result<LossCheck, ApiError> {
        let definition = &self.route.definition;
        let old = View { value: &view.value, schema: definition.schema(&source.version.name) };
        let new = View { value: &self.object.value, schema: definition.schema(&self.route.write.name) };
        let one_way = match source.check {
            Check::Needless => return Ok(LossCheck::Checked(Differences::default())),
            Check::Views => {
                let stored = definition.storage_schema().stored(new.value);
                return Ok(LossCheck::Checked(loss::compare(old, &stored, Through::Pruning)));
            }
            Check::Webhook => self.route.is_direct().then(|| loss::between_versions(old, new)),
        };
        let one_way = match one_way {
            Some(found) if found.all_stay_in_place() => return Ok(LossCheck::Checked(found)),
            other => other,
        };
        match self.round_trip(source, endpoint, view).await {
            Ok((after, admission_too)) => {
                let through = Through::Conversion { stored: new, admission_too };
                Ok(LossCheck::Checked(loss::compare(old, &after.value, through)))
            }
            Err(error) if error.is_conversion() || is_refusal(&error) => Ok(match one_way {
                Some(found) => LossCheck::CheckedOneWay(found, error),
                None => LossCheck::Unchecked(error),
            }),
            Err(error) => Err(error),
        }
    }

    /// The object after a dry run through the old version, and whether mutating admission may have touched it.
    async fn round_trip(
        &self,
        source: &Source,
        endpoint: &Endpoint,
        view: &Object,
    ) -> Result<(Object, bool), ApiError> {
        // `/status` converts just the same, but is spared the admission of the main resource.
        let has_status = source.version.has_status;
        let trip = |on_status| endpoint.write(&view.id, Change { write: Write::Patch, on_status, owners: None }, true);
        let mut on_status = self.may_mutate && has_status;
        let after = match trip(on_status).await {
            Err(refusal) if has_status && is_refusal(&refusal) => {
                on_status = !on_status;
                trip(on_status).await.map_err(|error| if error.kind == Kind::Forbidden { refusal } else { error })
            }
            other => other,
        }?;
        Ok((after, self.may_mutate && !on_status))
    }

    /// Blocks, or returns the paths whose loss is accepted.
    fn verdict(
        &self,
        check: LossCheck,
        version: &str,
        view: &Object,
        notes: &mut Notes,
    ) -> Result<Vec<String>, Blocker> {
        let accepted = &self.options.accepted;
        let failed = |error: &ApiError| {
            let said = error.without_values(Some(&view.value));
            format!("its check for loss, a dry run through {version}, fails: {said}")
        };
        match check {
            LossCheck::Checked(found) => judge(found, Reason::DataLoss, accepted, notes),
            LossCheck::CheckedOneWay(found, error) => judge(found, Reason::DataLoss, accepted, notes).map_err(|loss| {
                // Once the refusal is lifted, the way back may yet show that the values are kept.
                let reason = match error.kind {
                    Kind::Denied => Reason::AdmissionDenied,
                    _ => Reason::DataLoss,
                };
                Blocker {
                    reason,
                    message: format!("{}. Going by the two versions alone, {loss}", failed(&error)),
                    ..loss
                }
            }),
            LossCheck::Unchecked(_) if accepted.is_everything() => {
                notes.add(Reason::LossUnchecked, [format!("a dry run through {version} fails")]);
                Ok(Vec::new())
            }
            LossCheck::Unchecked(error) => {
                let storage = &self.route.crd().storage_version;
                let message =
                    format!("{}. Set served: true on {storage}, so that the two can be compared", failed(&error));
                Err(Blocker::new(Reason::LossUnchecked, message))
            }
        }
    }
}

/// Whether admission or validation said no, which they might not on the other subresource.
fn is_refusal(error: &ApiError) -> bool {
    matches!(error.kind, Kind::Denied | Kind::Invalid)
}

/// Blocks on any loss that is not accepted. Otherwise notes all differences, and returns the paths that are lost.
pub fn judge(
    found: Differences,
    reason: Reason,
    accepted: &AcceptedLoss,
    notes: &mut Notes,
) -> Result<Vec<String>, Blocker> {
    let refused = found.unaccepted(accepted);
    if !refused.is_empty() {
        return Err(remedy::for_loss(reason, &refused));
    }
    notes.add(
        Reason::HarmlessDifference,
        found.harmless.into_iter().map(|(path, why)| format!("{path} ({})", why.describe())),
    );
    let lost: Vec<String> = found.lost.into_iter().map(|lost| lost.path).collect();
    notes.add(Reason::LossAccepted, lost.clone());
    Ok(lost)
}
