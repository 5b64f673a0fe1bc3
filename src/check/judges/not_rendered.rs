use crate::check::{Code, Facts, Finding, Fix, Gap, Judge, JudgeRule, Severity};
use crate::model::text::list;
use crate::release::{Change, Unrendered};

pub const JUDGE: Judge =
    Judge::new(Code::NotRendered, "whether all that changes can be rendered", JudgeRule::Release(find));

fn find(facts: &Facts) -> Vec<Finding> {
    let (unchanged, others): (Vec<_>, Vec<_>) = facts.unrendered.iter().partition(|it| it.change == Change::None);
    let names = list(unchanged.iter().map(|it| &it.name), 5);
    let skipped = unchanged.first().map(|first| JUDGE.unchecked(&first.name, &Gap::NotFollowed(names)));
    others.into_iter().map(finding).chain(skipped).collect()
}

fn finding(Unrendered { name, cause, place, change }: &Unrendered) -> Finding {
    let message = if *change == Change::Likely {
        format!("what it installs is not known: {cause}")
    } else {
        format!("it is installed as it is written, as far as that can be read: {cause}")
    };
    let advice = format!(
        "unless you can mend that, check what it installs by itself, with -f, or with --chart and --release. Then add {}",
        JUDGE.ignore_flag(name)
    );
    let finding = JUDGE.finding(Severity::Unknown, name, message, Fix::by_hand(advice));
    Finding { may_hide_blocker: *change == Change::Likely, ..finding.caused_at(place.as_ref()) }
}
