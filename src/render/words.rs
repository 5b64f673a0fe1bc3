//! What each finding says: what will break, and the way out.

use std::collections::{BTreeMap, BTreeSet};

use super::command::{Commands, Fix};
use super::refusal;
use crate::api::EDIT_ANNOTATION;
use crate::manifest::STDIN;
use crate::model::path::MOST_PATHS;
use crate::model::text::{count, list, shell_word};
use crate::model::trim::UnverifiedTrim;
use crate::model::validate::BrokenRule;
use crate::model::watches::Watches;
use crate::upgrade::Origin;
use crate::upgrade::facts::{AdmissionHook, Collision, Gap, Manifest, ManifestFault, PreferredVersion, ServingFault};
use crate::upgrade::finding::{self, Cause, Code, Finding, Lack, Repoint, Writes};
use crate::upgrade::membership::ReleaseOwner;
use crate::upgrade::plan::Repair;

pub const SAVE_FIRST: &str = "save the values first";
const NO_MATCHES: &str = "\"no matches for kind\"";

pub fn message(finding: &Finding) -> String {
    let (objects, paths) = (objects(finding), list(&finding.paths, MOST_PATHS));
    match &finding.cause {
        Cause::StoredVersionDropped { versions } => format!(
            "the release lacks {}, at which objects may still be stored, so it will be refused (status.storedVersions)",
            list(versions, 10)
        ),
        Cause::UnlistedVersionDropped { versions, doubt } => format!(
            "the release lacks {}, at which objects may still be stored: {doubt}. The API server will accept the release, and \
             any such object becomes unreadable",
            list(versions, 10)
        ),
        Cause::WebhookDropped { versions, doubt, .. } => format!(
            "the release drops the conversion webhook while objects may still be stored at {}{}, so they would be read unconverted",
            list(versions, 10),
            aside(doubt.as_ref())
        ),
        Cause::StoredAtLostVersion { version } => {
            format!("objects are stored at {version}, which was dropped too early, and cannot be read without it")
        }
        Cause::StorageVersionDropped { step, is_rollback } => format!(
            "the release lacks the live storage version {} ({}), so it will be refused until the objects are moved to {}",
            step.from,
            if *is_rollback { "a rollback" } else { "a release in between was skipped" },
            step.to
        ),
        Cause::OnlyOlderVersionLeft { storage } => {
            format!("{storage} is the storage version, and the CRD has no newer one")
        }
        Cause::NoCommonVersion { stored, .. } | Cause::NeedsReleaseBetween { stored, .. } => {
            format!(
                "the release shares no version with the live CRD, which stores {}, so it will be refused",
                list(stored, 10)
            )
        }
        Cause::NoVersionLeft { storage } => format!("without {storage} no version would be left, and a CRD needs one"),
        Cause::StaleFieldOwners { versions, managers } => format!(
            "the managedFields of {objects} name {}, for {}. Once that is gone, every server-side apply of them fails",
            list(versions, 10),
            list(managers, 10)
        ),
        Cause::Pruned { misfits, preferred, .. } | Cause::PrunedWithConsent { misfits, preferred, .. } => {
            match preferred {
                None => format!("{objects} would {}", losses(finding, misfits)),
                Some(PreferredVersion { name, .. }) => format!(
                    "{}. At any write through {name}, even `kubectl annotate`, {objects} would {}",
                    preferred_is_narrower(name, "all that is stored"),
                    losses(finding, misfits)
                ),
            }
        }
        Cause::PreferredVersionNarrower { version } => format!(
            "{}. An object that holds a value there would lose it at any write through {version}, even `kubectl annotate`",
            preferred_is_narrower(version, &paths)
        ),
        Cause::PrunedUnseen { version, .. } => {
            format!(
                "objects may hold {paths}, which would be pruned, and as {version} is not served that cannot be checked"
            )
        }
        Cause::StatusPruned => {
            format!(
                "after the install, {objects} would lose {paths} at the next write. A rollback may need those values"
            )
        }
        Cause::FieldsRemoved => {
            format!("the release removes or narrows {paths}. An object that holds a value there could lose it")
        }
        Cause::StoredSchemaCut { version, doubt, .. } => format!(
            "the release keeps {version} but cuts its schema, while objects may still be stored at it{}. They would lose {paths} as \
             they are read",
            aside(doubt.as_ref())
        ),
        Cause::LostInConversion => format!("in the conversion, {objects} would lose or change {paths}"),
        Cause::LostInConversionWithConsent { said } => said.clone(),
        Cause::ConversionUntried => {
            "whether the conversion webhook keeps every value can be proven only once storage has moved".to_owned()
        }
        Cause::WebhookDroppedWithMove { from, to } => {
            format!(
                "the release moves storage from {from} to {to} and drops the webhook, so whatever that converts stays unconverted"
            )
        }
        Cause::CrdRemoved { owner, is_in_crds_folder, may_have_objects } => {
            let what =
                if *is_in_crds_folder { "has moved out of the chart's templates" } else { "has left the release" };
            let with = match (&finding.objects, may_have_objects) {
                (Some(_), true) => format!(" with its {}", objects.trim_end_matches(',')),
                (Some(_), false) => ". It has no objects".to_owned(),
                (None, _) => " with any objects that it has".to_owned(),
            };
            format!(
                "the CRD {what}, so {} will delete it{with}",
                owner.as_ref().map_or("its installer".to_owned(), installer)
            )
        }
        Cause::WebhookFails { cause: Some(cause), .. } => format!("the release needs a migration, but {cause}"),
        Cause::WebhookFails { webhook, cause: None } => {
            format!("the release needs a migration, but the conversion webhook at {webhook} fails for some objects")
        }
        Cause::InstalledWebhookFails { version, cause }
        | Cause::NotServed(ServingFault::Unreadable { version, cause }) => {
            format!("the installed CRD cannot be read at {version}: {cause}")
        }
        Cause::ApplyRefused { methods, refusal, .. } => refusal::message(methods, refusal),
        Cause::OwnedByOtherRelease { namespace, name } => {
            format!(
                "the CRD belongs to the Helm release {namespace}/{name}, so Helm refuses it (\"invalid ownership metadata\")"
            )
        }
        Cause::NotOwnedByHelm => {
            "this Helm release does not own the CRD. In the chart's crds/, `helm upgrade` skips it. Among its \
             templates, Helm refuses it (\"invalid ownership metadata\")"
                .to_owned()
        }
        Cause::NamesTaken(Collision { other, names }) => {
            format!(
                "the API server accepts this CRD but will not serve it, because {other} already has the name {}",
                list(names, 10)
            )
        }
        Cause::NoVersionServed { .. } => {
            "the release serves no version of this CRD, so its objects cannot be read or deleted".to_owned()
        }
        Cause::NotServed(ServingFault::NotEstablished { said }) if said.is_empty() => {
            "the installed CRD is not Established".to_owned()
        }
        Cause::NotServed(ServingFault::NotEstablished { said }) => {
            format!("the installed CRD is not Established: {said}")
        }
        Cause::NotServed(ServingFault::BadCaBundle) => {
            "the caBundle of the conversion webhook is a placeholder, not a certificate, so no object can be converted"
                .to_owned()
        }
        Cause::ObjectsInvalid { rules, refused } => format!(
            "{objects} would break the new schema: {}. {}. OLM refuses such an upgrade",
            broken(rules),
            refused_writes(refused)
        ),
        Cause::RulesTightened { rules } => {
            format!("the release has new rules or defaults, which may not suit existing objects: {}", broken(rules))
        }
        Cause::RulesUnevaluated { rules, .. } => {
            format!("only the API server can evaluate these rules: {}", broken(rules))
        }
        Cause::ManifestsInvalid { manifests } => {
            let faults = manifests.iter().map(|manifest| format!("{}: {}", named(manifest), manifest_faults(manifest)));
            format!("the new schema refuses {}: {}", count(manifests.len() as u64, "manifest"), list(faults, 10))
        }
        Cause::ManifestsUnserved { version, manifests, .. } => {
            format!("{version} will not be served, so the install fails with {NO_MATCHES} at {}", all_named(manifests))
        }
        Cause::CrdMissing { lacks, should_be_installed, .. } => {
            let (lacks, effect) = match lacks {
                Lack::Crd => ("this CRD".to_owned(), format!("the operator fails with {NO_MATCHES}")),
                Lack::Versions(versions) => {
                    (format!("its version {}", list(versions, 10)), format!("the operator fails with {NO_MATCHES}"))
                }
                Lack::Fields => (
                    format!("its fields {}", list(&finding.paths, 10)),
                    "what the operator writes there is pruned".to_owned(),
                ),
            };
            let skipped = if *should_be_installed { "" } else { ", and `helm upgrade` skips a chart's crds/" };
            format!("the cluster lacks {lacks}{skipped}, so {effect}")
        }
        Cause::KindUndefined { manifests } => format!(
            "neither the release nor the cluster defines {}, so the install fails with {NO_MATCHES} at {}",
            manifests.first().map(|first| format!("{} in {}", first.kind, first.api_version)).unwrap_or_default(),
            all_named(manifests)
        ),
        Cause::KindDefinedTooLate { manifests, is_skipped, .. } => format!(
            "{}, so it fails with {NO_MATCHES} at {}",
            if *is_skipped {
                "`helm upgrade` skips this CRD in the chart's crds/"
            } else {
                "Helm looks up every kind before it applies this CRD's template"
            },
            all_named(manifests)
        ),
        Cause::VersionInUse { version, watches, suspects, writers } => {
            format!(
                "clients that still use {version} will fail once it is not served: {}",
                clients(*watches, suspects, writers)
            )
        }
        Cause::StaleOwnerReferences { repoint, .. } => format!(
            "the ownerReferences of {objects} name {}. Without that version, they are never garbage-collected",
            repoint.from
        ),
        Cause::HelmReleaseStale { repoint, stored } => format!(
            "the stored Helm release {}/{} names the kind {} at {}. Without that version, Helm fails to upgrade or uninstall it",
            stored.release.namespace, stored.release.name, repoint.kind, repoint.from
        ),
        Cause::AdmissionRuleStale { hook, versions, .. } => {
            format!(
                "a rule of {} names only {}, so it no longer fires once that is not served",
                hook_name(hook),
                list(versions, 10)
            )
        }
        Cause::CompetingInstallers { managers } => format!(
            "{} have all written the CRD's spec in the last week. If more than one still runs, they will undo each other's versions",
            list(managers, 10)
        ),
        Cause::UnreadableEdit => format!(
            "the annotation {EDIT_ANNOTATION} is not the JSON that prepare and rescue write, so it is not known what they left unfinished"
        ),
        Cause::Unchecked { code, gap, .. } => format!("{} could not be checked: {}", question(*code), why(gap)),
    }
}

