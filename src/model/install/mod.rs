//! The tools that install a CRD: kubectl, Helm, Flux and Argo CD.

pub mod helm;
pub mod installer;
pub mod last_applied;
pub mod marks;
