use serde_json::json;

use super::*;

fn with_spec(spec: Value) -> Value {
    json!({"type": "object", "properties": {"spec": spec}})
}

fn object(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec})
}

fn fields(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

fn ruled(mut schema: Value, rule: &str) -> Value {
    schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
    schema
}

fn named_list(item_properties: Value) -> Value {
    json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"],
        "items": {"type": "object", "required": ["name"], "properties": item_properties}})
}

fn shown(rules: &[BrokenRule]) -> String {
    rules.iter().map(BrokenRule::to_string).collect::<Vec<_>>().join("; ")
}

fn check(schema: &Value, spec: Value) -> Validation {
    Validator::new(&with_spec(schema.clone())).check(&object(spec))
}

#[test]
fn names_the_keyword_that_a_value_breaks() {
    let text = json!({"type": "string"});
    #[rustfmt::skip]
    let cases = [
        (json!({"type": "integer"}), json!(2.0), json!(2.5), "spec (type: integer)"),
        (json!({"type": "number"}), json!(2), json!("2"), "spec (type: number)"),
        (json!({"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, {"type": "string"}]}),
            json!("50%"), json!(true), "spec (type: integer or string)"),
        (json!({"type": "string", "enum": ["a", "b"]}), json!("a"), json!("c"), r#"spec (enum: ["a","b"])"#),
        (json!({"type": "integer", "minimum": 2.0}), json!(2), json!(1), "spec (minimum: 2)"),
        (json!({"type": "integer", "maximum": 2, "exclusiveMaximum": true}), json!(1), json!(2), "spec (exclusiveMaximum: 2)"),
        (json!({"type": "number", "minimum": 0.5}), json!(0), json!(0.25), "spec (minimum: 0.5)"),
        (json!({"type": "string", "maxLength": 2}), json!("éé"), json!("abc"), "spec (maxLength: 2)"),
        (json!({"type": "string", "pattern": r"^\d+$"}), json!("12"), json!("1a"), r"spec (pattern: ^\d+$)"),
        (json!({"type": "string", "format": "date-time"}), json!("2024-02-29T10:00:00Z"), json!("2023-02-29T10:00:00Z"),
            "spec (format: date-time)"),
        (json!({"type": "array", "items": text}), json!(["a"]), json!(["a", null]), "spec[] (type: string)"),
        (json!({"type": "array", "items": text, "x-kubernetes-list-type": "set"}), json!(["a", "b"]), json!(["a", "a"]),
            "spec (unique items)"),
        (named_list(json!({"name": text})), json!([{"name": "a"}]), json!([{"name": "a"}, {"name": "a"}]), "spec (unique by name)"),
        (named_list(json!({"name": text})), json!([]), json!([{}]), "spec[].name (required)"),
        (json!({"type": "object", "additionalProperties": text}), json!({"a": null}), json!({"secret": 1}), "spec.* (type: string)"),
        (json!({"type": "object", "required": ["a", "b"], "properties": {"a": text, "b": {"type": "integer", "default": 1}}}),
            json!({"a": "", "b": null}), json!({"a": null}), "spec.a (required)"),
        (json!({"type": "object", "maxProperties": 1, "properties": {"a": text, "b": text}}),
            json!({"a": "", "pruned": ""}), json!({"a": "", "b": ""}), "spec (maxProperties: 1)"),
        (json!({"type": "string", "anyOf": [{"format": "ipv4"}, {"pattern": r"^[\w-.]$"}]}), json!("010.0.0.1"), json!("é"),
            r#"spec (anyOf: [{"format":"ipv4"},{"pattern":"^[\\w-.]$"}])"#),
        (json!({"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true}),
            json!({"apiVersion": "v1", "kind": "Pod"}), json!({"kind": "Pod"}), "spec.apiVersion (required in an embedded resource)"),
    ];
    for (schema, valid, invalid, expected) in cases {
        assert_eq!(check(&schema, valid), Validation::default(), "{schema}");
        let found = check(&schema, invalid);
        assert_eq!((shown(&found.broken).as_str(), found.unevaluated), (expected, Vec::new()));
    }
}

#[test]
fn evaluates_rules_as_the_server_does() {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let schema = fields(json!({"size": integer, "ratio": {"type": "number"}, "name": text, "namespace": text,
        "max-size": integer, "min_size": integer, "port": {"x-kubernetes-int-or-string": true},
        "note": {"type": "string", "nullable": true}, "inner": fields(json!({"size": integer})),
        "wait": {"type": "string", "format": "duration"}, "day": {"type": "string", "format": "date"},
        "labels": {"type": "object", "additionalProperties": text}, "sizes": {"type": "array", "items": integer}}));
    #[rustfmt::skip]
    let cases = [
        ("self.size >= 2", json!({"size": 2}), json!({"size": 1})),
        ("self.size >= 2", json!({"size": 3}), json!({})),
        ("self.ratio / 2.0 > 0.4", json!({"ratio": 1}), json!({"ratio": 0.5})),
        ("size(self.name) <= 2 && self.name.size() > 0", json!({"name": "éé"}), json!({"name": "abc"})),
        (r"self.name.matches('^\\w+$')", json!({"name": "a"}), json!({"name": "é"})),
        ("has(self.__namespace__) && self.namespace != ''", json!({"namespace": "a"}), json!({})),
        ("self.max__dash__size > self.min_size", json!({"max-size": 2, "min_size": 1}), json!({"max-size": 1, "min_size": 1})),
        ("type(self.port) == int ? self.port > 0 : self.port != ''", json!({"port": "http"}), json!({"port": 0})),
        ("!has(self.note)", json!({"note": null}), json!({"note": ""})),
        ("self.?inner.size.orValue(5) > 1", json!({}), json!({"inner": {"size": 1}})),
        ("self.?inner.?size.orValue(5) > 1", json!({"inner": {}}), json!({"inner": {"size": 1}})),
        ("self.wait < duration('1h')", json!({"wait": "5m"}), json!({"wait": "90m"})),
        ("self.day > timestamp('2020-01-01T00:00:00Z')", json!({"day": "2021-01-01"}), json!({"day": "2019-01-01"})),
        ("'a.b/c' in self.labels", json!({"labels": {"a.b/c": ""}}), json!({"labels": {}})),
        ("self.sizes.all(a, self.sizes.exists_one(b, a == b))", json!({"sizes": [1, 2]}), json!({"sizes": [1, 1]})),
        ("quantity(self.name).isLessThan(quantity('1Gi'))", json!({"name": "1Mi"}), json!({"name": "2Gi"})),
        ("self == oldSelf && self.size > 0", json!({"size": 1}), json!({"size": 0})),
    ];
    for (rule, valid, invalid) in cases {
        let schema = ruled(schema.clone(), rule);
        assert_eq!(check(&schema, valid), Validation::default(), "{rule}");
        assert_eq!(shown(&check(&schema, invalid).broken), format!("spec ({rule})"));
    }
}

#[test]
fn what_cannot_be_evaluated_is_neither_passed_nor_broken() {
    let list = json!({"type": "array", "items": fields(json!({"a": {"type": "integer"}}))});
    for (schema, spec) in [
        (ruled(list.clone(), "self.sortBy(x, x.a) == self"), json!([{"a": 1}])),
        (ruled(list.clone(), "self.exists(x, x.a == 1)"), json!([{}, {"a": 1}])),
        (ruled(list.clone(), "unheardOf(self) || self[0].a == 1"), json!([{}])),
        (ruled(list.clone(), "self >"), json!([])),
        (ruled(list, "Thing{a: 1} == self"), json!([])),
        (
            ruled(
                json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "number"}}),
                "self == oldSelf",
            ),
            json!([2]),
        ),
        (json!({"type": "string", "pattern": "(?=a)"}), json!("a")),
        (json!({"type": "integer", "format": "int32"}), json!(1_u64 << 31)),
        (json!({"type": "string", "format": "isbn"}), json!("0-321-75104-3")),
        (json!({"type": "thing"}), json!("a")),
    ] {
        let found = check(&schema, spec);
        assert_eq!((found.broken.len(), found.unevaluated.len()), (0, 1), "{schema}");
    }
}

#[test]
fn a_rule_that_loops_too_long_is_given_up_on() {
    let list = json!({"type": "array", "items": {"type": "integer"}});
    let mut validator =
        Validator::new(&with_spec(ruled(list, "self.all(a, self.all(b, self.all(c, a + b + c >= 0)))")));
    let mut unevaluated = |items: i64| validator.check(&object(Value::from_iter(0..items))).unevaluated.len();
    assert_eq!([unevaluated(10), unevaluated(200), unevaluated(10)], [0, 1, 0]);
}

#[test]
fn says_where_ratcheting_lets_an_edit_through() {
    use Ratcheting::*;
    let sized = fields(json!({"size": {"type": "integer"}}));
    let open = json!({"type": "object", "required": ["size"], "x-kubernetes-preserve-unknown-fields": true});
    let set = json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "integer"}});
    for (schema, spec, expected) in [
        (with_spec(json!({"type": "integer", "minimum": 2})), json!(1), Applies),
        (with_spec(ruled(sized.clone(), "self.size > 1")), json!({"size": 1}), Applies),
        (with_spec(ruled(sized.clone(), "self.size > 1")), json!({}), Never),
        (with_spec(ruled(sized.clone(), "self.size > oldSelf.size")), json!({"size": 1}), Never),
        (ruled(with_spec(sized), "self.spec.size > 1"), json!({"size": 1}), Never),
        (json!({"type": "object", "required": ["status"]}), json!({}), Never),
        (with_spec(open.clone()), json!({"undeclared": 1}), Never),
        (with_spec(json!({"type": "array", "items": open})), json!([{"undeclared": 1}]), Applies),
        (with_spec(named_list(json!({"name": {"type": "string"}}))), json!([{}]), Never),
        (with_spec(set), json!([1, 1]), Always),
    ] {
        let found = Validator::new(&schema).check(&object(spec)).broken;
        assert_eq!(Vec::from_iter(found.iter().map(|rule| rule.ratcheting)), [expected], "{schema}");
    }
}

