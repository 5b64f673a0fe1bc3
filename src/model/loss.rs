//! What a rewrite would do to an object's values.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::path::{self, AcceptedLoss};
use super::respell::is_same_value;
use super::schema::Schema;

/// An object as one version shows it.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub value: &'a Value,
    pub schema: &'a Schema,
}

/// What stood between the two views.
#[derive(Clone, Copy)]
pub enum Through<'a> {
    /// Only the storage version's schema.
    Pruning,
    /// A conversion webhook, there and back. It may have moved a value to another path, in this version or in `stored`.
    Conversion { stored: View<'a>, admission_too: bool },
    /// Mutating admission, which is free to change `metadata`.
    Admission,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lost {
    pub path: String,
    /// The outermost path that is lost with it: the short way to accept the loss.
    pub root: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harmless {
    Zero,
    Respelled,
    OldDefault,
    Status,
    Metadata,
    Added,
    Moved,
}

impl Harmless {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Zero => "an empty value is left out",
            Self::Respelled => "the same value is spelled differently",
            Self::OldDefault => "the old version's default is left out",
            Self::Status => "status changes",
            Self::Metadata => "a webhook changes it",
            Self::Added => "a default or a webhook adds it",
            Self::Moved => "the value moves to another path",
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Differences {
    pub lost: BTreeSet<Lost>,
    pub harmless: BTreeSet<(String, Harmless)>,
}

impl Differences {
    pub fn unaccepted(&self, accepted: &AcceptedLoss) -> Vec<&Lost> {
        self.lost.iter().filter(|lost| !accepted.covers(&lost.path)).collect()
    }
}

/// Compares an object before a rewrite with the same object after it.
pub fn compare(before: View, after: &Value, through: Through) -> Differences {
    let mut walk = Walk::default();
    let keys = |value| Value::as_object(value).into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let anything = Schema::anything();
    for key in keys(before.value).chain(keys(after)).collect::<BTreeSet<_>>() {
        let (ours, theirs) = (before.value.get(key), after.get(key));
        match key {
            "apiVersion" | "kind" => {}
            "metadata" => {
                for part in ["labels", "annotations", "finalizers", "ownerReferences"] {
                    walk.visit(
                        &path::field(key, part),
                        ours.and_then(|m| m.get(part)),
                        theirs.and_then(|m| m.get(part)),
                        &anything,
                    );
                }
            }
            _ => walk.visit(&path::field("", key), ours, theirs, before.schema.field(key).unwrap_or(&anything)),
        }
    }

    let admission = matches!(through, Through::Admission | Through::Conversion { admission_too: true, .. });
    let mut found = Differences { harmless: walk.harmless, lost: BTreeSet::new() };
    let moves = match through {
        Through::Conversion { stored, .. } if !walk.suspects.is_empty() => {
            Some(Moves::new(before, [View { value: after, ..before }, stored]))
        }
        _ => None,
    };
    for Suspect { lost, vanished } in walk.suspects {
        // Conversion webhooks keep their own notes in annotations, and rewrite them freely.
        let is_note = vanished.is_none() && path::is_within(&lost.path, "metadata.annotations");
        let excuse = if path::is_within(&lost.path, "status") {
            Some(Harmless::Status)
        } else if path::is_within(&lost.path, "metadata") {
            (admission || is_note).then_some(Harmless::Metadata)
        } else {
            vanished.zip(moves.as_ref()).and_then(|(value, moves)| moves.keeps(value).then_some(Harmless::Moved))
        };
        match excuse {
            Some(why) => found.harmless.insert((lost.root, why)),
            None => found.lost.insert(lost),
        };
    }
    found
}

struct Suspect<'a> {
    lost: Lost,
    /// The value, if it vanished rather than changed.
    vanished: Option<&'a Value>,
}

#[derive(Default)]
struct Walk<'a> {
    suspects: Vec<Suspect<'a>>,
    harmless: BTreeSet<(String, Harmless)>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, at: &str, before: Option<&'a Value>, after: Option<&Value>, schema: &Schema) {
        match (before, after) {
            (None, None) => {}
            (Some(before), Some(after)) if before == after => {}
            (None, Some(_)) => self.excuse(at, Harmless::Added),
            (Some(before), None | Some(Value::Null)) => self.vanish(at, at, before, schema),
            (Some(Value::Object(before)), Some(Value::Object(after))) => {
                for key in before.keys().chain(after.keys().filter(|key| !before.contains_key(*key))) {
                    self.visit(
                        &path::field(at, key),
                        before.get(key),
                        after.get(key),
                        schema.field(key).unwrap_or(schema.item()),
                    );
                }
            }
            (Some(Value::Array(before)), Some(Value::Array(after))) => self.visit_items(at, before, after, schema),
            (Some(before), Some(after)) if is_same_value(before, after, schema.int_or_string) => {
                self.excuse(at, Harmless::Respelled)
            }
            (Some(_), Some(_)) => self.suspect(at, at, None),
        }
    }

    fn visit_items(&mut self, at: &str, before: &'a [Value], after: &[Value], schema: &Schema) {
        let at = path::item(at);
        let identity = |(index, item): (usize, &Value)| schema.item_identity(item).unwrap_or_else(|| index.to_string());
        let mut unpaired: HashMap<String, Vec<&Value>> = HashMap::new();
        for (index, item) in after.iter().enumerate().rev() {
            unpaired.entry(identity((index, item))).or_default().push(item);
        }
        for (index, item) in before.iter().enumerate() {
            match unpaired.get_mut(&identity((index, item))).and_then(Vec::pop) {
                Some(partner) => self.visit(&at, Some(item), Some(partner), schema.item()),
                // Being in the list is a value in itself, however empty the item.
                None if is_all_zero(item) => self.suspect(&at, &at, None),
                None => self.vanish(&at, &at, item, schema.item()),
            }
        }
        if unpaired.values().any(|items| !items.is_empty()) {
            self.excuse(&at, Harmless::Added);
        }
    }

    fn vanish(&mut self, root: &str, at: &str, value: &'a Value, schema: &Schema) {
        match value {
            _ if schema.default.as_ref() == Some(value) => self.excuse(at, Harmless::OldDefault),
            Value::Object(fields) if !fields.is_empty() => {
                for (key, field) in fields {
                    self.vanish(root, &path::field(at, key), field, schema.field(key).unwrap_or(schema.item()));
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for item in items {
                    if is_all_zero(item) {
                        self.suspect(root, &path::item(at), Some(item));
                    } else {
                        self.vanish(root, &path::item(at), item, schema.item());
                    }
                }
            }
            _ if is_all_zero(value) => self.excuse(at, Harmless::Zero),
            _ => self.suspect(root, at, Some(value)),
        }
    }

    fn excuse(&mut self, at: &str, why: Harmless) {
        self.harmless.insert((at.to_owned(), why));
    }

    fn suspect(&mut self, root: &str, at: &str, vanished: Option<&'a Value>) {
        self.suspects.push(Suspect { lost: Lost { path: at.to_owned(), root: root.to_owned() }, vanished });
    }
}

fn is_all_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_all_zero),
    }
}

