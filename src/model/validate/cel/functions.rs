//! The functions that rules can call: kube's, and a few that it lacks or has differently from the server.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::extractors::This;
use kube::core::cel::cel::{Context, ExecutionError, Value};
use regex::Regex;

use super::budget;
use crate::model::validate::pattern;

/// Functions that end in an error only where the server's do.
pub const EXACT: [&str; 5] = ["size", "startsWith", "endsWith", "contains", "type"];

/// A pattern can come from an object, so the compiled ones that are kept need a limit.
const MOST_PATTERNS: usize = 256;

pub static CONTEXT: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut context = Context::default().with_all();
    context.add_function(budget::STEP, budget::step);
    context.add_function("size", size);
    context.add_function("matches", matches);
    context.add_function("type", type_of);
    context.add_function("dyn", |This(value): This<Value>| -> Result<Value, ExecutionError> { Ok(value) });
    for name in ["bool", "bytes", "double", "int", "list", "string", "uint"] {
        context.add_variable_from_value(name, name);
    }
    context
});

/// A string's size is in characters, not in bytes.
fn size(This(value): This<Value>) -> Result<i64, ExecutionError> {
    let size = match value {
        Value::String(text) => text.chars().count(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.len(),
        Value::Map(map) => map.map.len(),
        _ => return Err(ExecutionError::NoSuchOverload),
    };
    Ok(size as i64)
}

fn matches(This(text): This<Arc<String>>, source: Arc<String>) -> Result<bool, ExecutionError> {
    static COMPILED: LazyLock<Mutex<HashMap<Arc<String>, Option<Regex>>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if compiled.len() > MOST_PATTERNS {
        compiled.clear();
    }
    let regex = compiled.entry(source).or_insert_with_key(|source| pattern::compile(source));
    regex.as_ref().map(|regex| regex.is_match(&text)).ok_or(ExecutionError::NoSuchOverload)
}

/// For `type(self) == int`, which is how a rule tells the two halves of an int-or-string apart.
fn type_of(This(value): This<Value>) -> Result<Value, ExecutionError> {
    Ok(Value::from(match value {
        Value::Bool(_) => "bool",
        Value::Bytes(_) => "bytes",
        Value::Float(_) => "double",
        Value::Int(_) => "int",
        Value::List(_) => "list",
        Value::String(_) => "string",
        Value::UInt(_) => "uint",
        _ => "other",
    }))
}
