//! `ApplyRejected`: a dry run of what the installer would send.

use std::collections::BTreeSet;

use http::Method as Verb;
use serde_json::{Value, json};

use super::{Checker, HelmReleases, Repair, Subject, tolerate};
use crate::api::Reason;
use crate::cluster::{Cluster, PatchKind, Request};
use crate::model::owners::Operation;
use crate::model::remedy::Blocker;
use crate::model::reply::{ApiError, Kind};
use crate::model::text;
use crate::upgrade::edit::{self, Edit};
use crate::upgrade::finding::{Code, Finding, Severity};
use crate::upgrade::installer::{Installer, LAST_APPLIED, Method, merge_patch};
use crate::upgrade::release::{ReleaseCrd, V1};

const WHAT: &str = "whether the API server accepts the CRD";

/// Why the API server refuses, apart from `storedVersions`, which has findings of its own.
#[derive(Default, PartialEq)]
struct Refusal {
    conflicts: BTreeSet<String>,
    leftover_webhook: bool,
    leftover_schema: bool,
    /// Whether there is a cause that none of the above explains.
    has_other_cause: bool,
    said: Vec<String>,
}

pub async fn check_first_install(
    checker: &Checker<'_>,
    name: &str,
    entry: &ReleaseCrd,
) -> Result<Option<Finding>, Blocker> {
    let Some((place, mut document)) = entry.document() else { return Ok(None) };
    if checker.question.method == Some(Method::Client) {
        document = with_last_applied(&document);
    }
    let create = request(&document, None).send_whole(Verb::POST, &document).dry_run(true);
    let mut refusal = Refusal::default();
    Ok(match refusal.learn(checker.engine.cluster.send(&create).await.map(drop)) {
        Err(cause) => Some(Finding::unknown(Code::ApplyRejected, name, WHAT, &tolerate(cause)?)),
        Ok(()) if refusal.said.is_empty() => None,
        Ok(()) => {
            let message = format!("the API server will refuse to create it: {}", refusal.said.join("; "));
            Some(Finding::new(
                Code::ApplyRejected,
                Severity::Blocker,
                name,
                message,
                refusal.general_fix(&place.to_string()),
            ))
        }
    })
}

pub async fn check(
    checker: &Checker<'_>,
    subject: &Subject<'_>,
    helm: &HelmReleases,
    repair: &mut Repair,
) -> Result<Vec<Finding>, Blocker> {
    let Some((place, document)) = subject.entry.document() else { return Ok(Vec::new()) };
    let question = checker.question;
    let deciding = question.method.or(subject.provenance.last_method());
    let is_possible = |method: &Method| *method != Method::Helm || subject.provenance.helm_release.is_some();
    if question.method.is_some_and(|method| !is_possible(&method)) {
        let differs = merge_patch(&Value::Null, &document["spec"], &subject.live.value["spec"]) != json!({});
        let is_from_crds_folder = subject.provenance.owners.iter().any(|owner| owner.manager.contains("helm"));
        return Ok(Vec::from_iter((differs || !is_from_crds_folder).then(|| unowned_by_helm(subject.name()))));
    }
    let methods: Vec<_> = Method::ALL
        .into_iter()
        .filter(|method| question.method.is_none_or(|asked| asked == *method))
        .filter(is_possible)
        .collect();

    let (mut findings, mut refusals) = (Vec::new(), Vec::new());
    for &method in &methods {
        let manager = question.field_manager.clone().unwrap_or_else(|| subject.provenance.manager(method));
        let mut trial = Trial {
            cluster: &checker.engine.cluster,
            subject,
            document: &document,
            installer: Installer { manager, operation: Operation::Update },
        };
        let outcome = trial.run(method, checker, helm).await;
        if deciding == Some(method) {
            repair.installer = Some(trial.installer);
        }
        match outcome {
            Ok(refusal) => refusals.extend((!refusal.said.is_empty()).then_some((method, refusal))),
            Err(cause) => {
                let cause = tolerate(cause)?;
                findings.extend(
                    findings.is_empty().then(|| Finding::unknown(Code::ApplyRejected, subject.name(), WHAT, &cause)),
                );
            }
        }
    }

    let by_all = refusals.len() == methods.len();
    refusals.sort_by_key(|(method, _)| deciding != Some(*method));
    for (index, (method, refusal)) in refusals.iter().enumerate() {
        if refusals[..index].iter().any(|(_, earlier)| earlier == refusal) {
            continue;
        }
        let is_blocker = deciding.map_or(by_all, |deciding| deciding == *method);
        let edits = refusal.edits(subject, is_blocker);
        let fix = if refusal.has_other_cause || edits.is_empty() {
            refusal.general_fix(&place.to_string())
        } else {
            question.prepare(true)
        };
        repair.is_hopeless |= is_blocker && (refusal.has_other_cause || edits.is_empty());
        for edit in edits {
            repair.after.extend((!repair.after.contains(&edit)).then_some(edit));
        }
        let alike = refusals.iter().filter(|(_, other)| other == refusal).map(|(method, _)| method.describe());
        let message =
            format!("the API server will refuse {}: {}", alike.collect::<Vec<_>>().join(" or "), refusal.explain());
        let severity = if is_blocker { Severity::Blocker } else { Severity::Warning };
        findings.push(Finding::new(Code::ApplyRejected, severity, subject.name(), message, fix));
    }
    Ok(findings)
}

