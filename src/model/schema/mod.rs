//! A CRD's schema as a tree: pruning, defaults and types, and the keywords that validation reads.

mod parse;
mod violation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub use self::violation::Violation;
use super::path;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// Such as `spec.ports[].name`, or `spec.labels.*` for a map's values. Empty at the root.
    pub path: String,
    /// `None` admits any type.
    pub kind: Option<Type>,
    pub properties: BTreeMap<String, Schema>,
    pub additional_properties: Option<Box<Schema>>,
    pub items: Option<Box<Schema>>,
    pub required: Vec<String>,
    pub nullable: bool,
    pub default: Option<Value>,
    pub preserves_unknown: bool,
    /// Whether this is the object itself, or one that is embedded in it.
    pub is_resource: bool,
    pub int_or_string: bool,
    pub list_type: ListType,
    /// The fields that identify an item of a list of the type `map`.
    pub list_keys: Vec<String>,
    /// The keywords that only validation reads, such as `minimum` and `x-kubernetes-validations`.
    pub keywords: Map<String, Value>,
}

/// An object as one version shows it.
#[derive(Clone, Copy)]
pub struct ObjectView<'a> {
    pub value: &'a Value,
    pub schema: &'a Schema,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ListType {
    #[default]
    Atomic,
    Set,
    Map,
}

/// Who chose the name of a key in an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyKind {
    /// The schema.
    Field,
    /// The user.
    MapKey,
    /// The schema does not say.
    FreeForm,
}

static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::anything);
static SCALARS_ONLY: LazyLock<Schema> = LazyLock::new(Schema::default);

impl Schema {
    /// A schema that keeps every value.
    pub fn anything() -> Self {
        Self { preserves_unknown: true, nullable: true, ..Self::default() }
    }

