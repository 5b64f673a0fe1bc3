//! Findings for a terminal: grouped by cause, with each command once, and the verdict last.

use super::assessment::{Assessment, FindingGroup, SharedFix};
use crate::model::text::printable;

pub fn findings(assessment: &Assessment) -> String {
    let mut lines: Vec<_> = assessment.groups().iter().flat_map(group).collect();
    lines.push(format!("{}. {}.", assessment.verdict(), assessment.counts()));
    lines.extend(assessment.not_looked_at().iter().map(|what| format!("Not looked at: {what}.")));
    lines.extend(assessment.next.iter().map(|next| format!("Next: {next}")));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn group(FindingGroup { title, code, parts }: &FindingGroup) -> Vec<String> {
    let mut resources = parts.iter().flat_map(|part| &part.messages).flat_map(|(_, resources)| resources);
    let only = resources.next().filter(|first| resources.all(|other| other == *first));
    let mut lines =
        vec![format!("{}  {code}{}", title.to_uppercase(), only.map(|name| format!("  {name}")).unwrap_or_default())];
    for SharedFix { messages, fixes } in parts {
        for (message, resources) in messages {
            match &resources[..] {
                _ if only.is_some() => lines.push(format!("  {message}")),
                [resource] => lines.push(format!("  {resource}: {message}")),
                _ => {
                    lines.push(format!("  {message}:"));
                    lines.extend(resources.iter().map(|resource| format!("    {resource}")));
                }
            }
        }
        lines.extend(fixes.iter().map(|fix| format!("  Fix: {fix}")));
    }
    lines.push(String::new());
    lines
}
