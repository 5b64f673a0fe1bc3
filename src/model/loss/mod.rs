//! What a rewrite would do to an object's values.

mod moves;
pub mod respell;
pub mod unserved;

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use self::moves::{Moves, Vanished};
use self::respell::is_same_value;
use super::path::{self, AcceptedLoss};
use super::schema::{KeyKind, ObjectView, Schema};

/// What changed the object between the two views that are compared.
#[derive(Clone, Copy)]
pub enum Transform<'a> {
    /// Only the storage version's schema.
    Pruning,
    /// A conversion webhook, there and back. It may have moved a value to another path, in this version or in `stored`.
    Conversion { stored: ObjectView<'a>, admission_too: bool },
    /// A conversion webhook, one way. The view after it has this schema.
    OneWay(&'a Schema),
    /// Mutating admission.
    Admission,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lost {
    pub path: String,
    /// The outermost path that is lost along with this value. Accepting that path is the shortest flag.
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

    /// The paths at which a write removes or changes a value, whether or not that blocks it.
    pub fn removed(&self) -> impl Iterator<Item = &str> {
        let is_kept = |why: &Harmless| matches!(why, Harmless::Respelled | Harmless::Added | Harmless::Moved);
        let harmless = self.harmless.iter().filter(move |(_, why)| !is_kept(why)).map(|(at, _)| at);
        self.lost.iter().map(|lost| &lost.path).chain(harmless).map(String::as_str)
    }

    /// Whether something has left `status` while something else has arrived, so that it may only have moved.
    pub fn may_have_moved_status(&self) -> bool {
        self.removed().any(|at| path::is_within(at, "status"))
            && self.harmless.iter().any(|(_, why)| *why == Harmless::Added)
    }

    /// Whether every value outside `status` is still at its path, be it a zero or a default.
    pub fn all_stay_in_place(&self) -> bool {
        let has_left = |(at, why): &(String, Harmless)| {
            matches!(why, Harmless::Zero | Harmless::OldDefault | Harmless::Moved) && !path::is_within(at, "status")
        };
        self.lost.is_empty() && !self.harmless.iter().any(has_left)
    }
}

/// Compares an object at its old version with a webhook's conversion of it, when it cannot be converted back.
pub fn between_versions(old: ObjectView, new: ObjectView) -> Differences {
    compare(old, &new.schema.stored(new.value), Transform::OneWay(new.schema))
}

/// Whether `new` holds a value that no value of `old` explains. A webhook could use only such a value to rebuild a
/// missing one when it converts back.
pub fn may_hide_values(old: ObjectView, new: ObjectView) -> bool {
    let stored = new.schema.stored(new.value);
    let has_new = |top: &str, part: &str| {
        let mut fields = stored[top][part].as_object().into_iter().flatten();
        fields.any(|(key, value)| old.value[top][part][key] != *value)
    };
    has_new("metadata", "annotations")
        || has_new("metadata", "labels")
        || Moves::between(old, ObjectView { value: &stored, ..new }).has_unexplained_arrival()
}

/// Compares an object before a rewrite with the same object after it.
pub fn compare(before: ObjectView, after: &Value, through: Transform) -> Differences {
    // A webhook's Go types leave out a struct's zeros even in a free-form part, and with no schema at all, most keys
    // are a struct's. Otherwise such a part is the user's own, as a chart's values are.
    let is_free_form_a_map = matches!(through, Transform::Pruning) && !before.schema.preserves_unknown;
    let mut walk =
        DiffWalk { is_free_form_a_map, are_zeros_values: matches!(through, Transform::Pruning), ..DiffWalk::default() };
    let keys = |value| Value::as_object(value).into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let anything = Schema::anything();
    for key in keys(before.value).chain(keys(after)).collect::<BTreeSet<_>>() {
        let (ours, theirs) = (before.value.get(key), after.get(key));
        match key {
            "apiVersion" | "kind" => {}
            "metadata" => {
                for (part, schema) in Schema::of_metadata() {
                    let at = path::field(key, part);
                    let (ours, mut theirs) = (ours.and_then(|all| all.get(part)), theirs.and_then(|all| all.get(part)));
                    // If the conversion kept this part, only admission can have changed it. Our own write checks that.
                    if let Transform::Conversion { stored, admission_too: true } = through
                        && stored.value[key].get(part) == ours
                    {
                        theirs = ours;
                    }
                    walk.visit(&at, ours, theirs, schema);
                }
            }
            _ => walk.visit(&path::field("", key), ours, theirs, before.schema.field(key).unwrap_or(&anything)),
        }
    }

    let mut found = Differences { harmless: walk.harmless, lost: BTreeSet::new() };
    let moves = match through {
        _ if walk.suspects.is_empty() => Vec::new(),
        Transform::Conversion { stored, .. } => {
            vec![Moves::between(before, ObjectView { value: after, ..before }), Moves::between(before, stored)]
        }
        Transform::OneWay(schema) => vec![Moves::between(before, ObjectView { value: after, schema })],
        Transform::Pruning | Transform::Admission => Vec::new(),
    };
    for PossibleLoss { lost, vanished } in walk.suspects {
        // Webhooks keep their own notes in annotations, and rewrite them freely.
        let is_note = vanished.is_none() && path::is_within(&lost.path, "metadata.annotations");
        let excuse = if path::is_within(&lost.path, "status") {
            Some(Harmless::Status)
        } else if path::is_within(&lost.path, "metadata") {
            is_note.then_some(Harmless::Metadata)
        } else {
            vanished
                .is_some_and(|vanished| moves.iter().any(|moves| moves.explain(vanished)))
                .then_some(Harmless::Moved)
        };
        match excuse {
            Some(why) => found.harmless.insert((lost.root, why)),
            None => found.lost.insert(lost),
        };
    }
    found
}

struct PossibleLoss<'a> {
    lost: Lost,
    /// `None` if it changed rather than vanished.
    vanished: Option<Vanished<'a>>,
}

#[derive(Default)]
struct DiffWalk<'a> {
    is_free_form_a_map: bool,
    /// A webhook's Go types cannot tell `0` or `false` from absent. With no webhook, only a schema can have removed one.
    are_zeros_values: bool,
    suspects: Vec<PossibleLoss<'a>>,
    harmless: BTreeSet<(String, Harmless)>,
}

