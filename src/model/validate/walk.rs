//! Takes one object through its schema, and notes each rule that it breaks.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Map, Value};

use super::cel::{self, CelRule, RuleResult};
use super::constraint::{self, Constraint};
use super::types::{has_type, list_rule, type_rule};
use super::{BrokenRule, Ratcheting, Validation, WriteKind, embedded};
use crate::model::path;
use crate::model::schema::{ListType, Schema};
use crate::model::server::ServerVersion;

/// The rules of one node of a schema, ready to run.
pub struct CompiledRules {
    constraints: Vec<Constraint>,
    cel: Vec<CelRule>,
}

/// `compiled` is by path. A node's rules are added when a value first needs them.
pub fn validate(
    root: &Schema,
    compiled: &mut HashMap<String, CompiledRules>,
    object: &Value,
    write: WriteKind,
    server: ServerVersion,
) -> Validation {
    let mut walk = RuleWalk { write, server, compiled, broken: BTreeSet::new(), unevaluated: BTreeSet::new() };
    walk.visit(Position { node: root, value: object, enclosing_list: None });
    Validation { broken: Vec::from_iter(walk.broken), unevaluated: Vec::from_iter(walk.unevaluated) }
}

#[derive(Clone, Copy)]
struct Position<'a> {
    node: &'a Schema,
    value: &'a Value,
    /// The outermost list around the value whose items the server cannot pair with their former selves.
    enclosing_list: Option<(&'a Schema, &'a Value)>,
}

impl Position<'_> {
    /// The server overlooks a broken rule only where it can tell that the value is unchanged.
    fn ratcheting(self) -> Ratcheting {
        let (node, value) = self.enclosing_list.unwrap_or((self.node, self.value));
        if is_comparable(node, value) { Ratcheting::Applies } else { Ratcheting::Never }
    }
}

/// The server compares by the schema, so a field that is not in it counts as changed. So does `metadata`, which
/// is why a rule on the object as a whole is never overlooked.
fn is_comparable(node: &Schema, value: &Value) -> bool {
    match (value, node.list_type, &node.items) {
        _ if node.path.is_empty() => false,
        (Value::Object(fields), ..) => {
            fields.iter().all(|(key, field)| node.declared(key).is_some_and(|node| is_comparable(node, field)))
        }
        (Value::Array(items), ListType::Map, Some(item_node)) => {
            let mut firsts = HashMap::new();
            items.iter().all(|item| {
                has_keys(node, item)
                    && *firsts.entry(node.item_identity(item)).or_insert(item) == item
                    && is_comparable(item_node, item)
            })
        }
        _ => true,
    }
}

fn has_keys(list: &Schema, item: &Value) -> bool {
    list.list_type == ListType::Map && list.list_keys.iter().all(|key| item.get(key).is_some())
}

struct RuleWalk<'a> {
    write: WriteKind,
    server: ServerVersion,
    compiled: &'a mut HashMap<String, CompiledRules>,
    broken: BTreeSet<BrokenRule>,
    unevaluated: BTreeSet<BrokenRule>,
}

impl RuleWalk<'_> {
    fn visit(&mut self, place: Position) {
        let Position { node, value, .. } = place;
        if has_type(node, value) {
            match value {
                Value::Object(fields) => self.visit_fields(place, fields),
                Value::Array(items) => self.visit_items(place, items),
                _ => {}
            }
        } else {
            self.refuse(&node.path, &type_rule(node), place.ratcheting());
        }
        self.check_rules(place);
    }

    fn visit_fields(&mut self, place: Position, fields: &Map<String, Value>) {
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
            if let Some(node) = node.declared(key) {
                self.visit(Position { node, value, ..place });
            }
        }
    }

    fn visit_items(&mut self, place: Position, items: &[Value]) {
        let list = place.node;
        let has_duplicates = list.has_duplicates(items);
        if has_duplicates && let Some(rule) = list_rule(list) {
            self.refuse(&place.node.path, &rule, Ratcheting::Always);
        }
        let Some(node) = place.node.items.as_deref() else { return };
        for value in items {
            let this_list = (has_duplicates || !has_keys(list, value)).then_some((place.node, place.value));
            self.visit(Position { node, value, enclosing_list: place.enclosing_list.or(this_list) });
        }
    }

    fn check_rules(&mut self, place: Position) {
        let Position { node, value, .. } = place;
        if node.keywords.is_empty() {
            return;
        }
        let compile =
            || CompiledRules { constraints: constraint::compile(node, self.server), cel: CelRule::all_of(node) };
        let rules = self.compiled.entry(node.path.clone()).or_insert_with(compile);
        let broken = |rule: &str, ratcheting| BrokenRule::new(&node.path, rule, ratcheting);
        if has_type(node, value) {
            for constraint in &rules.constraints {
                match constraint.admits(value) {
                    Some(true) => {}
                    Some(false) => _ = self.broken.insert(broken(&constraint.rule, place.ratcheting())),
                    None => _ = self.unevaluated.insert(broken(&constraint.rule, place.ratcheting())),
                }
            }
        }
        for (rule, result) in cel::evaluate(&rules.cel, node, value, self.write) {
            let ratcheting = || if rule.is_transition() { Ratcheting::Never } else { place.ratcheting() };
            let broken = |rule: &str, ratcheting| BrokenRule { is_cel: true, ..broken(rule, ratcheting) };
            match result {
                RuleResult::Holds => {}
                RuleResult::Broken => _ = self.broken.insert(broken(&rule.shown(), ratcheting())),
                RuleResult::Fails => _ = self.broken.insert(broken(&rule.shown(), Ratcheting::Never)),
                RuleResult::Unknown => _ = self.unevaluated.insert(broken(&rule.shown(), ratcheting())),
            }
        }
    }

    fn refuse(&mut self, path: &str, rule: &str, ratcheting: Ratcheting) {
        self.broken.insert(BrokenRule::new(path, rule, ratcheting));
    }
}
