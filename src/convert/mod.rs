//! Moves manifests to another version of their CRD, and changes nothing else in their files.

mod crds;
mod edit;
mod exact;
mod file;
mod leaf;
mod object;
mod outcome;
mod references;
mod trim;
mod webhook;
mod witness;

pub use crds::{Crds, KnownCrd, Selection};
pub use edit::ObjectText;
pub use exact::{ExactConversion, Mismatch, Validity, WebhookVerdict};
pub use file::{Converter, files};
pub use outcome::{Change, Located, Outcome, Problem, Remark};
pub use webhook::Webhooks;
pub use witness::Witnesses;
