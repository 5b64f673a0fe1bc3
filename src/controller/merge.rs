//! What becomes of several requests for one resource: which may work, what they ask together, and which job serves them.

use std::collections::BTreeSet;

use kube::ResourceExt;

use super::matching::MatchedRequest;
use super::scope::{self, Scope};
use crate::api::{Checkpoint, Phase, Reason};
use crate::model::{AcceptedLoss, Crd, Obstacle, target};

/// Why a request may not work on a resource.
#[derive(Debug, PartialEq)]
pub struct SkipReason {
    pub phase: Phase,
    pub reason: Reason,
    pub message: String,
}

/// `covering` holds every request for the resource, this one and dry runs included.
pub fn obstacle(
    request: &MatchedRequest,
    resource: &str,
    crd: Option<&Crd>,
    covering: &[&MatchedRequest],
    scope: &Scope,
) -> Option<SkipReason> {
    let name_of_first = |wanted: fn(&MatchedRequest) -> bool| {
        covering.iter().find(|request| wanted(request)).map(|request| request.object.name_any())
    };
    if request.is_automatic() {
        let covered = name_of_first(|other| !other.is_automatic())
            .map(|name| format!("the StorageMigration {name} covers this CRD"));
        let objection = match crd {
            None => Some("its CRD is gone"),
            Some(crd) if scope.misses(crd) => None,
            Some(crd) => scope.objection(crd),
        };
        if let Some(message) = covered.or(objection.map(str::to_owned)) {
            return Some(SkipReason { phase: Phase::Pending, reason: Reason::StandingAside, message });
        }
    }
    if let Some(name) = name_of_first(|other| other.object.spec.suspend) {
        let message = format!("the StorageMigration {name} is suspended. Unset its spec.suspend to go on");
        return Some(SkipReason { phase: Phase::Pending, reason: Reason::Suspended, message });
    }
    let group = target::group_of(resource);
    if scope.reaches(group) {
        return None;
    }
    let Obstacle { reason, message, .. } = scope::out_of_scope(group);
    Some(SkipReason { phase: Phase::Blocked, reason, message })
}

/// What several requests ask of one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct MergedRequest {
    pub is_custom: bool,
    pub soaks: bool,
    pub dry_run: bool,
    pub retire: BTreeSet<String>,
    pub accepted: AcceptedLoss,
}

impl MergedRequest {
    /// Every version that any of them retires, and only the loss that all of them accept, or the CRD's annotation does.
    pub fn of(requests: &[&MatchedRequest], crd: Option<&Crd>, dry_run: bool) -> Self {
        let accepted = |request: &&MatchedRequest| match request.is_automatic() {
            true => AcceptedLoss::default(),
            false => AcceptedLoss::new(&request.object.spec.allow_data_loss),
        };
        let by_all = requests.iter().map(accepted).reduce(|a, b| a.intersection(&b)).unwrap_or_default();
        let accepted = crd.iter().fold(by_all, |accepted, crd| accepted.union(&crd.overrides.accepted));
        Self {
            is_custom: crd.is_some(),
            soaks: requests.iter().all(|request| request.is_automatic()) && !crd.is_some_and(Crd::is_pass_requested),
            dry_run,
            retire: requests.iter().flat_map(|request| request.retire()).collect(),
            accepted,
        }
    }
}

/// How a request stands to the job that is running.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Membership {
    Member,
    /// The job began for an earlier generation of the request, or its result is already void.
    Outdated,
    Newcomer,
}

/// A request that is not done with the resource.
pub struct OpenRequest {
    pub membership: Membership,
    /// Whether it has a new `runId`.
    pub forces_pass: bool,
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Debug, PartialEq)]
pub enum JobChange {
    Stop,
    Keep,
    Start { force: bool, resume: Option<Checkpoint> },
}

