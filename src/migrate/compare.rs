//! Learns, before an object is written, what the write would lose.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::Options;
use super::rewrite::{Attempt, Setback};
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
                Ok(_) => return Err(Setback::Changed),
                Err(error) => {
                    self.excuse(error, name, None, notes)?;
                    continue;
                }
            };
            let lost = match self.differences(source, &endpoint, &view).await {
                Ok(found) => judge(found, Reason::DataLoss, &self.options.accepted, notes)?,
                Err(error) => self.excuse(error, name, Some(&view), notes).map(|()| Vec::new())?,
            };
            if original.as_ref().is_none_or(|best| lost.len() > best.lost.len()) {
                original = Some(Original { object: view, lost });
            }
        }
        Ok(original)
    }

    async fn differences(&self, source: &Source, endpoint: &Endpoint, view: &Object) -> Result<Differences, ApiError> {
        let before = View { value: &view.value, schema: self.route.definition.schema(&source.version.name) };
        let storage = self.route.definition.storage_schema();
        match source.check {
            Check::Needless => Ok(Differences::default()),
            Check::Views => Ok(loss::compare(before, &storage.stored(&self.object.value), Through::Pruning)),
            Check::RoundTrip => {
                // `/status` converts just the same, but is spared the admission of the main resource.
                let has_status = source.version.has_status;
                let trip =
                    |on_status| endpoint.write(&view.id, Change { write: Write::Patch, on_status, owners: None }, true);
                let mut on_status = self.may_mutate && has_status;
                let after = match trip(on_status).await {
                    Err(refusal) if has_status && is_refusal(&refusal) => {
                        on_status = !on_status;
                        trip(on_status).await.map_err(|error| match error.kind {
                            Kind::Forbidden => refusal,
                            _ => error,
                        })
                    }
                    other => other,
                }?;
                let stored =
                    View { value: &self.object.value, schema: self.route.definition.schema(&self.route.write.name) };
                Ok(loss::compare(
                    before,
                    &after.value,
                    Through::Conversion { stored, admission_too: self.may_mutate && !on_status },
                ))
            }
        }
    }

    /// Lets a comparison fail only where the webhook cannot convert back, or where all loss is accepted anyway.
    fn excuse(&self, error: ApiError, version: &str, view: Option<&Object>, notes: &mut Notes) -> Attempt<()> {
        let values = &view.unwrap_or(self.object).value;
        if error.kind == Kind::ConversionRefused {
            notes.add(Reason::LossUnchecked, [format!("the conversion webhook does not convert back to {version}")]);
        } else if is_refusal(&error) && self.options.accepted.is_everything() {
            notes.add(Reason::LossUnchecked, [format!("a dry run through {version} is refused")]);
        } else if let Some(Blocker { reason, message, .. }) =
            remedy::for_object(&error, &self.object.id, Some(values)).filter(|_| is_refusal(&error))
        {
            return Err(Blocker::new(
                reason,
                format!("its check for loss, a dry run through {version}, fails: {message}"),
            )
            .into());
        } else {
            return Err(error.into());
        }
        Ok(())
    }
}

/// Whether admission or validation said no, which they might not on the other subresource.
pub fn is_refusal(error: &ApiError) -> bool {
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
