//! The OpenAPI keywords that limit one value: enums, bounds, patterns, formats and their combinations.

use jsonschema::{Draft, Keyword, ValidationError};
use serde_json::{Value, json};

use super::format::{self, Format};
use super::pattern;
use crate::model::schema::{Schema, Type};
use crate::model::server::ServerVersion;
use crate::model::text;

pub const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
pub const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
const OTHERS: [&str; 8] = ["enum", "pattern", "format", "multipleOf", "allOf", "anyOf", "oneOf", "not"];

/// The most bytes of a rule that are shown.
pub const LONGEST_RULE: usize = 200;

type Test = Box<dyn Fn(&Value) -> bool + Send + Sync>;

pub struct Constraint {
    pub rule: String,
    /// `None` if it cannot be compiled.
    test: Option<Test>,
    /// Whether the server is known to refuse a value that fails the test.
    is_enforced: bool,
}

impl Constraint {
    /// `None` if only the server can tell.
    pub fn admits(&self, value: &Value) -> Option<bool> {
        let passes = self.test.as_ref()?(value);
        (passes || self.is_enforced).then_some(passes)
    }
}

/// The keywords of `node` that can refuse a value of the right type.
pub fn keywords(node: &Schema) -> impl Iterator<Item = (&'static str, &Value)> {
    let names = LOWER_BOUNDS.into_iter().chain(UPPER_BOUNDS).chain(OTHERS);
    names.filter_map(|name| Some((name, node.keywords.get(name)?))).filter(|(name, argument)| match *name {
        "format" => match argument.as_str().and_then(format::named) {
            // The server drops a numeric format that does not go with the type.
            Some(Format::Number(_)) => {
                node.kind == Some(if **argument == "float" { Type::Number } else { Type::Integer })
            }
            other => other.is_some(),
        },
        // Generators spell int-or-string out once more, as a choice of two types.
        "anyOf" if node.int_or_string => **argument != json!([{"type": "integer"}, {"type": "string"}]),
        _ => argument.as_array().is_none_or(|list| !list.is_empty()),
    })
}

/// The keyword that makes the bound `name` exclusive, if `node` sets it.
pub fn exclusive_flag(node: &Schema, name: &str) -> Option<&'static str> {
    let flag = match name {
        "minimum" => "exclusiveMinimum",
        "maximum" => "exclusiveMaximum",
        _ => return None,
    };
    (*node.keywords.get(flag)? == true).then_some(flag)
}