pub fn fix(finding: &Finding, commands: &Commands) -> Fix {
    let crd = shell_word(&finding.resource);
    let (cluster, by_hand) = (&commands.cluster, |advice: &str| Fix::by_hand(advice));
    match &finding.cause {
        Cause::ApplyRefused { refusal, .. } => refusal::fix(finding, refusal, commands),
        Cause::CrdRemoved { may_have_objects: false, .. } => {
            by_hand("if nothing will create such objects, there is nothing to do")
        }
        Cause::CrdRemoved { owner: None, .. } => {
            by_hand("put the CRD back, or have your installer keep it. `prepare` can see to that on each cluster")
        }
        Cause::StoredVersionDropped { .. }
        | Cause::UnlistedVersionDropped { .. }
        | Cause::WebhookDropped { .. }
        | Cause::StorageVersionDropped { .. }
        | Cause::NoCommonVersion { .. }
        | Cause::StaleFieldOwners { .. }
        | Cause::StoredSchemaCut { .. }
        | Cause::CrdRemoved { .. } => commands.repair(finding),
        Cause::StoredAtLostVersion { .. } => Fix::run("", cluster.ours(&format!("rescue {crd} --allow-crd-changes"))),
        Cause::OnlyOlderVersionLeft { storage } | Cause::NoVersionLeft { storage } => Fix::by_hand(format!(
            "first install a release that serves {storage} and a newer version, and stores the newer one. Then migrate"
        )),
        Cause::NeedsReleaseBetween { stored, next } => between(&list(stored, 10), next),
        Cause::WebhookDroppedWithMove { from, to } => Fix::by_hand(format!(
            "if {from} and {to} mean the same, add {}. If not, {}",
            ignore_flag(finding),
            between(from, to)
        )),
        Cause::Pruned { preferred: Some(preferred), .. } => {
            commands.accept(&keep_from_kubectl(&finding.resource, preferred, commands), finding)
        }
        Cause::Pruned { .. } | Cause::LostInConversion => {
            commands.accept("move the values to fields that stay, or accept their loss", finding)
        }
        Cause::StatusPruned => commands.prepare_with(SAVE_FIRST, &[]),
        Cause::PrunedWithConsent { is_saved: true, .. } => by_hand("this is accepted, and the values are saved"),
        Cause::PrunedWithConsent { .. } | Cause::LostInConversionWithConsent { .. } => {
            commands.prepare_with("this is accepted. To save the values first", &[])
        }
        Cause::PrunedUnseen { version, refused, .. } if refused.is_empty() => {
            Fix::by_hand(format!("this is accepted. To see what it means, set served: true on {version}"))
        }
        Cause::PrunedUnseen { version, .. } => {
            commands.accept(&format!("set served: true on {version} and check again, or accept the loss"), finding)
        }
        Cause::FieldsRemoved | Cause::PreferredVersionNarrower { .. } | Cause::RulesTightened { .. } => {
            by_hand("to learn which objects that concerns, add them with --from, or run the check against a cluster")
        }
        Cause::ConversionUntried => by_hand(
            "`prepare` saves what is at stake, tries every object, and moves storage back if one would lose a value",
        ),
        Cause::WebhookFails { cause: Some(_), .. } => {
            by_hand("restore the previous operator so that its webhook answers, then migrate, then upgrade")
        }
        Cause::WebhookFails { cause: None, .. } => Fix::run(
            "fix the webhook or the objects. This names them",
            cluster.ours(&format!("migrate {crd} --dry-run")),
        ),
        Cause::InstalledWebhookFails { .. } => {
            by_hand("see that the operator's pods are ready, and that the CRD's caBundle signs their certificate")
        }
        Cause::OwnedByOtherRelease { .. } => by_hand(
            "leave the CRD out of this release. To move it here, ignore this, and add --take-ownership to `helm upgrade`",
        ),
        Cause::NotOwnedByHelm => by_hand(
            "for crds/, apply the CRD with kubectl, and check with that --method. For a template, add --take-ownership to `helm upgrade`",
        ),
        Cause::NoVersionServed { .. } => {
            by_hand("have the release serve a version, or delete the objects while one is served")
        }
        Cause::NamesTaken(_) => by_hand("give one of the two CRDs other names, or another group"),
        Cause::NotServed(ServingFault::BadCaBundle) => {
            by_hand("see that whatever injects the certificate, such as cert-manager's cainjector, is running")
        }
        Cause::NotServed(_) => {
            Fix::run("see what the CRD's conditions say", cluster.kubectl(&format!("describe crd {crd}")))
        }
        Cause::ObjectsInvalid { .. } => by_hand("edit those objects so that they pass, before you install the release"),
        Cause::RulesUnevaluated { .. } => Fix::by_hand(format!(
            "try the release and those objects on a test cluster. If they pass, add {}",
            ignore_flag(finding)
        )),
        Cause::ManifestsInvalid { .. } => by_hand("correct those manifests"),
        Cause::ManifestsUnserved { successor, manifests, .. } => {
            convert(&crd, successor.as_deref(), manifests, commands)
        }
        Cause::CrdMissing { origin, .. } => apply_crd(origin, commands),
        Cause::KindUndefined { .. } => by_hand(
            "first install what defines that kind, such as the operator's chart of CRDs, or correct the apiVersion",
        ),
        Cause::KindDefinedTooLate { is_skipped: true, .. } => {
            by_hand("first apply the CRD yourself, as the warning CrdMissing shows")
        }
        Cause::KindDefinedTooLate { .. } => {
            by_hand("upgrade in two steps: first without those objects, and then with them")
        }
        Cause::VersionInUse { version, .. } => Fix::by_hand(format!(
            "update those clients first. The audit log names them: look for objectRef.apiVersion {version}"
        )),
        Cause::StaleOwnerReferences { .. } | Cause::HelmReleaseStale { .. } if Repair::of(finding).is_some() => {
            commands.repair(finding)
        }
        Cause::HelmReleaseStale { stored, .. } if stored.is_pending => {
            let release = format!("{} -n {}", shell_word(&stored.release.name), shell_word(&stored.release.namespace));
            Fix::run(
                "the release is pending, so it is left alone. See that through first",
                cluster.helm(&format!("history {release}")),
            )
        }
        Cause::StaleOwnerReferences { repoint, .. } | Cause::HelmReleaseStale { repoint, .. } => {
            repoint_afterwards(&crd, repoint, commands)
        }
        Cause::AdmissionRuleStale { successor, .. } => Fix::by_hand(format!(
            "add {} to that rule's apiVersions, and see that it can handle objects of that version",
            successor.as_deref().unwrap_or("a served version")
        )),
        Cause::CompetingInstallers { .. } => Fix::run(
            "leave the CRD to one installer. This shows who owns what",
            cluster.kubectl(&format!("get crd {crd} -o yaml --show-managed-fields")),
        ),
        Cause::UnreadableEdit => Fix::run(
            "compare spec.versions with the installed release. A storage version that was moved, or a version that was added, is \
             their work. Add any such version to status.storedVersions, and then remove the annotation. This shows the CRD",
            cluster.kubectl(&format!("get crd {crd} -o yaml")),
        ),
        Cause::Unchecked { may_block: true, .. } => Fix::by_hand(format!(
            "remove that cause, then check again. To go on without this check, add {}",
            ignore_flag(finding)
        )),
        Cause::Unchecked { .. } => by_hand("remove that cause, then check again"),
    }
}

