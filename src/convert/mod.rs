//! Moves manifests to another version of their CRD, and changes nothing else in their files.

mod crds;
mod edit;
mod file;
mod object;
mod outcome;
mod references;
mod trim;
mod webhook;

pub use crds::{Crds, Selection};
pub use file::{Converter, files};
pub use outcome::{Change, Located, Outcome, Problem, Remark};
pub use webhook::Webhooks;
