//! Replaces many stretches of a text in one pass.

use std::ops::Range;

use crate::release::TypedList;

/// A range of a text, and what takes its place.
pub type Replacement = (Range<usize>, String);

/// None if two of the ranges overlap.
pub fn splice(text: &str, mut replacements: Vec<Replacement>) -> Option<String> {
    replacements.sort_by_key(|(range, _)| range.start);
    let (mut edited, mut copied) = (String::new(), 0);
    for (range, replacement) in replacements {
        edited += text.get(copied..range.start)?;
        edited += &replacement;
        copied = range.end;
    }
    Some(edited + text.get(copied..)?)
}

/// Gives a typed list another `apiVersion`. None if `text` does not spell out the one that it has.
pub fn move_list(text: &str, list: &TypedList, api_version: &str) -> Option<Replacement> {
    let start = list.api_version_at.start + text.get(list.api_version_at.clone())?.find(&list.api_version)?;
    Some((start..start + list.api_version.len(), api_version.to_owned()))
}