/// Tells a moved value from a lost one by counting. Finding an equal value somewhere is not enough: a dropped `3` would
/// hide behind any other `3`. There must be as many as before, and a default does not count as one.
struct Moves<'a> {
    before: HashMap<&'a Value, usize>,
    after: [HashMap<&'a Value, usize>; 2],
}

impl<'a> Moves<'a> {
    fn new(before: View<'a>, after: [View<'a>; 2]) -> Self {
        Self { before: Self::census(before), after: after.map(Self::census) }
    }

    fn keeps(&self, value: &Value) -> bool {
        let needed = self.before.get(value).copied().unwrap_or(1);
        self.after.iter().any(|counts| counts.get(value).is_some_and(|count| *count >= needed))
    }

    fn census(view: View<'a>) -> HashMap<&'a Value, usize> {
        let mut counts = HashMap::new();
        let mut pending = Vec::new();
        for (key, value) in view.value.as_object().into_iter().flatten() {
            if !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status") {
                pending.extend(view.schema.field(key).map(|schema| (value, schema)));
            }
        }
        while let Some((value, schema)) = pending.pop() {
            match value {
                _ if schema.default.as_ref() == Some(value) => {}
                Value::Object(fields) => {
                    pending.extend(fields.iter().filter_map(|(key, field)| Some((field, schema.field(key)?))))
                }
                Value::Array(items) => pending.extend(items.iter().map(|item| (item, schema.item()))),
                _ => *counts.entry(value).or_default() += 1,
            }
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::schema::tests::with_spec;

    fn lost(schema: &Schema, before: Value, after: Value, stored: Option<Value>) -> Vec<String> {
        let (before, after, stored) =
            (json!({"spec": before}), json!({"spec": after}), stored.map(|spec| json!({"spec": spec})));
        let through = match &stored {
            Some(value) => Through::Conversion { stored: View { value, schema }, admission_too: false },
            None => Through::Pruning,
        };
        compare(View { value: &before, schema }, &after, through).lost.into_iter().map(|lost| lost.path).collect()
    }

    #[test]
    fn values_that_vanish_or_change_are_lost() {
        let before = json!({"a": {"b": 1}, "list": [{"x": 1, "y": 2}], "zero": 0, "flags": [true, false]});
        let after = json!({"list": [{"x": 1}], "zero": 1, "flags": [true]});
        assert_eq!(
            lost(&Schema::anything(), before, after, None),
            ["spec.a.b", "spec.flags[]", "spec.list[].y", "spec.zero"]
        );
    }

    #[test]
    fn zeros_defaults_respellings_and_additions_are_not() {
        let schema = with_spec(json!({"git": {"type": "string", "default": "go-git"},
            "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}}}));
        let before = json!({"off": false, "git": "go-git", "every": "60s", "tags": ["a", "b"]});
        assert!(lost(&schema, before, json!({"every": "1m0s", "new": 1, "tags": ["b", "a"]}), None).is_empty());
        assert_eq!(lost(&schema, json!({"git": "libgit2"}), json!({}), None), ["spec.git"]);
    }

    #[test]
    fn only_a_webhook_moves_values() {
        let schema = Schema::anything();
        let (before, after) = (json!({"old": "x"}), json!({"new": "x"}));
        assert!(lost(&schema, before.clone(), after.clone(), Some(after.clone())).is_empty());
        assert_eq!(lost(&schema, before, after, None), ["spec.old"]);
    }

    #[test]
    fn a_lost_value_cannot_hide_behind_an_equal_one() {
        let renamed = Some(json!({"replicas": 3}));
        assert_eq!(
            lost(&Schema::anything(), json!({"size": 3, "legacy": 3}), json!({"size": 3}), renamed),
            ["spec.legacy"]
        );

        let schema = with_spec(json!({"legacy": {"type": "boolean"}, "on": {"type": "boolean", "default": true}}));
        let defaulted = json!({"on": true});
        assert_eq!(lost(&schema, json!({"legacy": true}), defaulted.clone(), Some(defaulted)), ["spec.legacy"]);
    }

    #[test]
    fn admission_may_change_metadata_and_status() {
        let object = |n| json!({"metadata": {"labels": {"n": n}}, "status": {"n": n}, "spec": {"n": n}});
        let before = View { value: &object("1"), schema: &Schema::anything() };
        let paths =
            |through| Vec::from_iter(compare(before, &object("2"), through).lost.into_iter().map(|lost| lost.path));
        assert_eq!(paths(Through::Admission), ["spec.n"]);
        assert_eq!(
            paths(Through::Conversion { stored: before, admission_too: false }),
            ["metadata.labels.n", "spec.n"]
        );
    }
}
