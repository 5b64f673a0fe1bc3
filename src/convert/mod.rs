//! Moves manifests to another version of their CRD, and changes nothing else in their files.

mod comments;
mod crds;
mod diff;
mod disk;
mod edit;
mod editor;
mod exact;
mod file;
mod kustomize;
mod leaf;
mod markers;
mod object;
mod outcome;
mod references;
mod rules;
mod splice;
mod trim;
mod webhook;
mod witness;

pub use self::crds::{KnownCrd, KnownCrds, Selection};
pub use self::disk::remove_leftovers;
pub use self::edit::ObjectText;
pub use self::exact::{ExactConversion, Mismatch, Validity, WebhookVerdict};
pub use self::file::{Converter, Mode, files};
pub use self::kustomize::Kustomizations;
pub use self::outcome::{ConvertedObject, FileOutcome, Located, Problem, Remark};
pub use self::references::TargetVersions;
pub use self::splice::{move_list, splice};
pub use self::webhook::Webhooks;
pub use self::witness::Witnesses;
