//! The words for what stopped an object or a resource: what happened, and what to do next.

use std::collections::BTreeSet;

use serde_json::Value;

use super::crd::Crd;
use super::crd::edit::EditState;
use super::loss::Lost;
use super::object::Identity;
use super::path::{MOST_PATHS, acceptance_flags};
use super::server::reply::{ApiError, ErrorKind};
use super::text::{self, shell_word};
use crate::api::{EDIT_ANNOTATION, PRODUCT, Phase, Reason, Report};

/// What keeps a command or a migration from going on. The message says what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Obstacle {
    pub reason: Reason,
    pub message: String,
    /// The paths whose loss would have to be accepted, if that is a way out.
    pub paths: Vec<String>,
}

impl Obstacle {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), paths: Vec::new() }
    }

    /// Adds the flags that chose the cluster, where the message ends in a command.
    pub fn aimed_at(mut self, cluster_flags: &str) -> Self {
        if matches!(self.reason, Reason::VersionGone | Reason::UnfinishedEdit) {
            self.message += cluster_flags;
        }
        self
    }

    pub fn mark(self, report: &mut Report) {
        let phase = match self.reason {
            Reason::VersionGone | Reason::CorruptObject => Phase::Unreadable,
            _ => Phase::Blocked,
        };
        report.enter(phase, self.reason, self.message);
    }
}

/// For a request that concerns no particular resource.
impl From<ApiError> for Obstacle {
    fn from(error: ApiError) -> Self {
        let said = error.without_values(None);
        match error.kind {
            ErrorKind::Unauthorized => Self::new(
                Reason::Unauthorized,
                format!("the cluster refused the credentials ({said}). Log in again, or check the kubeconfig's user"),
            ),
            ErrorKind::Forbidden => {
                Self::new(Reason::Forbidden, format!("a right is missing: {said}. Grant it, then try again"))
            }
            ErrorKind::Denied => {
                Self::new(Reason::AdmissionDenied, format!("{said}. Have that rule allow the write, then try again"))
            }
            ErrorKind::AdmissionUnreachable => Self::new(
                Reason::AdmissionUnavailable,
                format!("an admission webhook does not answer: {said}. Bring it back, then try again"),
            ),
            ErrorKind::Corrupt(key) => {
                let which = key.map_or_else(
                    || "The API server does not say which: read the resource's keys with etcdctl".to_owned(),
                    |key| format!("Its key is {}", text::clip(&text::printable(&key), 600)),
                );
                Self::new(
                    Reason::CorruptObject,
                    format!(
                        "{said}, so the resource cannot be listed. {which}. Restore that value from a backup of etcd, or delete it there"
                    ),
                )
            }
            ErrorKind::NoHandler => Self::new(
                Reason::CrdNotServed,
                format!(
                    "the API server cannot serve this resource: {said}. Check that the CRD's caBundle is a certificate; the API server's log has the cause"
                ),
            ),
            ErrorKind::Filtered => Self::new(
                Reason::ListFiltered,
                format!(
                    "{said}, as when a proxy hides other tenants' objects. Use a kubeconfig that reaches the API server itself, or an account that sees every object"
                ),
            ),
            ErrorKind::Unreachable | ErrorKind::Unavailable | ErrorKind::Throttled | ErrorKind::ServerError => {
                Self::new(
                    Reason::ServerUnavailable,
                    format!("{said}. Check the kubeconfig's server and the API server's health, then try again"),
                )
            }
            _ => Self::new(
                Reason::RequestFailed,
                format!("a request failed: {said}. Try again; the API server's log may say more"),
            ),
        }
    }
}

/// For a request about a whole resource, such as a LIST.
pub fn for_resource(error: ApiError, crd: Option<&Crd>) -> Obstacle {
    let Some(crd) = crd else { return error.into() };
    match &error.kind {
        ErrorKind::VersionGone(version) => Obstacle::new(
            Reason::VersionGone,
            format!(
                "an object is stored at {version}, which the CRD no longer has, so the resource cannot be listed. Do not delete \
                 the CRD. Run: {PRODUCT} rescue {} --allow-crd-changes",
                shell_word(&crd.name)
            ),
        ),
        ErrorKind::ConversionUnreachable | ErrorKind::ConversionBroken | ErrorKind::ConversionRefused => Obstacle::new(
            Reason::ConversionUnavailable,
            format!(
                "the conversion webhook at {} fails: {}. Bring it back (if an upgrade removed it, restore the previous operator), \
                 then migrate",
                crd.webhook.as_deref().unwrap_or_default(),
                error.without_values(None)
            ),
        ),
        ErrorKind::Unreachable if let Some(webhook) = &crd.webhook => {
            let Obstacle { reason, message, .. } = error.into();
            Obstacle::new(
                reason,
                format!("{message}. If the API server is well, its conversion webhook at {webhook} may hang"),
            )
        }
        _ => error.into(),
    }
}

