//! Finds the line of the repository that made a deployer render something else.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::recipe::{Inputs, as_written};
use super::repository::Repository;
use crate::release::document::{Document, Place};
use crate::release::source::read_file;
use crate::release::text;
use crate::release::tree::as_typed;

/// What a changed line holds. The value may be a password, so it only serves the search.
#[derive(Debug, PartialEq)]
struct Change {
    key: String,
    value: String,
}

/// `patches` are the files that may hold a patch of an object, or a generator's input.
pub fn find(
    former: Option<(&Inputs, &Repository)>,
    (next, repository): (&Inputs, &Repository),
    patches: &[PathBuf],
) -> Option<Place> {
    let (former, former_repository) = former?;
    let in_document = |document: &Document| {
        // A generated ConfigMap's name changes with its content.
        let same = former.documents.iter().filter(|other| other.kind == document.kind);
        let before = same.max_by_key(|other| other.name == document.name).map(Document::value).unwrap_or_default();
        let (mut changes, after) = (Vec::new(), document.value());
        for field in ["spec", "data", "stringData"] {
            differences(&before[field], &after[field], field, &mut changes);
        }
        changes.sort_by_key(|change| !["version", "targetRevision", "tag", "semver"].contains(&change.key.as_str()));
        changes.iter().find_map(|change| search(change, document, patches))
    };
    let in_file = |file: &PathBuf| {
        let (before, after) = (former_repository.read(file).unwrap_or_default(), repository.read(file)?);
        let lines = |bytes: &[u8]| bytes.split(|byte| *byte == b'\n').map(<[u8]>::to_vec).collect::<Vec<_>>();
        let same = lines(&before).into_iter().zip(lines(&after)).take_while(|(one, other)| one == other).count();
        let file = as_typed(&repository.tree.as_ref()?.root.join(file)).to_string_lossy().into_owned();
        (before != after).then(|| Place { file, line: Some(same.min(lines(&after).len() - 1) as u64 + 1) })
    };
    let in_files = || former_repository.tree.as_ref().and_then(|_| next.files.iter().find_map(in_file));
    next.documents.iter().find_map(in_document).or_else(in_files)
}

fn differences(before: &Value, after: &Value, key: &str, found: &mut Vec<Change>) {
    match after {
        _ if before == after => {}
        Value::Object(fields) => fields.iter().for_each(|(key, field)| differences(&before[key], field, key, found)),
        Value::Array(items) => (0..).zip(items).for_each(|(index, item)| differences(&before[index], item, key, found)),
        Value::String(text) if text.contains('\n') => {
            let is_new = |line: &&str| !before.as_str().unwrap_or_default().lines().any(|old| old == *line);
            let change = |line: &str| Change { key: String::new(), value: line.trim().to_owned() };
            found.extend(text.lines().filter(is_new).map(change));
        }
        scalar => {
            let value = as_written(scalar);
            found.push(Change { key: key.to_owned(), value });
        }
    }
}

fn search(change: &Change, document: &Document, patches: &[PathBuf]) -> Option<Place> {
    let own = Path::new(&document.place.file);
    let files = patches
        .iter()
        .map(PathBuf::as_path)
        .filter(|_| !document.is_local_file || document.deployer.is_some())
        .chain([own]);
    let mut best: Option<(u8, Place)> = None;
    for file in files.filter(|file| file.is_file()) {
        let bytes = read_file(file).unwrap_or_default();
        let Ok((_, content)) = text::decode(&bytes, "") else { continue };
        let own_line = document.place.line.filter(|_| file == own);
        if let Some((score, line)) = best_line(&content, change, &document.name, own_line)
            && best.as_ref().is_none_or(|(known, _)| score > *known)
        {
            best = Some((score, Place { file: file.to_string_lossy().into_owned(), line: Some(line) }));
        }
    }
    best.map(|(_, place)| place)
}

/// The first line with the value. It counts for more in the object's own document or in one that names it, and with the key.
fn best_line(content: &str, Change { key, value }: &Change, name: &str, own_line: Option<u64>) -> Option<(u8, u64)> {
    let lines: Vec<(u64, &str)> = (1..).zip(content.lines()).collect();
    let mut found = Vec::new();
    for section in lines.split(|(_, line)| line.starts_with("---")) {
        let is_own = section.iter().any(|(number, _)| Some(*number) == own_line);
        let is_named = section.iter().any(|(_, line)| has_word(line, name));
        for (number, line) in section.iter().filter(|(_, line)| has_word(line, value)) {
            let is_in_object = is_own && Some(*number) >= own_line;
            let score = 4 * u8::from(is_named) + 2 * u8::from(has_word(line, key)) + u8::from(is_in_object);
            found.push((score, *number));
        }
    }
    found.into_iter().rev().max_by_key(|(score, _)| *score)
}

/// A comment does not count.
fn has_word(line: &str, word: &str) -> bool {
    let code = line.split(" #").next().filter(|code| !code.starts_with('#')).unwrap_or_default();
    let is_part = |letter: char| letter.is_alphanumeric() || ".-_".contains(letter);
    let stands_alone =
        |(at, _): (usize, &str)| !code[..at].ends_with(is_part) && !code[at + word.len()..].starts_with(is_part);
    !word.is_empty() && code.match_indices(word).any(stands_alone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_the_objects_own() {
        let content = "name: other\nversion: 2.0.0\n---\n# version: 2.0.0\nname: operator\nimage: 2.0.0\nversion: 12.0.0\n\
                       version: \"2.0.0\"\n";
        let change = Change { key: "version".to_owned(), value: "2.0.0".to_owned() };
        assert_eq!(best_line(content, &change, "operator", None).map(|(_, line)| line), Some(8));
        assert_eq!(best_line(content, &change, "other", None).map(|(_, line)| line), Some(2));
    }
}
