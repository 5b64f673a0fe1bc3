//! From a release to a repair. Data flows one way:
//!
//! ```text
//! release + cluster ──survey──▶ Facts ──judge──▶ Findings ──plan──▶ Steps ──execute──▶ cluster
//! ```

mod check;
pub mod edit;
mod execute;
pub mod facts;
pub mod finding;
pub mod installer;
mod judge;
pub mod membership;
mod options;
mod owner_references;
pub mod plan;
mod prepare;
mod release;
mod rescue;
pub mod step;
mod stored_manifest;
mod survey;
#[cfg(test)]
pub mod testing;

pub use check::{Checked, check, check_offline};
pub use execute::Prompt;
pub use options::{CheckOptions, Ignore, RepairOptions};
pub use prepare::{Prepared, Stop, prepare, undo_moves};
pub use release::{Origin, Release, Retirement};
pub use rescue::{Rescued, rescue};
pub use survey::{Overview, overview, render_context};