fn unowned_by_helm(name: &str) -> Finding {
    let message = "no Helm release owns this CRD. In the chart's crds/, `helm upgrade` skips it; among its templates, Helm refuses it \
                   (\"invalid ownership metadata\")";
    let fix = "for crds/, apply the CRD with kubectl, and check with that --method. For a template, add --take-ownership to `helm upgrade`";
    Finding::new(Code::ApplyRejected, Severity::Warning, name, message, fix)
}

struct Trial<'a> {
    cluster: &'a Cluster,
    subject: &'a Subject<'a>,
    document: &'a Value,
    installer: Installer,
}

impl Trial<'_> {
    async fn run(&mut self, method: Method, checker: &Checker<'_>, helm: &HelmReleases) -> Result<Refusal, Blocker> {
        let provenance = &self.subject.provenance;
        match method {
            Method::Server => self.apply().await,
            Method::Client => {
                self.patch(
                    provenance.last_applied.as_ref().unwrap_or(&Value::Null),
                    &with_last_applied(self.document),
                    true,
                )
                .await
            }
            Method::Replace => {
                // With no resourceVersion a CRD cannot be replaced. With a stale one, the conflict is no answer.
                let mut document = self.document.clone();
                document["metadata"]["resourceVersion"] = self.subject.live.crd.resource_version.as_str().into();
                self.send(self.request().send_whole(Verb::PUT, &document)).await
            }
            Method::Helm => {
                let releases = checker.helm(helm).await.as_ref().map_err(Clone::clone)?;
                let unowned = || {
                    Blocker::new(Reason::NoMatch, "the Helm release that its annotations name is not among the Secrets")
                };
                let release = provenance
                    .helm_release
                    .as_ref()
                    .and_then(|key| releases.get(key))
                    .ok_or_else(unowned)?
                    .as_ref()
                    .map_err(Clone::clone)?;
                if release.applies_server_side {
                    return self.apply().await;
                }
                let previous = release
                    .crds
                    .get(self.subject.name())
                    .and_then(|json| serde_json::from_str(json).ok())
                    .unwrap_or_default();
                // For a v1beta1 CRD, Helm compares the two manifests and never looks at the cluster.
                self.patch(&previous, self.document, self.document["apiVersion"] == V1).await
            }
        }
    }

    async fn apply(&mut self) -> Result<Refusal, Blocker> {
        self.installer.operation = Operation::Apply;
        let mut refusal = self.send(self.request().patch(PatchKind::Apply, self.document)).await?;
        // A conflict hides whatever else is wrong.
        if !refusal.conflicts.is_empty() {
            refusal.learn(
                self.cluster
                    .send(&self.request().query("force", "true").patch(PatchKind::Apply, self.document))
                    .await
                    .map(drop),
            )?;
        }
        Ok(refusal)
    }

    async fn patch(&self, previous: &Value, wanted: &Value, looks_at_live: bool) -> Result<Refusal, Blocker> {
        // The live CRD is known only in its v1 form. Against nothing, the patch says more, to the same effect.
        let live = match (looks_at_live, wanted["apiVersion"] == V1) {
            (false, _) => previous,
            (true, true) => &self.subject.live.value,
            (true, false) => &json!({"metadata": {}, "spec": {"conversion": {}}}),
        };
        let mut patch = merge_patch(previous, wanted, live);
        if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
            metadata.retain(|key, _| matches!(key.as_str(), "labels" | "annotations"));
        }
        self.send(self.request().patch(PatchKind::Merge, &patch)).await
    }

    fn request(&self) -> Request {
        let manager = &self.installer.manager;
        let validation = if manager.starts_with("kubectl") { "Strict" } else { "Warn" };
        let request = request(self.document, Some(self.subject.name())).query("fieldValidation", validation);
        request.query("fieldManager", manager).dry_run(true)
    }

    async fn send(&self, request: Request) -> Result<Refusal, Blocker> {
        let mut refusal = Refusal::default();
        refusal.learn(self.cluster.send(&request).await.map(drop)).map(|()| refusal)
    }
}

