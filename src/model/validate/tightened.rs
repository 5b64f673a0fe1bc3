//! What a new schema asks of an object that the old one did not, judged without any object.

use std::collections::BTreeSet;

use serde_json::Value;

use super::constraint::{self, LONGEST_RULE, LOWER_BOUNDS, UPPER_BOUNDS};
use super::node::{Kind, List, Node};
use super::{BrokenRule, Ratcheting};
use crate::model::{path, text};

/// The rules that an object which was valid may now break, and the defaults that changed. Removed fields are not
/// among them.
pub fn tightened(old_schema: &Value, new_schema: &Value) -> Vec<BrokenRule> {
    let mut found = BTreeSet::new();
    compare(&Node::root(old_schema), &Node::root(new_schema), &mut found);
    Vec::from_iter(found)
}

fn compare(old: &Node, new: &Node, found: &mut BTreeSet<BrokenRule>) {
    let ratcheting = if new.path.is_empty() { Ratcheting::Never } else { Ratcheting::Applies };
    let here = |rule: &str, ratcheting| BrokenRule::new(&new.path, rule, ratcheting);
    if !keeps_type(old.kind, new.kind) && !new.path.is_empty() {
        found.insert(here(new.kind.rule(), ratcheting));
        if old.kind != Kind::Any {
            return;
        }
    }
    for (name, argument) in constraint::keywords(new).filter(|(name, argument)| !is_implied(old, new, name, argument)) {
        found.insert(here(&constraint::describe(new, name, argument), ratcheting));
    }
    for rule in new.rules.iter().filter(|rule| !old.rules.iter().any(|former| former.is_same(rule))) {
        found.insert(here(&rule.shown(), if rule.is_transition() { Ratcheting::Never } else { ratcheting }));
    }
    let is_filled_in = |node: &Node, key: &str| node.field(key).is_some_and(Node::has_default);
    for key in new.required.iter().filter(|key| !old.required.contains(key) && !is_filled_in(new, key)) {
        found.insert(BrokenRule::new(&path::field(&new.path, key), "required", ratcheting));
    }
    if old.nullable && !new.nullable {
        found.insert(here("not nullable", ratcheting));
    }
    if new.is_resource && !old.is_resource {
        found.insert(here("embedded resource", Ratcheting::Never));
    }
    if !stays_unique(&old.list, &new.list) {
        found.extend(new.list.rule().map(|rule| here(&rule, Ratcheting::Always)));
    }
    found.extend(changed_default(old, new).map(|rule| here(&rule, Ratcheting::Always)));
    compare_children(old, new, found);
}

fn compare_children(old: &Node, new: &Node, found: &mut BTreeSet<BrokenRule>) {
    // Where the old schema kept unknown fields, an object may hold anything under a name that is now declared.
    let anything = Node::new(&serde_json::json!({"x-kubernetes-preserve-unknown-fields": true}), String::new());
    let undeclared = old.preserves_unknown.then_some(&anything);
    for (key, field) in &new.properties {
        let is_built_in = new.is_resource && matches!(key.as_str(), "apiVersion" | "kind" | "metadata");
        match old.field(key) {
            Some(former) if !is_built_in => compare(former, field, found),
            None if !is_built_in => undeclared.into_iter().for_each(|former| compare(former, field, found)),
            former => compare_built_in(former, field, found),
        }
    }
    if let Some(values) = &new.map_values {
        let formers = old.properties.values().chain(old.map_values.as_deref()).chain(undeclared);
        formers.for_each(|former| compare(former, values, found));
    }
    if let Some((former, items)) = old.items.as_deref().or(undeclared).zip(new.items.as_deref()) {
        compare(former, items, found);
    }
}

/// Every object has `kind` and `metadata.name`, with their types, whether or not the schema declares them.
fn compare_built_in(old: Option<&Node>, new: &Node, found: &mut BTreeSet<BrokenRule>) {
    let mut only_typed = Node::new(&Value::Null, String::new());
    only_typed.kind = new.kind;
    let old = old.unwrap_or(&only_typed);
    compare(old, new, found);
    for (_, field) in new.properties.iter().filter(|(key, _)| old.field(key).is_none()) {
        compare_built_in(None, field, found);
    }
}

fn keeps_type(old: Kind, new: Kind) -> bool {
    old == new
        || matches!(
            (old, new),
            (_, Kind::Any) | (Kind::Integer, Kind::Number) | (Kind::Integer | Kind::String, Kind::IntOrString)
        )
}

/// Whether every value that `old` admits meets this keyword of `new`.
fn is_implied(old: &Node, new: &Node, name: &str, argument: &Value) -> bool {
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

fn stays_unique(old: &List, new: &List) -> bool {
    match (old, new) {
        (List::Map { keys: former }, List::Map { keys }) => former.iter().all(|key| keys.contains(key)),
        (_, List::Atomic) | (List::Set | List::Map { .. }, List::Set) => true,
        _ => false,
    }
}

fn changed_default(old: &Node, new: &Node) -> Option<String> {
    let rule = match (old.keywords.get("default"), new.keywords.get("default")) {
        (None, None) => return None,
        (Some(was), Some(is)) if constraint::is_same(was, is) => return None,
        (Some(was), Some(is)) => format!("default: {is}, was {was}"),
        (Some(was), None) => format!("no default, was {was}"),
        (None, Some(is)) => format!("default: {is}, was none"),
    };
    Some(text::clip(&rule, LONGEST_RULE))
}