/// What a code is about.
pub fn question(code: Code) -> &'static str {
    match code {
        Code::StoredVersionDropped => "whether objects are stored at a version that goes",
        Code::StorageVersionDropped => "whether the release lacks the storage version",
        Code::NoCommonVersion => "whether the release shares a version with the live CRD",
        Code::StaleFieldOwners => "whether managedFields name a version that goes",
        Code::DataLoss => "whether objects would lose values",
        Code::CrdRemoved => "whether the installer will delete a CRD",
        Code::ConversionUnavailable => "whether the conversion webhook works",
        Code::ApplyRejected => "whether the API server accepts the CRD",
        Code::CrdNotServed => "whether the API server serves the CRD",
        Code::ObjectsInvalid => "whether stored objects pass the new schema",
        Code::ManifestInvalid => "whether the release's objects pass the new schema",
        Code::ManifestUsesDroppedVersion => "whether the release's objects use a version that goes",
        Code::CrdMissing => "whether the cluster will have every kind that is needed",
        Code::VersionInUse => "whether clients use a version that goes",
        Code::StaleOwnerReferences => "whether ownerReferences name a version that goes",
        Code::HelmReleaseStale => "whether a Helm release names a version that goes",
        Code::AdmissionRuleStale => "whether an admission rule names only a version that goes",
        Code::CompetingInstallers => "whether two installers write the CRD",
        Code::UnreadableEdit => "whether the note of an unfinished edit on the CRD can be read",
    }
}

