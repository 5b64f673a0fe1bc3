//! From a file's bytes to its documents.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;

use super::document::{Document, Place};
use super::error::InputError;
use super::limits::{InputUsage, MOST_INPUT_BYTES};
use super::reader::{self, Fault, LocatedDocuments, Stream, YamlProblem};

const MARK: &str = "\u{feff}";
/// Windows starts each file with a byte-order mark, and `cat` leaves those of later files at the start of a line.
const MARKED_LINE: &str = "\n\u{feff}";

/// The Kubernetes objects in YAML or JSON. `file` is the name that their places get.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<Document>, InputError> {
    let mut found = LocatedDocuments::default();
    append(bytes, file, &mut InputUsage::default(), &mut found)?;
    Ok(found.documents)
}

/// As `parse`, with the range of `text` that each object takes up. In block style, a range goes on to the next token.
pub fn locate(text: &str, file: &str) -> Result<Vec<(Document, Range<usize>)>, InputError> {
    let mut found = LocatedDocuments::default();
    append_text(text, file, &mut InputUsage::default(), &mut found)?;
    // Where each mark stood in the text that was parsed without them.
    let marks = text.starts_with(MARK).then_some(0).into_iter();
    let marks = marks.chain(text.match_indices(MARKED_LINE).map(|(at, _)| at + 1));
    let marks: Vec<usize> = marks.enumerate().map(|(earlier, at)| at - earlier * MARK.len()).collect();
    let restore = |Range { start, end }| {
        let before = marks.partition_point(|mark| *mark <= start);
        let end = marks.get(before).map_or(end, |next| end.min(*next));
        start + before * MARK.len()..end + before * MARK.len()
    };
    Ok(found.documents.into_iter().zip(found.ranges.into_iter().map(restore)).collect())
}

/// As `parse`, for one of several files that share the limits.
pub fn append(bytes: &[u8], file: &str, used: &mut InputUsage, found: &mut LocatedDocuments) -> Result<(), InputError> {
    used.input_bytes += bytes.len();
    if used.input_bytes > MOST_INPUT_BYTES {
        return Err(InputError::TooLarge(Place::of_file(file)));
    }
    append_text(&decode(bytes, file)?.1, file, used, found)
}

/// UTF-8, or UTF-16 with a byte-order mark, as PowerShell writes it. The mark stays in the text.
pub fn decode<'a>(bytes: &'a [u8], file: &str) -> Result<(&'static Encoding, Cow<'a, str>), InputError> {
    let encoding = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) => Ok((encoding, text)),
        None => Err(InputError::of_file(file, "it is not text in UTF-8. Give a packaged chart with --chart")),
    }
}

pub fn without_marks(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix(MARK).unwrap_or(text);
    if text.contains(MARKED_LINE) { text.replace(MARKED_LINE, "\n").into() } else { text.into() }
}

/// JSON documents may follow one another with no `---`, as `jq` prints them. Each is a YAML stream of its own.
fn append_text(text: &str, file: &str, used: &mut InputUsage, found: &mut LocatedDocuments) -> Result<(), InputError> {
    let text = without_marks(text);
    let (mut rest, mut lines_before) = (&*text, 0);
    loop {
        let (stream, after) = rest.split_at(end_of_leading_json(rest).unwrap_or(rest.len()));
        let stream = Stream { file, text: stream, lines_before, bytes_before: text.len() - rest.len() };
        reader::read(stream, used, found).map_err(|fault| explain(fault, file, &text))?;
        if after.is_empty() {
            return Ok(());
        }
        lines_before += stream.text.matches('\n').count() as u64;
        rest = after.trim_start_matches(MARK);
    }
}

/// Where a JSON object at the start ends, if another follows it.
fn end_of_leading_json(text: &str) -> Option<usize> {
    let starts_object = |text: &str| text.trim_start_matches(MARK).trim_start().starts_with('{');
    if !starts_object(text) {
        return None;
    }
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    objects.next()?.ok()?;
    Some(objects.byte_offset()).filter(|end| starts_object(&text[*end..]))
}

fn explain(fault: Fault, file: &str, text: &str) -> InputError {
    let place = |line| Place { file: file.to_owned(), line: Some(line) };
    let has_action = |line: &u64| (1..).zip(text.lines()).any(|(number, text)| number == *line && text.contains("{{"));
    match (&fault.cause, template_line(text).or(Some(fault.line).filter(has_action))) {
        (YamlProblem::Syntax(_) | YamlProblem::ComplexKey | YamlProblem::TwoKinds, Some(line)) => {
            InputError::Template(place(line))
        }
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
