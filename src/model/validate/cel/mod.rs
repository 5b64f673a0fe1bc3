//! A schema's `x-kubernetes-validations`, evaluated with kube's CEL library.

mod budget;
mod formats;
mod functions;
mod operators;
mod program;
mod strings;
mod url;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use kube::core::cel::cel::objects::OptionalValue;
use kube::core::cel::cel::{Context, ExecutionError, Value as CelValue};
use serde_json::Value;

use self::budget::Budget;
use self::program::Program;
use super::WriteKind;
use super::constraint::LONGEST_RULE;
use super::types::has_type;
use crate::model::schema::{ListType, Schema};
use crate::model::text;

pub struct CelRule {
    source: String,
    /// `optionalOldSelf`: the rule runs on a create too.
    old_is_optional: bool,
    /// Whether `self` may hold a list of the type `set` or `map`.
    has_unordered_lists: bool,
    program: OnceLock<Option<Program>>,
    budget: Budget,
}

#[derive(Clone, Copy)]
pub enum RuleResult {
    Holds,
    Broken,
    /// It ends in an error on the server too, which refuses the write.
    Fails,
    Unknown,
}

impl CelRule {
    /// The `x-kubernetes-validations` of one node.
    pub fn all_of(node: &Schema) -> Vec<Self> {
        let rules = node.keywords.get("x-kubernetes-validations").and_then(Value::as_array);
        rules.into_iter().flatten().map(|rule| Self::new(rule, node)).collect()
    }

    fn new(rule: &Value, node: &Schema) -> Self {
        Self {
            budget: Budget::default(),
            source: rule["rule"].as_str().unwrap_or_default().to_owned(),
            old_is_optional: rule["optionalOldSelf"] == true,
            has_unordered_lists: has_unordered_lists(node),
            program: OnceLock::new(),
        }
    }

    /// The rule on one line.
    pub fn shown(&self) -> String {
        text::clip(&self.source.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_RULE)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.old_is_optional == other.old_is_optional
            && self.source.split_whitespace().eq(other.source.split_whitespace())
    }

    /// Whether it compares a value with the one before the write.
    pub fn is_transition(&self) -> bool {
        self.source.contains("oldSelf") && self.program().is_none_or(|program| program.uses_old_self)
    }

    fn program(&self) -> Option<&Program> {
        self.program.get_or_init(|| Program::compile(&self.source, self.has_unordered_lists)).as_ref()
    }

    fn run(&self, scope: &Context, value: &CelValue, write: WriteKind) -> RuleResult {
        let Some(program) = self.program() else { return RuleResult::Unknown };
        let mut scope = scope.new_inner_scope();
        if program.uses_old_self {
            let old = match (self.old_is_optional, write) {
                (false, _) => value.clone(),
                (true, WriteKind::Update) => CelValue::Opaque(Arc::new(OptionalValue::of(value.clone()))),
                (true, WriteKind::Create) => CelValue::Opaque(Arc::new(OptionalValue::none())),
            };
            scope.add_variable_from_value("oldSelf", old);
        }
        // The library panics on some expressions that it does not support.
        match self.budget.run(|| catch_unwind(AssertUnwindSafe(|| scope.resolve(&program.expression)))) {
            Some(Ok(Ok(CelValue::Bool(true)))) => RuleResult::Holds,
            Some(Ok(Ok(CelValue::Bool(false)))) => RuleResult::Broken,
            Some(Ok(Err(ExecutionError::NoSuchKey(_)))) if !program.may_recover() => RuleResult::Fails,
            _ => RuleResult::Unknown,
        }
    }
}

fn has_unordered_lists(node: &Schema) -> bool {
    let mut children =
        node.properties.values().chain(node.items.as_deref()).chain(node.additional_properties.as_deref());
    node.list_type != ListType::Atomic || children.any(has_unordered_lists)
}

/// The result of each of the `rules` of `node` that the server runs on this write.
pub fn evaluate<'a>(
    rules: &'a [CelRule],
    node: &Schema,
    value: &Value,
    write: WriteKind,
) -> Vec<(&'a CelRule, RuleResult)> {
    if rules.is_empty() || value.is_null() {
        return Vec::new();
    }
    let rules = rules.iter().filter(|rule| write == WriteKind::Update || rule.old_is_optional || !rule.is_transition());
    let Some(this) = values::convert(node, value) else {
        // With a wrong type further down, all depends on whether the rule reads that value.
        let outcome = if has_type(node, value) { RuleResult::Unknown } else { RuleResult::Fails };
        return rules.map(|rule| (rule, outcome)).collect();
    };
    let mut scope = functions::CONTEXT.new_inner_scope();
    scope.add_variable_from_value("self", this.clone());
    let run = |rule: &CelRule| {
        let is_doubtful =
            rule.has_unordered_lists && rule.is_transition() && values::may_differ_from_itself(node, value);
        if is_doubtful { RuleResult::Unknown } else { rule.run(&scope, &this, write) }
    };
    rules.map(|rule| (rule, run(rule))).collect()
}
