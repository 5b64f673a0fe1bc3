//! What became of a file.

use crate::model::{MOST_PATHS, path, text};

#[derive(Debug, Default)]
pub struct FileOutcome {
    pub file: String,
    /// Empty if the file stays as it is.
    pub changes: Vec<ConvertedObject>,
    /// Only in a dry run.
    pub diff: Option<String>,
    pub problems: Vec<Located<Problem>>,
    pub remarks: Vec<Located<Remark>>,
}

#[derive(Debug)]
pub struct ConvertedObject {
    pub line: Option<u64>,
    pub kind: String,
    pub name: String,
    pub from: String,
    pub to: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Located<T> {
    pub line: Option<u64>,
    /// A kind, and the object's name if it is known.
    pub subject: Option<String>,
    pub what: T,
}

/// A path, and the line where the file sets it.
pub type PathAt = (String, Option<u64>);

/// What a person must see to. No message holds an object's values.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("would lose {} at {to}. Move or remove that by hand, or accept the loss with {}", list(lost), flags(lost))]
    DataLoss { to: String, lost: Vec<PathAt> },
    #[error("does not fit {to}: {violation}. Convert it by hand")]
    Invalid { to: String, violation: String },
    #[error("cannot move to {0}, which its CRD does not serve. Choose a served version with --to")]
    VersionNotServed(String),
    #[error("needs its conversion webhook ({webhook}), which failed: {cause}")]
    WebhookFailed { webhook: String, cause: String },
    #[error("needs its conversion webhook ({webhook}), which only the API server can reach: {cause}")]
    NoAccess { webhook: String, cause: String },
    #[error("needs its conversion webhook ({0}), which only a cluster can reach. Run this again without --crds")]
    NeedsCluster(String),
    #[error("cannot be edited safely, as when an anchor or a merge key shares what must change. Convert it by hand")]
    NotEditable,
    #[error(
        "has a comment that marks {0} for a tool such as Flux, and cannot follow that value. Take the comment out, and put it back after converting"
    )]
    StrandedMarker(String),
    #[error("is in a Helm template, which cannot be converted. Move it to {to} by hand")]
    Template { to: String },
    #[error(
        "is selected at {from} by a patch's target, which will not match it at {to}. Change or remove that version"
    )]
    PatchTarget { from: String, to: String },
    #[error(
        "is selected at {from} by a kustomize field spec, which will not match it at {to}. Change or remove that version"
    )]
    FieldSpec { from: String, to: String },
    #[error("is named by an inline patch, which cannot be converted. Move it to {to} by hand")]
    InlinePatch { to: String },
    #[error("must move together with {0}, since kustomize patches one with the other. Name that file too")]
    TiedToUnnamed(String),
    #[error("must move together with {0}, since kustomize patches one with the other. See to that file's error first")]
    TiedToRefused(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("it cannot be replaced: {0}")]
    Unwritable(String),
}

impl Problem {
    pub fn code(&self) -> &'static str {
        match self {
            Self::DataLoss { .. } => "DataLoss",
            Self::Invalid { .. } => "Invalid",
            Self::VersionNotServed(_) => "VersionNotServed",
            Self::WebhookFailed { .. } => "WebhookFailed",
            Self::NoAccess { .. } => "NoAccess",
            Self::NeedsCluster(_) => "NeedsCluster",
            Self::NotEditable | Self::StrandedMarker(_) => "NotEditable",
            Self::Template { .. } => "Template",
            Self::PatchTarget { .. } | Self::FieldSpec { .. } => "PatchTarget",
            Self::InlinePatch { .. } => "InlinePatch",
            Self::TiedToUnnamed(_) | Self::TiedToRefused(_) => "PatchFile",
            Self::Unreadable(_) => "Unreadable",
            Self::Unwritable(_) => "Unwritable",
        }
    }
}

/// Worth knowing, but no failure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Remark {
    #[error("is left as it is: no CRD for it is known")]
    NoCrd { kind: String },
    #[error("is left as it is: its CRD has no version {0}")]
    NoSuchVersion(String),
    #[error("loses {}, which {to} has no place for", text::list(paths, MOST_PATHS))]
    Dropped { to: String, paths: Vec<String> },
    #[error("leaves out {}, whose default is another at {to}", text::list(paths, MOST_PATHS))]
    DefaultChanges { to: String, paths: Vec<String> },
    #[error("is referred to at {from} here. Change that to {to} before {from} is dropped")]
    Reference { from: String, to: String },
    #[error("is written out at another version inside this string, which is left as it is. Move it to {to} by hand")]
    InString { to: String },
    #[error("did not fit its old version either, and at {to} also breaks {rules}")]
    MayNotFit { to: String, rules: String },
    #[error("breaks {rules} at {to}, unless a patch sets that. See that each overlay does")]
    LeftToPatch { to: String, rules: String },
}

fn list(lost: &[PathAt]) -> String {
    let one = |(path, line): &PathAt| line.map_or_else(|| path.clone(), |line| format!("{path} (line {line})"));
    text::list(lost.iter().map(one), MOST_PATHS)
}

fn flags(lost: &[PathAt]) -> String {
    path::acceptance_flags(lost.iter().map(|(path, _)| path.as_str()))
}
