//! Findings as the comment on a pull request.

use super::assessment::{Assessment, SharedFix};
use super::command::Suggestion;
use crate::model::text::{list, printable};

/// A comment has a limit to its length, and so has its reader.
const MOST_ITEMS: usize = 20;

pub fn findings(assessment: &Assessment) -> String {
    let mut blocks = vec![
        format!("## CRD upgrade check: {}", assessment.verdict().to_lowercase()),
        format!("{}.", assessment.counts()),
    ];
    for group in assessment.groups() {
        blocks.push(format!("### {}: {}", group.title, group.code));
        blocks.extend(group.parts.iter().take(MOST_ITEMS).flat_map(part));
        blocks.extend(left_out(group.parts.len()));
    }
    let skipped: Vec<_> = assessment.not_looked_at().iter().map(|what| format!("- {}.", text(what))).collect();
    if !skipped.is_empty() {
        blocks.extend(["### Not looked at".to_owned(), skipped.join("\n")]);
    }
    blocks.extend(assessment.next.iter().map(|next| advice("Next", next)));
    blocks.join("\n\n") + "\n"
}

fn part(SharedFix { messages, fixes }: &SharedFix) -> Vec<String> {
    let item = |(message, resources): &(&str, Vec<String>)| {
        format!("- **{}**: {}", text(&list(resources, MOST_ITEMS)), text(message))
    };
    let items: Vec<_> = messages.iter().take(MOST_ITEMS).map(item).chain(left_out(messages.len())).collect();
    [items.join("\n")].into_iter().chain(fixes.iter().take(MOST_ITEMS).map(|fix| advice("Fix", fix))).collect()
}

fn left_out(items: usize) -> Option<String> {
    (items > MOST_ITEMS).then(|| format!("- and {} more, which `-o json` lists", items - MOST_ITEMS))
}

fn advice(label: &str, Suggestion { advice, command }: &Suggestion) -> String {
    let words = format!("**{label}:** {}", text(advice)).trim_end().to_owned();
    // A command is one line that starts with a program's name, so nothing in it can close the fence.
    command.as_ref().map_or_else(|| words.clone(), |command| format!("{words}\n\n```sh\n{}\n```", printable(command)))
}

/// Nothing in it becomes markup, HTML, a link or a mention.
fn text(plain: &str) -> String {
    const BREAK: &str = "&#8203;";
    let mut escaped = String::new();
    for c in printable(plain).chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '@' | '#' => escaped.extend([c.to_string(), BREAK.to_owned()]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped.replace("://", &format!(":{BREAK}//")).replace("www.", &format!("www{BREAK}."))
}

#[cfg(test)]
mod tests {

    #[test]
    fn text_stays_text() {
        let cases = [
            ("spec.ports[].name", r"spec.ports\[\].name"),
            ("<img src=x>", "&lt;img src=x&gt;"),
            ("![a](https://a.example)", r"!\[a\](https:&#8203;//a.example)"),
            ("@all `x` *y* a|b #1", r"@&#8203;all \`x\` \*y\* a\|b #&#8203;1"),
            ("a\n## b", r"a\\n#&#8203;#&#8203; b"),
        ];
        for (plain, escaped) in cases {
            assert_eq!(super::text(plain), escaped);
        }
    }
}
