//! How a repair shows progress to the user and asks for confirmation.

use super::step::Step;
use crate::api::{Report, SavedValues};
use crate::check::Finding;
use crate::migrate::Reporter;
use crate::model::Obstacle;

pub trait Prompt {
    /// Whether anyone is there to answer.
    fn can_ask(&self) -> bool;

    /// Shows the accepted losses and the steps, and asks whether to go on.
    async fn confirm(&self, losses: &[&Finding], steps: &[Step]) -> Result<(), Obstacle>;

    /// Shows what these dry runs found of the accepted loss, and asks likewise.
    async fn confirm_loss(&self, dry_runs: &[Report]) -> Result<(), Obstacle>;

    /// Shows the progress of migrations, until this future is dropped.
    async fn show_progress(&self, reporters: &[Reporter]) -> std::convert::Infallible;

    /// Reports a step as it is taken.
    fn announce(&self, step: &Step);

    /// Tells where values of this CRD have been saved, ahead of any migration.
    fn announce_saved(&self, crd: &str, saved: &SavedValues);
}