pub fn why(gap: &Gap) -> &str {
    match gap {
        Gap::Failed(cause) => &cause.message,
        Gap::NoCluster => "that takes a cluster",
        Gap::MayNotDryRun => "a dry run takes the right to write, which this account lacks",
        Gap::MayNotReadSecrets => "that takes the right to list Secrets and ConfigMaps, which this account lacks",
        Gap::PartialRelease => "the input may be a part of the release. If it is all of it, add --release or --prune",
        Gap::NoOwner => "no installed CRD of the input bears an installer's marks. For a Helm upgrade, add --release",
        Gap::NoRelease => "that takes the release itself",
        Gap::NeedsWebhook => "that takes a conversion webhook which is not installed yet",
        Gap::NotAsked => "nothing depends on it",
    }
}

pub fn installer(owner: &ReleaseOwner) -> String {
    match owner {
        ReleaseOwner::Helm { namespace, name } => format!("the Helm release {namespace}/{name}"),
        ReleaseOwner::Flux { namespace, name } => format!("the Flux Kustomization {namespace}/{name}"),
        ReleaseOwner::ArgoCd { application } => format!("the Argo CD application {application}"),
        ReleaseOwner::ApplySet { id } => format!("the ApplySet {id}"),
    }
}

/// `2 objects (a/w1, a/w2)`.
fn objects(finding: &Finding) -> String {
    const MOST: usize = 5;
    let Some(objects) = &finding.objects else { return "objects".to_owned() };
    let named: Vec<_> = objects.named.iter().take(MOST).map(ToString::to_string).collect();
    let more = if objects.count > named.len() as u64 { ", …" } else { "" };
    format!("{} ({}{more})", count(objects.count, "object"), list(named, MOST))
}

