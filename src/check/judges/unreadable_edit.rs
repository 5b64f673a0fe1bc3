use crate::check::{Code, CrdFacts, Facts, Finding, Fix, FixCommand, Judge, JudgeRule};
use crate::model::text::shell_word;
use crate::model::{EditState, remedy};

pub const JUDGE: Judge = Judge::new(
    Code::UnreadableEdit,
    "whether the note of an unfinished edit on the CRD can be read",
    JudgeRule::OncePerCrd(find),
);

fn find(crd: &CrdFacts, _: &Facts) -> Option<Finding> {
    let advice = "compare spec.versions with the installed release. A storage version that was moved, or a version that was added, is \
                  their work. Add any such version to status.storedVersions, and then remove the annotation. This shows the CRD";
    let fix = Fix::run(advice, FixCommand::Kubectl(format!("get crd {} -o yaml", shell_word(crd.name()))));
    (crd.now.edit == EditState::Unreadable).then(|| JUDGE.blocker(crd.name(), remedy::unreadable_edit_cause(), fix))
}