/// For a request about one object. `None` if the cause is not the object's own.
pub fn for_object(error: &ApiError, id: &Identity, value: Option<&Value>) -> Option<Obstacle> {
    let said = error.without_values(value);
    let (reason, message) = match error.kind {
        ErrorKind::Denied => (
            Reason::AdmissionDenied,
            format!(
                "admission refuses the rewrite: {said}. Fix the object, or have that rule allow an update that changes nothing"
            ),
        ),
        ErrorKind::Invalid => {
            (Reason::Invalid, format!("the object breaks a rule of the schema: {said}. Edit it so that it passes"))
        }
        ErrorKind::Untyped => (
            Reason::Invalid,
            format!("the object does not fit the storage version's types: {said}. Edit it so that it does"),
        ),
        ErrorKind::TooLarge => (
            Reason::TooLarge,
            "at the storage version the object is larger than etcd allows. Make it smaller".to_owned(),
        ),
        ErrorKind::NamespaceGone => (
            Reason::NamespaceGone,
            format!(
                "its namespace no longer exists, so it cannot be written. Run `kubectl create namespace {}`, then migrate or delete it",
                shell_word(id.namespace.as_deref().unwrap_or_default())
            ),
        ),
        ErrorKind::ConversionRefused | ErrorKind::ConversionBroken => (
            Reason::ConversionFailed,
            format!(
                "it cannot be converted: {said}. Fix the webhook, or make its old version the storage version again, and then edit or delete the object"
            ),
        ),
        ErrorKind::AdmissionUnreachable => return Some(error.clone().into()),
        ErrorKind::Unreachable
        | ErrorKind::Unavailable
        | ErrorKind::Throttled
        | ErrorKind::Unauthorized
        | ErrorKind::Forbidden => return None,
        ErrorKind::ConversionUnreachable | ErrorKind::NoHandler | ErrorKind::VersionGone(_) | ErrorKind::Corrupt(_) => {
            return None;
        }
        _ => (Reason::RequestFailed, format!("a request failed: {said}. Try again; the API server's log may say more")),
    };
    Some(Obstacle::new(reason, message))
}

pub fn conversion_hangs() -> Obstacle {
    Obstacle::new(
        Reason::ConversionFailed,
        "the conversion webhook does not answer for this object, though it does for others. Fix the webhook, or make its old \
         version the storage version again, and then edit the object",
    )
}

/// `reason` is `DataLoss` or `AdmissionMutates`.
pub fn for_loss(reason: Reason, lost: &[&Lost]) -> Obstacle {
    let paths = text::list(lost.iter().map(|lost| &lost.path), MOST_PATHS);
    let roots: BTreeSet<_> = lost.iter().map(|lost| lost.root.as_str()).collect();
    let flags = acceptance_flags(roots.iter().copied());
    let (what, first) = match reason {
        Reason::AdmissionMutates => ("mutating admission would change", "Make the webhook or policy leave them alone"),
        _ => ("a rewrite would lose or change", "Move the values to fields that the storage version keeps"),
    };
    let message =
        format!("{what} {paths}. {first}, or accept that with {flags} (in a StorageMigration: spec.allowDataLoss)");
    Obstacle { reason, message, paths: roots.into_iter().take(MOST_PATHS).map(|root| text::clip(root, 300)).collect() }
}

/// The arguments of the kubectl command that sets an annotation of a CRD.
pub fn annotate(crd: &str, key: &str, value: &str) -> String {
    format!("annotate crd {} --overwrite {key}={}", shell_word(crd), shell_word(value))
}

pub fn no_served_version() -> Obstacle {
    Obstacle::new(
        Reason::NoServedVersion,
        "no version is served, so its objects cannot be listed. Set served: true on the storage version",
    )
}

pub const BEING_DELETED: &str = "the CRD is being deleted, and only its objects' finalizers hold it up. That cannot be \
                                 undone, and every object goes with it";

/// For a CRD that the API server has never served, or is deleting.
pub fn not_served(crd: &Crd) -> Option<Obstacle> {
    if crd.is_terminating {
        let save = format!("kubectl get {} --all-namespaces -o yaml", text::shell_word(&crd.name));
        return Some(Obstacle::new(Reason::CrdNotServed, format!("{BEING_DELETED}. Save those that are left: {save}")));
    }
    let said = text::clip(&text::printable(crd.refusal_to_serve()?), 300);
    let message = format!(
        "the CRD never became Established: {said}. Give it names that no other CRD of its group has, or delete one of the two"
    );
    Some(Obstacle::new(Reason::CrdNotServed, message))
}

pub fn unreadable_edit_cause() -> String {
    format!(
        "the annotation {EDIT_ANNOTATION} is not the JSON that prepare and rescue write, so it is not known what they left \
         unfinished"
    )
}

/// For a CRD on which our note of an unfinished edit is damaged.
pub fn unreadable_edit(crd: &Crd) -> Option<Obstacle> {
    if crd.edit != EditState::Unreadable {
        return None;
    }
    let message = format!(
        "{}. Compare spec.versions with your release: a storage version that was moved, or a version that was added, \
         is their work. Then remove the annotation, and migrate with --force. To see the CRD, run: kubectl get crd {} -o yaml",
        unreadable_edit_cause(),
        shell_word(&crd.name)
    );
    Some(Obstacle::new(Reason::UnfinishedEdit, message))
}

/// For a CRD in which objects may be stored at a version that only a `rescue` has brought back.
pub fn unfinished_rescue(crd: &Crd) -> Option<Obstacle> {
    let rescued = crd.rescued_versions();
    rescued.first()?;
    let message = format!(
        "a rescue has brought {} back, and has not finished. Objects may be stored there, whatever storedVersions says. Unless \
         it is still running, run: {PRODUCT} rescue {} --allow-crd-changes",
        text::list(&rescued, 10),
        shell_word(&crd.name)
    );
    Some(Obstacle::new(Reason::UnfinishedEdit, message))
}