fn losses(finding: &Finding, misfits: &BTreeMap<String, String>) -> String {
    let lost: Vec<_> = finding.paths.iter().filter(|path| !misfits.contains_key(*path)).collect();
    let effects = [
        (!lost.is_empty()).then(|| format!("lose {}", list(lost, MOST_PATHS))),
        (!misfits.is_empty())
            .then(|| format!("lose their field owners at the next write, since {}", list(misfits.values(), 5))),
    ];
    effects.into_iter().flatten().collect::<Vec<_>>().join(", and ")
}

fn aside(doubt: Option<&UnverifiedTrim>) -> String {
    doubt.map(|doubt| format!(" ({doubt})")).unwrap_or_default()
}

fn preferred_is_narrower(version: &str, what: &str) -> String {
    format!(
        "kubectl prefers {version}, the release's highest served version, which cannot hold {what}, and no webhook converts"
    )
}

/// A plain `kubectl get` would go through the preferred version, and so lack the very values.
fn keep_from_kubectl(crd: &str, PreferredVersion { name, shown_at }: &PreferredVersion, commands: &Commands) -> String {
    let resource = shell_word(&crd.replacen('.', &format!(".{shown_at}."), 1));
    format!(
        "`{}` shows the values. Give them a place in {name}, stop serving {name}, or add a conversion webhook. Or accept their loss",
        commands.cluster.kubectl(&format!("get {resource} -A -o yaml"))
    )
}

