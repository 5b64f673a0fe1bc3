//! Whether a converted object keeps the rules of its new version, such as `required`, `enum` and CEL.

use std::collections::HashMap;

use serde_json::Value;

use super::crds::KnownCrd;
use super::kustomize::Role;
use super::object::VersionChange;
use super::outcome::{Problem, Remark};
use crate::model::validate::{BrokenRule, Validator};
use crate::model::{MOST_PATHS, path, text};

/// By CRD and version. Each is built when an object first needs it.
#[derive(Default)]
pub struct Validators(HashMap<(String, String), Option<Validator>>);

impl Validators {
    pub fn judge(&mut self, change: &VersionChange, converted: &Value, role: Role) -> Result<Option<Remark>, Problem> {
        let after = self.broken(change.known, change.to, converted);
        if after.is_empty() {
            return Ok(None);
        }
        let before = self.broken(change.known, change.from, change.written);
        verdict(before, after, role, change.to)
    }

    fn broken(&mut self, known: &KnownCrd, version: &str, object: &Value) -> Vec<BrokenRule> {
        let crd = known.crd();
        let build = || known.open_api_schema(version).map(|schema| Validator::new(&schema));
        let Some(validator) = self.0.entry((crd.name.clone(), version.to_owned())).or_insert_with(build) else {
            return Vec::new();
        };
        // The API server removes both before it validates.
        let mut object = object.clone();
        known.definition.schema(version).drop_nulls(&mut object);
        if let Some(fields) = object.as_object_mut().filter(|_| crd.version(version).is_some_and(|it| it.has_status)) {
            fields.remove("status");
        }
        let mut broken = validator.check_manifest(&object).broken;
        // What a `${variable}` will hold is not known, but it adds no field.
        broken.retain(|it| it.rule == "required" || !has_variable(&object, &Vec::from_iter(path::steps(&it.path))));
        broken
    }
}

/// Whether a `${variable}` stands at the path that these steps make, or below it.
fn has_variable(value: &Value, steps: &[Option<String>]) -> bool {
    match (steps, value) {
        ([], _) => value.to_string().contains("${"),
        ([None, rest @ ..], Value::Array(items)) => items.iter().any(|item| has_variable(item, rest)),
        ([Some(step), rest @ ..], Value::Object(fields)) => {
            fields.iter().any(|(key, field)| (step == key || step == "*") && has_variable(field, rest))
        }
        _ => false,
    }
}

/// `before` and `after` are the rules that the object breaks at each version.
fn verdict(
    before: Vec<BrokenRule>,
    mut after: Vec<BrokenRule>,
    role: Role,
    to: &str,
) -> Result<Option<Remark>, Problem> {
    after.retain(|new| !before.iter().any(|old| (&old.path, &old.rule) == (&new.path, &new.rule)));
    let (rules, to) = (text::list(after.iter().map(BrokenRule::to_string), MOST_PATHS), to.to_owned());
    if after.is_empty() {
        Ok(None)
    } else if role == Role::Patched && after.iter().all(|broken| broken.rule == "required") {
        Ok(Some(Remark::LeftToPatch { to, rules }))
    } else if before.is_empty() {
        Err(Problem::Invalid { to, violation: format!("it breaks {rules}") })
    } else {
        // It could not be applied as it was either, so something else, such as an overlay, completes it.
        Ok(Some(Remark::MayNotFit { to, rules }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::validate::Ratcheting;

    #[test]
    fn only_a_rule_that_the_move_breaks_is_an_error() {
        let rules = |words: &str| {
            let rule = |(path, rule): (&str, &str)| BrokenRule {
                path: path.to_owned(),
                rule: rule.to_owned(),
                ratcheting: Ratcheting::Never,
                is_cel: false,
            };
            words.split(' ').filter_map(|word| word.split_once(':')).map(rule).collect()
        };
        for (before, after, role, expected) in [
            ("", "a:required", Role::Whole, "error"),
            ("", "a:enum", Role::Whole, "error"),
            ("a:required", "a:required", Role::Whole, "fine"),
            ("a:required", "a:required b:required", Role::Whole, "warning"),
            ("", "a:required", Role::Patched, "warning"),
            ("", "a:required b:enum", Role::Patched, "error"),
        ] {
            let found = verdict(rules(before), rules(after), role, "v2");
            assert_eq!(found.map_or("error", |remark| remark.map_or("fine", |_| "warning")), expected, "{after}");
        }
    }
}
