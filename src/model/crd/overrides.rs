//! What a CRD's annotations permit.

use crate::api::{ALLOW_DATA_LOSS_ANNOTATION, ALLOW_DELETION_ANNOTATION, GUARD_ANNOTATION};
use crate::model::path::AcceptedLoss;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub accepted: AcceptedLoss,
    pub allows_deletion: bool,
    /// The guard warns where it would refuse.
    pub only_warns: bool,
}

impl Overrides {
    pub fn from_annotations(annotation: impl Fn(&str) -> Option<String>) -> Self {
        let is = |key, word| annotation(key).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
        Self {
            accepted: AcceptedLoss::from_annotation(&annotation(ALLOW_DATA_LOSS_ANNOTATION).unwrap_or_default()),
            allows_deletion: is(ALLOW_DELETION_ANNOTATION, "true"),
            only_warns: is(GUARD_ANNOTATION, "warn"),
        }
    }
}
