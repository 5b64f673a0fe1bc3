//! A whole object from a backup that does not list its saved values. What the live object lacks may have been lost in a
//! rewrite, or removed on purpose since, so a value is put back only on evidence.

use serde_json::Value;

use super::SavedValue;
use super::put_back::SavedLeaf;
use crate::model::crd::Definition;
use crate::model::object::Object;
use crate::model::path::{self, AcceptedLoss};
use crate::model::schema::{ObjectView, Schema};

pub struct WholeCopy {
    /// It has no uid.
    pub object: Object,
    /// The paths that the comment above it names as lost.
    pub named: AcceptedLoss,
    /// Whether the comment names all that was lost outside `status`.
    pub names_all: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyVerdict {
    Lost,
    /// The value was lost, and someone has since edited that field or its list.
    Edited,
    /// There is no evidence of whether the value was lost or removed on purpose.
    Unclear,
}

impl WholeCopy {
    /// The group and the version.
    pub fn api_version(&self) -> (&str, &str) {
        let api_version = self.object.value["apiVersion"].as_str().unwrap_or_default();
        api_version.rsplit_once('/').unwrap_or(("", api_version))
    }

    /// An object that was deleted and made anew has the same name, but another date.
    pub fn is_of(&self, live: &Object) -> bool {
        fn created(object: &Object) -> &Value {
            &object.value["metadata"]["creationTimestamp"]
        }
        created(&self.object).is_null() || created(&self.object) == created(live)
    }

    /// The values that `live` lacks, less those that a rewrite cannot have removed. The user has asked for `wanted` by path.
    pub fn differences(
        &self,
        live: &Object,
        definition: Option<&Definition>,
        wanted: &AcceptedLoss,
    ) -> Vec<(SavedLeaf, CopyVerdict)> {
        let schema = definition.map_or(Schema::any(), |definition| definition.schema(self.api_version().1));
        let removed = super::removed(ObjectView { value: &self.object.value, schema }, &live.value);
        let is_unedited = self.object.generation.is_some_and(|then| live.generation == Some(then));
        let mut found = Vec::new();
        for saved in &removed {
            for leaf in saved.leaves(self.object.generation) {
                let at = leaf.at.path();
                let is_tracked = !leaf.at.starts_with("status") && !leaf.at.starts_with("metadata");
                let is_named = self.named.covers(&at) || self.named.paths().any(|lost| path::is_within(lost, &at));
                let is_lost = is_named || wanted.covers(&at) || definition.is_some_and(|crd| is_pruned(&leaf, crd));
                let is_changed = saved.replaced_by.is_some() && !is_default(&leaf, live, schema);
                let evidence = match (is_lost, is_changed || shares_list_with_change(saved, &removed)) {
                    _ if is_tracked && is_unedited && (is_lost || !is_changed) => CopyVerdict::Lost,
                    (true, true) => CopyVerdict::Edited,
                    (true, false) => CopyVerdict::Lost,
                    (false, false) if leaf.at.starts_with("status") || (is_tracked && !self.names_all) => {
                        CopyVerdict::Unclear
                    }
                    (false, _) => continue,
                };
                found.push((if is_changed || is_unedited { leaf } else { leaf.into_removed() }, evidence));
            }
        }
        found
    }
}

/// With no webhook, a write through a version that has no place for a value removes it.
fn is_pruned(leaf: &SavedLeaf, definition: &Definition) -> bool {
    let mut versions = definition.crd.versions.iter();
    definition.crd.webhook.is_none()
        && versions.any(|version| leaf.at.schema(definition.schema(&version.name)).is_none())
}

fn is_default(leaf: &SavedLeaf, live: &Object, schema: &Schema) -> bool {
    let default = leaf.at.schema(schema).and_then(|schema| schema.default.as_ref());
    default.is_some() && default == leaf.at.get(&live.value, usize::MAX)
}

/// Items may have been paired by their index, which is wrong if the list was reordered.
fn shares_list_with_change(saved: &SavedValue, all: &[SavedValue]) -> bool {
    let Some(list) = saved.path.outermost_list() else { return false };
    all.iter().any(|other| other.replaced_by.is_some() && other.path.0.starts_with(list))
}
