//! A rule's text, parsed and adapted so that the library runs it as the API server would, or not at all.

use std::mem::take;
use std::panic::catch_unwind;

use kube::core::cel::cel::IdedExpr;
use kube::core::cel::cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use kube::core::cel::cel::parser::Parser;

use super::operators::stand_in;
use super::{budget, formats, functions, values};

/// No function has this name, so a rule that gets as far as calling it ends in an error.
const LEFT_TO_SERVER: &str = "leftToServer";

#[derive(Default)]
pub struct Program {
    pub expression: IdedExpr,
    pub uses_old_self: bool,
    has_unordered_lists: bool,
    /// A loop, or an argument that the server evaluates only if it needs it.
    has_lazy_part: bool,
    has_logic: bool,
    has_inexact_call: bool,
}

impl Program {
    pub fn compile(source: &str, has_unordered_lists: bool) -> Option<Self> {
        let mut expression = catch_unwind(|| Parser::new().enable_optional_syntax(true).parse(source).ok()).ok()??;
        let mut program = Self { has_unordered_lists, ..Self::default() };
        program.adapt(&mut expression)?;
        Some(Self { expression, ..program })
    }

    /// Whether the server may get past a missing key where the library stops: in a later iteration of a loop, or by
    /// the other side of `||` or `&&`, if the library cannot tell what that gives.
    pub fn may_recover(&self) -> bool {
        self.has_lazy_part || (self.has_logic && self.has_inexact_call)
    }

    /// Turns `a.b` into `a["b"]`, and `a.?b` into `a[?"b"]`. The library gets only the latter forms right for
    /// optional values, and copies less for them. Also makes each step of a loop count against the budget.
    fn adapt(&mut self, node: &mut IdedExpr) -> Option<()> {
        match &mut node.expr {
            Expr::Ident(name) => self.uses_old_self |= name == "oldSelf",
            Expr::Literal(_) => {}
            Expr::Select(select) => {
                self.adapt(&mut select.operand)?;
                let operand = take(&mut *select.operand);
                let field = Expr::Literal(LiteralValue::String(values::unescape(&select.field).as_str().into()));
                let field = IdedExpr { id: node.id, expr: field };
                node.expr = match select.test {
                    true => call_of(operators::IN, vec![field, operand]),
                    false => call_of(operators::INDEX, vec![operand, field]),
                };
            }
            Expr::Call(call) => {
                call.target.as_deref_mut().into_iter().chain(&mut call.args).try_for_each(|part| self.adapt(part))?;
                if call.func_name.starts_with(char::is_alphabetic) {
                    self.adapt_function(call);
                } else {
                    self.adapt_operator(call);
                }
            }
            Expr::Comprehension(each) => {
                self.has_lazy_part = true;
                [&mut each.iter_range, &mut each.loop_step].into_iter().try_for_each(|part| self.adapt(part))?;
                each.loop_cond.expr = call_of(budget::STEP, vec![take(&mut each.loop_cond)]);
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

    fn adapt_function(&mut self, call: &mut CallExpr) {
        let name = match call.target.as_deref().map(|target| &target.expr) {
            Some(Expr::Ident(prefix)) if functions::NAMESPACES.contains(&prefix.as_str()) => {
                format!("{prefix}.{}", call.func_name)
            }
            _ => call.func_name.clone(),
        };
        self.has_lazy_part |= matches!(name.as_str(), "or" | "orValue");
        self.has_inexact_call |= !functions::EXACT.contains(&name.as_str());
        let searches_for_list = self.has_unordered_lists
            && matches!(name.as_str(), "indexOf" | "lastIndexOf")
            && !call.args.iter().all(is_literal);
        // `ip` may also be the variable of a loop.
        let agrees = [&name, &call.func_name].into_iter().any(|name| functions::agrees(name, call.args.len()));
        if !agrees || searches_for_list {
            (call.func_name, call.target) = (LEFT_TO_SERVER.to_owned(), None);
        } else if let Some((filter, first)) = formats::filter_for(&name).zip(call.args.first_mut()) {
            first.expr = call_of(filter, vec![take(first)]);
        }
    }

    fn adapt_operator(&mut self, call: &mut CallExpr) {
        self.has_logic |= [operators::LOGICAL_OR, operators::LOGICAL_AND].contains(&call.func_name.as_str());
        if call.func_name == operators::OPT_SELECT
            && let Some(Expr::Literal(LiteralValue::String(field))) = call.args.last_mut().map(|arg| &mut arg.expr)
        {
            *field = values::unescape(field.inner()).as_str().into();
            call.func_name = operators::OPT_INDEX.to_owned();
        }
        // What a loop has gathered so far is a plain list, or a number.
        let is_gathered = |part: &IdedExpr| matches!(&part.expr, Expr::Ident(name) if name.starts_with('@'));
        if !call.args.iter().any(|part| is_literal(part) || is_gathered(part))
            && let Some(function) = stand_in(&call.func_name)
        {
            self.has_inexact_call |= self.has_unordered_lists;
            call.args
                .push(IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Boolean(self.has_unordered_lists.into())) });
            call.func_name = function.to_owned();
        }
    }
}

fn is_literal(part: &IdedExpr) -> bool {
    matches!(part.expr, Expr::Literal(_))
}

fn call_of(function: &str, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args })
}
