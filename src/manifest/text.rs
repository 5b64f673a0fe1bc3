//! From a file's bytes to its documents.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;

use super::document::{Document, Place};
use super::error::InputError;
use super::limits::{MOST_INPUT_BYTES, Used};
use super::reader::{self, Cause, Fault, Stream};

/// The Kubernetes objects in YAML or JSON. `file` is the name that their places get.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<Document>, InputError> {
    let mut found = Vec::new();
    append(bytes, file, &mut Used::default(), &mut found)?;
    Ok(found)
}

/// As `parse`, for one of several files that share the limits.
pub fn append(bytes: &[u8], file: &str, used: &mut Used, found: &mut Vec<Document>) -> Result<(), InputError> {
    used.input_bytes += bytes.len();
    if used.input_bytes > MOST_INPUT_BYTES {
        return Err(InputError::TooLarge(Place::of_file(file)));
    }
    let text = decode(bytes)
        .ok_or_else(|| InputError::of_file(file, "it is not text in UTF-8. Give a packaged chart with --chart"))?;
    let mut lines_before = 0;
    for stream in streams(&text) {
        reader::read(Stream { file, text: stream, lines_before }, used, found)
            .map_err(|fault| explain(fault, file, &text))?;
        lines_before += stream.matches('\n').count() as u64;
    }
    Ok(())
}

/// Windows starts each file with a byte-order mark, and `cat` leaves those of later files at the start of a line.
fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])?;
    Some(if text.contains("\n\u{feff}") { text.replace("\n\u{feff}", "\n").into() } else { text })
}

/// Cuts between JSON documents that follow one another with no `---`, as `jq` prints them. Each piece is valid YAML.
pub fn streams(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let (stream, after) = rest.split_at(end_of_leading_json(rest).unwrap_or(rest.len()));
        rest = after.trim_start_matches('\u{feff}');
        (!stream.is_empty()).then_some(stream)
    })
}

/// Where a JSON object at the start ends, if another follows it.
fn end_of_leading_json(text: &str) -> Option<usize> {
    let starts_object = |text: &str| text.trim_start_matches('\u{feff}').trim_start().starts_with('{');
    if !starts_object(text) {
        return None;
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    objects.next()?.ok()?;
    Some(objects.byte_offset()).filter(|end| starts_object(&text[*end..]))
}

fn explain(fault: Fault, file: &str, text: &str) -> InputError {
    let place = |line| Place { file: file.to_owned(), line: Some(line) };
    match (&fault.cause, template_line(text)) {
        (Cause::Syntax(_) | Cause::ComplexKey | Cause::TwoKinds, Some(line)) => InputError::Template(place(line)),
        (cause, _) => InputError::At(place(fault.line), cause.to_string()),
    }
}

/// The first line on which a template action stands where YAML needs a key or a value.
fn template_line(text: &str) -> Option<u64> {
    let is_action = |line: &str| {
        let line = line.trim_start_matches([' ', '-']);
        line.starts_with("{{")
            || line
                .split_once(": ")
                .is_some_and(|(key, value)| !key.contains(' ') && value.trim_start().starts_with("{{"))
    };
    // In a block scalar, such as the text of an alert, braces are only text.
    let mut block_indent = None;
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let indent = line.len() - line.trim_start().len();
        if block_indent.is_some_and(|block| indent > block) {
            continue;
        }
        if is_action(line) {
            return Some(number);
        }
        block_indent = line.trim_end().trim_end_matches(['-', '+']).ends_with(['|', '>']).then_some(indent);
    }
    None
}
