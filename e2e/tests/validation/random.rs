//! Random schemas, values that fit them, and changes to them. The API server sorts out those that it cannot take.

use e2e::{Dice, Value, items, json, text};

const NAMES: [&str; 3] = ["a", "b", "c"];
const LIST_TYPE: &str = "x-kubernetes-list-type";
const LIST_KEYS: &str = "x-kubernetes-list-map-keys";
const MAP_TYPE: &str = "x-kubernetes-map-type";
const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";
const RULES: &str = "x-kubernetes-validations";

/// One object, and its CRD's only version before and after a change.
pub struct Change {
    pub before: Value,
    pub after: Value,
    pub spec: Value,
    pub status: Value,
    /// The same spec, less one item of a list or one key of a map.
    pub smaller_spec: Value,
}

impl Change {
    pub fn new(dice: &mut Dice) -> Self {
        let mut root = json!({"type": "object", "properties": {"spec": object(dice, 2), "status": object(dice, 1)}});
        let (spec, mut status) = (value(dice, &root["properties"]["spec"]), value(dice, &root["properties"]["status"]));
        status["phase"] = "Ready".into();
        if dice.one_in(3) {
            alter_somewhere(dice, &mut root);
        }
        let has_status = !dice.one_in(5);
        let before = version(&root, has_status);
        for _ in 0..=dice.below(2) {
            alter_somewhere(dice, &mut root);
        }
        let after = version(&root, has_status || dice.one_in(4));
        Self { before, after, smaller_spec: without_a_part(dice, &spec), spec, status }
    }

    /// Whether it mentions how lists and maps merge differently from before.
    pub fn may_change_merging(&self) -> bool {
        let marks = |version: &Value| {
            let all = pointers(version, "").into_iter();
            let merging =
                all.filter(|at| [LIST_TYPE, LIST_KEYS, MAP_TYPE, PRESERVES].iter().any(|key| at.contains(key)));
            Vec::from_iter(merging.map(|at| (version.pointer(&at).cloned(), at)))
        };
        marks(&self.before) != marks(&self.after)
    }
}

/// `status.phase` is there whatever else changes, for an operator to write.
fn version(root: &Value, has_status: bool) -> Value {
    let mut root = root.clone();
    root["properties"]["status"]["properties"]["phase"] = json!({"type": "string"});
    let subresources = if has_status { json!({"status": {}}) } else { json!({}) };
    json!({"schema": {"openAPIV3Schema": root}, "subresources": subresources})
}

fn object(dice: &mut Dice, depth: usize) -> Value {
    let count = 1 + dice.below(NAMES.len());
    let properties = Value::from_iter(NAMES[..count].iter().map(|name| (*name, schema(dice, depth))));
    json!({"type": "object", "properties": properties})
}

/// Lengths are bounded, or the server would find every CEL rule too costly.
fn schema(dice: &mut Dice, depth: usize) -> Value {
    let list = |items: Value| json!({"type": "array", "maxItems": 5, "items": items});
    let mut node = match dice.below(if depth == 0 { 5 } else { 13 }) {
        0 | 1 => json!({"type": "string", "maxLength": 9}),
        2 => json!({"type": "integer"}),
        3 => json!({"type": dice.pick(&["number", "boolean"])}),
        4 => json!({"x-kubernetes-int-or-string": true}),
        5 | 6 => object(dice, depth - 1),
        7 => json!({"type": "object", "maxProperties": 5, "additionalProperties": schema(dice, depth - 1)}),
        8 => json!({"type": "object", PRESERVES: true}),
        9 | 10 => list(schema(dice, depth - 1)),
        _ => {
            let mut item = object(dice, depth - 1);
            (item["properties"]["a"], item["required"]) = (json!({"type": "string", "maxLength": 9}), json!(["a"]));
            list(item)
        }
    };
    if node["type"] == "array" && dice.one_in(2) {
        change_merging(dice, &mut node);
    }
    if dice.one_in(8) {
        node["nullable"] = true.into();
    }
    node
}

fn value(dice: &mut Dice, node: &Value) -> Value {
    if node["nullable"] == true && dice.one_in(2) {
        return Value::Null;
    }
    match text(&node["type"]) {
        "string" => dice.pick(&["", "x", "y", "xyz", "7"]).into(),
        "integer" => dice.pick(&[0, 1, 2, 7]).into(),
        "number" => [json!(0), json!(2), json!(2.5)][dice.below(3)].clone(),
        "boolean" => dice.one_in(2).into(),
        "array" => Value::from_iter((0..dice.pick(&[0, 1, 2, 2, 3])).map(|_| value(dice, &node["items"]))),
        "object" => {
            let mut fields = json!({});
            for name in NAMES {
                let is_set = items(&node["required"]).contains(&name.into()) || !dice.one_in(4);
                match node["properties"].get(name).or(node.get("additionalProperties")) {
                    Some(field) if is_set => fields[name] = value(dice, field),
                    None if is_set && node[PRESERVES] == true => {
                        let any = schema(dice, 1);
                        fields[name] = value(dice, &any);
                    }
                    _ => {}
                }
            }
            fields
        }
        _ => [json!(1), json!("x")][dice.below(2)].clone(),
    }
}