#[test]
fn before_kubernetes_1_33_a_write_of_status_is_not_ratcheted() {
    let small = json!({"type": "integer", "maximum": 1});
    let schema = fields(
        json!({"spec": ruled(fields(json!({"a": small})), "self.a < 2"), "status": fields(json!({"a": small}))}),
    );
    let broken = Validator::new(&schema).check(&json!({"spec": {"a": 2}, "status": {"a": 2}})).broken;
    for (has_subresource, minor, expected) in
        [(true, 32, "spec (self.a < 2); status.a (maximum: 1)"), (true, 33, ""), (false, 32, "")]
    {
        let refusing =
            broken.iter().filter(|rule| rule.refuses_status_writes(has_subresource, ServerVersion::Minor(minor)));
        assert_eq!(shown(&Vec::from_iter(refusing.cloned())), expected);
    }
}

#[test]
fn a_numeric_format_counts_from_kubernetes_1_36() {
    let (int32, float) = (json!({"type": "integer", "format": "int32"}), json!({"type": "number", "format": "float"}));
    let unsigned = json!({"type": "integer", "format": "int32", "maximum": u32::MAX});
    for (schema, spec, expected) in [
        (&int32, json!(i32::MAX), ""),
        (&int32, json!(1_u64 << 31), "spec (format: int32)"),
        (
            &unsigned,
            json!(1),
            "spec (format: int32 cannot hold maximum: 4294967295, so Kubernetes 1.36 and later refuse every value)",
        ),
        (&float, json!(3.5e38), "spec (format: float)"),
        (&json!({"type": "number", "format": "int32"}), json!(1_u64 << 31), ""),
    ] {
        let on = |server| Validator::new(&with_spec(schema.clone())).on(server).check(&object(spec.clone()));
        assert_eq!(on(ServerVersion::Minor(35)), Validation::default(), "{schema}");
        assert_eq!(shown(&on(ServerVersion::Minor(36)).broken), expected);
        assert_eq!(shown(&on(ServerVersion::Unknown).unevaluated), expected);
    }
}