impl<'a> DiffWalk<'a> {
    fn visit(&mut self, at: &str, before: Option<&'a Value>, after: Option<&Value>, schema: &Schema) {
        match (before, after) {
            (None, None) => {}
            (Some(before), Some(after)) if before == after => {}
            (None, Some(_)) => self.excuse(at, Harmless::Added),
            (Some(before), None | Some(Value::Null)) => self.vanish(at, at, before, schema),
            (Some(Value::Object(before)), Some(Value::Object(after))) => {
                for (key, field) in before {
                    let at = path::field(at, key);
                    match after.get(key) {
                        None => self.vanish_field(&at, &at, (key, field), schema),
                        after => self.visit(&at, Some(field), after, schema.field(key).unwrap_or(schema.item())),
                    }
                }
                for key in after.keys().filter(|key| !before.contains_key(*key)) {
                    self.excuse(&path::field(at, key), Harmless::Added);
                }
            }
            (Some(Value::Array(before)), Some(Value::Array(after))) => self.visit_items(at, before, after, schema),
            // A label is compared as text by whatever selects it.
            (Some(before), Some(after))
                if is_same_value(before, after, schema.int_or_string) && !path::is_within(at, "metadata") =>
            {
                self.excuse(at, Harmless::Respelled)
            }
            // A value that became a list or a struct, or stopped being one, may only be wrapped or unwrapped.
            (Some(before), Some(after)) if (is_nested(before) || is_nested(after)) && !is_all_zero(before) => {
                self.vanish(at, at, before, schema)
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
                    self.vanish_field(root, &path::field(at, key), (key, field), schema);
                }
            }
            Value::Array(items) if !items.is_empty() => {
                for item in items {
                    if is_all_zero(item) {
                        self.suspect(root, &path::item(at), Some(Vanished::Value(item)));
                    } else {
                        self.vanish(root, &path::item(at), item, schema.item());
                    }
                }
            }
            // A zero that overrides a default was set on purpose. If it is dropped, the default replaces it.
            _ if !value.is_null() && schema.default.as_ref().is_some_and(|default| !is_all_zero(default)) => {
                self.suspect(root, at, Some(Vanished::Value(value)))
            }
            Value::Bool(_) | Value::Number(_) if self.are_zeros_values => {
                self.suspect(root, at, Some(Vanished::Value(value)))
            }
            _ if is_all_zero(value) => self.excuse(at, Harmless::Zero),
            _ => self.suspect(root, at, Some(Vanished::Value(value))),
        }
    }

    /// A map's key is a value in itself, whatever it holds.
    fn vanish_field(&mut self, root: &str, at: &str, (key, value): (&'a str, &'a Value), parent: &Schema) {
        let is_map_key = match parent.key_kind(key) {
            KeyKind::Field => false,
            KeyKind::MapKey => true,
            KeyKind::FreeForm => {
                let could_be_field = key.chars().all(char::is_alphanumeric) && !path::is_within(at, "metadata");
                !value.is_null() && (self.is_free_form_a_map || !could_be_field)
            }
        };
        if is_map_key && is_all_zero(value) && !is_nested(value) {
            return self.suspect(root, at, Some(Vanished::Key(key)));
        }
        let suspects = self.suspects.len();
        self.vanish(root, at, value, parent.field(key).unwrap_or(parent.item()));
        if is_map_key && self.suspects.len() == suspects {
            self.suspect(root, at, Some(Vanished::Key(key)));
        }
    }

    fn excuse(&mut self, at: &str, why: Harmless) {
        self.harmless.insert((at.to_owned(), why));
    }

    fn suspect(&mut self, root: &str, at: &str, vanished: Option<Vanished<'a>>) {
        self.suspects.push(PossibleLoss { lost: Lost { path: at.to_owned(), root: root.to_owned() }, vanished });
    }
}