pub fn describe(node: &Schema, name: &str, argument: &Value) -> String {
    let name = exclusive_flag(node, name).unwrap_or(name);
    let argument = match argument {
        Value::String(text) => text.clone(),
        // A float prints as `2`, where JSON has `2.0`.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    };
    text::clip(&format!("{name}: {argument}"), LONGEST_RULE)
}

pub fn compile(node: &Schema, server: ServerVersion) -> Vec<Constraint> {
    let mut constraints = Vec::new();
    for (name, argument) in keywords(node) {
        let test = match name {
            "enum" => enum_test(argument),
            "pattern" => pattern_test(argument),
            "format" => {
                constraints.extend(of_format(node, argument, server));
                continue;
            }
            "minimum" | "maximum" | "multipleOf" => number_test(node, name, argument),
            _ => json_schema_test(json!({name: argument})),
        };
        constraints.push(Constraint { rule: describe(node, name, argument), test, is_enforced: true });
    }
    constraints
}

/// The server holds a field's limits against its numeric format too. If one does not fit, it refuses every value.
fn of_format(node: &Schema, format: &Value, server: ServerVersion) -> Option<Constraint> {
    let is_enforced = format::is_enforced(format.as_str()?, server);
    if is_enforced == Some(false) {
        return None;
    }
    let (mut rule, mut test) = (describe(node, "format", format), format_test(format));
    let mut limits = keywords(node).filter(|(name, _)| ["minimum", "maximum", "multipleOf"].contains(name));
    if let Some((name, limit)) = limits.find(|(_, limit)| test.as_ref().is_some_and(|fits| !fits(limit))) {
        rule = format!(
            "{rule} cannot hold {}, so Kubernetes 1.36 and later refuse every value",
            describe(node, name, limit)
        );
        test = Some(Box::new(Value::is_null));
    }
    Some(Constraint { rule, test, is_enforced: is_enforced.is_some() })
}

/// Equality, with `2.0` the same as `2`.
pub fn is_same(one: &Value, other: &Value) -> bool {
    one == other || ((one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64())
}

fn enum_test(argument: &Value) -> Option<Test> {
    let options = argument.as_array()?.clone();
    // The server finds null in no enum, not even in one that lists it.
    Some(Box::new(move |value| !value.is_null() && options.iter().any(|option| is_same(option, value))))
}

/// For a value that is an integer, the server cuts the fraction off the limit: 0 meets `minimum: 0.5`.
fn number_test(node: &Schema, name: &str, argument: &Value) -> Option<Test> {
    let against = |limit: Value| {
        let mut schema = json!({name: limit});
        if let Some(flag) = exclusive_flag(node, name) {
            schema[flag] = true.into();
        }
        json_schema_test(schema)
    };
    let (exact, limit) = (against(argument.clone())?, argument.as_f64()?);
    if limit.fract() == 0.0 {
        return Some(exact);
    }
    // This leaves `multipleOf: 0.1` at 0, which the library does not compile and no integer meets.
    let cut = against(limit.trunc().into());
    Some(Box::new(
        move |value| if value.is_i64() { cut.as_ref().is_some_and(|test| test(value)) } else { exact(value) },
    ))
}

fn pattern_test(argument: &Value) -> Option<Test> {
    let regex = pattern::compile(argument.as_str()?)?;
    Some(Box::new(move |value| value.as_str().is_none_or(|text| regex.is_match(text))))
}

fn format_test(argument: &Value) -> Option<Test> {
    match argument.as_str().and_then(format::named) {
        None => Some(Box::new(|_| true)),
        Some(Format::Text(is_valid)) => Some(Box::new(move |value| value.as_str().is_none_or(is_valid))),
        Some(Format::Number(fits)) => Some(Box::new(move |value| value.as_f64().is_none_or(fits))),
        Some(Format::LeftToServer) => None,
    }
}

/// Kubernetes' dialect is draft 4, with Go's patterns and formats of its own.
fn json_schema_test(mut schema: Value) -> Option<Test> {
    rename_patterns(&mut schema);
    let validator = jsonschema::options()
        .with_draft(Draft::Draft4)
        .offline()
        .with_keyword("format", |_, argument, _| match format_test(argument) {
            Some(test) => Ok(Box::new(OwnKeyword(test))),
            None => Err(ValidationError::schema("unsupported format")),
        })
        .with_keyword(GO_PATTERN, |_, argument, _| match pattern_test(argument) {
            Some(test) => Ok(Box::new(OwnKeyword(test))),
            None => Err(ValidationError::schema("unsupported pattern")),
        })
        .build(&schema)
        .ok()?;
    Some(Box::new(move |value| value.is_null() || validator.is_valid(value)))
}

const GO_PATTERN: &str = "goPattern";

/// Under its usual name, the library would refuse a pattern that is not also valid in JavaScript.
fn rename_patterns(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(rename_patterns),
        Value::Object(keywords) => {
            if keywords.get("pattern").is_some_and(Value::is_string) {
                let pattern = keywords.remove("pattern");
                keywords.insert(GO_PATTERN.to_owned(), pattern.into());
            }
            keywords.iter_mut().filter(|(name, _)| *name != "enum").for_each(|(_, inner)| rename_patterns(inner));
        }
        _ => {}
    }
}

struct OwnKeyword(Test);

impl<'i> Keyword<'i> for OwnKeyword {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.0(value) { Ok(()) } else { Err(ValidationError::custom("refused")) }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        self.0(value)
    }
}