fn ignore_flag(finding: &Finding) -> String {
    format!("--ignore {}", shell_word(&format!("{}={}", finding.code(), finding.resource)))
}

fn broken<'a>(rules: impl IntoIterator<Item = &'a BrokenRule>) -> String {
    list(rules.into_iter().map(ToString::to_string), 10)
}

fn refused_writes(refused: &Writes) -> String {
    match refused {
        Writes::All => "Every write of them will be refused".to_owned(),
        Writes::Through(versions) => format!("Every write of them through {} will be refused", list(versions, 10)),
        Writes::OfTheValue => "This cluster ratchets, so it still takes an edit that leaves the invalid value alone".to_owned(),
        Writes::DependOnServer => {
            "Before Kubernetes 1.30 every write of them is refused. From then on, ratcheting lets an edit of other fields through".to_owned()
        }
    }
}

fn named(manifest: &Manifest) -> String {
    format!("{} ({})", manifest.name.name, manifest.place)
}

fn all_named(manifests: &[Manifest]) -> String {
    list(manifests.iter().map(named), 10)
}

fn manifest_faults(manifest: &Manifest) -> String {
    let ManifestFault::Invalid { broken, unknown_fields, .. } = &manifest.fault else { return String::new() };
    let unknown = unknown_fields.iter().map(|path| format!("{path} is not in the schema"));
    list(broken.iter().map(ToString::to_string).chain(unknown), 3)
}

