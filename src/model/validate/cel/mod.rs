//! A schema's `x-kubernetes-validations`, evaluated with kube's CEL library.

mod budget;
mod functions;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use kube::core::cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube::core::cel::cel::objects::OptionalValue;
use kube::core::cel::cel::parser::Parser;
use kube::core::cel::cel::{Context, ExecutionError, IdedExpr, Value as CelValue};
use serde_json::Value;

use self::budget::Budget;
use super::WriteKind;
use super::constraint::LONGEST_RULE;
use super::types::has_type;
use crate::model::schema::Schema;
use crate::model::text;

pub struct CelRule {
    source: String,
    /// `optionalOldSelf`: the rule runs on a create too.
    old_is_optional: bool,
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
        rules.into_iter().flatten().map(Self::new).collect()
    }

    fn new(rule: &Value) -> Self {
        Self {
            budget: Budget::default(),
            source: rule["rule"].as_str().unwrap_or_default().to_owned(),
            old_is_optional: rule["optionalOldSelf"] == true,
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
        self.program.get_or_init(|| Program::compile(&self.source)).as_ref()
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
            Some(Ok(Err(ExecutionError::NoSuchKey(_)))) if !program.may_recover => RuleResult::Fails,
            _ => RuleResult::Unknown,
        }
    }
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
    rules.map(|rule| (rule, rule.run(&scope, &this, write))).collect()
}

struct Program {
    expression: IdedExpr,
    uses_old_self: bool,
    /// Whether the server may get past a missing key where the library stops: in a later iteration of a loop, or by a
    /// function that the library lacks.
    may_recover: bool,
}

impl Program {
    fn compile(source: &str) -> Option<Self> {
        let mut expression = catch_unwind(|| Parser::new().enable_optional_syntax(true).parse(source).ok()).ok()??;
        let mut program = Self { expression: IdedExpr::default(), uses_old_self: false, may_recover: false };
        program.adapt(&mut expression)?;
        Some(Self { expression, ..program })
    }

    /// Turns `a.b` into `a["b"]`, and `a.?b` into `a[?"b"]`. The library gets only the latter forms right for
    /// optional values, and copies less for them. Also makes each step of a loop count against the budget.
    fn adapt(&mut self, node: &mut IdedExpr) -> Option<()> {
        match &mut node.expr {
            Expr::Ident(name) => self.uses_old_self |= name == "oldSelf",
            Expr::Literal(_) => {}
            Expr::Select(select) => {
                self.adapt(&mut select.operand)?;
                let operand = std::mem::take(&mut *select.operand);
                let field = Expr::Literal(LiteralValue::String(values::unescape(&select.field).as_str().into()));
                let field = IdedExpr { id: node.id, expr: field };
                let (operator, args) = match select.test {
                    true => (operators::IN, vec![field, operand]),
                    false => (operators::INDEX, vec![operand, field]),
                };
                node.expr = Expr::Call(CallExpr { func_name: operator.to_owned(), target: None, args });
            }
            Expr::Call(call) => {
                if call.func_name == operators::OPT_SELECT
                    && let Some(Expr::Literal(LiteralValue::String(field))) =
                        call.args.last_mut().map(|arg| &mut arg.expr)
                {
                    *field = values::unescape(field.inner()).as_str().into();
                    call.func_name = operators::OPT_INDEX.to_owned();
                }
                let is_operator = !call.func_name.starts_with(char::is_alphabetic);
                self.may_recover |= !is_operator && !functions::EXACT.contains(&call.func_name.as_str());
                call.target.as_deref_mut().into_iter().chain(&mut call.args).try_for_each(|part| self.adapt(part))?;
            }
            Expr::Comprehension(each) => {
                self.may_recover = true;
                [&mut each.iter_range, &mut each.loop_step].into_iter().try_for_each(|part| self.adapt(part))?;
                let args = vec![std::mem::take(&mut each.loop_cond)];
                each.loop_cond.expr = Expr::Call(CallExpr { func_name: budget::STEP.to_owned(), target: None, args });
            }
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.adapt(element))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else { return None };
                    self.adapt(&mut entry.key)?;
                    self.adapt(&mut entry.value)?;
                }
            }
            Expr::Struct(_) | Expr::Unspecified => return None,
        }
        Some(())
    }
}
