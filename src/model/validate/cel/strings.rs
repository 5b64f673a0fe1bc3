//! The functions on strings in which the library's differ from Go's.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use kube::core::cel::cel::extractors::{Arguments, This};
use kube::core::cel::cel::{Context, ExecutionError, ResolveResult, Value};
use regex::Regex;

use super::values::UNDECIDED;
use crate::model::validate::pattern;

/// A pattern can come from an object, so the compiled ones that are kept need a limit.
const MOST_PATTERNS: usize = 256;

type Text = Arc<String>;

pub fn add_to(context: &mut Context) {
    context.add_function("matches", |This(text): This<Text>, source: Text| {
        with_regex(source, |regex| regex.is_match(&text))
    });
    context.add_function("find", |This(text): This<Text>, source: Text| {
        with_regex(source, |regex| Value::from(regex.find(&text).map_or("", |found| found.as_str())))
    });
    context.add_function("findAll", find_all);
    context.add_function("split", split);
    context.add_function("replace", replace);
}

fn with_regex<T>(source: Text, search: impl FnOnce(&Regex) -> T) -> Result<T, ExecutionError> {
    static COMPILED: LazyLock<Mutex<HashMap<Text, Option<Regex>>>> = LazyLock::new(Mutex::default);
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if compiled.len() > MOST_PATTERNS {
        compiled.clear();
    }
    compiled.entry(source).or_insert_with_key(|source| pattern::compile(source)).as_ref().map(search).ok_or(UNDECIDED)
}

/// An optional last argument. A negative one means no limit.
fn limit(rest: &[Value]) -> usize {
    match rest {
        [Value::Int(most)] => usize::try_from(*most).unwrap_or(usize::MAX),
        _ => usize::MAX,
    }
}

fn find_all(This(text): This<Text>, Arguments(arguments): Arguments) -> ResolveResult {
    let [Value::String(source), rest @ ..] = &arguments[..] else { return Err(UNDECIDED) };
    with_regex(source.clone(), |regex| {
        Vec::from_iter(regex.find_iter(&text).take(limit(rest)).map(|found| found.as_str())).into()
    })
}

fn split(This(text): This<Text>, Arguments(arguments): Arguments) -> ResolveResult {
    let [Value::String(separator), rest @ ..] = &arguments[..] else { return Err(UNDECIDED) };
    if !separator.is_empty() {
        return Ok(Vec::from_iter(text.splitn(limit(rest), separator.as_str())).into());
    }
    // Go gives the characters, with no empty part before or after them.
    let starts = Vec::from_iter(text.char_indices().map(|(start, _)| start).take(limit(rest)));
    let ends = starts.iter().skip(1).copied().chain([text.len()]);
    Ok(Vec::from_iter(starts.iter().zip(ends).map(|(start, end)| &text[*start..end])).into())
}

fn replace(This(text): This<Text>, Arguments(arguments): Arguments) -> ResolveResult {
    let [Value::String(from), Value::String(to), rest @ ..] = &arguments[..] else { return Err(UNDECIDED) };
    Ok(text.replacen(from.as_str(), to, limit(rest)).into())
}
