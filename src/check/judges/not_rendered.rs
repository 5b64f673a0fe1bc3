use crate::check::{Code, Facts, Finding, Fix, Judge, JudgeRule, Severity};
use crate::release::Unrendered;

pub const JUDGE: Judge =
    Judge::new(Code::NotRendered, "whether all that changes can be rendered", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    facts.unrendered.iter().map(finding).collect()
}

fn finding(Unrendered { name, cause, place, is_known_to_change }: &Unrendered) -> Finding {
    let message = if *is_known_to_change {
        format!("what it installs is not known: {cause}")
    } else {
        format!("it is installed as it is written, as far as that can be read: {cause}")
    };
    let advice = format!(
        "remove that cause, or check what it installs by itself, with -f, or with --chart and --release. To go on without \
         it, add {}",
        JUDGE.ignore_flag(name)
    );
    let finding = JUDGE.finding(Severity::Unknown, name, message, Fix::by_hand(advice));
    Finding { may_hide_blocker: *is_known_to_change, ..finding.caused_at(place.as_ref()) }
}
