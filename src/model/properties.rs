//! Properties of the pure decisions, over generated objects, schemas and owners. The seed is fixed.

use std::collections::BTreeSet;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

use super::loss::{self, Transform};
use super::object::owners::tests::{labels, owner};
use super::path::{self, AcceptedLoss};
use super::schema::{ObjectView, Schema};

/// Few keys, so that objects and schemas meet often.
const KEY: &str = "[abc]|x\\.y";

/// No value is a zero, whose loss is only reported.
pub fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![(1..4).prop_map(Value::from), "[pq]".prop_map(Value::from), Just(Value::from(true))];
    leaf.prop_recursive(4, 24, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 1..3).prop_map(Value::from),
            btree_map(KEY, inner, 1..4).prop_map(|fields| json!(fields))
        ]
    })
}

pub fn schemas() -> impl Strategy<Value = Schema> {
    let leaf =
        prop_oneof![Just(json!({"type": "string"})), Just(json!({"x-kubernetes-preserve-unknown-fields": true}))];
    let spec = leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
            inner.clone().prop_map(|values| json!({"type": "object", "additionalProperties": values})),
            (btree_map(KEY, inner, 0..4), any::<bool>())
                .prop_map(|(fields, open)| json!({"type": "object", "properties": fields, "x-kubernetes-preserve-unknown-fields": open})),
        ]
    });
    spec.prop_map(|spec| Schema::of_resource(json!({"type": "object", "properties": {"spec": spec}})).unwrap())
}

/// The value with everything cut out that the schema would not have let in.
fn stored_under(schema: &Schema, spec: Value) -> Value {
    fn conform(schema: &Schema, value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|key, field| {
                schema.field(key).inspect(|s| conform(s, field)).is_some_and(|s| s.violation(field).is_none())
            }),
            Value::Array(items) => items.retain_mut(|item| {
                conform(schema.item(), item);
                schema.item().violation(item).is_none()
            }),
            _ => {}
        }
    }
    let mut object = json!({"spec": spec});
    conform(schema, &mut object);
    object
}

fn scalars(value: &Value) -> usize {
    match value {
        Value::Object(fields) => fields.values().map(scalars).sum(),
        Value::Array(items) => items.iter().map(scalars).sum(),
        _ => 1,
    }
}

fn field_sets() -> impl Strategy<Value = Value> {
    Just(json!({})).prop_recursive(3, 12, 3, |inner| btree_map("f:[abc]", inner, 1..3).prop_map(|fields| json!(fields)))
}

fn owned(fields: &Map<String, Value>, at: &str, found: &mut BTreeSet<String>) {
    for (key, below) in fields {
        let at = if key == "." { at.to_owned() } else { format!("{at}/{key}") };
        match below.as_object().filter(|below| !below.is_empty()) {
            Some(below) => owned(below, &at, found),
            None => drop(found.insert(at)),
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn pruning_a_value_is_always_found_and_nothing_else_is(spec in values(), new in schemas()) {
        let before = json!({"spec": spec});
        let mut after = before.clone();
        new.prune(&mut after);
        let found = loss::compare(ObjectView { value: &before, schema: &Schema::anything() }, &after, Transform::Pruning);
        prop_assert_eq!(found.lost.is_empty(), scalars(&after) == scalars(&before));
        prop_assert!(found.unaccepted(&AcceptedLoss::new(found.lost.iter().map(|lost| &lost.root))).is_empty());
        prop_assert_eq!(found.unaccepted(&AcceptedLoss::new(["spec.other"])).len(), found.lost.len());
    }

    #[test]
    fn a_webhook_that_returns_fewer_values_has_lost_one(before in values(), after in values()) {
        let (before, after, schema) = (json!({"spec": before}), json!({"spec": after}), Schema::anything());
        let through = Transform::Conversion { stored: ObjectView { value: &after, schema: &schema }, admission_too: false };
        let found = loss::compare(ObjectView { value: &before, schema: &schema }, &after, through);
        prop_assert!(scalars(&after) >= scalars(&before) || !found.lost.is_empty());
    }

    #[test]
    fn the_schema_comparison_foresees_every_loss(spec in values(), old in schemas(), new in schemas()) {
        let before = stored_under(&old, spec);
        let mut after = before.clone();
        new.prune(&mut after);
        let missing = old.paths_missing_in(&new);
        prop_assert!(after == before || !missing.is_empty());
        for lost in loss::compare(ObjectView { value: &before, schema: &old }, &after, Transform::Pruning).lost {
            prop_assert!(missing.iter().any(|at| path::is_within(&lost.path, at)), "{} is not in {missing:?}", lost.path);
        }
        prop_assert!(new.violation(&after).is_none() || old.is_retyped_in(&new));
prop_assert!(old.paths_missing_in(&old).is_empty() && !old.is_retyped_in(&old));
    }

    #[test]
    fn relabelling_takes_no_field_from_anyone_and_gives_none(entries in vec(("[mn]", "v1|v2|v1beta1|v1alpha1", field_sets()), 1..6)) {
        let owners: Vec<_> = entries.into_iter().map(|(manager, version, spec)| owner(&manager, &version, spec)).collect();
        let Some(relabelled) = labels().relabel(&owners, &Schema::anything()) else { return Ok(()) };
        let [before, after] = [&owners, &relabelled.owners].map(|owners| {
            let mut paths = BTreeSet::new();
            owners.iter().for_each(|owner| owned(&owner.fields, &owner.manager, &mut paths));
            paths
        });
        prop_assert_eq!(before, after);
        let keys: BTreeSet<_> = relabelled.owners.iter().map(|owner| (&owner.manager, &owner.api_version)).collect();
        prop_assert_eq!(keys.len(), relabelled.owners.len());
        prop_assert_eq!(labels().relabel(&relabelled.owners, &Schema::anything()), None);
    }
}
