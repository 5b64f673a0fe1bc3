use crate::upgrade::facts::{CrdFacts, Facts};
use crate::upgrade::finding::{Cause, Finding};

pub fn judge(crd: &CrdFacts, _: &Facts) -> Vec<Finding> {
    Vec::from_iter(crd.now.has_unreadable_edit.then(|| Finding::new(crd.name(), Cause::UnreadableEdit)))
}
