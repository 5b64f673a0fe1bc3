//! Dry runs of what each installer would send.

use std::collections::BTreeSet;

use http::Method as Verb;
use serde_json::{Value, json};

use super::failure::dry_run_gap;
use super::helm::HelmReleases;
use crate::api::{GUARD_ANNOTATION, Reason};
use crate::check::compare::pruning_off::{self, PRESERVE};
use crate::check::compare::refusals::{self, DryRunRefusal};
use crate::check::{ApplyFacts, CheckOptions, CrdFacts, Fact, Gap, NewCrd, Refusal};
use crate::cluster::{Cluster, PatchKind, Request};
use crate::model::crd::json::version_entry;
use crate::model::install::last_applied::{LAST_APPLIED, last_applied, last_applied_text, leaves_webhook, merge_patch};
use crate::model::{ApiError, CRD_API_VERSION, ErrorKind, Installer, Method, Obstacle, Operation};

/// A round removes at least one of six kinds of refusal, and meets a CRD that someone has just written now and then.
const MOST_ROUNDS: usize = 9;

/// Adds the API server's refusals to `crd.applies`.
pub async fn update(
    cluster: &Cluster,
    helm: &HelmReleases<'_>,
    options: &CheckOptions,
    crd: &mut CrdFacts,
    document: &Value,
    live: &Value,
) -> Result<(), Obstacle> {
    let options = options.for_origin(crd.origin.as_ref());
    let mut applies = std::mem::take(&mut crd.applies);
    for ApplyFacts { method, installer, refusals } in &mut applies {
        let mut found: BTreeSet<Refusal> = refusals.found.drain(..).collect();
        if *method == Method::Client && leaves_webhook(document, live) {
            found.insert(Refusal::LeftoverWebhook);
        }
        refusals.gap = match ApplyRequest::of(*method, crd, helm).await {
            Ok(kind) => {
                installer.operation = if kind == ApplyRequest::Apply { Operation::Apply } else { Operation::Update };
                let is_forced = installer.forces() || options.method.is_some_and(|asked| asked != *method);
                let is_strict = installer.manager.starts_with("kubectl");
                let (live, document) = (live.clone(), document.clone());
                let mut dry_run = DryRun {
                    cluster,
                    crd,
                    installer,
                    kind,
                    live,
                    document,
                    is_forced,
                    is_strict,
                    is_refused_by_guard: false,
                };
                let outcome = dry_run.run(&mut found).await;
                crd.is_refused_by_guard |= dry_run.is_refused_by_guard;
                outcome.err().map(dry_run_gap).transpose()?
            }
            Err(gap) => Some(gap),
        };
        refusals.found.extend(found);
    }
    crd.applies = applies;
    Ok(())
}

/// Whether `preserveUnknownFields: true` outlasts an install that does not mention it. In doubt it does not, so that the
/// objects are held against the release's schemas.
pub async fn preserves_unknown_fields(
    helm: &HelmReleases<'_>,
    options: &CheckOptions,
    crd: &CrdFacts,
    live: &Value,
) -> bool {
    // What Helm skips, `CrdMissing` has the user apply server-side.
    let is_skipped = crd.origin.as_ref().is_some_and(|origin| origin.is_skipped(options.method, true));
    let deciding = crd.deciding_method(options).or(is_skipped.then_some(Method::Server));
    let applies = refusals::for_update(crd, None, live, options);
    let Some(apply) = applies.iter().find(|apply| applies.len() == 1 || Some(apply.method) == deciding) else {
        return false;
    };
    match ApplyRequest::of(apply.method, crd, helm).await {
        Ok(ApplyRequest::Apply) => pruning_off::survives_apply(&apply.installer, live),
        Ok(ApplyRequest::ClientPatch) => pruning_off::survives_patch(&last_applied(live)),
        Ok(ApplyRequest::HelmPatch(previous)) => pruning_off::survives_patch(&previous),
        Ok(ApplyRequest::Replace) | Err(_) => false,
    }
}

/// The request that an installer sends.
#[derive(PartialEq)]
enum ApplyRequest {
    Apply,
    Replace,
    /// kubectl's patch, from the last-applied annotation.
    ClientPatch,
    /// Helm's, from this document of its stored manifest.
    HelmPatch(Value),
}

impl ApplyRequest {
    async fn of(method: Method, crd: &CrdFacts, helm: &HelmReleases<'_>) -> Fact<Self> {
        match method {
            Method::Server => Ok(Self::Apply),
            Method::Replace => Ok(Self::Replace),
            Method::Client => Ok(Self::ClientPatch),
            Method::Helm => {
                let (releases, owner) = (helm.all().await, crd.provenance.helm_release.as_ref());
                let Some(stored) =
                    releases.found.iter().find(|stored| owner.is_some_and(|owner| stored.is_named(owner)))
                else {
                    let absent = "the Helm release that its annotations name is in no Secret or ConfigMap";
                    return Err(releases.gap.clone().unwrap_or(Gap::Failed(Obstacle::new(Reason::NoMatch, absent))));
                };
                let previous = stored.crds.get(crd.name()).and_then(|json| serde_json::from_str(json).ok());
                Ok(if stored.applies_server_side { Self::Apply } else { Self::HelmPatch(previous.unwrap_or_default()) })
            }
        }
    }
}

struct DryRun<'a> {
    cluster: &'a Cluster,
    crd: &'a CrdFacts,
    installer: &'a Installer,
    kind: ApplyRequest,
    live: Value,
    document: Value,
    is_forced: bool,
    is_strict: bool,
    is_refused_by_guard: bool,
}

