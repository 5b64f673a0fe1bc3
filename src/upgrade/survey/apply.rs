//! Dry runs of what each installer would send.

use std::collections::BTreeSet;

use http::Method as Verb;
use serde_json::{Value, json};

use super::change::{self, Subject};
use super::refusals::{self, Reply};
use super::{Survey, dry_run_gap};
use crate::api::Reason;
use crate::cluster::{Cluster, PatchKind, Request};
use crate::model::owners::Operation;
use crate::model::remedy::Blocker;
use crate::model::reply::{ApiError, Kind};
use crate::upgrade::CheckOptions;
use crate::upgrade::facts::{Apply, CrdFacts, Fact, Gap, NewCrd, Partial, Refusal};
use crate::upgrade::installer::{Installer, LAST_APPLIED, Method, merge_patch};
use crate::upgrade::release::{self, ReleaseCrd, V1};

/// A round removes at least one of four kinds of refusal, and meets a CRD that someone has just written now and then.
const MOST_ROUNDS: usize = 8;

/// The ways in which the CRD may be installed, with the refusals that can be foreseen.
pub fn foreseen(subject: &Subject, crd: &CrdFacts, options: &CheckOptions) -> Vec<Apply> {
    let apply = |method| {
        let mut installer = crd.provenance.installer(method);
        installer.manager = options.field_manager.clone().unwrap_or(installer.manager);
        let refusals = match &subject.document {
            Some(document) => {
                Partial { found: Vec::from_iter(refusals::foresee(method, document, &subject.live)), gap: None }
            }
            None => Partial::unknown(Gap::NoRelease),
        };
        Apply { method, installer, refusals }
    };
    let methods = match options.method {
        // Helm will not touch it, so it takes the server-side apply that `CrdMissing` suggests.
        Some(Method::Helm) if crd.provenance.helm_release.is_none() => vec![Method::Server],
        Some(method) => vec![method],
        None => Method::ALL
            .into_iter()
            .filter(|method| *method != Method::Helm || crd.provenance.helm_release.is_some())
            .collect(),
    };
    methods.into_iter().map(apply).collect()
}

pub async fn update(survey: &Survey<'_>, subject: &Subject<'_>, crd: &CrdFacts) -> Result<Vec<Apply>, Blocker> {
    let mut applies = foreseen(subject, crd, survey.options);
    let Some(document) = subject.document.as_ref().filter(|_| !crd.is_unchanged) else { return Ok(applies) };
    for Apply { method, installer, refusals } in &mut applies {
        let mut found: BTreeSet<Refusal> = refusals.found.drain(..).collect();
        if *method == Method::Client && refusals::leaves_webhook(document, &subject.live) {
            found.insert(Refusal::LeftoverWebhook);
        }
        refusals.gap = match way_of(survey, *method, subject, crd).await {
            Ok(way) => {
                installer.operation = if way == Way::Apply { Operation::Apply } else { Operation::Update };
                let is_forced = installer.forces() || survey.options.method.is_some_and(|asked| asked != *method);
                let is_strict = installer.manager.starts_with("kubectl");
                let (live, document) = (subject.live.clone(), document.clone());
                let trial =
                    DryRun { cluster: survey.cluster, crd, installer, way, live, document, is_forced, is_strict };
                trial.run(&mut found).await.err().map(dry_run_gap).transpose()?
            }
            Err(gap) => Some(gap),
        };
        refusals.found.extend(found);
    }
    Ok(applies)
}

#[derive(PartialEq)]
enum Way {
    Apply,
    Replace,
    /// kubectl's patch, from the last-applied annotation.
    ClientPatch,
    /// Helm's, from this document of its stored manifest.
    HelmPatch(Value),
}

async fn way_of(survey: &Survey<'_>, method: Method, subject: &Subject<'_>, crd: &CrdFacts) -> Fact<Way> {
    match method {
        Method::Server => Ok(Way::Apply),
        Method::Replace => Ok(Way::Replace),
        Method::Client => Ok(Way::ClientPatch),
        Method::Helm => {
            let releases = survey.helm_releases().await;
            let owner = crd.provenance.helm_release.as_ref();
            let Some(stored) = releases.found.iter().find(|stored| owner.is_some_and(|owner| stored.is_named(owner)))
            else {
                let absent = "the Helm release that its annotations name is in no Secret or ConfigMap";
                return Err(releases.gap.clone().unwrap_or_else(|| Gap::Failed(Blocker::new(Reason::NoMatch, absent))));
            };
            let previous = stored.crds.get(subject.live["metadata"]["name"].as_str().unwrap_or_default());
            let previous = previous.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            Ok(if stored.applies_server_side { Way::Apply } else { Way::HelmPatch(previous) })
        }
    }
}

struct DryRun<'a> {
    cluster: &'a Cluster,
    crd: &'a CrdFacts,
    installer: &'a Installer,
    way: Way,
    live: Value,
    document: Value,
    is_forced: bool,
    is_strict: bool,
}

