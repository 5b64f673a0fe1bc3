//! The rules of admission webhooks and policies.

use serde::Deserialize;
use serde_json::Value;

pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<String>,
}

/// The rules of one webhook, or of a policy or a binding.
#[derive(Clone, Debug, PartialEq)]
pub struct RuleSet {
    pub webhook: Option<String>,
    pub rules: Vec<AdmissionRule>,
}

impl RuleSet {
    /// Those of a webhook configuration, a policy or a binding.
    pub fn all_in(object: &Value) -> impl Iterator<Item = serde_json::Result<Self>> {
        let webhooks = object["webhooks"].as_array().into_iter().flatten();
        let webhooks = webhooks.map(|webhook| (webhook["name"].as_str(), &webhook["rules"]));
        let policies = ["matchConstraints", "matchResources"].map(|key| (None, &object["spec"][key]["resourceRules"]));
        let read = |(webhook, rules): (Option<&str>, &Value)| {
            Ok(Self { webhook: webhook.map(str::to_owned), rules: Vec::deserialize(rules)? })
        };
        webhooks.chain(policies).filter(|(_, rules)| !rules.is_null()).map(read)
    }
}

/// Whether a list of a rule has this name, or the wildcard.
pub fn names(list: &[String], wanted: &str) -> bool {
    list.iter().any(|name| name == "*" || name == wanted)
}

/// The rules of all mutating webhooks and policies.
#[derive(Debug)]
pub enum Mutators {
    Known(Vec<AdmissionRule>),
    Unreadable,
}

impl Mutators {
    /// Ignores a rule's versions, selectors and conditions. They only narrow it, so at worst this costs a dry run.
    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        let Self::Known(rules) = self else { return true };
        rules.iter().any(|rule| {
            let resource =
                rule.resources.iter().map(|name| name.trim_end_matches("/*")).any(|name| name == "*" || name == plural);
            resource && names(&rule.operations, "UPDATE") && names(&rule.api_groups, group)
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
