//! Pure decisions. Nothing here does I/O or reads a clock.

pub mod crd;
pub mod duration;
pub mod group;
pub mod install;
pub mod loss;
pub mod migration;
pub mod object;
pub mod path;
pub mod remedy;
pub mod saved;
pub mod schema;
pub mod server;
pub mod target;
pub mod text;
pub mod validate;

// The types that most layers use. Functions are called through their module.
pub use self::crd::edit::{Edit, EditRecord, EditState, StorageMove};
pub use self::crd::history::History;
pub use self::crd::provenance::Provenance;
pub use self::crd::{CRD_API_VERSION, Crd, Definition};
pub use self::install::helm::{HelmReleaseId, StoredRelease};
pub use self::install::installer::{Installer, Method};
pub use self::install::marks::{InstallerMarks, ReleaseOwner};
pub use self::migration::mixed::{MixedOwnerCheck, MixedOwners};
pub use self::migration::retire::StaleObjects;
pub use self::migration::route::Route;
pub use self::object::owners::{FieldManager, Operation};
pub use self::object::references::Repoint;
pub use self::object::{Identity, Object};
pub use self::path::{AcceptedLoss, MOST_PATHS};
pub use self::remedy::Obstacle;
pub use self::schema::{ObjectView, Schema};
pub use self::server::reply::{ApiError, ErrorKind};
pub use self::target::{BuiltIn, Target};

#[cfg(test)]
mod properties;
