//! `StaleFieldOwners` and `ConversionUnavailable`, from one scan of the objects' metadata.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::{Checker, Repair, Subject, tolerate};
use crate::api::{PRODUCT, Reason};
use crate::cluster::Endpoint;
use crate::migrate::each_object;
use crate::model::object::Object;
use crate::model::remedy::{self, Blocker};
use crate::model::reply::Kind;
use crate::model::text;
use crate::upgrade::edit::Edit;
use crate::upgrade::finding::{Code, Finding, Severity};

const LATELY: SignedDuration = SignedDuration::from_hours(24);
const MOST_MANAGERS: usize = 100;

#[derive(Default)]
pub struct Census {
    /// `None` if they could not be listed.
    pub objects: Option<u64>,
    pub conversion_fails: bool,
    /// By version.
    pub recent_writers: BTreeMap<String, BTreeSet<String>>,
}

pub async fn check(
    checker: &Checker<'_>,
    subject: &Subject<'_>,
    repair: &mut Repair,
    findings: &mut Vec<Finding>,
) -> Result<Census, Blocker> {
    let (cluster, crd) = (&checker.engine.cluster, &subject.now.crd);
    // Listing through the version that a migration would write tries the very conversion that it needs.
    let mut versions: Vec<&str> = crd.served().map(|version| version.name.as_str()).collect();
    if let Some(Edit::MoveStorage(step)) = &repair.before {
        versions.sort_by_key(|version| *version != step.to);
    }
    let endpoints: Vec<_> = versions.iter().map(|version| Endpoint::custom(cluster, crd, version).metadata()).collect();

    let (mut census, mut stale, mut objects) = (Census::default(), Stale::default(), 0);
    let visit = |object: Object| {
        objects += 1;
        for owner in object
            .owners
            .iter()
            .filter(|owner| owner.time.is_some_and(|time| subject.live.server_time.duration_since(time) < LATELY))
        {
            let writers = census.recent_writers.entry(owner.version().to_owned()).or_default();
            writers.extend((writers.len() < MOST_MANAGERS).then(|| owner.manager.clone()));
        }
        stale.add(subject, &object);
    };
    let scanned = each_object(cluster, &endpoints, visit).await;
    if let Some(example) = &stale.example {
        let message = format!(
            "the managedFields of {}, such as {example}, name {}, for {}. Once that is gone, every server-side apply of them fails",
            text::count(stale.objects, "object"),
            text::list(&stale.versions, 10),
            text::list(&stale.managers, 10)
        );
        findings.push(Finding::new(
            Code::StaleFieldOwners,
            Severity::Blocker,
            &crd.name,
            message,
            checker.question.prepare(repair.before.is_some()),
        ));
        repair.migrates = true;
        repair.retire.extend(stale.versions);
    }

    let unavailable = |cause: String| {
        let fix = "restore the previous operator so that its webhook answers, then migrate, then upgrade";
        Finding::new(
            Code::ConversionUnavailable,
            Severity::Blocker,
            &crd.name,
            format!("the release needs a migration, but {cause}"),
            fix,
        )
    };
    match scanned {
        Ok(converts) => {
            census.objects = Some(objects);
            if !converts && repair.migrates {
                census.conversion_fails = true;
                let (webhook, name) = (crd.webhook.as_deref().unwrap_or_default(), text::shell_word(&crd.name));
                findings.push(unavailable(format!("the conversion webhook at {webhook} fails for some objects. `{PRODUCT} migrate {name} --dry-run` names them")));
            }
        }
        Err(error) => {
            let is_dropped = matches!(&error.kind, Kind::VersionGone(version) if subject.drops(version));
            let cause = tolerate(if endpoints.is_empty() {
                remedy::no_served_version()
            } else {
                remedy::for_resource(error, Some(crd))
            })?;
            if is_dropped {
                repair.is_hopeless = true;
                let message = "an object is stored at a version that neither the live CRD nor the release has, so the resource cannot be listed";
                let fix =
                    format!("{PRODUCT} rescue {} --allow-crd-changes{}", text::shell_word(&crd.name), cluster.flags());
                findings.push(Finding::new(Code::StoredVersionDropped, Severity::Blocker, &crd.name, message, fix));
            } else if cause.reason == Reason::ConversionUnavailable && repair.migrates {
                census.conversion_fails = true;
                findings.push(unavailable(cause.message));
            } else if !repair.retire.is_empty() {
                findings.push(Finding::unknown(
                    Code::StaleFieldOwners,
                    &crd.name,
                    "the objects' managedFields",
                    &cause,
                ));
            }
        }
    }
    Ok(census)
}

/// Field owners that name a version which the release lacks.
#[derive(Default)]
struct Stale {
    objects: u64,
    example: Option<String>,
    versions: BTreeSet<String>,
    managers: BTreeSet<String>,
}

impl Stale {
    fn add(&mut self, subject: &Subject, object: &Object) {
        let named: Vec<_> = object.owners.iter().filter(|owner| subject.drops(owner.version())).collect();
        if !named.is_empty() {
            self.objects += 1;
            self.example.get_or_insert_with(|| object.id.to_string());
            self.versions.extend(named.iter().map(|owner| owner.version().to_owned()));
            self.managers.extend(
                named.iter().take(MOST_MANAGERS.saturating_sub(self.managers.len())).map(|owner| owner.manager.clone()),
            );
        }
    }
}
