//! What we read of a cluster: CRDs, discovery, admission rules and Helm's records.

pub mod admission;
pub mod catalog;
pub mod changes;
pub mod crds;
pub mod discovery;
pub mod helm;
mod just_listed;
pub mod kinds;
mod recent;
pub mod servers;
