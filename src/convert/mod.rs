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

pub use self::crds::{KnownCrd, KnownCrds, Selection};
pub use self::edit::ObjectText;
pub use self::exact::{ExactConversion, Mismatch, Validity, WebhookVerdict};
pub use self::file::{Converter, files};
pub use self::outcome::{ConvertedObject, FileOutcome, Located, Problem, Remark};
pub use self::webhook::Webhooks;
pub use self::witness::Witnesses;
