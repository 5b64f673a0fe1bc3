//! Derives facts from the CRDs, objects and replies that a survey has read.

pub mod change;
pub mod live_crds;
pub mod manifests;
pub mod membership;
mod narrowing;
pub mod objects;
pub mod refusals;
pub mod unchanged;
