//! Reads what `restore --from` is given: a file from the state folder, a backup, or Secrets that were exported.

use std::path::Path;

use serde_json::Value;

use crate::api::Reason;
use crate::migrate::save::{self, BackupContents};
use crate::model::Obstacle;
use crate::model::saved::Parsed;
use crate::model::saved::copy::WholeCopy;

const MOST_BYTES: u64 = 2 << 30;

#[derive(Default)]
pub struct SavedInput {
    pub parsed: Parsed,
    pub copies: Vec<WholeCopy>,
}

impl SavedInput {
    pub fn read(path: &Path) -> Result<Self, Obstacle> {
        let refuse =
            |cause: &str| Obstacle::new(Reason::BadInput, format!("{} cannot be read: {cause}", path.display()));
        if path.metadata().is_ok_and(|file| file.len() > MOST_BYTES) {
            return Err(refuse("it is larger than 2 GiB. Split it between two documents or lines"));
        }
        let bytes = std::fs::read(path).map_err(|error| refuse(&error.to_string()))?;
        Self::parse(&bytes).ok_or_else(|| {
            refuse(
                "it is not a file of saved values, a --backup file with its comments, or an export of Secrets with saved values",
            )
        })
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
        // A crash can tear a character. Neither JSON nor YAML allows a NUL, so only the record that has one is lost.
        let text = if is_damaged { text.replace(char::REPLACEMENT_CHARACTER, "\0").into() } else { text };
        let BackupContents { mut parsed, copies, documents } = BackupContents::read(&text);
        if documents > 0 || text.trim().is_empty() {
            return Some(Self { parsed, copies });
        }
        if text.lines().any(|line| line.trim_start().starts_with('{') && line.contains("\"format\":")) {
            parsed.add_lines(text.as_bytes());
            return Some(Self { parsed, copies });
        }
        let documents: Vec<Value> = serde_saphyr::read(&mut text.as_bytes()).collect::<Result<_, _>>().ok()?;
        let listed = documents.iter().flat_map(|list| list["items"].as_array().into_iter().flatten());
        let parsed = save::exported(documents.iter().chain(listed));
        let is_empty_list = documents.iter().all(|list| list.is_null() || list["items"] == Value::Array(Vec::new()));
        (is_empty_list || !parsed.objects.is_empty() || !parsed.is_whole()).then_some(Self { parsed, copies })
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;
    use crate::model::saved::tests::record;

    #[test]
    fn each_kind_of_file_is_read_however_it_was_saved() {
        let line = record(1, "é").line();
        let data = BASE64_STANDARD.encode(&line);
        let files = [
            format!("\n{line}\n"),
            format!("\n---\n# Saved at 2026-01-01T00:00:00Z\n# Values: {line}\nkind: 'Widget'\n"),
            format!("items:\n- metadata: {{name: saved-values-a-0}}\n  data: {{values.jsonl: {data}}}\n---\n"),
        ];
        for file in files {
            let utf16 = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            let others = [file.replace('\n', "\r\n"), format!("\u{feff}{file}"), file.trim().to_owned(), file.clone()];
            for bytes in others.map(String::into_bytes).into_iter().chain([utf16]) {
                assert_eq!(SavedInput::parse(&bytes).unwrap().parsed.objects, [record(1, "é")], "{file}");
            }
        }
    }

    #[test]
    fn a_line_that_is_torn_anywhere_hides_no_later_one() {
        let (first, later) = (record(1, "é").line(), record(2, "later"));
        for length in 1..first.len() {
            let file = [&first.as_bytes()[..length], b"\n", later.line().as_bytes()].concat();
            let Parsed { objects, torn, .. } = SavedInput::parse(&file).unwrap().parsed;
            assert_eq!((objects, torn), (vec![later.clone()], 1));
        }
    }

    #[test]
    fn another_file_is_refused() {
        for file in ["apiVersion: v1\nkind: Widget\n", "{\"a\": 1}", "\u{1}\u{2}"] {
            assert!(SavedInput::parse(file.as_bytes()).is_none(), "{file}");
        }
    }
}