#[test]
fn a_manifest_has_no_former_self() {
    let mut growing = Validator::new(&with_spec(ruled(json!({"type": "integer"}), "self > oldSelf")));
    assert_eq!(growing.check_manifest(&object(json!(1))), Validation::default());
    let rule = json!({"rule": "oldSelf.hasValue() || self > 1", "optionalOldSelf": true});
    let mut lenient = Validator::new(&with_spec(json!({"type": "integer", "x-kubernetes-validations": [rule]})));
    assert_eq!(lenient.check(&object(json!(1))), Validation::default());
    assert_eq!(lenient.check_manifest(&object(json!(1))).broken.len(), 1);
}

#[test]
fn names_the_fields_that_an_apply_refuses() {
    let sized = fields(json!({"size": {"type": "integer"}}));
    let validator = Validator::new(&with_spec(fields(json!({
        "list": {"type": "array", "items": sized}, "map": {"type": "object", "additionalProperties": sized},
        "bare": {"type": "object"}, "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}))));
    let stray = json!({"size": 1, "shape": "round"});
    let mut manifest =
        object(json!({"list": [stray, stray], "map": {"key": stray}, "bare": stray, "free": stray, "x": 1}));
    manifest["metadata"]["lables"] = json!({});
    assert_eq!(
        validator.unknown_fields(&manifest),
        ["metadata.lables", "spec.list[].shape", "spec.map.*.shape", "spec.x"]
    );
}

fn tightened(old: &Value, new: &Value) -> Vec<BrokenRule> {
    Validator::new(new).tightened_since(&Validator::new(old))
}

#[test]
fn names_what_a_new_schema_tightens_and_nothing_that_it_loosens() {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let with = |base: &Value, keyword: &str, argument: Value| {
        let mut schema = base.clone();
        schema[keyword] = argument;
        schema
    };
    let (list, sized) = (json!({"type": "array", "items": text}), fields(json!({"size": integer})));
    let from_two = with(&integer, "minimum", json!(2));
    #[rustfmt::skip]
    let cases = [
        (json!({"type": "number"}), integer.clone(), "spec (type: integer)"),
        (json!({"x-kubernetes-int-or-string": true}), text.clone(), "spec (type: string)"),
        (with(&integer, "minimum", json!(1)), from_two.clone(), "spec (minimum: 2)"),
        (from_two.clone(), with(&from_two, "exclusiveMinimum", json!(true)), "spec (exclusiveMinimum: 2)"),
        (with(&text, "maxLength", json!(9)), with(&text, "maxLength", json!(5)), "spec (maxLength: 5)"),
        (with(&integer, "multipleOf", json!(2)), with(&integer, "multipleOf", json!(4)), "spec (multipleOf: 4)"),
        (with(&text, "enum", json!(["a", "b"])), with(&text, "enum", json!(["a"])), r#"spec (enum: ["a"])"#),
        (text.clone(), with(&text, "pattern", json!("^a")), "spec (pattern: ^a)"),
        (with(&text, "format", json!("unchecked")), with(&text, "format", json!("uuid")), "spec (format: uuid)"),
        (with(&text, "nullable", json!(true)), text.clone(), "spec (not nullable)"),
        (list.clone(), with(&list, "x-kubernetes-list-type", json!("set")), "spec (unique items)"),
        (list.clone(), with(&list, "items", with(&text, "minLength", json!(1))), "spec[] (minLength: 1)"),
        (sized.clone(), with(&sized, "required", json!(["size"])), "spec.size (required)"),
        (sized.clone(), ruled(sized.clone(), "self.size >\n  1"), "spec (self.size > 1)"),
        (json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}), sized.clone(), "spec.size (type: integer)"),
    ];
    for (loose, tight, expected) in cases {
        let (loose, tight) = (with_spec(loose), with_spec(tight));
        assert_eq!(shown(&tightened(&loose, &tight)), expected);
        assert_eq!(shown(&tightened(&tight, &loose)), "", "{expected}");
        assert_eq!(shown(&tightened(&tight, &tight)), "", "{expected}");
    }
    let changed = |old: &Value, new: &Value| shown(&tightened(&with_spec(old.clone()), &with_spec(new.clone())));
    let (one, two) = (with(&integer, "default", json!(1)), with(&integer, "default", json!(2)));
    assert_eq!(changed(&one, &two), "spec (default: 2, was 1)");
    assert_eq!(changed(&one, &integer), "spec (no default, was 1)");
    // No object has a new optional field yet, and a default fills in a required one.
    let added = fields(json!({"size": integer, "new": with(&sized, "required", json!(["size"])), "filled": one}));
    assert_eq!(changed(&sized, &with(&added, "required", json!(["filled"]))), "");
    let declared =
        fields(json!({"kind": text, "metadata": fields(json!({"name": with(&text, "maxLength", json!(9))}))}));
    assert_eq!(shown(&tightened(&json!({"type": "object"}), &declared)), "metadata.name (maxLength: 9)");
}