fn clients(watches: Watches, suspects: &BTreeSet<String>, writers: &BTreeSet<String>) -> String {
    let open = match watches.cluster_wide + watches.narrower {
        0 => None,
        1 if finding::is_client(watches) => Some("one watch is open".to_owned()),
        1 => Some("one watch is open, which may be the garbage collector's".to_owned()),
        count => Some(format!("{count} watches are open, of which one at most is the garbage collector's")),
    };
    let suspects = (!suspects.is_empty()).then(|| format!("RBAC lets these watch it by name: {}", list(suspects, 10)));
    let writers = (!writers.is_empty()).then(|| format!("it was written in the last day by {}", list(writers, 10)));
    [open, suspects, writers].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn hook_name(hook: &AdmissionHook) -> String {
    let webhook = hook.webhook.as_ref().map(|name| format!("the webhook {name} in ")).unwrap_or_default();
    format!("{webhook}the {} {}", hook.kind, hook.name)
}

fn between(old: &str, new: &str) -> Fix {
    Fix::by_hand(format!(
        "first install a release in between that serves both {old} and {new}, stores {new}, and converts between them with a \
         webhook. Then migrate, and install this one"
    ))
}

/// It names the CRD, as the same files may hold other kinds that have such a version too.
fn convert(crd: &str, successor: Option<&str>, manifests: &[Manifest], commands: &Commands) -> Fix {
    let Some(version) = successor else {
        return Fix::by_hand("remove those objects, or have the release serve a version of their kind");
    };
    let files: BTreeSet<_> =
        manifests.iter().filter(|manifest| manifest.is_local_file).map(|manifest| &manifest.place.file).collect();
    if files.is_empty() {
        return Fix::by_hand(format!(
            "write those objects at {version}. `convert` does that for the files that they come from"
        ));
    }
    let former = commands
        .invocation
        .former
        .iter()
        .filter(|path| *path != STDIN)
        .map(|path| format!(" --crds {}", shell_word(path)));
    // So that no file's name is taken for a flag.
    let files = files
        .into_iter()
        .map(|file| shell_word(&if file.starts_with('-') { format!("./{file}") } else { file.clone() }));
    let arguments = format!(
        "convert {} --kind {crd} --to {}{}",
        files.collect::<Vec<_>>().join(" "),
        shell_word(version),
        former.collect::<String>()
    );
    Fix::run("", commands.cluster.ours(&arguments))
}

/// Applying a whole rendered chart would install the operator behind its installer's back.
fn apply_crd(origin: &Origin, commands: &Commands) -> Fix {
    let apply = |file: &str| commands.cluster.kubectl(&format!("apply --server-side --force-conflicts -f {file}"));
    if origin.can_be_applied_alone {
        return Fix::run("once nothing blocks it, apply the CRD", apply(&shell_word(&origin.place.file)));
    }
    let mut release = commands.invocation.release.iter();
    let chart = release
        .find(|word| *word == "--chart")
        .and(release.next())
        .map_or("CHART".to_owned(), |chart| shell_word(chart));
    let mut release = commands.invocation.release.iter();
    let version = release
        .find(|word| *word == "--version")
        .and(release.next())
        .map(|version| format!(" --version {}", shell_word(version)));
    let advice = format!("once nothing blocks it, apply only the CRD at {}. For a chart's crds/", origin.place);
    Fix::run(advice, format!("helm show crds {chart}{} | {}", version.unwrap_or_default(), apply("-")))
}

fn repoint_afterwards(crd: &str, repoint: &Repoint, commands: &Commands) -> Fix {
    let command =
        commands.cluster.ours(&format!("prepare {crd} --retire {} --repair-references", shell_word(&repoint.from)));
    Fix::run("no version that stays is served yet. Once one is, run", command)
}
