//! Takes one object through its schema, and notes each rule that it breaks.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::{Map, Value};

use super::cel::{self, Outcome};
use super::node::{List, Node};
use super::{BrokenRule, Ratcheting, Validation, Write, embedded};
use crate::model::path;

pub fn validate(root: &Node, object: &Value, write: Write) -> Validation {
    let mut walk = Walk { write, broken: BTreeSet::new(), unevaluated: BTreeSet::new() };
    walk.visit(Place { node: root, value: object, enclosing_list: None });
    Validation { broken: Vec::from_iter(walk.broken), unevaluated: Vec::from_iter(walk.unevaluated) }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    node: &'a Node,
    value: &'a Value,
    /// The outermost list around the value whose items the server cannot pair with their former selves.
    enclosing_list: Option<(&'a Node, &'a Value)>,
}

impl Place<'_> {
    /// The server overlooks a broken rule only where it can tell that the value is unchanged.
    fn ratcheting(self) -> Ratcheting {
        let (node, value) = self.enclosing_list.unwrap_or((self.node, self.value));
        if is_comparable(node, value) { Ratcheting::Applies } else { Ratcheting::Never }
    }
}

/// The server compares by the schema, so a field that is not in it counts as changed. So does `metadata`, which
/// is why a rule on the object as a whole is never overlooked.
fn is_comparable(node: &Node, value: &Value) -> bool {
    match (value, &node.list, &node.items) {
        _ if node.path.is_empty() => false,
        (Value::Object(fields), ..) => {
            fields.iter().all(|(key, field)| node.field(key).is_some_and(|node| is_comparable(node, field)))
        }
        (Value::Array(items), List::Map { .. }, Some(item_node)) => {
            let mut firsts = HashMap::new();
            items.iter().all(|item| {
                has_keys(&node.list, item)
                    && *firsts.entry(node.list.identity(item)).or_insert(item) == item
                    && is_comparable(item_node, item)
            })
        }
        _ => true,
    }
}

fn has_keys(list: &List, item: &Value) -> bool {
    matches!(list, List::Map { keys } if keys.iter().all(|key| item.get(key).is_some()))
}

struct Walk {
    write: Write,
    broken: BTreeSet<BrokenRule>,
    unevaluated: BTreeSet<BrokenRule>,
}

impl Walk {
    fn visit(&mut self, place: Place) {
        let Place { node, value, .. } = place;
        if node.has_type_of(value) {
            self.check_constraints(place);
            match value {
                Value::Object(fields) => self.visit_fields(place, fields),
                Value::Array(items) => self.visit_items(place, items),
                _ => {}
            }
        } else {
            self.refuse(&node.path, node.kind.rule(), place.ratcheting());
        }
        self.check_rules(place);
    }

    fn visit_fields(&mut self, place: Place, fields: &Map<String, Value>) {
        let node = place.node;
        for key in node.required.iter().filter(|key| !fields.contains_key(*key)) {
            self.refuse(&path::field(&node.path, key), "required", place.ratcheting());
        }
        if node.is_resource && !node.path.is_empty() {
            for (field, rule) in embedded::faults(place.value, self.write) {
                self.refuse(&format!("{}.{field}", node.path), rule, Ratcheting::Never);
            }
        }
        for (key, value) in fields {
            if let Some(node) = node.field(key) {
                self.visit(Place { node, value, ..place });
            }
        }
    }

    fn visit_items(&mut self, place: Place, items: &[Value]) {
        let list = &place.node.list;
        let mut seen = HashSet::new();
        let has_duplicates = *list != List::Atomic && !items.iter().all(|item| seen.insert(list.identity(item)));
        if has_duplicates && let Some(rule) = list.rule() {
            self.refuse(&place.node.path, &rule, Ratcheting::Always);
        }
        let Some(node) = place.node.items.as_deref() else { return };
        for value in items {
            let this_list = (has_duplicates || !has_keys(list, value)).then_some((place.node, place.value));
            self.visit(Place { node, value, enclosing_list: place.enclosing_list.or(this_list) });
        }
    }

    fn check_constraints(&mut self, place: Place) {
        for constraint in place.node.constraints() {
            match constraint.admits(place.value) {
                Some(true) => {}
                Some(false) => self.refuse(&place.node.path, &constraint.rule, place.ratcheting()),
                None => self.leave_open(&place.node.path, &constraint.rule, place.ratcheting()),
            }
        }
    }

    fn check_rules(&mut self, place: Place) {
        let path = &place.node.path;
        for (rule, outcome) in cel::evaluate(place.node, place.value, self.write) {
            let ratcheting = || if rule.is_transition() { Ratcheting::Never } else { place.ratcheting() };
            match outcome {
                Outcome::Holds => {}
                Outcome::Broken => self.refuse(path, &rule.shown(), ratcheting()),
                Outcome::Fails => self.refuse(path, &rule.shown(), Ratcheting::Never),
                Outcome::Unknown => self.leave_open(path, &rule.shown(), ratcheting()),
            }
        }
    }

    fn refuse(&mut self, path: &str, rule: &str, ratcheting: Ratcheting) {
        self.broken.insert(BrokenRule::new(path, rule, ratcheting));
    }

    fn leave_open(&mut self, path: &str, rule: &str, ratcheting: Ratcheting) {
        self.unevaluated.insert(BrokenRule::new(path, rule, ratcheting));
    }
}
