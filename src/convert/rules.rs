//! Whether a converted object keeps the rules of its new version, such as `required`, `enum` and CEL.

use std::collections::HashMap;

use serde_json::Value;

use super::crds::KnownCrd;
use super::object::VersionChange;
use super::outcome::{Problem, Remark};
use crate::model::validate::{BrokenRule, Validator};
use crate::model::{MOST_PATHS, text};

/// By CRD and version. Each is built when an object first needs it.
#[derive(Default)]
pub struct Validators(HashMap<(String, String), Option<Validator>>);

impl Validators {
    pub fn judge(&mut self, change: &VersionChange, converted: &Value) -> Result<Option<Remark>, Problem> {
        let after = self.broken(change.known, change.to, converted);
        if after.is_empty() {
            return Ok(None);
        }
        let before = self.broken(change.known, change.from, change.written);
        verdict(before, after, change.written.to_string().contains("${"), change.to)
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
        validator.check_manifest(&object).broken
    }
}

/// `before` and `after` are the rules that the object breaks at each version.
fn verdict(
    mut before: Vec<BrokenRule>,
    mut after: Vec<BrokenRule>,
    has_variables: bool,
    to: &str,
) -> Result<Option<Remark>, Problem> {
    // What a `${variable}` will hold is not known, but its field is there.
    if has_variables {
        before.retain(|broken| broken.rule == "required");
        after.retain(|broken| broken.rule == "required");
    }
    after.retain(|new| !before.iter().any(|old| (&old.path, &old.rule) == (&new.path, &new.rule)));
    let (rules, to) = (text::list(after.iter().map(BrokenRule::to_string), MOST_PATHS), to.to_owned());
    if after.is_empty() {
        Ok(None)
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
        for (before, after, has_variables, expected) in [
            ("", "a:required", false, "error"),
            ("", "a:enum", false, "error"),
            ("a:required", "a:required", false, "fine"),
            ("a:required", "a:required b:required", false, "warning"),
            ("", "a:pattern", true, "fine"),
            ("a:pattern", "a:pattern b:required", true, "error"),
        ] {
            let found = verdict(rules(before), rules(after), has_variables, "v2");
            assert_eq!(found.map_or("error", |remark| remark.map_or("fine", |_| "warning")), expected, "{after}");
        }
    }
}