fn is_nested(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Whether Go would take it for the zero value of its type.
pub fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

fn is_all_zero(value: &Value) -> bool {
    value.as_object().map_or_else(|| is_zero(value), |fields| fields.values().all(is_all_zero))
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
            Some(value) => Transform::Conversion { stored: ObjectView { value, schema }, admission_too: false },
            None => Transform::Pruning,
        };
        compare(ObjectView { value: &before, schema }, &after, through).lost.into_iter().map(|lost| lost.path).collect()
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
    fn empty_values_defaults_respellings_and_additions_are_not() {
        let schema = with_spec(json!({"git": {"type": "string", "default": "go-git"},
            "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}}}));
        let before = json!({"note": "", "args": [], "git": "go-git", "every": "60s", "tags": ["a", "b"]});
        assert!(lost(&schema, before, json!({"every": "1m0s", "new": 1, "tags": ["b", "a"]}), None).is_empty());
        assert_eq!(lost(&schema, json!({"git": "libgit2"}), json!({}), None), ["spec.git"]);
    }

    #[test]
    fn with_no_webhook_a_zero_is_a_value_unless_it_is_the_old_default() {
        let schema =
            with_spec(json!({"replicas": {}, "tls": {"properties": {"on": {}}}, "paused": {"default": false}}));
        let before = json!({"replicas": 0, "tls": {"on": false}, "paused": false});
        assert_eq!(lost(&schema, before.clone(), json!({}), None), ["spec.replicas", "spec.tls.on"]);
        assert!(lost(&schema, before, json!({}), Some(json!({}))).is_empty());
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
    fn each_new_value_explains_one_old_one() {
        let (open, three) = (json!({"x-kubernetes-preserve-unknown-fields": true}), json!({"default": 3}));
        let old = with_spec(json!({"size": three, "retries": open, "every": open, "color": open}));
        let new = with_spec(json!({"replicas": open, "tries": open, "limit": three, "color": open, "retries": open}));
        let cases = json!([
            [{"retries": 3}, {"tries": 3}, []],
            [{"size": 3, "retries": 3}, {"replicas": 3, "tries": 3}, []],
            [{"size": 3, "retries": 3}, {"limit": 3, "tries": 3}, []],
            [{"size": 3, "retries": 3}, {"replicas": 3, "limit": 1}, ["spec.retries"]],
            [{"size": 4, "retries": 4}, {"replicas": 4}, ["spec.retries", "spec.size"]],
            [{"size": 4, "retries": 4}, {"retries": 4}, ["spec.size"]],
            [{"retries": 3}, {}, ["spec.retries"]],
            [{"every": "60s"}, {"tries": "1m0s"}, []],
            [{"color": "red"}, {"color": {"name": "red"}}, []],
            [{"color": "red"}, {"color": {"name": "blue"}}, ["spec.color"]],
        ]);
        assert_lost_between(&old, &new, &cases);
        // With a way back, the default returns, and so does not look vanished.
        let (before, back, stored) = (json!({"size": 3, "retries": 3}), json!({"size": 3}), json!({"every": 3}));
        assert_eq!(lost(&old, before, back, Some(stored)), ["spec.retries"]);
    }

    /// Each case is a spec under `old`, the same under `new`, and the paths that are lost.
    #[track_caller]
    fn assert_lost_between(old: &Schema, new: &Schema, cases: &Value) {
        for case in cases.as_array().unwrap() {
            let (before, after) = (json!({"spec": case[0]}), json!({"spec": case[1]}));
            let found =
                between_versions(ObjectView { value: &before, schema: old }, ObjectView { value: &after, schema: new });
            assert_eq!(json!(Vec::from_iter(found.lost.iter().map(|lost| &lost.path))), case[2], "{case}");
        }
    }

    #[test]
    fn a_zero_that_stands_against_a_default_is_a_value() {
        let old =
            with_spec(json!({"size": {"default": 3}, "on": {"default": true}, "args": {"default": ["-v"]}, "off": {}}));
        let new = with_spec(json!({"replicas": {"default": 3}, "active": {"default": true}, "flags": {}}));
        let cases = json!([
            [{"size": 0, "on": false}, {}, ["spec.on", "spec.size"]],
            [{"size": 0, "on": false}, {"replicas": 0, "active": false}, []],
            [{"args": []}, {}, ["spec.args"]],
            [{"args": []}, {"flags": []}, []],
            [{"off": false}, {}, []],
        ]);
        assert_lost_between(&old, &new, &cases);
        assert_eq!(lost(&old, json!({"on": false}), json!({}), None), ["spec.on"]);
    }

    #[test]
    fn a_key_of_a_map_is_a_value() {
        let map = json!({"additionalProperties": {"properties": {"mode": {"default": "on"}}}});
        let schema = with_spec(json!({"map": map, "moved": map, "names": {"items": {}}, "off": {},
            "free": {"x-kubernetes-preserve-unknown-fields": true}}));
        // Before, after, whether a webhook converts, and what is lost.
        let cases = json!([
            [{"map": {"infra": ""}}, {}, false, ["spec.map.infra"]],
            [{"map": {"a": false, "b": 1}}, {"map": {"b": 1}}, true, ["spec.map.a"]],
            [{"map": {"a": {}, "b": {"mode": "on"}}}, {"map": {}}, true, ["spec.map.a", "spec.map.b"]],
            [{"map": {"infra": ""}}, {"moved": {"infra": ""}}, true, []],
            [{"map": {"infra": ""}}, {"names": ["infra"]}, true, []],
            [{"map": {"infra": ""}}, {"moved": {"other": ""}}, true, ["spec.map.infra"]],
            [{"map": {}, "off": false}, {}, true, []],
            [{"free": {"enabled": false, "time": null}}, {}, false, ["spec.free.enabled"]],
            [{"free": {"readOnly": false, "a/b": ""}}, {"free": {}}, true, ["spec.free.a/b"]],
        ]);
        for case in cases.as_array().unwrap() {
            let stored = (case[2] == true).then(|| case[1].clone());
            assert_eq!(json!(lost(&schema, case[0].clone(), case[1].clone(), stored)), case[3], "{case}");
        }
    }

    #[test]
    fn a_value_can_hide_only_in_something_new() {
        let schema = with_spec(json!({"a": {}, "b": {}, "c": {}, "tier": {"default": "basic"}}));
        let old = json!({"spec": {"a": 1, "b": "x,y"}});
        for (new, may_hide) in [
            (json!({"spec": {"a": 1}}), false),
            (json!({"spec": {}}), false),
            (json!({"spec": {"c": 1, "tier": "basic"}}), false),
            (json!({"spec": {"a": 1, "c": ["x", "y"]}}), true),
            (json!({"spec": {"a": 1, "b": "x"}}), true),
            (json!({"spec": {"a": 1}, "metadata": {"annotations": {"kept": "x,y"}}}), true),
        ] {
            let views = [&old, &new].map(|value| ObjectView { value, schema: &schema });
            assert_eq!(may_hide_values(views[0], views[1]), may_hide, "{new}");
        }
    }

    #[test]
    fn a_zero_that_leaves_its_path_is_not_in_place() {
        let schema = Schema::anything();
        let stays = |old: Value, new: Value| {
            between_versions(ObjectView { value: &old, schema: &schema }, ObjectView { value: &new, schema: &schema })
                .all_stay_in_place()
        };
        assert!(stays(json!({"spec": {"a": "60s"}, "status": {"n": 0}}), json!({"spec": {"a": "1m0s", "b": 1}})));
        assert!(!stays(json!({"spec": {"enabled": false}}), json!({"spec": {"active": true}})));
        assert!(!stays(json!({"spec": {"a": 1}}), json!({"spec": {"b": 1}})));
    }

    #[test]
    fn admission_may_only_add_to_metadata_and_restamp_annotations() {
        let owner = |uid: &str, name: &str| json!({"uid": uid, "name": name});
        let before = json!({"status": {"n": 1}, "metadata": {"labels": {"a": "1", "b": ""}, "annotations": {"at": "1"},
            "finalizers": ["x", "y"], "ownerReferences": [owner("1", "p")]}});
        let cases = json!([
            ["/status", {"n": 2}, []],
            ["/metadata/labels", {"a": "1", "b": "", "c": "3"}, []],
            ["/metadata/labels", {"a": "2", "b": ""}, ["metadata.labels.a"]],
            ["/metadata/labels", {"a": "1"}, ["metadata.labels.b"]],
            ["/metadata/annotations", {"at": "2"}, []],
            ["/metadata/annotations", {}, ["metadata.annotations.at"]],
            ["/metadata/finalizers", ["z", "y", "x"], []],
            ["/metadata/finalizers", ["y"], ["metadata.finalizers[]"]],
            ["/metadata/ownerReferences", [owner("2", "q"), owner("1", "p")], []],
            ["/metadata/ownerReferences", [owner("1", "q")], ["metadata.ownerReferences[].name"]],
            ["/metadata/ownerReferences", [], ["metadata.ownerReferences[].name", "metadata.ownerReferences[].uid"]],
        ]);
        let view = ObjectView { value: &before, schema: &Schema::anything() };
        for case in cases.as_array().unwrap() {
            let mut after = before.clone();
            *after.pointer_mut(case[0].as_str().unwrap()).unwrap() = case[1].clone();
            let paths = |through| Vec::from_iter(compare(view, &after, through).lost.into_iter().map(|lost| lost.path));
            assert_eq!(json!(paths(Transform::Admission)), case[2], "{case}");
            // On a way back that admission has touched too, it is the conversion's doing only if the stored view shows it.
            assert!(paths(Transform::Conversion { stored: view, admission_too: true }).is_empty(), "{case}");
            let stored = ObjectView { value: &after, ..view };
            assert_eq!(json!(paths(Transform::Conversion { stored, admission_too: true })), case[2], "{case}");
        }
    }
}