impl DryRun<'_> {
    /// One refusal can hide another: a conflict hides validation, which hides admission. So it asks again without each
    /// one that it knows, until the CRD passes or nothing more can be taken out.
    async fn run(&mut self, found: &mut BTreeSet<Refusal>) -> Result<(), ApiError> {
        for _ in 0..MOST_ROUNDS {
            let reply = match self.cluster.send(&self.request()).await {
                Ok(_) => return Ok(()),
                Err(error) if error.kind == ErrorKind::Conflict && error.causes.is_empty() => {
                    self.live = self.cluster.send(&request(&json!({}), Some(self.crd.name()))).await?.json()?;
                    continue;
                }
                Err(error) => refusals::read(error, refusals::newcomer(&self.crd.now, &self.crd.next))?,
            };
            let goes_on = self.take_out(&reply);
            found.extend(reply.refusals);
            if !goes_on {
                return Ok(());
            }
        }
        Err(ApiError::new(ErrorKind::Conflict, "something keeps writing the CRD"))
    }

    /// Returns whether the next dry run differs from the last.
    fn take_out(&mut self, reply: &DryRunRefusal) -> bool {
        if reply.is_by_guard {
            self.document["metadata"]["annotations"][GUARD_ANNOTATION] = "warn".into();
            return !std::mem::replace(&mut self.is_refused_by_guard, true);
        }
        let before = (self.is_forced, self.is_strict, self.document["spec"].clone());
        let is_v1 = self.document["apiVersion"] == CRD_API_VERSION;
        for refusal in &reply.refusals {
            match refusal {
                Refusal::Conflict { .. } => self.is_forced = true,
                Refusal::UnknownFields { .. } => self.is_strict = false,
                Refusal::LeftoverWebhook if is_v1 => {
                    self.document["spec"]["conversion"] = self.live["spec"]["conversion"].clone()
                }
                // Any conflict has shown by now, and one on this field would be our own.
                Refusal::PruningOff if is_v1 => {
                    (self.document["spec"][PRESERVE], self.is_forced) = (false.into(), true)
                }
                // It is refused whatever else holds, and validation has named all that it found.
                _ => return false,
            }
        }
        if is_v1
            && reply.lacks_stored_version
            && let Some(versions) = self.document["spec"]["versions"].as_array_mut()
        {
            for stored in self.crd.now.stored_versions.iter().filter_map(|name| version_entry(&self.live, name)) {
                if versions.iter().all(|version| version["name"] != stored["name"]) {
                    let mut entry = stored.clone();
                    (entry["served"], entry["storage"]) = (false.into(), false.into());
                    versions.push(entry);
                }
            }
        }
        before != (self.is_forced, self.is_strict, self.document["spec"].clone())
    }

    fn request(&self) -> Request {
        let request = request(&self.document, Some(self.crd.name()))
            .query("fieldValidation", if self.is_strict { "Strict" } else { "Warn" })
            .query("fieldManager", &self.installer.manager)
            .dry_run(true);
        let is_v1 = self.document["apiVersion"] == CRD_API_VERSION;
        match &self.kind {
            ApplyRequest::Apply => {
                request.query("force", self.is_forced.to_string()).patch(PatchKind::Apply, &self.document)
            }
            ApplyRequest::Replace => {
                let mut document = self.document.clone();
                document["metadata"]["resourceVersion"] = self.live["metadata"]["resourceVersion"].clone();
                request.send_whole(Verb::PUT, &document)
            }
            ApplyRequest::ClientPatch => {
                // The live CRD is known only in its v1 form. Against nothing, the patch says more, to the same effect.
                let nothing = json!({"metadata": {}, "spec": {"conversion": {}}});
                let live = if is_v1 { &self.live } else { &nothing };
                patch(request, &last_applied(&self.live), &with_last_applied(&self.document), live)
            }
            ApplyRequest::HelmPatch(previous) => {
                // For a v1beta1 CRD, Helm compares the two manifests and never looks at the cluster.
                patch(request, previous, &self.document, if is_v1 { &self.live } else { previous })
            }
        }
    }
}

fn patch(request: Request, previous: &Value, wanted: &Value, live: &Value) -> Request {
    let mut patch = merge_patch(previous, wanted, live);
    if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
        metadata.retain(|key, _| matches!(key.as_str(), "labels" | "annotations"));
    }
    request.patch(PatchKind::Merge, &patch)
}

/// Adds the API server's refusals to `crd.creation`.
pub async fn create(
    cluster: &Cluster,
    options: &CheckOptions,
    crd: &mut NewCrd,
    document: &Value,
) -> Result<(), Obstacle> {
    let is_lenient = options.method == Some(Method::Helm) || crd.origin.deployer.is_some();
    let strictness: &[_] = if is_lenient { &["Warn"] } else { &["Strict", "Warn"] };
    for validation in strictness {
        let create = request(document, None).query("fieldValidation", validation).send_whole(Verb::POST, document);
        let Err(error) = cluster.send(&create.dry_run(true)).await else { break };
        match refusals::read(error, None) {
            Ok(reply) => crd.creation.found.extend(reply.refusals),
            Err(error) => crd.creation.gap = Some(dry_run_gap(error)?),
        }
        // Unknown fields hide whatever else is wrong.
        if !crd.creation.found.iter().any(|refusal| matches!(refusal, Refusal::UnknownFields { .. })) {
            break;
        }
    }
    Ok(())
}

/// Through the version of apiextensions that the document is written in.
fn request(document: &Value, name: Option<&str>) -> Request {
    let api_version = document["apiVersion"].as_str().unwrap_or(CRD_API_VERSION);
    Request::get(["apis"].into_iter().chain(api_version.split('/')).chain(["customresourcedefinitions"]).chain(name))
}

fn with_last_applied(document: &Value) -> Value {
    let mut annotated = document.clone();
    annotated["metadata"]["annotations"][LAST_APPLIED] = last_applied_text(document).into();
    annotated
}
