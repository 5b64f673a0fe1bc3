//! `--backup`: a private file of whole objects, as YAML documents, that only ever grows.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::Value;

use super::{ToSave, file, lock};
use crate::api::Reason;
use crate::model::saved::copy::WholeCopy;
use crate::model::saved::index::SavedIndex;
use crate::model::saved::{Parsed, SavedObject};
use crate::model::{AcceptedLoss, MOST_PATHS, Object, Obstacle, text};

const SAVED_AT: &str = "# Saved at ";
const LOSING: &str = ", before losing ";
/// Starts the comment that holds one record of saved values. An empty record means that the rewrite removes nothing.
const RECORD: &str = "# Values: ";
const NO_VALUES: &str = "none";

pub struct Backup {
    path: PathBuf,
    file: File,
    appending: Mutex<()>,
    hasher: RandomState,
    /// Maps the digest of each object and view that this run saved to the digest of its values at risk.
    saved: Mutex<HashMap<u64, u64>>,
    /// The records of this run and of earlier ones.
    index: Mutex<SavedIndex>,
}

impl Backup {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (appending, hasher, saved) = Default::default();
        let (file, mut index) = (file::open_private(path)?, SavedIndex::default());
        for line in file::lines(path)? {
            let record = line?.strip_prefix(RECORD.as_bytes()).and_then(file::record);
            record.iter().for_each(|record| index.add(record));
        }
        Ok(Self { path: path.to_owned(), file, appending, hasher, saved, index: Mutex::new(index) })
    }

    pub(super) fn watched(&self, uid: &str) -> Vec<SavedObject> {
        lock(&self.index).watched(uid)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Saves whole objects, with no record of which values are at risk.
    pub(super) async fn save_whole(self: &Arc<Self>, objects: Vec<Value>) -> Result<(), Obstacle> {
        self.append(objects.into_iter().map(|object| (object, None)).collect()).await
    }

    pub(super) async fn save(self: &Arc<Self>, objects: Vec<ToSave>) -> Result<(), Obstacle> {
        self.append(objects.into_iter().filter_map(|object| Some((object.whole?, Some(object.records)))).collect())
            .await
    }

    /// Appends with one sync. An object is saved again only if other values are at risk, or for another version.
    async fn append(self: &Arc<Self>, mut objects: Vec<(Value, Option<Vec<SavedObject>>)>) -> Result<(), Obstacle> {
        let mut digests = Vec::new();
        objects.retain(|(object, records)| {
            let values = records.iter().flatten().flat_map(|record| &record.values);
            let values: Vec<_> = values.map(|saved| (&saved.path, &saved.value, saved.state)).collect();
            let (uid, digest) = (&object["metadata"]["uid"], self.hasher.hash_one(&values));
            let (any_view, this_view) = (self.hasher.hash_one(uid), self.hasher.hash_one((uid, &object["apiVersion"])));
            let is_new = match lock(&self.saved).get(if records.is_some() { &any_view } else { &this_view }) {
                Some(saved) => !values.is_empty() && *saved != digest,
                None => true,
            };
            if is_new {
                digests.extend([(any_view, digest), (this_view, digest)]);
            }
            is_new
        });
        if objects.is_empty() {
            return Ok(());
        }
        let records: Vec<_> = objects.iter().flat_map(|(_, records)| records.clone()).flatten().collect();
        let backup = self.clone();
        let write = move || {
            let documents = objects.into_iter().map(|(object, records)| document(object, records.as_deref()));
            backup.write(&documents.collect::<io::Result<String>>()?)
        };
        let written = tokio::task::spawn_blocking(write).await.unwrap_or_else(|error| Err(io::Error::other(error)));
        written.map_err(|cause| {
            let path = self.path.display();
            let message = format!("the backup {path} cannot be written: {cause}. No object is rewritten without it");
            Obstacle::new(Reason::BackupFailed, message)
        })?;
        lock(&self.saved).extend(digests);
        records.iter().for_each(|record| lock(&self.index).add(record));
        Ok(())
    }

    fn write(&self, documents: &str) -> io::Result<()> {
        {
            let _alone = lock(&self.appending);
            let length = self.file.metadata()?.len();
            // Half a document, as a full disk leaves it, would make the whole file unreadable to kubectl.
            (&self.file).write_all(documents.as_bytes()).inspect_err(|_| drop(self.file.set_len(length)))?;
        }
        self.file.sync_data()
    }
}

fn document(mut object: Value, records: Option<&[SavedObject]>) -> io::Result<String> {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !matches!(key.as_str(), "uid" | "resourceVersion" | "managedFields"));
    }
    // Unquoted, `no`, `1e3` or `0o7` would come back through kubectl as something else.
    let options = serde_saphyr::ser_options! { quote_all: true };
    let yaml = serde_saphyr::to_string_with_options(&object, options).map_err(io::Error::other)?;
    let values = records.into_iter().flatten().flat_map(|record| &record.values);
    let lost: std::collections::BTreeSet<_> = values.map(|saved| saved.path.path()).collect();
    let losing = if lost.is_empty() { String::new() } else { format!("{LOSING}{}", text::list(lost, MOST_PATHS)) };
    let lines: Vec<String> = match records {
        Some([]) => vec![NO_VALUES.to_owned()],
        records => records.into_iter().flatten().map(|record| ascii(&record.line())).collect(),
    };
    let comments: String = lines.iter().map(|line| format!("{RECORD}{line}\n")).collect();
    Ok(format!("\n---\n{SAVED_AT}{:.0}{}\n{comments}{yaml}", Timestamp::now(), text::printable(&losing)))
}

