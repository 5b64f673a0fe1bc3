//! Turns findings into steps, and takes them. Also `rescue` and `restore`.

mod execute;
pub mod hand_back;
pub mod migrations;
pub mod plan;
mod prepare;
mod prompt;
mod rescue;
mod restore;
pub mod step;

pub use self::plan::RepairOptions;
pub use self::prepare::{Prepared, StopReason, prepare, undo_moves};
pub use self::prompt::Prompt;
pub use self::rescue::{Rescued, rescue};
pub use self::restore::saved_file::SavedInput;
pub use self::restore::{Restoration, RestoreFilter, Restored, ValueOutcome, restore};
