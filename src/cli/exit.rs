//! How a command ends.

use std::process::ExitCode;

use crate::api::{Phase, Reason, Report};
use crate::cluster::ConnectError;
use crate::model::target::TargetError;
use crate::model::{ApiError, Obstacle};
use crate::release::InputError;
use crate::release::gitops::GitOpsError;

pub const HELP: &str = "Exit codes: 0 done, or no blocker found; 1 blocked, an unknown that could hide a blocker, timed out or \
                        interrupted; 2 bad usage or input, or no kubeconfig; 3 cluster unreachable, or access refused.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    #[default]
    Done = 0,
    Blocked = 1,
    Usage = 2,
    Access = 3,
}

impl Exit {
    pub fn of_reason(reason: Reason) -> Self {
        match reason {
            Reason::BadInput => Self::Usage,
            _ if reason.is_access() => Self::Access,
            _ => Self::Blocked,
        }
    }

    /// The worst of what migrations ended in.
    pub fn of_reports(reports: &[Report]) -> Self {
        let of = |report: &Report| match (report.phase, report.reason) {
            (Phase::Current, _) | (_, Some(Reason::DryRun)) => Self::Done,
            (_, reason) => reason.map_or(Self::Blocked, Self::of_reason),
        };
        reports.iter().map(of).max().unwrap_or(Self::Done)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// What ends a command before it has a result.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Blocked(#[from] Obstacle),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Blocked(error.into())
    }
}

impl From<GitOpsError> for Error {
    fn from(error: GitOpsError) -> Self {
        match error {
            GitOpsError::Input(error) => error.into(),
            GitOpsError::Cluster(error) => error.into(),
        }
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        match error {
            ConnectError::Config(error) => Self::Usage(error.to_string()),
            ConnectError::Api(error) => error.into(),
        }
    }
}

impl Error {
    pub fn exit(&self) -> Exit {
        match self {
            Self::Usage(_) | Self::Target(_) | Self::Input(_) => Exit::Usage,
            Self::Blocked(obstacle) => Exit::of_reason(obstacle.reason),
            Self::Io(_) => Exit::Blocked,
        }
    }
}