impl DryRun<'_> {
    /// One refusal can hide another: a conflict hides validation, which hides admission. So it asks again without each
    /// one that it knows, until the CRD passes or nothing more can be taken out.
    async fn run(mut self, found: &mut BTreeSet<Refusal>) -> Result<(), ApiError> {
        for _ in 0..MOST_ROUNDS {
            let reply = match self.cluster.send(&self.request()).await {
                Ok(_) => return Ok(()),
                Err(error) if error.kind == Kind::Conflict && error.causes.is_empty() => {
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
        Err(ApiError::new(Kind::Conflict, "something keeps writing the CRD"))
    }

    /// Returns whether the next dry run differs from the last.
    fn take_out(&mut self, reply: &Reply) -> bool {
        let before = (self.is_forced, self.is_strict, self.document["spec"].clone());
        let is_v1 = self.document["apiVersion"] == V1;
        for refusal in &reply.refusals {
            match refusal {
                Refusal::Conflict { .. } => self.is_forced = true,
                Refusal::UnknownFields { .. } => self.is_strict = false,
                Refusal::LeftoverWebhook if is_v1 => {
                    self.document["spec"]["conversion"] = self.live["spec"]["conversion"].clone()
                }
                // It is refused whatever else holds, and validation has named all that it found.
                _ => return false,
            }
        }
        if let Some(versions) =
            self.document["spec"]["versions"].as_array_mut().filter(|_| is_v1 && reply.lacks_stored_version)
        {
            for stored in self.crd.now.stored_versions.iter().filter_map(|name| release::version(&self.live, name)) {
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
        match &self.way {
            Way::Apply => request.query("force", self.is_forced.to_string()).patch(PatchKind::Apply, &self.document),
            Way::Replace => {
                let mut document = self.document.clone();
                document["metadata"]["resourceVersion"] = self.live["metadata"]["resourceVersion"].clone();
                request.send_whole(Verb::PUT, &document)
            }
            Way::ClientPatch => {
                // The live CRD is known only in its v1 form. Against nothing, the patch says more, to the same effect.
                let nothing = json!({"metadata": {}, "spec": {"conversion": {}}});
                let live = if self.document["apiVersion"] == V1 { &self.live } else { &nothing };
                patch(request, &refusals::last_applied(&self.live), &with_last_applied(&self.document), live)
            }
            Way::HelmPatch(previous) => {
                // For a v1beta1 CRD, Helm compares the two manifests and never looks at the cluster.
                patch(
                    request,
                    previous,
                    &self.document,
                    if self.document["apiVersion"] == V1 { &self.live } else { previous },
                )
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

/// A CRD that the cluster lacks, with the refusals that can be foreseen, and its document.
pub fn new_crd(entry: &ReleaseCrd, options: &CheckOptions) -> Result<Option<(NewCrd, Value)>, Blocker> {
    let Some((origin, document)) = entry.origin().cloned().zip(entry.document()) else { return Ok(None) };
    let next = release::definition(&entry.outcome(&Value::Null)).map_err(change::unreadable)?.crd;
    let found = Vec::from_iter(refusals::foresee(options.method.unwrap_or(Method::Client), &document, &Value::Null));
    Ok(Some((NewCrd { next, origin, collision: None, creation: Partial { found, gap: None } }, document)))
}

pub async fn first_install(survey: &Survey<'_>, entry: &ReleaseCrd) -> Result<Option<NewCrd>, Blocker> {
    let Some((mut crd, document)) = new_crd(entry, survey.options)? else { return Ok(None) };
    let strictness: &[_] = if survey.options.method == Some(Method::Helm) { &["Warn"] } else { &["Strict", "Warn"] };
    for validation in strictness {
        let create = request(&document, None).query("fieldValidation", validation).send_whole(Verb::POST, &document);
        let Err(error) = survey.cluster.send(&create.dry_run(true)).await else { break };
        match refusals::read(error, None) {
            Ok(reply) => crd.creation.found.extend(reply.refusals),
            Err(error) => crd.creation.gap = Some(dry_run_gap(error)?),
        }
        // Unknown fields hide whatever else is wrong.
        if !crd.creation.found.iter().any(|refusal| matches!(refusal, Refusal::UnknownFields { .. })) {
            break;
        }
    }
    Ok(Some(crd))
}

/// Through the version of apiextensions that the document is written in.
fn request(document: &Value, name: Option<&str>) -> Request {
    let api_version = document["apiVersion"].as_str().unwrap_or(V1);
    Request::get(["apis"].into_iter().chain(api_version.split('/')).chain(["customresourcedefinitions"]).chain(name))
}

fn with_last_applied(document: &Value) -> Value {
    let mut annotated = document.clone();
    annotated["metadata"]["annotations"][LAST_APPLIED] = refusals::last_applied_text(document).into();
    annotated
}