/// YAML has more line breaks than JSON escapes, and any of them would end the comment.
fn ascii(json: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

/// What a backup of any release holds.
#[derive(Default)]
pub struct BackupContents {
    pub parsed: Parsed,
    /// The documents that do not list their saved values.
    pub copies: Vec<WholeCopy>,
    /// How many documents are ours at all.
    pub documents: usize,
}

impl BackupContents {
    /// Each document is read by itself, so one that a crash has torn hides no other.
    pub fn read(text: &str) -> Self {
        let mut contents = Self::default();
        let text = format!("\n{}", text.replace("\r\n", "\n"));
        for document in text.split("\n---").map(str::trim_start).filter(|document| document.starts_with(SAVED_AT)) {
            contents.documents += 1;
            // The next document may be torn within its `---`.
            let document = document.strip_suffix("\n--").or(document.strip_suffix("\n-")).unwrap_or(document);
            let comments = document.lines().take_while(|line| line.starts_with('#'));
            let records: Vec<_> = comments.filter_map(|line| line.strip_prefix(RECORD)).map(str::trim).collect();
            for record in records.iter().filter(|record| **record != NO_VALUES) {
                contents.parsed.add_line(record.as_bytes());
            }
            match records.is_empty().then(|| whole_copy(document)) {
                Some(Some(copy)) => contents.copies.push(copy),
                Some(None) => contents.parsed.torn += 1,
                None => {}
            }
        }
        contents
    }
}

fn whole_copy(document: &str) -> Option<WholeCopy> {
    // Every document is written with a line break at its end. Without one, its last number may lack digits.
    let (comment, yaml) = document.strip_prefix(SAVED_AT)?.split_once('\n').filter(|(_, yaml)| yaml.ends_with('\n'))?;
    let object: Value = serde_saphyr::from_str(yaml).ok()?;
    let named = comment.split_once(LOSING).map(|(_, paths)| paths.trim_end());
    let is_cut = named.is_some_and(|paths| paths.ends_with(" more"));
    let paths =
        named.map(|paths| if is_cut { paths.rsplit_once(" and ").map_or(paths, |(paths, _)| paths) } else { paths });
    Some(WholeCopy {
        object: Object::parse(object.to_string().as_bytes()).ok()?,
        named: AcceptedLoss::new(paths.into_iter().flat_map(|paths| paths.split(", "))),
        names_all: named.is_some() && !is_cut,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::saved::tests::record;

    fn widget(spec: Value) -> Value {
        json!({"apiVersion": "g/v0", "kind": "Widget", "metadata": {"name": "w", "uid": "u"}, "spec": spec})
    }

    #[test]
    fn text_that_kubectl_would_read_as_something_else_is_quoted_and_comes_back() {
        for text in ["on", "off", "y", "no", "1e3", "0o7", "010", "1_000", "1:30", "null", "~"] {
            let yaml = document(widget(json!({"value": text})), None).unwrap();
            assert!(yaml.contains(&format!("'{text}'")) || yaml.contains(&format!("\"{text}\"")), "{yaml}");
            assert_eq!(BackupContents::read(&yaml).copies[0].object.value["spec"]["value"], text);
        }
    }

    #[test]
    fn no_value_breaks_out_of_its_comment_or_its_document() {
        let text = "a\n---\n# Saved at x\u{85}\u{2028}b: \u{7f}😀";
        let (object, records) = (widget(json!({"legacy": text})), [record(1, text)]);
        let both = document(object.clone(), Some(&records)).unwrap() + &document(object, None).unwrap();
        assert!(both.lines().filter(|line| line.starts_with('#')).all(str::is_ascii), "{both}");
        let read = BackupContents::read(&both);
        assert_eq!(
            (read.parsed.objects, &read.copies[0].object.value["spec"]["legacy"]),
            (records.into(), &json!(text))
        );
    }

    #[test]
    fn a_document_that_is_torn_anywhere_hides_no_later_one_and_gives_no_wrong_value() {
        let later = document(widget(json!({})), Some(&[record(2, "later")])).unwrap();
        for records in [None, Some(&[record(1, "first")][..])] {
            let first = document(widget(json!({"legacy": "first", "size": 1234})), records).unwrap();
            for length in 0..first.len() {
                let read = BackupContents::read(&format!("{}{later}", &first[..length]));
                assert_eq!(read.parsed.objects.last(), Some(&record(2, "later")), "torn at {length}");
                let mut sizes = read.copies.iter().filter_map(|copy| copy.object.value["spec"].get("size"));
                assert!(sizes.all(|size| size == 1234), "torn at {length}");
            }
        }
    }

    #[tokio::test]
    async fn an_object_is_saved_again_only_with_other_values_at_stake() {
        for (then, now, copies) in [("a", Some("a"), 1), ("a", None, 1), ("a", Some("b"), 2)] {
            let file = tempfile::NamedTempFile::new().unwrap();
            let backup = Arc::new(Backup::open(file.path()).unwrap());
            for value in [Some(then), now] {
                let records = Vec::from_iter(value.map(|value| record(1, value)));
                backup.save(vec![ToSave { records, whole: Some(widget(json!({}))) }]).await.unwrap();
            }
            assert_eq!(std::fs::read_to_string(file.path()).unwrap().matches("\n---\n").count(), copies);
        }
    }
}
