//! Tells a value that a conversion moved from one that it lost.
//!
//! Finding an equal value somewhere is not enough, as a dropped `3` would hide behind any other `3`. So each value that
//! left its path needs one of its own that arrived at another.

use std::collections::HashMap;

use serde_json::Value;

use super::respell;
use crate::model::schema::{ObjectView, Schema};

/// Something that is no longer at its path.
#[derive(Clone, Copy)]
pub enum Vanished<'a> {
    Value(&'a Value),
    /// A map's key whose value is empty or zero.
    Key(&'a str),
}

pub struct Moves<'a> {
    departed: Unmatched<'a>,
    arrived: Unmatched<'a>,
}

impl<'a> Moves<'a> {
    pub fn between(before: ObjectView<'a>, after: ObjectView<'a>) -> Self {
        Self { departed: Unmatched::of(before, after.value), arrived: Unmatched::of(after, before.value) }
    }

    pub fn has_unexplained_arrival(&self) -> bool {
        self.arrived.values.iter().any(|(value, arrived)| {
            let departed = self.departed.count(value);
            arrived.chosen > departed.chosen + departed.defaults
        })
    }

    pub fn explain(&self, vanished: Vanished) -> bool {
        match vanished {
            Vanished::Value(value) => {
                let (departed, arrived) = (self.departed.count(value), self.arrived.count(value));
                // A default that arrived may have come from the schema, so it explains only a default that left.
                arrived.chosen >= departed.chosen.max(1)
                    && arrived.chosen + arrived.defaults >= departed.chosen + departed.defaults
            }
            Vanished::Key(key) => {
                let keys = |side: &Unmatched| side.keys.get(key).copied().unwrap_or(0);
                // A map may have become a list of names.
                keys(&self.arrived) + self.arrived.count(&Value::from(key)).chosen >= keys(&self.departed).max(1)
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Count {
    chosen: usize,
    defaults: usize,
}

/// What one view has, outside `metadata` and `status`, that another lacks at the same path.
#[derive(Default)]
struct Unmatched<'a> {
    values: HashMap<Value, Count>,
    keys: HashMap<&'a str, usize>,
}

impl<'a> Unmatched<'a> {
    fn of(view: ObjectView<'a>, other: &Value) -> Self {
        let mut unmatched = Self::default();
        for (key, value) in view.value.as_object().into_iter().flatten() {
            if !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status")
                && let Some(schema) = view.schema.field(key)
            {
                unmatched.visit(value, other.get(key), schema, false);
            }
        }
        unmatched
    }

    fn visit(&mut self, value: &'a Value, other: Option<&Value>, schema: &Schema, is_in_default: bool) {
        let is_default = is_in_default || schema.default.as_ref() == Some(value);
        match value {
            _ if other == Some(value) => {}
            // A map or a list that is only emptied has neither left nor arrived.
            Value::Object(fields) if !fields.is_empty() || other.is_some_and(Value::is_object) => {
                for (key, field) in fields {
                    let Some(schema) = schema.field(key) else { continue };
                    let other = other.and_then(|other| other.get(key));
                    if other.is_none() {
                        *self.keys.entry(key).or_default() += 1;
                    }
                    self.visit(field, other, schema, is_default);
                }
            }
            Value::Array(items) if !items.is_empty() || other.is_some_and(Value::is_array) => {
                for (index, item) in items.iter().enumerate() {
                    self.visit(item, other.and_then(|other| other.get(index)), schema.item(), is_default);
                }
            }
            _ => {
                let count = self.values.entry(respell::canonical(value)).or_default();
                *(if is_default { &mut count.defaults } else { &mut count.chosen }) += 1;
            }
        }
    }

    fn count(&self, value: &Value) -> Count {
        self.values.get(&respell::canonical(value)).copied().unwrap_or_default()
    }
}
