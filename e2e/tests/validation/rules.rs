//! CEL's functions, of which `check` has its own versions.

use std::fs;

use e2e::{Plane, items, json, tools, yaml_documents};

use crate::samples::Samples;
use crate::{accepting_anything, judge_manifests};

/// Older servers refuse a CRD that calls the newest of these functions.
const KUBERNETES: &str = "1.34.3";

#[test]
fn a_rule_is_judged_as_by_the_server_or_left_to_it() {
    let file = fs::read_to_string(tools::repository().join("e2e/tests/validation/rules.yaml")).unwrap();
    let (mut samples, mut are_hard) = (Samples::none(0), Vec::new());
    for case in items(&yaml_documents(&file)[0]) {
        for (list, is_hard) in [("rules", false), ("hard_rules", true)] {
            for rule in items(&case[list]) {
                let mut schema = case["schema"].clone();
                schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
                samples.add("spec", &format!("field{}", are_hard.len()), &schema, items(&case["values"]));
                are_hard.resize(samples.all.len(), is_hard);
            }
        }
    }
    let plane = Plane::options().version(KUBERNETES).start();

    let (mut foretold, mut actual) = judge_manifests(&accepting_anything(&plane), &samples);

    for (index, _) in are_hard.iter().enumerate().filter(|(_, is_hard)| **is_hard) {
        if foretold.get(&index).is_some_and(|verdict| verdict.severity == "unknown") {
            foretold.remove(&index);
            actual.remove(&index);
        }
    }
    crate::assert_agreement(&samples, &foretold, &actual);
}
