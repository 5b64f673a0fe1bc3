//! Reads a release, checks it against the cluster, and repairs what would break it.

mod checks;
mod edit;
mod editor;
mod finding;
mod helm;
mod installer;
mod prepare;
mod release;
mod rescue;
mod steps;

pub use checks::{Checker, Question};
pub use finding::{Finding, Severity};
pub use installer::Method;
pub use prepare::{Prepared, prepare};
pub use release::Release;
pub use rescue::rescue;
pub use steps::Terms;

use crate::api::Report;
use crate::migrate::Options;
use crate::model::remedy::Blocker;
use crate::model::target::Target;

/// Whoever runs a repair: shows its migrations, and answers for the user.
pub trait Operator {
    /// Runs the migrations together, and judges each against its versions to retire.
    async fn migrate(&self, migrations: Vec<(Target, Options)>) -> Vec<Report>;

    /// Shows what is about to happen and asks, if there is anyone to ask.
    async fn confirm(&self, lines: &[String]) -> Result<(), Blocker>;

    /// Shows what these migrations would lose of what is accepted, and asks likewise.
    async fn confirm_loss(&self, migrations: &[(Target, Options)]) -> Result<(), Blocker>;

    /// Tells of a step as it is taken.
    fn announce(&self, step: &str);
}