/// `can_join` says that a job is running whose result will hold for a request that came after its start.
pub fn job_change(open: &[OpenRequest], can_join: bool) -> JobChange {
    let is_served = |request: &OpenRequest| match request.membership {
        Membership::Member => true,
        Membership::Outdated => false,
        Membership::Newcomer => can_join && !request.forces_pass,
    };
    if open.is_empty() {
        JobChange::Stop
    } else if open.iter().all(is_served) {
        JobChange::Keep
    } else {
        // The pass goes on from the earliest checkpoint, and from the start if any request has none.
        let checkpoints: Option<Vec<_>> = open.iter().map(|request| request.checkpoint.clone()).collect();
        let resume = checkpoints.and_then(|all| all.into_iter().min_by_key(|checkpoint| checkpoint.objects.migrated));
        JobChange::Start { force: open.iter().any(|request| request.forces_pass), resume }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::Membership::*;
    use super::*;
    use crate::api::{Counts, StorageMigration};
    use crate::cluster::Crds;
    use crate::controller::scope::Groups;

    const WIDGETS: &str = "widgets.example.com";

    fn user(spec: Value) -> Value {
        json!({"metadata": {"name": "mine"}, "spec": spec})
    }

    fn automatic(spec: Value) -> Value {
        let owner = json!({"apiVersion": "", "kind": "CustomResourceDefinition", "name": WIDGETS, "uid": ""});
        json!({"metadata": {"name": WIDGETS, "ownerReferences": [owner]}, "spec": spec})
    }

    fn matched<T>(objects: &[Value], decide: impl FnOnce(&[&MatchedRequest]) -> T) -> T {
        let parse = |object: &Value| Arc::new(serde_json::from_value::<StorageMigration>(object.clone()).unwrap());
        let (objects, crds): (Vec<_>, _) = (objects.iter().map(parse).collect(), Crds::new());
        decide(&Vec::from_iter(&MatchedRequest::all(&objects, &crds)))
    }

    #[test]
    fn what_keeps_the_first_request_from_working() {
        let (plain, suspended) = (|| json!({}), || json!({"suspend": true}));
        for (objects, group, expected) in [
            (vec![user(plain()), automatic(plain())], "example.com", None),
            (vec![automatic(plain())], "example.com", None),
            (vec![automatic(plain()), user(json!({"dryRun": true}))], "example.com", Some(Reason::StandingAside)),
            (vec![automatic(plain()), user(suspended())], "example.com", Some(Reason::StandingAside)),
            (vec![automatic(plain())], "other.org", Some(Reason::StandingAside)),
            (vec![user(plain()), user(suspended())], "example.com", Some(Reason::Suspended)),
            (vec![user(plain()), automatic(suspended())], "example.com", Some(Reason::Suspended)),
            (vec![user(plain())], "other.org", Some(Reason::OutOfScope)),
        ] {
            let groups = Groups::Only([group.to_owned()].into());
            let scope = Scope { groups, automatic: true, include: Vec::new(), exclude: Vec::new() };
            let crd = Crd { name: WIDGETS.into(), group: "example.com".into(), ..Crd::default() };
            let found = matched(&objects, |all| obstacle(all[0], WIDGETS, Some(&crd), all, &scope));
            assert_eq!(found.map(|obstacle| obstacle.reason), expected, "{objects:?} in {group}");
        }
    }

    #[test]
    fn only_loss_that_every_request_accepts_is_accepted() {
        let allow = |paths: &[&str]| json!({"allowDataLoss": paths});
        for (objects, expected) in [
            (vec![user(allow(&["*"]))], [true, true]),
            (vec![user(allow(&["*"])), user(allow(&["spec.a"]))], [true, false]),
            (vec![user(allow(&["spec"])), user(allow(&["spec.b"]))], [false, true]),
            (vec![user(allow(&["spec.a"])), user(allow(&["spec.b"]))], [false, false]),
            (vec![user(allow(&["*"])), user(allow(&[]))], [false, false]),
            (vec![automatic(allow(&["*"]))], [false, false]),
            (vec![], [false, false]),
        ] {
            let merged = matched(&objects, |all| MergedRequest::of(all, None, false));
            assert_eq!(["spec.a", "spec.b"].map(|path| merged.accepted.covers(path)), expected, "{objects:?}");
        }
    }

    #[test]
    fn every_retired_version_counts_and_one_user_ends_the_soak() {
        let objects = [automatic(json!({"retireVersions": ["v1"]})), user(json!({"retireVersions": ["v2"]}))];
        let merged = matched(&objects, |all| MergedRequest::of(all, None, false));
        assert_eq!((Vec::from_iter(merged.retire), merged.soaks), (vec!["v1".into(), "v2".into()], false));
    }

    #[test]
    fn a_job_is_kept_only_if_it_serves_every_open_request() {
        let at = |migrated| Checkpoint { objects: Counts { migrated, ..Counts::default() }, ..Checkpoint::default() };
        let open =
            |membership, done: Option<u64>| OpenRequest { membership, forces_pass: false, checkpoint: done.map(at) };
        let forcing = |membership| OpenRequest { forces_pass: true, ..open(membership, None) };
        let start = |force, done: Option<u64>| JobChange::Start { force, resume: done.map(at) };
        for (case, requests, can_join, expected) in [
            ("all are done", vec![], true, JobChange::Stop),
            ("a member waits for a retry", vec![forcing(Member)], false, JobChange::Keep),
            ("a newcomer joins", vec![open(Member, Some(5)), open(Newcomer, None)], true, JobChange::Keep),
            ("it comes too late", vec![open(Member, Some(5)), open(Newcomer, None)], false, start(false, None)),
            ("it has a runId", vec![open(Member, Some(5)), forcing(Newcomer)], true, start(true, None)),
            ("a request was edited", vec![open(Outdated, None)], true, start(false, None)),
            ("after a restart", vec![open(Newcomer, Some(9)), open(Newcomer, Some(5))], false, start(false, Some(5))),
        ] {
            assert_eq!(job_change(&requests, can_join), expected, "{case}");
        }
    }
}
