use crate::check::code::Code;
use crate::check::facts::CrdFacts;
use crate::check::finding::{Finding, Judge};
use crate::check::fix::{Fix, FixCommand};
use crate::model::crd::edit::EditState;
use crate::model::remedy;
use crate::model::text::shell_word;

pub const JUDGE: Judge = Judge {
    code: Code::UnreadableEdit,
    question: "whether the note of an unfinished edit on the CRD can be read",
    can_block: true,
    needs_cluster: false,
    find: |facts| facts.each_crd(find),
};

fn find(crd: &CrdFacts) -> Option<Finding> {
    let advice = "compare spec.versions with the installed release. A storage version that was moved, or a version that was added, is \
                  their work. Add any such version to status.storedVersions, and then remove the annotation. This shows the CRD";
    let fix = Fix::run(advice, FixCommand::Kubectl(format!("get crd {} -o yaml", shell_word(crd.name()))));
    (crd.now.edit == EditState::Unreadable).then(|| JUDGE.blocker(crd.name(), remedy::unreadable_edit_cause(), fix))
}
