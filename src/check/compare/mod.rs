//! Derives facts from the CRDs, objects and replies that a survey has read.

pub mod change;
mod incoming;
pub mod live_crds;
pub mod manifests;
pub mod membership;
mod narrowing;
pub mod objects;
pub mod pruning_off;
pub mod refusals;
pub mod rights;
pub mod unchanged;

pub use self::change::CrdChange;
pub use self::incoming::IncomingChange;
pub use self::live_crds::{LiveCrd, LiveCrds};
pub use self::membership::InstalledSet;
pub use self::objects::{ObjectChecks, VersionChecks};
