//! A schema as a tree, with each place's path and rules.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde_json::{Map, Value};

use super::cel::Rule;
use super::constraint::{self, Constraint};
use crate::model::path;

pub struct Node {
    pub path: String,
    pub kind: Kind,
    pub nullable: bool,
    pub preserves_unknown: bool,
    /// The object itself, or one that is embedded in it.
    pub is_resource: bool,
    pub list: List,
    pub required: Vec<String>,
    pub properties: BTreeMap<String, Node>,
    /// `additionalProperties`.
    pub map_values: Option<Box<Node>>,
    pub items: Option<Box<Node>>,
    pub rules: Vec<Rule>,
    /// The schema's own keywords, without its children and its description.
    pub keywords: Map<String, Value>,
    constraints: OnceLock<Vec<Constraint>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Any,
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
}

#[derive(PartialEq)]
pub enum List {
    Atomic,
    Set,
    Map { keys: Vec<String> },
}

impl Node {
    pub fn root(schema: &Value) -> Self {
        Self { is_resource: true, ..Self::new(schema, String::new()) }
    }

    pub fn new(schema: &Value, at: String) -> Self {
        let is_set = |flag: &str| schema[flag] == true;
        let properties = schema["properties"].as_object().into_iter().flatten();
        let map_values = &schema["additionalProperties"];
        let own_keywords = schema.as_object().into_iter().flatten().filter(|(keyword, value)| {
            !value.is_null()
                && !["properties", "additionalProperties", "items", "description"].contains(&keyword.as_str())
        });
        Self {
            kind: Kind::of(schema),
            nullable: is_set("nullable"),
            preserves_unknown: is_set("x-kubernetes-preserve-unknown-fields"),
            is_resource: is_set("x-kubernetes-embedded-resource"),
            list: match schema["x-kubernetes-list-type"].as_str() {
                Some("set") => List::Set,
                Some("map") => List::Map { keys: strings(&schema["x-kubernetes-list-map-keys"]) },
                _ => List::Atomic,
            },
            required: strings(&schema["required"]),
            properties: properties.map(|(key, field)| (key.clone(), Self::new(field, path::field(&at, key)))).collect(),
            map_values: (map_values.is_object() || *map_values == true).then(|| {
                let path = if at.is_empty() { "*".to_owned() } else { format!("{at}.*") };
                Box::new(Self::new(map_values, path))
            }),
            items: schema.get("items").map(|items| Box::new(Self::new(items, path::item(&at)))),
            rules: schema["x-kubernetes-validations"].as_array().into_iter().flatten().map(Rule::new).collect(),
            keywords: own_keywords.map(|(keyword, value)| (keyword.clone(), value.clone())).collect(),
            constraints: OnceLock::new(),
            path: at,
        }
    }

    pub fn field(&self, key: &str) -> Option<&Node> {
        self.properties.get(key).or(self.map_values.as_deref())
    }

    pub fn constraints(&self) -> &[Constraint] {
        self.constraints.get_or_init(|| constraint::compile(self))
    }

    pub fn format(&self) -> Option<&str> {
        self.keywords.get("format")?.as_str()
    }

    pub fn has_default(&self) -> bool {
        self.keywords.contains_key("default")
    }

    pub fn has_type_of(&self, value: &Value) -> bool {
        match (self.kind, value) {
            (Kind::Any, _) => true,
            (_, Value::Null) => self.nullable,
            (Kind::Integer | Kind::IntOrString, Value::Number(_)) => as_integer(value).is_some(),
            (Kind::Object, Value::Object(_))
            | (Kind::Array, Value::Array(_))
            | (Kind::String | Kind::IntOrString, Value::String(_))
            | (Kind::Number, Value::Number(_))
            | (Kind::Boolean, Value::Bool(_)) => true,
            _ => false,
        }
    }

    /// Removes the fields that are null and may not be, as the server does when it decodes an object.
    pub fn drop_nulls(&self, value: &mut Value) {
        match (value, &self.items) {
            (Value::Object(fields), _) => fields.retain(|key, field| {
                let Some(node) = self.field(key) else { return true };
                node.drop_nulls(field);
                node.nullable || !field.is_null()
            }),
            (Value::Array(items), Some(node)) => items.iter_mut().for_each(|item| node.drop_nulls(item)),
            _ => {}
        }
    }
}

impl Kind {
    fn of(schema: &Value) -> Self {
        match schema["type"].as_str() {
            _ if schema["x-kubernetes-int-or-string"] == true => Self::IntOrString,
            Some("object") => Self::Object,
            Some("array") => Self::Array,
            Some("string") => Self::String,
            Some("integer") => Self::Integer,
            Some("number") => Self::Number,
            Some("boolean") => Self::Boolean,
            _ => Self::Any,
        }
    }

    pub fn rule(self) -> &'static str {
        match self {
            Self::Any => "any type",
            Self::Object => "type: object",
            Self::Array => "type: array",
            Self::String => "type: string",
            Self::Integer => "type: integer",
            Self::Number => "type: number",
            Self::Boolean => "type: boolean",
            Self::IntOrString => "type: integer or string",
        }
    }
}

impl List {
    /// The rule against duplicates, if this kind of list has one.
    pub fn rule(&self) -> Option<String> {
        match self {
            Self::Atomic => None,
            Self::Set => Some("unique items".to_owned()),
            Self::Map { keys } => Some(format!("unique by {}", keys.join(", "))),
        }
    }

    /// The parts of an item that tell it from the others.
    pub fn identity(&self, item: &Value) -> String {
        match self {
            Self::Map { keys } => keys.iter().map(|key| format!("{},", item[key])).collect(),
            Self::Atomic | Self::Set => item.to_string(),
        }
    }
}

/// The server takes `2.0` for an integer, as far as a float holds integers exactly.
pub fn as_integer(value: &Value) -> Option<i64> {
    const EXACT: f64 = (1_u64 << 53) as f64;
    let whole = || value.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT);
    value.as_i64().or_else(|| whole().map(|float| float as i64))
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}
