//! From a file's bytes to its documents.

use std::borrow::Cow;
use std::io::{BufRead, Read};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::document::{Document, Place};
use super::error::InputError;
use super::limits::{InputUsage, MOST_INPUT_BYTES};
use super::reader::{self, Fault, LocatedDocuments, Stream, TypedList, YamlProblem};

/// How much of a file is parsed at once, if its documents are smaller.
const CHUNK_BYTES: usize = 1 << 20;
const MARK: &str = "\u{feff}";
/// Windows starts each file with a byte-order mark, and `cat` leaves those of later files at the start of a line.
const MARKED_LINE: &str = "\n\u{feff}";

/// The Kubernetes objects in YAML or JSON. `file` is the name that their places get.
pub fn parse(bytes: &[u8], file: &str) -> Result<Vec<Document>, InputError> {
    let mut found = LocatedDocuments::default();
    append(bytes, file, &mut InputUsage::default(), &mut found)?;
    Ok(found.documents)
}

/// The documents of a YAML file that holds no Kubernetes objects, such as a kustomization. The error quotes no value.
pub fn values(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let (_, text) = decode(bytes, "").map_err(|_| "it is not text in UTF-8")?;
    reader::values(&without_marks(&text)).map_err(|fault| format!("line {}: {}", fault.line, fault.cause))
}

/// A file of Helm values. It is null if it is empty.
pub fn map(bytes: &[u8]) -> Result<Value, String> {
    let mut documents = values(bytes)?.into_iter().filter(|document| !document.is_null());
    match (documents.next().unwrap_or_default(), documents.next()) {
        (first @ (Value::Object(_) | Value::Null), None) => Ok(first),
        _ => Err("it is not one YAML map".to_owned()),
    }
}

/// Where things stand in a text.
#[derive(Default)]
pub struct Layout {
    /// Each with the range that it takes up. In block style, a range goes on to the next token.
    pub objects: Vec<(Document, Range<usize>)>,
    pub lists: Vec<TypedList>,
}

/// As `parse`, for a text that is to be edited.
pub fn locate(text: &str, file: &str) -> Result<Layout, InputError> {
    let mut found = LocatedDocuments::default();
    append_text(text, file, 0, &mut InputUsage::default(), &mut found)?;
    // Where each mark stood in the text that was parsed without them.
    let marks = text.starts_with(MARK).then_some(0).into_iter();
    let marks = marks.chain(text.match_indices(MARKED_LINE).map(|(at, _)| at + 1));
    let marks: Vec<usize> = marks.enumerate().map(|(earlier, at)| at - earlier * MARK.len()).collect();
    let restore = |Range { start, end }| {
        let before = marks.partition_point(|mark| *mark <= start);
        let end = marks.get(before).map_or(end, |next| end.min(*next));
        start + before * MARK.len()..end + before * MARK.len()
    };
    found.lists.iter_mut().for_each(|list| list.api_version_at = restore(list.api_version_at.clone()));
    let objects = found.documents.into_iter().zip(found.ranges.into_iter().map(restore)).collect();
    Ok(Layout { objects, lists: found.lists })
}

/// As `parse`, for one of several files that share the limits. A long file is read a few documents at a time.
pub fn append(
    mut source: impl BufRead,
    file: &str,
    used: &mut InputUsage,
    found: &mut LocatedDocuments,
) -> Result<(), InputError> {
    let (mut chunk, mut lines_above, mut is_first) = (Vec::new(), 0, true);
    loop {
        let start = chunk.len();
        let line = Read::take(&mut source, used.bytes_to_read() as u64).read_until(b'\n', &mut chunk);
        let length = line.map_err(|error| InputError::unreadable(file, error))?;
        used.input_bytes += length;
        if used.input_bytes > MOST_INPUT_BYTES {
            return Err(InputError::TooLarge(Place::of_file(file)));
        }
        // In UTF-16, no line looks like this.
        if length == 0 || (start >= CHUNK_BYTES && matches!(&chunk[start..], b"---\n" | b"---\r\n")) {
            let (text, earlier) = (decode(&chunk[..start], file)?.1, found.documents.len());
            append_text(&text, file, lines_above, used, found)?;
            if !std::mem::take(&mut is_first) {
                inherit_crds_source(&mut found.documents[earlier.saturating_sub(1)..]);
            }
            if length == 0 {
                return Ok(());
            }
            lines_above += text.matches('\n').count() as u64;
            chunk.drain(..start);
        }
    }
}

/// Helm prints a file from `crds/` under one comment, and a chunk may end in the middle of it.
fn inherit_crds_source(documents: &mut [Document]) {
    let Some((last, later)) = documents.split_first_mut() else { return };
    if last.helm_source.as_ref().is_some_and(|source| source.contains("/crds/")) {
        let unnamed = later.iter_mut().take_while(|document| document.helm_source.is_none());
        unnamed.for_each(|document| document.helm_source.clone_from(&last.helm_source));
    }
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
fn append_text(
    text: &str,
    file: &str,
    lines_above: u64,
    used: &mut InputUsage,
    found: &mut LocatedDocuments,
) -> Result<(), InputError> {
    let text = without_marks(text);
    let (mut rest, mut lines_before) = (&*text, lines_above);
    loop {
        let (stream, after) = rest.split_at(end_of_leading_json(rest).unwrap_or(rest.len()));
        let stream = Stream { file, text: stream, lines_before, bytes_before: text.len() - rest.len() };
        reader::read(stream, used, found).map_err(|fault| explain(fault, file, &text, lines_above))?;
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

fn explain(fault: Fault, file: &str, text: &str, lines_above: u64) -> InputError {
    let place = |line| Place { file: file.to_owned(), line: Some(line) };
    let has_action =
        |line: &u64| (lines_above + 1..).zip(text.lines()).any(|(number, text)| number == *line && text.contains("{{"));
    match (&fault.cause, template_line(text).map(|line| lines_above + line).or(Some(fault.line).filter(has_action))) {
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