    /// A shared [`Schema::anything`], for a caller that only borrows it.
    pub fn any() -> &'static Self {
        &ANYTHING
    }

    /// The parts of `metadata` that hold values, each with how its entries are told apart.
    pub fn of_metadata() -> &'static [(&'static str, Self)] {
        static PARTS: LazyLock<[(&str, Schema); 4]> = LazyLock::new(|| {
            let map = || Schema { additional_properties: Some(Box::default()), ..Schema::default() };
            let list = |kind, list_keys| Schema { list_type: kind, list_keys, ..Schema::anything() };
            [
                ("labels", map()),
                ("annotations", map()),
                ("finalizers", list(ListType::Set, Vec::new())),
                ("ownerReferences", list(ListType::Map, vec!["uid".to_owned()])),
            ]
        });
        &*PARTS
    }

    /// Reads a version's `openAPIV3Schema`.
    pub fn of_resource<'de, D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let mut schema = Self { is_resource: true, ..Self::deserialize(source)? };
        schema.complete(String::new());
        Ok(schema)
    }

    /// The same types, with every field and every null kept.
    pub fn never_pruning(self) -> Self {
        let below = |child: Option<Box<Self>>| child.map(|child| Box::new(child.never_pruning()));
        Self {
            preserves_unknown: true,
            nullable: true,
            properties: self.properties.into_iter().map(|(key, field)| (key, field.never_pruning())).collect(),
            additional_properties: below(self.additional_properties),
            items: below(self.items),
            ..self
        }
    }

    /// Fills in what each node takes from its parent.
    fn complete(&mut self, at: String) {
        if let Some(items) = &mut self.items {
            // A list that preserves unknown fields does so in its items.
            items.preserves_unknown |= self.preserves_unknown;
            items.complete(path::item(&at));
        }
        if let Some(values) = &mut self.additional_properties {
            values.complete(if at.is_empty() { "*".to_owned() } else { format!("{at}.*") });
        }
        self.properties.iter_mut().for_each(|(key, field)| field.complete(path::field(&at, key)));
        self.path = at;
    }

    /// The schema that this one gives a field. Unlike [`Schema::field`], it has none for a field that is only preserved.
    pub fn declared(&self, key: &str) -> Option<&Schema> {
        self.properties.get(key).or(self.additional_properties.as_deref())
    }

    /// The schema of a field, or `None` if the field is pruned.
    pub fn field(&self, key: &str) -> Option<&Schema> {
        if self.is_built_in(key) {
            return Some(&ANYTHING);
        }
        self.properties.get(key).or_else(|| self.other_fields())
    }

    /// Whether the server keeps this field, and sees to its type, whatever the schema says.
    pub fn is_built_in(&self, key: &str) -> bool {
        self.is_resource && matches!(key, "apiVersion" | "kind" | "metadata")
    }

    pub fn key_kind(&self, key: &str) -> KeyKind {
        if self.additional_properties.is_some() {
            KeyKind::MapKey
        } else if self.preserves_unknown && !self.properties.contains_key(key) {
            KeyKind::FreeForm
        } else {
            KeyKind::Field
        }
    }

    fn other_fields(&self) -> Option<&Schema> {
        self.additional_properties.as_deref().or(self.preserves_unknown.then_some(&*ANYTHING))
    }

    pub fn requires(&self, key: &str) -> bool {
        self.required.iter().any(|required| required == key)
    }

    pub fn item(&self) -> &Schema {
        match &self.items {
            Some(items) => items,
            None if self.preserves_unknown => &ANYTHING,
            None => &SCALARS_ONLY,
        }
    }

    /// What identifies an item in a list whose order does not matter.
    pub fn item_identity(&self, item: &Value) -> Option<String> {
        match self.list_type {
            ListType::Atomic => None,
            ListType::Set => Some(item.to_string()),
            ListType::Map => Some(self.list_keys.iter().map(|key| item[key].to_string()).collect::<Vec<_>>().join(",")),
        }
    }

    /// A path with `*` for the keys that are the user's own values: those of a map, and those in a free-form part. Only a
    /// first key there that looks like a field's name is kept.
    pub fn without_user_keys(&self, at: &str) -> String {
        let (mut schema, mut shown) = (self, String::new());
        for step in path::steps(at) {
            let Some(key) = step else {
                (schema, shown) = (schema.item(), path::item(&shown));
                continue;
            };
            let any_key = if shown.is_empty() { "*".to_owned() } else { format!("{shown}.*") };
            (schema, shown) = match (schema.properties.get(&key), &schema.additional_properties) {
                (Some(field), _) => (field, path::field(&shown, &key)),
                (None, Some(values)) => (&**values, any_key),
                (None, None) if key.chars().all(char::is_alphanumeric) => return path::field(&shown, &key),
                (None, None) => return any_key,
            };
        }
        shown
    }

    /// The paths that can hold a value under this schema, but not under `other`.
    pub fn paths_missing_in(&self, other: &Schema) -> BTreeSet<String> {
        self.paths_missing_below("", other)
    }

    /// The same, for the schemas of a field that is at this path.
    pub fn paths_missing_below(&self, at: &str, other: &Schema) -> BTreeSet<String> {
        let mut missing = BTreeSet::new();
        self.find_missing(other, at, &mut missing);
        missing
    }

    fn find_missing(&self, other: &Schema, at: &str, missing: &mut BTreeSet<String>) {
        let is_scalar = self.int_or_string || !matches!(self.kind, None | Some(Type::Object | Type::Array));
        if self.nullable && !other.nullable && other.default.is_some() {
            missing.insert(at.to_owned());
        }
        if is_scalar || std::ptr::eq(other, &*ANYTHING) || std::ptr::eq(self, &*SCALARS_ONLY) {
            return;
        }
        // The server keeps only the fields that it knows in an embedded resource's metadata.
        if other.is_resource && !self.is_resource && !at.is_empty() && self.field("metadata").is_some() {
            missing.insert(path::field(at, "metadata"));
        }
        if self.kind != Some(Type::Array) {
            let meta: &[&str] = if self.is_resource { &["apiVersion", "kind", "metadata"] } else { &[] };
            let declared = self.properties.keys().chain(other.properties.keys()).map(String::as_str);
            for key in BTreeSet::from_iter(declared.chain(meta.iter().copied())) {
                match (self.field(key), other.field(key)) {
                    (Some(ours), Some(theirs)) => ours.find_missing(theirs, &path::field(at, key), missing),
                    (Some(_), None) => drop(missing.insert(path::field(at, key))),
                    (None, _) => {}
                }
            }
            let loses_others = match (self.other_fields(), other.other_fields()) {
                (Some(ours), Some(theirs)) => {
                    (ours.nullable && theirs.refuses_null()) || !ours.paths_missing_in(theirs).is_empty()
                }
                (ours, _) => ours.is_some(),
            };
            if loses_others {
                // A map's keys are not known here, so its loss is named by the map.
                missing.insert(if at.is_empty() { "*".to_owned() } else { at.to_owned() });
                return;
            }
        }
        if self.kind != Some(Type::Object) && !self.is_resource {
            self.item().find_missing(other.item(), &path::item(at), missing);
        }
    }

    /// Whether a value that fits this schema may have the wrong type, or the wrong list keys, for `other`.
    pub fn is_retyped_in(&self, other: &Schema) -> bool {
        let is_widened = (self.kind, other.kind) == (Some(Type::Integer), Some(Type::Number));
        let is_keyed = other.list_type != ListType::Atomic;
        let differs = |ours: Option<&Schema>, theirs: Option<&Schema>| {
            ours.zip(theirs).is_some_and(|(ours, theirs)| ours.is_retyped_in(theirs))
        };
        (other.kind.is_some() && other.kind != self.kind && !is_widened)
            || (is_keyed && (self.list_type, &self.list_keys) != (other.list_type, &other.list_keys))
            || other
                .properties
                .iter()
                .any(|(key, theirs)| !self.is_built_in(key) && differs(self.field(key), Some(theirs)))
            || self
                .properties
                .iter()
                .any(|(key, ours)| !other.properties.contains_key(key) && differs(Some(ours), other.other_fields()))
            || differs(self.other_fields(), other.additional_properties.as_deref())
            || differs(Some(self.item()), other.items.as_deref())
    }

    /// What is left of `value` once it is stored under this schema.
    pub fn stored(&self, value: &Value) -> Value {
        let mut stored = value.clone();
        self.prune(&mut stored);
        self.fill_defaults(&mut stored);
        stored
    }

    /// What the API server reads of a stored `value`, which is less the nulls that are not allowed.
    pub fn decoded(&self, value: &Value) -> Value {
        let mut decoded = self.stored(value);
        self.drop_nulls(&mut decoded);
        decoded
    }

    /// Removes what the API server would not store.
    pub fn prune(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, field| self.field(key).inspect(|schema| schema.prune(field)).is_some())
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.item().prune(item)),
            _ => {}
        }
    }

    /// Removes the fields that are null and may not be, as the server does when it decodes an object.
    pub fn drop_nulls(&self, value: &mut Value) {
        match (value, &self.items) {
            (Value::Object(fields), _) => fields.retain(|key, field| {
                let Some(schema) = self.declared(key).filter(|_| !self.is_built_in(key)) else { return true };
                schema.drop_nulls(field);
                !(field.is_null() && schema.refuses_null())
            }),
            (Value::Array(items), Some(schema)) => items.iter_mut().for_each(|item| schema.drop_nulls(item)),
            _ => {}
        }
    }

    /// Only `additionalProperties: true` has no type and does not preserve fields either.
    fn refuses_null(&self) -> bool {
        !self.nullable && (self.kind.is_some() || self.int_or_string || self.preserves_unknown)
    }

    /// Fills in defaults, as the API server does on a write.
    fn fill_defaults(&self, value: &mut Value) {
        if let (Value::Null, false, Some(default)) = (&*value, self.nullable, &self.default) {
            *value = default.clone();
        }
        match value {
            Value::Object(fields) => {
                for (key, schema) in &self.properties {
                    if let Some(default) = &schema.default {
                        fields.entry(key).or_insert_with(|| default.clone());
                    }
                }
                for (key, field) in fields {
                    self.field(key).into_iter().for_each(|schema| schema.fill_defaults(field));
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.item().fill_defaults(item)),
            _ => {}
        }
    }

    /// Whether a write would change `value` by a default, or by dropping a null.
    pub fn would_default(&self, value: &Value) -> bool {
        match value {
            Value::Null => !self.nullable,
            Value::Object(fields) => {
                self.properties.iter().any(|(key, schema)| schema.default.is_some() && !fields.contains_key(key))
                    || fields
                        .iter()
                        .any(|(key, field)| self.field(key).is_some_and(|schema| schema.would_default(field)))
            }
            Value::Array(items) => items.iter().any(|item| self.item().would_default(item)),
            _ => false,
        }
    }
}

