//! Repairs that write objects outside a migration.

mod put_back;
mod restore;
mod saved_file;

pub use restore::{Restoration, RestoreFilter, Restored, ValueOutcome, restore};
pub use saved_file::SavedInput;