fn alter_somewhere(dice: &mut Dice, root: &mut Value) {
    if dice.one_in(30) {
        let (keyword, rule) = dice.pick(&[("required", "extra"), (RULES, "has(self.spec.a)")]);
        root[keyword] = if keyword == RULES { json!([{"rule": rule}]) } else { json!([rule]) };
        return;
    }
    let is_node = |at: &String| at.starts_with("/properties/") && root.pointer(at).unwrap().get("type").is_some();
    let nodes = Vec::from_iter(pointers(root, "").into_iter().filter(is_node));
    let at = &nodes[dice.below(nodes.len())];
    let is_section = at.matches('/').count() == 2;
    let node = root.pointer_mut(at).unwrap();
    match dice.below(10) {
        0 if !is_section => *node = schema(dice, 1),
        1 if !is_section => node["default"] = value(dice, node),
        2 => {
            let keywords = Vec::from_iter(node.as_object().unwrap().keys().filter(|key| *key != "type").cloned());
            if !keywords.is_empty() {
                node.as_object_mut().unwrap().remove(&keywords[dice.below(keywords.len())]);
            }
        }
        3..=6 if node["type"] == "object" => change_fields(dice, node),
        3..=6 if node["type"] == "array" => change_merging(dice, node),
        // To make all of `status` immutable is to refuse its writes on purpose.
        7 if !is_section => node[RULES] = json!([{"rule": "self == oldSelf"}]),
        _ => add_rule(dice, node),
    }
}

fn change_fields(dice: &mut Dice, node: &mut Value) {
    let name = dice.pick(&["a", "b", "c", "d"]);
    match dice.below(8) {
        0 | 1 => drop(node["properties"].as_object_mut().map(|fields| fields.remove(name))),
        2 => node[MAP_TYPE] = dice.pick(&["atomic", "granular"]).into(),
        3 => node[PRESERVES] = true.into(),
        4 => {
            node["properties"][name] = schema(dice, 1);
            node["properties"][name]["default"] = value(dice, &node["properties"][name]);
        }
        _ => {
            if node["properties"][name].is_null() {
                node["properties"][name] = schema(dice, 0);
            }
            if !dice.one_in(4) {
                node["required"] = Value::from_iter(items(&node["required"]).iter().cloned().chain([name.into()]));
            }
        }
    }
    node.as_object_mut().unwrap().retain(|_, keyword| !keyword.is_null());
}

fn change_merging(dice: &mut Dice, list: &mut Value) {
    let keys = list["items"]["required"].clone();
    list.as_object_mut().unwrap().remove(LIST_KEYS);
    list[LIST_TYPE] = match (list[LIST_TYPE].is_null() || dice.one_in(2), keys.is_array()) {
        (false, _) => "atomic",
        (true, false) => "set",
        (true, true) => {
            list[LIST_KEYS] = keys;
            "map"
        }
    }
    .into();
}

fn add_rule(dice: &mut Dice, node: &mut Value) {
    let cel = |rule: &str| json!({RULES: [{"rule": rule}]});
    let mut choices = match text(&node["type"]) {
        "string" => vec![
            json!({"minLength": 1}),
            json!({"maxLength": 1}),
            json!({"pattern": "^[a-x]*$"}),
            json!({"enum": ["x", "y"]}),
            json!({"format": "date"}),
            cel("self.startsWith('x')"),
        ],
        "integer" => {
            vec![json!({"minimum": 1}), json!({"maximum": 1.5}), json!({"multipleOf": 2}), cel("self > oldSelf")]
        }
        "number" => vec![json!({"type": "integer"}), json!({"maximum": 2}), cel("self < 2.5")],
        "array" => vec![json!({"minItems": 2}), json!({"maxItems": 1}), cel("size(self) != 2")],
        "object" => vec![json!({"minProperties": 2}), cel("has(self.a)"), cel("has(self.a) == has(self.b)")],
        _ => vec![cel("self")],
    };
    let Value::Object(keywords) = choices.swap_remove(dice.below(choices.len())) else { unreachable!() };
    node.as_object_mut().unwrap().extend(keywords);
}

fn without_a_part(dice: &mut Dice, spec: &Value) -> Value {
    let (parts, mut smaller) = (pointers(spec, ""), spec.clone());
    let in_lists = Vec::from_iter(parts.iter().filter(|at| at.ends_with(char::is_numeric)).cloned());
    let parts = if in_lists.is_empty() || dice.one_in(4) { parts } else { in_lists };
    if let Some((parent, last)) = parts.get(dice.below(parts.len().max(1))).and_then(|at| at.rsplit_once('/')) {
        match smaller.pointer_mut(parent).unwrap() {
            Value::Array(items) => drop(items.remove(last.parse().unwrap())),
            fields => drop(fields.as_object_mut().unwrap().remove(last)),
        }
    }
    smaller
}

/// The JSON pointer of everything within a value.
pub fn pointers(value: &Value, at: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (format!("{at}/{key}"), field));
    let elements = items(value).iter().enumerate().map(|(index, item)| (format!("{at}/{index}"), item));
    fields.chain(elements).flat_map(|(at, part)| [pointers(part, &at), vec![at]].concat()).collect()
}