impl Type {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::json;

    use super::*;

    pub fn with_spec(properties: Value) -> Schema {
        Schema::of_resource(
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}),
        )
        .unwrap()
    }

    #[test]
    fn names_the_paths_that_a_narrower_schema_lacks() {
        let text = json!({"type": "string"});
        let old = with_spec(
            json!({"kept": text, "gone": text, "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
            "list": {"type": "array", "items": {"type": "object", "properties": {"a": text, "b": text}}}}),
        );
        let new = with_spec(json!({"kept": text, "added": text, "free": {"type": "object", "properties": null},
            "list": {"type": "array", "items": {"type": "object", "properties": {"a": text}}}}));
        assert_eq!(Vec::from_iter(old.paths_missing_in(&new)), ["spec.free", "spec.gone", "spec.list[].b"]);
        assert!(old.paths_missing_in(&Schema::anything()).is_empty());
        assert_eq!(Vec::from_iter(Schema::anything().paths_missing_in(&new)).first().unwrap(), "*");
    }

    #[test]
    fn declaring_what_every_object_has_retypes_nothing() {
        let declared =
            json!({"type": "object", "properties": {"kind": {"type": "string"}, "metadata": {"type": "object"}}});
        let declared = Schema::of_resource(declared).unwrap();
        assert!(!declared.is_retyped_in(&declared) && !with_spec(json!({})).is_retyped_in(&declared));
    }

    #[test]
    fn a_path_can_be_shown_without_the_users_keys() {
        let schema = with_spec(json!({"map": {"additionalProperties": {"properties": {"y": {}}}},
            "free": {"x-kubernetes-preserve-unknown-fields": true}, "a.b": {"items": {"properties": {"c": {}}}}}));
        for (at, shown) in [
            ("spec.map.acme.y", "spec.map.*.y"),
            (r#"spec.map["a.\"]b"]"#, "spec.map.*"),
            ("spec.free.tenants.acme", "spec.free.tenants"),
            (r#"spec.free["a@example.com"].x"#, "spec.free.*"),
            (r#"spec["a.b"][].c"#, r#"spec["a.b"][].c"#),
        ] {
            assert_eq!(schema.without_user_keys(at), shown);
        }
    }
}
