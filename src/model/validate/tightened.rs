//! What a new schema asks of an object that the old one did not, judged without any object.

use std::collections::BTreeSet;

use serde_json::Value;

use super::cel::CelRule;
use super::constraint::{self, LONGEST_RULE, LOWER_BOUNDS, UPPER_BOUNDS};
use super::types::{list_rule, type_rule};
use super::{BrokenRule, Ratcheting};
use crate::model::schema::{ListType, Schema, Type};
use crate::model::{path, text};

/// The rules that an object which was valid may now break, and the defaults that changed. Removed fields are not
/// among them.
pub fn tightened(old: Option<&Schema>, new: Option<&Schema>) -> Vec<BrokenRule> {
    let (mut found, no_rules) = (BTreeSet::new(), Schema { is_resource: true, ..Schema::default() });
    compare(old.unwrap_or(&no_rules), new.unwrap_or(&no_rules), &mut found);
    Vec::from_iter(found)
}

fn compare(old: &Schema, new: &Schema, found: &mut BTreeSet<BrokenRule>) {
    let ratcheting = if new.path.is_empty() { Ratcheting::Never } else { Ratcheting::Applies };
    let here = |rule: &str, ratcheting| BrokenRule::new(&new.path, rule, ratcheting);
    if !keeps_type(old, new) && !new.path.is_empty() {
        found.insert(here(&type_rule(new), ratcheting));
        if old.kind.is_some() || old.int_or_string {
            return;
        }
    }
    for (name, argument) in constraint::keywords(new).filter(|(name, argument)| !is_implied(old, new, name, argument)) {
        found.insert(here(&constraint::describe(new, name, argument), ratcheting));
    }
    let old_rules = CelRule::all_of(old);
    for rule in CelRule::all_of(new).iter().filter(|rule| !old_rules.iter().any(|former| former.is_same(rule))) {
        found.insert(here(&rule.shown(), if rule.is_transition() { Ratcheting::Never } else { ratcheting }));
    }
    let is_filled_in = |node: &Schema, key: &str| node.declared(key).is_some_and(|field| field.default.is_some());
    for key in new.required.iter().filter(|key| !old.required.contains(key) && !is_filled_in(new, key)) {
        found.insert(BrokenRule::new(&path::field(&new.path, key), "required", ratcheting));
    }
    if old.nullable && !new.nullable {
        found.insert(here("not nullable", ratcheting));
    }
    if new.is_resource && !old.is_resource {
        found.insert(here("embedded resource", Ratcheting::Never));
    }
    if !stays_unique(old, new) {
        found.extend(list_rule(new).map(|rule| here(&rule, Ratcheting::Always)));
    }
    found.extend(changed_default(old, new).map(|rule| here(&rule, Ratcheting::Always)));
    compare_children(old, new, found);
}

fn compare_children(old: &Schema, new: &Schema, found: &mut BTreeSet<BrokenRule>) {
    // Where the old schema kept unknown fields, an object may hold anything under a name that is now declared.
    let anything = Schema { preserves_unknown: true, ..Schema::default() };
    let undeclared = old.preserves_unknown.then_some(&anything);
    for (key, field) in &new.properties {
        let is_built_in = new.is_built_in(key);
        match old.declared(key) {
            Some(former) if !is_built_in => compare(former, field, found),
            None if !is_built_in => undeclared.into_iter().for_each(|former| compare(former, field, found)),
            former => compare_built_in(former, field, found),
        }
    }
    if let Some(values) = &new.additional_properties {
        let formers = old.properties.values().chain(old.additional_properties.as_deref()).chain(undeclared);
        formers.for_each(|former| compare(former, values, found));
    }
    if let Some((former, items)) = old.items.as_deref().or(undeclared).zip(new.items.as_deref()) {
        compare(former, items, found);
    }
}

/// Every object has `kind` and `metadata.name`, with their types, whether or not the schema declares them.
fn compare_built_in(old: Option<&Schema>, new: &Schema, found: &mut BTreeSet<BrokenRule>) {
    let only_typed = Schema { kind: new.kind, int_or_string: new.int_or_string, ..Schema::default() };
    let old = old.unwrap_or(&only_typed);
    compare(old, new, found);
    for (_, field) in new.properties.iter().filter(|(key, _)| old.declared(key).is_none()) {
        compare_built_in(None, field, found);
    }
}

fn keeps_type(old: &Schema, new: &Schema) -> bool {
    match (old.kind, new.kind) {
        (kind, _) if new.int_or_string => old.int_or_string || matches!(kind, Some(Type::Integer | Type::String)),
        (_, None) => true,
        (old_kind, new_kind) => {
            !old.int_or_string
                && (old_kind == new_kind || (old_kind, new_kind) == (Some(Type::Integer), Some(Type::Number)))
        }
    }
}

/// Whether every value that `old` admits meets this keyword of `new`.
fn is_implied(old: &Schema, new: &Schema, name: &str, argument: &Value) -> bool {
    let Some(former) = old.keywords.get(name) else {
        return name != "minimum" && LOWER_BOUNDS.contains(&name) && argument.as_f64() == Some(0.0);
    };
    let turns_exclusive = constraint::exclusive_flag(new, name) > constraint::exclusive_flag(old, name);
    match (name, former.as_f64().zip(argument.as_f64())) {
        (_, Some((was, is))) if was == is => !turns_exclusive,
        (_, Some((was, is))) if LOWER_BOUNDS.contains(&name) => is < was,
        (_, Some((was, is))) if UPPER_BOUNDS.contains(&name) => is > was,
        ("multipleOf", Some((was, is))) => was % is == 0.0,
        ("enum" | "anyOf", _) => is_subset(former, argument),
        ("allOf", _) => is_subset(argument, former),
        _ => former == argument,
    }
}

fn is_subset(some: &Value, all: &Value) -> bool {
    let Some((some, all)) = some.as_array().zip(all.as_array()) else { return false };
    some.iter().all(|one| all.iter().any(|other| constraint::is_same(one, other)))
}

fn stays_unique(old: &Schema, new: &Schema) -> bool {
    match (old.list_type, new.list_type) {
        (ListType::Map, ListType::Map) => old.list_keys.iter().all(|key| new.list_keys.contains(key)),
        (_, ListType::Atomic) | (ListType::Set | ListType::Map, ListType::Set) => true,
        _ => false,
    }
}

fn changed_default(old: &Schema, new: &Schema) -> Option<String> {
    let rule = match (&old.default, &new.default) {
        (None, None) => return None,
        (Some(was), Some(is)) if constraint::is_same(was, is) => return None,
        (Some(was), Some(is)) => format!("default: {is}, was {was}"),
        (Some(was), None) => format!("no default, was {was}"),
        (None, Some(is)) => format!("default: {is}, was none"),
    };
    Some(text::clip(&rule, LONGEST_RULE))
}
