//! A schema's `x-kubernetes-validations`, evaluated with kube's CEL library.

mod functions;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use kube::core::cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube::core::cel::cel::objects::OptionalValue;
use kube::core::cel::cel::parser::Parser;
use kube::core::cel::cel::{Context, ExecutionError, IdedExpr, Value as CelValue};
use serde_json::Value;

use super::Write;
use super::constraint::LONGEST_RULE;
use super::node::Node;
use crate::model::text;

pub struct Rule {
    source: String,
    /// `optionalOldSelf`: the rule runs on a create too.
    old_is_optional: bool,
    program: OnceLock<Option<Program>>,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Holds,
    Broken,
    /// It ends in an error on the server too, which refuses the write.
    Fails,
    Unknown,
}

impl Rule {
    pub fn new(rule: &Value) -> Self {
        Self {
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

    fn run(&self, scope: &Context, value: &CelValue, write: Write) -> Outcome {
        let Some(program) = self.program() else { return Outcome::Unknown };
        let mut scope = scope.new_inner_scope();
        if program.uses_old_self {
            let old = match (self.old_is_optional, write) {
                (false, _) => value.clone(),
                (true, Write::Update) => CelValue::Opaque(Arc::new(OptionalValue::of(value.clone()))),
                (true, Write::Create) => CelValue::Opaque(Arc::new(OptionalValue::none())),
            };
            scope.add_variable_from_value("oldSelf", old);
        }
        // The library panics on some expressions that it does not support.
        match catch_unwind(AssertUnwindSafe(|| scope.resolve(&program.expression))) {
            Ok(Ok(CelValue::Bool(true))) => Outcome::Holds,
            Ok(Ok(CelValue::Bool(false))) => Outcome::Broken,
            Ok(Err(ExecutionError::NoSuchKey(_))) if !program.may_recover => Outcome::Fails,
            _ => Outcome::Unknown,
        }
    }
}

/// The outcome of each rule of `node` that the server runs on this write.
pub fn evaluate<'a>(node: &'a Node, value: &Value, write: Write) -> Vec<(&'a Rule, Outcome)> {
    if node.rules.is_empty() || value.is_null() {
        return Vec::new();
    }
    let rules =
        node.rules.iter().filter(|rule| write == Write::Update || rule.old_is_optional || !rule.is_transition());
    let Some(this) = values::convert(node, value) else {
        // With a wrong type further down, all depends on whether the rule reads that value.
        let outcome = if node.has_type_of(value) { Outcome::Unknown } else { Outcome::Fails };
        return rules.map(|rule| (rule, outcome)).collect();
    };
    let mut scope = functions::CONTEXT.new_inner_scope();
    scope.add_variable_from_value("self", this.clone());
    rules.map(|rule| (rule, rule.run(&scope, &this, write))).collect()
}

struct Program {
    expression: IdedExpr,
    uses_old_self: bool,
    /// Whether the server may get past a missing key where the library stops: in a later turn of a loop, or by a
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
    /// optional values, and copies less for them.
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
