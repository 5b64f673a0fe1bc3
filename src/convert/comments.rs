//! Keeps the comments of lines that an edit removes.

use std::collections::HashMap;

use similar::{DiffTag, TextDiff};
use yaml_edit::YamlFile;

/// How often each comment stands in a text.
pub type Comments = HashMap<String, usize>;

pub fn all(file: &YamlFile) -> Comments {
    let mut counts = Comments::new();
    file.comments().for_each(|comment| *counts.entry(comment.text().trim_end().to_owned()).or_default() += 1);
    counts
}

/// The text of the edited `file`, with each of the comments of `before` that it has lost put back where its line stood.
pub fn restore(before: &str, mut lost: Comments, file: &YamlFile) -> Option<String> {
    let (after, kept) = (file.to_string(), all(file));
    lost.retain(|text, count| {
        *count = count.saturating_sub(kept.get(text).copied().unwrap_or_default());
        *count > 0
    });
    if lost.is_empty() {
        return Some(after);
    }
    let line_end = if before.contains("\r\n") { "\r\n" } else { "\n" };
    let [old, new] = [before, &after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut restored = String::new();
    for change in TextDiff::from_slices(&old, &new).ops() {
        let removed = if change.tag() == DiffTag::Equal { &[] } else { &old[change.old_range()] };
        for line in removed {
            if let Some(comment) = take(&mut lost, line.trim_end()) {
                let indent = &line[..line.len() - line.trim_start().len()];
                let opening = if restored.is_empty() || restored.ends_with('\n') { "" } else { line_end };
                restored += &format!("{opening}{indent}{comment}{line_end}");
            }
        }
        restored.extend(new[change.new_range()].iter().copied());
    }
    lost.values().all(|count| *count == 0).then_some(restored)
}

/// Takes the comment that `line` ends with out of `lost`, if it is there.
fn take<'a>(lost: &mut Comments, line: &'a str) -> Option<&'a str> {
    let mut endings = line.match_indices('#').map(|(at, _)| &line[at..]);
    let comment = endings.find(|ending| lost.get(*ending).is_some_and(|count| *count > 0))?;
    *lost.get_mut(comment)? -= 1;
    Some(comment)
}
