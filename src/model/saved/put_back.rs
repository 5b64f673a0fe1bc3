//! Whether a saved value can go back into an object as it is now.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::location::{self, PathStep, ValuePath};
use super::{SavedObject, SavedValue, ValueState};
use crate::api::PRODUCT;
use crate::model::loss::is_zero;
use crate::model::loss::respell::is_same_value;
use crate::model::object::Object;
use crate::model::schema::Schema;

/// One value that is put back, or left out, by itself. A saved struct is as many of these as it has fields.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedLeaf {
    pub at: ValuePath,
    pub value: Value,
    pub is_default: bool,
    /// It was last seen in the object, so if it is gone now, someone may have removed it on purpose.
    pub was_kept: bool,
    replaced_by: Option<String>,
    /// How many steps of the value's path still existed after the rewrite.
    parent_depth: usize,
    /// The object's generation when the value was saved.
    generation: Option<i64>,
}

/// What an object has in a saved value's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Present,
    /// Nothing, or only what the rewrite or a default has put there.
    Missing,
    /// A value that someone set later.
    Edited,
    /// The struct or the item that held it is gone, or can no longer be told from the others.
    ParentGone,
}

impl SavedValue {
    pub fn is_trivial(&self) -> bool {
        self.is_default || is_empty(&self.value)
    }

    pub fn leaves(&self, generation: Option<i64>) -> Vec<SavedLeaf> {
        let whole = SavedLeaf {
            at: self.path.clone(),
            value: self.value.clone(),
            is_default: self.is_default,
            was_kept: self.state == ValueState::Kept,
            replaced_by: self.replaced_by.clone(),
            parent_depth: self.path.0.len().saturating_sub(1),
            generation,
        };
        let (mut leaves, mut open) = (Vec::new(), vec![whole]);
        while let Some(mut leaf) = open.pop() {
            match leaf.value.take() {
                Value::Object(fields) if !fields.is_empty() && leaf.replaced_by.is_none() => {
                    let field =
                        |(key, value): (String, Value)| SavedLeaf { at: leaf.at.field(&key), value, ..leaf.clone() };
                    open.extend(fields.into_iter().rev().map(field));
                }
                value => leaves.push(SavedLeaf { value, ..leaf }),
            }
        }
        leaves
    }
}

impl SavedLeaf {
    /// This leaf without its replacement, for when the rewrite is not known to have written that replacement.
    pub(super) fn into_removed(self) -> Self {
        Self { replaced_by: None, ..self }
    }

    pub fn is_in(&self, object: &Value) -> bool {
        match (&self.value, self.at.get(object, usize::MAX)) {
            (_, None) => false,
            (Value::Object(saved), Some(Value::Object(_))) if saved.is_empty() => true,
            (saved, Some(found)) => saved == found || is_same_value(saved, found, false),
        }
    }

    /// Whether an edit that replaced it has cost nothing: it was a default, or empty.
    pub fn is_trivial(&self) -> bool {
        self.is_default || is_empty(&self.value)
    }

    /// `schema` is that of the version through which `object` was read.
    pub fn presence(&self, object: &Object, schema: &Schema) -> Presence {
        if self.is_in(&object.value) {
            return Presence::Present;
        }
        if self.at.get(&object.value, self.parent_depth).is_none() {
            return Presence::ParentGone;
        }
        match (self.at.get(&object.value, usize::MAX), &self.replaced_by) {
            (None, None) => Presence::Missing,
            (Some(found), Some(digest)) if location::digest(found) == *digest => Presence::Missing,
            // An operator's Go types write this for a value that they did not find.
            (Some(found), _) if self.at.starts_with("status") && is_empty(found) => Presence::Missing,
            (Some(found), _) if self.is_filled_in(found, object, schema) => Presence::Missing,
            _ => Presence::Edited,
        }
    }

    /// Whether `found` is only the schema's default. Someone may have chosen the same value, and then owns it.
    fn is_filled_in(&self, found: &Value, object: &Object, schema: &Schema) -> bool {
        let is_default = self.at.schema(schema).is_some_and(|schema| schema.default.as_ref() == Some(found));
        let is_unedited =
            !self.at.starts_with("status") && self.generation.is_some_and(|then| object.generation == Some(then));
        let mut others = object.owners.iter().filter(|owner| owner.manager != PRODUCT);
        is_default && (is_unedited || !others.any(|owner| may_own(&owner.fields, &self.at.0)))
    }
}

fn is_empty(value: &Value) -> bool {
    is_zero(value) && !value.is_boolean() && !value.is_number()
}

fn may_own(fields: &Map<String, Value>, steps: &[PathStep]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return true };
    let is_step = |key: &str| match step {
        PathStep::Field(name) => key.strip_prefix("f:") == Some(name),
        PathStep::Item(_) => key.starts_with("k:"),
    };
    let mut below = fields.iter().filter(|(key, _)| is_step(key)).filter_map(|(_, below)| below.as_object());
    // A node with nothing below it is owned whole.
    below.any(|below| below.is_empty() || may_own(below, rest))
}

/// What has become of a value that was at risk, and that the latest comparison no longer lists. The storage version now
/// shows `equal_values` that are equal to it.
pub fn new_state(
    saved: &SavedValue,
    generation: Option<i64>,
    object: &Object,
    schema: &Schema,
    equal_values: usize,
) -> ValueState {
    let is_gone = |leaf: &SavedLeaf| matches!(leaf.presence(object, schema), Presence::Missing | Presence::ParentGone);
    let has_moved = equal_values > saved.equal_values;
    if !has_moved && saved.leaves(generation).iter().any(is_gone) { ValueState::Lost } else { ValueState::Kept }
}

/// The record that these are in the object again. Each goes under the path that it was saved at, to supersede that record.
pub fn kept<'a>(leaves: impl IntoIterator<Item = &'a SavedLeaf>) -> Vec<SavedValue> {
    let mut values: BTreeMap<ValuePath, SavedValue> = BTreeMap::new();
    for leaf in leaves {
        let Some((saved_at, below)) = leaf.at.0.split_at_checked(leaf.parent_depth + 1) else { continue };
        let saved = values.entry(ValuePath(saved_at.to_vec())).or_insert_with_key(|path| SavedValue {
            path: path.clone(),
            value: Value::Null,
            replaced_by: leaf.replaced_by.clone(),
            is_default: leaf.is_default,
            equal_values: 0,
            state: ValueState::Kept,
        });
        ValuePath(below.to_vec()).set(&mut saved.value, leaf.value.clone());
    }
    values.into_values().collect()
}

/// The values of the records of one object at one version: for each path, the latest.
pub fn latest<'a>(records: impl IntoIterator<Item = &'a SavedObject>) -> Vec<SavedLeaf> {
    let mut records = Vec::from_iter(records);
    records.sort_by_key(|record| record.time);
    let mut chosen: BTreeMap<ValuePath, SavedLeaf> = BTreeMap::new();
    for record in records {
        for leaf in record.values.iter().flat_map(|saved| saved.leaves(record.generation)) {
            // Once a value is gone, a default or an empty value may take its place, and be saved in turn.
            let is_missed = |earlier: &SavedLeaf| !earlier.is_trivial() && !earlier.was_kept;
            if !(leaf.is_trivial() && chosen.get(&leaf.at).is_some_and(is_missed)) {
                chosen.insert(leaf.at.clone(), leaf);
            }
        }
    }
    chosen.into_values().collect()
}
