//! What users and their programs see: the `StorageMigration` kind, reports and reasons.

mod migration;
mod reason;
mod report;

pub use self::migration::*;
pub use self::reason::Reason;
pub use self::report::*;

/// Our field manager, User-Agent and command name.
pub const PRODUCT: &str = "storage-migrator";

/// What an unfinished `prepare` or `rescue` has changed in a CRD.
pub const EDIT_ANNOTATION: &str = "storage-migrator.io/edit";

/// On every Secret that holds saved values.
pub const SAVED_VALUES_LABEL: &str = "storage-migrator.io/saved-values";

/// Set to `"true"` on a CRD, this keeps automatic migration away from it.
pub const SKIP_ANNOTATION: &str = "storage-migrator.io/skip";
