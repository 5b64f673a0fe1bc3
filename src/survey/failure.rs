//! Which failed requests leave a gap in the facts, and which end the survey.

use crate::api::Reason;
use crate::check::{CheckOptions, Gap};
use crate::model::{ApiError, ErrorKind, Obstacle};

/// A dry run takes the right to write, which nobody should have to grant for a check.
pub fn dry_run_gap(cause: impl Into<Obstacle>) -> Result<Gap, Obstacle> {
    let cause = cause.into();
    if cause.reason == Reason::Forbidden { Ok(Gap::MayNotDryRun) } else { gap(cause) }
}

/// A look that lacks a right or a service leaves a gap. One that has lost the cluster ends the command.
pub fn gap(cause: impl Into<Obstacle>) -> Result<Gap, Obstacle> {
    let cause = cause.into();
    if matches!(cause.reason, Reason::ServerUnavailable | Reason::Unauthorized) {
        Err(cause)
    } else {
        Ok(Gap::Failed(cause))
    }
}

/// Whether a refused list of Secrets or ConfigMaps is only skipped. To name a Helm release is to ask for that list.
pub fn may_lack_secrets(error: &ApiError, options: &CheckOptions) -> bool {
    error.kind == ErrorKind::Forbidden && options.helm_release.is_none()
}
