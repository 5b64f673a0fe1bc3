//! Findings for a terminal: grouped by cause, with each command once, and the verdict last.

use super::Assessment;
use super::assessment::Group;
use super::command::Fix;
use crate::model::text::printable;

pub fn findings(assessment: &Assessment) -> String {
    let (mut lines, mut given) = (Vec::new(), Vec::new());
    for group in assessment.groups() {
        lines.extend(messages(&group));
        for fix in group.fixes {
            lines.push(format!("  Fix: {}", once(fix, assessment.next.as_ref(), &given)));
            given.push(fix);
        }
        lines.push(String::new());
    }
    lines.push(format!("{}. {}.", assessment.verdict(), assessment.counts()));
    lines.extend(assessment.not_looked_at().iter().map(|what| format!("Not looked at: {what}.")));
    lines.extend(assessment.next.iter().map(|next| format!("Next: {next}")));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn messages(Group { title, code, messages, .. }: &Group) -> Vec<String> {
    let title = format!("{}  {code}", title.to_uppercase());
    if let [(message, resources)] = &messages[..]
        && let [resource] = &resources[..]
    {
        return vec![format!("{title}  {resource}"), format!("  {message}")];
    }
    let mut lines = vec![title];
    for (message, resources) in messages {
        if let [resource] = &resources[..] {
            lines.push(format!("  {resource}: {message}"));
        } else {
            lines.push(format!("  {message}:"));
            lines.extend(resources.iter().map(|resource| format!("    {resource}")));
        }
    }
    lines
}

/// A command that stands elsewhere is pointed to.
pub(super) fn once(fix: &Fix, next: Option<&Fix>, given: &[&Fix]) -> Fix {
    match &fix.command {
        Some(_) if next == Some(fix) => Fix::by_hand("run the command on the last line"),
        Some(_) if given.contains(&fix) => Fix::by_hand("run the same command as above"),
        _ => fix.clone(),
    }
}
