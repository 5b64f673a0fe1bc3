use crate::check::{Code, Facts, Finding, Fix, Judge, JudgeRule};
use crate::release::{LARGEST_RECORD, Oversized};

pub const JUDGE: Judge =
    Judge::new(Code::ReleaseTooLarge, "whether Helm can store the release", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    facts.oversized.iter().map(finding).collect()
}

fn finding(Oversized { name, bytes, place }: &Oversized) -> Finding {
    let message = format!(
        "Helm's record of the release would take about {} KiB, and a Secret holds {} KiB, so the install fails",
        bytes >> 10,
        LARGEST_RECORD >> 10
    );
    let advice = "apply the CRDs with `kubectl apply --server-side`, and switch them off in the chart's values. Check that \
                  too, since Helm deletes a CRD that leaves a release. Or store the release with HELM_DRIVER=sql";
    JUDGE.blocker(name, message, Fix::by_hand(advice)).caused_at(place.as_ref())
}