/// Through the version of apiextensions that the document is written in.
fn request(document: &Value, name: Option<&str>) -> Request {
    let api_version = document["apiVersion"].as_str().unwrap_or(V1);
    Request::get(["apis"].into_iter().chain(api_version.split('/')).chain(["customresourcedefinitions"]).chain(name))
}

fn with_last_applied(document: &Value) -> Value {
    let mut annotated = document.clone();
    annotated["metadata"]["annotations"][LAST_APPLIED] = format!("{document}\n").into();
    annotated
}

impl Refusal {
    /// An error means that the dry run gave no answer.
    fn learn(&mut self, reply: Result<(), ApiError>) -> Result<(), Blocker> {
        let Err(mut error) = reply else { return Ok(()) };
        let said = match error.kind {
            Kind::Conflict if !error.causes.is_empty() => {
                self.conflicts.extend(error.causes.iter().map(|cause| cause.field.clone()));
                let rivals: BTreeSet<_> =
                    error.causes.iter().filter_map(|cause| cause.message.split('"').nth(1)).collect();
                format!("conflict with {} on {}", text::list(rivals, 5), text::list(&self.conflicts, 5))
            }
            // The server quotes the whole patch before it names the field.
            _ if let Some((_, fields)) = error.message.rsplit_once("strict decoding error: ") => {
                self.has_other_cause = true;
                text::clip(fields, 600)
            }
            Kind::Invalid if !error.causes.is_empty() => {
                error.causes.retain(|cause| !cause.field.starts_with("status.storedVersions"));
                for cause in &error.causes {
                    let is_webhook =
                        cause.field.starts_with("spec.conversion.") && cause.message.contains("should not be set");
                    let is_schema = cause.message.contains("mutually exclusive");
                    self.leftover_webhook |= is_webhook;
                    self.leftover_schema |= is_schema;
                    self.has_other_cause |= !is_webhook && !is_schema;
                }
                if error.causes.is_empty() {
                    return Ok(());
                }
                error.without_values(None)
            }
            Kind::NotServed => {
                self.has_other_cause = true;
                "this cluster no longer serves apiextensions.k8s.io/v1beta1 (\"no matches for kind\")".to_owned()
            }
            Kind::Invalid | Kind::Denied | Kind::Untyped | Kind::TooLarge | Kind::BadRequest => {
                self.has_other_cause = true;
                text::clip(&error.message, 600)
            }
            _ => return Err(error.into()),
        };
        self.said.push(said);
        Ok(())
    }

    fn explain(&self) -> String {
        let causes = [
            (self.leftover_webhook, "the old spec.conversion.webhook block stays behind. "),
            (self.leftover_schema, "the old top-level spec.validation stays beside the per-version schemas. "),
            (!self.conflicts.is_empty(), "another manager owns fields that it changes. "),
        ];
        let known: String = causes.into_iter().filter(|(applies, _)| *applies).map(|(_, cause)| cause).collect();
        format!("{known}{}{}", if known.is_empty() { "" } else { "The server says: " }, self.said.join("; "))
    }

    /// Ownership is handed over only to the installer that will really be used.
    fn edits(&self, subject: &Subject, is_deciding: bool) -> Vec<Edit> {
        let mut edits = Vec::from_iter(
            (self.leftover_webhook && subject.next.crd.webhook.is_none()).then_some(Edit::RemoveWebhook),
        );
        // v1beta1 shows a schema at the top only while all versions have the same one.
        let newcomer =
            subject.next.crd.versions.iter().find(|version| subject.now.crd.version(&version.name).is_none());
        edits.extend(
            newcomer
                .filter(|_| self.leftover_schema)
                .map(|version| Edit::AddVersion(edit::open_version(&version.name, false))),
        );
        edits.extend((is_deciding && !self.conflicts.is_empty()).then(|| Edit::HandOver(self.conflicts.clone())));
        edits
    }

    fn general_fix(&self, place: &str) -> String {
        if self.said.iter().any(|said| said.contains("metadata.annotations: Too long")) {
            "it is too large for a client-side apply: use kubectl apply --server-side".to_owned()
        } else if self.has_other_cause || self.conflicts.is_empty() {
            format!("correct the CRD at {place}, or install it by another --method")
        } else {
            "to install it that way, add --force-conflicts".to_owned()
        }
    }
}
