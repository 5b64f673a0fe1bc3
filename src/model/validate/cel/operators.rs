//! Stand-ins for the library's operators, to which no two optional values are equal, and every list has an order.
//!
//! The server compares a list of the type `set` or `map` in any order, and adds to it only what it lacks. A value here
//! does not know its list type. So if a rule may meet such a list, these answer only where that makes no difference.

use kube::core::cel::cel::common::ast::operators;
use kube::core::cel::cel::objects::{Key, OptionalValue};
use kube::core::cel::cel::{Context, ExecutionError, ResolveResult, Value};

use super::values::UNDECIDED;

/// The function for an operator. Its third argument says whether a list may have no order.
pub fn stand_in(operator: &str) -> Option<&'static str> {
    Some(match operator {
        operators::EQUALS => "ownEquals",
        operators::NOT_EQUALS => "ownDiffers",
        operators::ADD => "ownAdd",
        operators::IN => "ownIn",
        _ => return None,
    })
}

pub fn add_to(context: &mut Context) {
    context.add_function("ownEquals", |one: Value, other: Value, unordered: bool| equals(&one, &other, unordered));
    context.add_function("ownDiffers", |one: Value, other: Value, unordered: bool| {
        equals(&one, &other, unordered).map(|is_equal| !is_equal)
    });
    context.add_function("ownAdd", add);
    context.add_function("ownIn", is_in);
}

fn equals(one: &Value, other: &Value, unordered: bool) -> Result<bool, ExecutionError> {
    let is_equal = one == other;
    if unordered && !is_equal && equals_in_any_order(one, other) { Err(UNDECIDED) } else { Ok(is_equal) }
}

fn equals_in_any_order(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::List(ours), Value::List(theirs)) => {
            ours.len() == theirs.len()
                && theirs.iter().all(|their| ours.iter().any(|our| equals_in_any_order(our, their)))
        }
        (Value::Map(ours), Value::Map(theirs)) => {
            let is_shared = |(key, our)| theirs.map.get(key).is_some_and(|their| equals_in_any_order(our, their));
            ours.map.len() == theirs.map.len() && ours.map.iter().all(is_shared)
        }
        _ => match (inside(one), inside(other)) {
            (Some(ours), Some(theirs)) => equals_in_any_order(ours, theirs),
            _ => one == other,
        },
    }
}

fn inside(optional: &Value) -> Option<&Value> {
    <&OptionalValue>::try_from(optional).ok()?.value()
}

fn is_in(item: Value, container: Value, unordered: bool) -> Result<bool, ExecutionError> {
    match container {
        Value::List(items) if items.contains(&item) => Ok(true),
        Value::List(items) => items.iter().try_fold(false, |_, other| equals(other, &item, unordered)),
        Value::Map(map) => Ok(map.map.contains_key::<Key>(&item.try_into().or(Err(UNDECIDED))?)),
        _ => Err(UNDECIDED),
    }
}

fn add(one: Value, other: Value, unordered: bool) -> ResolveResult {
    if let (Value::List(ours), Value::List(theirs)) = (&one, &other) {
        let may_merge = |(index, item): (usize, &Value)| {
            matches!(item, Value::Map(_)) || ours.contains(item) || theirs[..index].contains(item)
        };
        if unordered && !ours.is_empty() && theirs.iter().enumerate().any(may_merge) {
            return Err(UNDECIDED);
        }
    }
    one + other
}
