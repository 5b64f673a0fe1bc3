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

/// On a CRD: the paths whose loss the guard and migrations accept, with commas between.
pub const ALLOW_DATA_LOSS_ANNOTATION: &str = "storage-migrator.io/allow-data-loss";

/// Set to `"true"` on a CRD, this lets it be deleted with its objects.
pub const ALLOW_DELETION_ANNOTATION: &str = "storage-migrator.io/allow-deletion";

/// Set to `warn` on a CRD, this turns the guard's refusals into warnings.
pub const GUARD_ANNOTATION: &str = "storage-migrator.io/guard";

/// How each refusal by the guard begins.
pub const GUARD_REFUSAL: &str = "storage-migrator refuses";
