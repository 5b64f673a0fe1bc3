//! Why input was refused.

use super::document::Place;
use super::limits::MOST_INPUT_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0}: {1}")]
    At(Place, String),
    #[error(
        "{0}: this is a Helm template that has not been rendered. Give the chart with --chart, or give the output of `helm template --include-crds`"
    )]
    Template(Place),
    #[error("{0}: with this, the input is larger than the limit of {limit} MiB. Give only the files with CRDs and their objects", limit = MOST_INPUT_BYTES >> 20)]
    TooLarge(Place),
    #[error(
        "there is no CustomResourceDefinition in {0}. Give a chart with --chart, or give the output of `helm template --include-crds`"
    )]
    NoCrd(String),
    #[error("--from-ref {reference}: {cause}")]
    Git { reference: String, cause: String },
}

impl InputError {
    pub(super) fn of_file(file: &str, cause: impl Into<String>) -> Self {
        Self::At(Place::of_file(file), cause.into())
    }

    pub(super) fn unreadable(file: &str, error: std::io::Error) -> Self {
        Self::of_file(file, format!("it cannot be read: {error}"))
    }
}
