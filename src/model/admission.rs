//! Whether mutating admission may touch a rewrite.

use serde::Deserialize;

/// A rule of a mutating webhook or policy.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
}

#[derive(Debug)]
pub enum Mutators {
    Known(Vec<Rule>),
    Unreadable,
}

impl Mutators {
    /// Versions, selectors and conditions only narrow a rule, so leaving them out costs at most a needless dry run.
    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        let Self::Known(rules) = self else { return true };
        let any = |names: &[String], wanted| names.iter().any(|name| name == "*" || name == wanted);
        rules.iter().any(|rule| {
            let resource =
                rule.resources.iter().map(|name| name.trim_end_matches("/*")).any(|name| name == "*" || name == plural);
            resource && any(&rule.operations, "UPDATE") && any(&rule.api_groups, group)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_updates_of_the_main_resource_match() {
        let matches = |operation, group, resource| {
            let rule = json!({"operations": [operation], "apiGroups": [group], "resources": [resource]});
            Mutators::Known(vec![serde_json::from_value(rule).unwrap()]).may_match("example.com", "widgets")
        };
        assert!(
            matches("UPDATE", "example.com", "widgets") && matches("*", "*", "*/*") && matches("*", "*", "widgets/*")
        );
        assert!(!matches("CREATE", "*", "*") && !matches("*", "apps", "*") && !matches("*", "*", "widgets/status"));
        assert!(Mutators::Unreadable.may_match("", "secrets"));
    }
}
