//! A change of a file as a unified diff, which `patch -p0` can apply.

use std::path::Path;

use similar::TextDiff;

use crate::model::text::printable;

pub fn unified(file: &Path, old: &str, new: &str) -> String {
    // To `patch`, a carriage return ends no line.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let name = header_name(file.as_os_str().as_encoded_bytes());
    let diff = TextDiff::configure().newline_terminated(true).diff_slices(&old, &new);
    diff.unified_diff().header(&name, &name).to_string()
}

/// `patch` ends a bare name at its first blank, and reads a quoted one as C does.
fn header_name(name: &[u8]) -> String {
    let is_bare = |name: &&str| printable(name) == *name && !name.contains([' ', '"', '\\']);
    if let Some(name) = str::from_utf8(name).ok().filter(is_bare) {
        return name.to_owned();
    }
    let spell = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", name.iter().map(spell).collect::<String>())
}
