//! Converts one file: all of its objects, or none.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use serde_json::Value;
use similar::TextDiff;

use super::crds::{self, KnownCrd, KnownCrds, Selection};
use super::edit::ObjectText;
use super::object::{Converted, VersionChange};
use super::outcome::{ConvertedObject, FileOutcome, Located, Problem, Remark};
use super::references::TargetVersions;
use super::webhook::Webhooks;
use crate::model::AcceptedLoss;
use crate::release::{self, Document, InputError, Place};

/// The files that these paths stand for, each once.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, InputError> {
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        for file in release::files(path)? {
            let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else {
                let place = Place::of_file(&release::Source::Path(file).name());
                return Err(InputError::At(place, "there is no such file or folder to rewrite".to_owned()));
            };
            if seen.insert(real) {
                files.push(file);
            }
        }
    }
    Ok(files)
}

pub struct Converter {
    pub crds: KnownCrds,
    pub selection: Selection,
    pub webhooks: Webhooks,
    pub accepted: AcceptedLoss,
    pub dry_run: bool,
}

impl Converter {
    pub async fn convert(&self, path: &Path) -> FileOutcome {
        let mut outcome = FileOutcome { file: path.to_string_lossy().into_owned(), ..FileOutcome::default() };
        if let Err(problem) = self.rewrite(path, &mut outcome).await {
            outcome.changes.clear();
            outcome.problems.push(problem);
        }
        outcome
    }

    async fn rewrite(&self, path: &Path, outcome: &mut FileOutcome) -> Result<(), Located<Problem>> {
        let bytes = release::read_file(path).map_err(unreadable)?;
        let (encoding, text) = release::decode(&bytes, &outcome.file).map_err(unreadable)?;
        let Some(edited) = self.edit(&text, outcome).await? else { return Ok(()) };
        if self.dry_run {
            let diff = TextDiff::from_lines(&*text, &edited);
            outcome.diff = Some(diff.unified_diff().header(&outcome.file, &outcome.file).to_string());
            return Ok(());
        }
        replace(path, &bytes, &encode(&edited, encoding))
            .map_err(|error| of_file(Problem::Unwritable(error.to_string())))
    }

    /// The file's new text, if it gets one.
    async fn edit(&self, text: &str, outcome: &mut FileOutcome) -> Result<Option<String>, Located<Problem>> {
        let moving = TargetVersions::new(&self.crds, &self.selection);
        // A template can be valid YAML by chance. That does no harm unless it computes an apiVersion.
        let is_computed = |(document, _): &(Document, _)| document.api_version.contains("{{");
        let objects = match release::locate(text, &outcome.file) {
            Ok(objects) if !objects.iter().any(is_computed) => objects,
            Ok(_) | Err(InputError::Template(_)) => {
                outcome.problems = moving.in_template(text);
                return Ok(None);
            }
            Err(error) => return Err(unreadable(error)),
        };
        let (mut edited, mut copied, mut expected, mut remarks) = (String::new(), 0, Vec::new(), Vec::new());
        for (mut document, range) in objects {
            match self.object(&document, text, range.clone(), outcome).await {
                Ok(None) => {}
                Ok(Some(_)) if range.start < copied => outcome.problems.push(about(&document, Problem::NotEditable)),
                Ok(Some((converted, object_text))) => {
                    edited += &text[copied..range.start];
                    edited += &object_text;
                    copied = range.end;
                    remarks.extend(converted.remarks.into_iter().map(|remark| about(&document, remark)));
                    outcome.changes.push(record(&mut document, &converted.value));
                }
                Err(problem) => outcome.problems.push(about(&document, problem)),
            }
            expected.push(document);
        }
        if !outcome.problems.is_empty() {
            outcome.changes.clear();
        }
        moving.in_yaml(text, outcome);
        if outcome.changes.is_empty() {
            return Ok(None);
        }
        edited += &text[copied..];
        read_back(&edited, &expected)?;
        outcome.remarks.extend(remarks);
        Ok(Some(edited))
    }

    /// An object's new value and text, if it moves.
    async fn object(
        &self,
        document: &Document,
        text: &str,
        range: Range<usize>,
        outcome: &mut FileOutcome,
    ) -> Result<Option<(Converted, String)>, Problem> {
        let Some((known, to)) = self.destination(document, outcome)? else { return Ok(None) };
        let written: Value = serde_json::from_str(&document.text()).map_err(|_| Problem::NotEditable)?;
        let object_text = ObjectText::new(text, range);
        let from = document.group_version().1;
        match (VersionChange { written: &written, known, from, to, accepted: &self.accepted })
            .convert(&self.webhooks)
            .await
        {
            Ok(converted) => {
                let edited = object_text.edit(&written, &converted.value).ok_or(Problem::NotEditable)?;
                Ok(Some((converted, edited)))
            }
            Err(Problem::DataLoss { to, mut lost }) => {
                let lines = object_text.lines();
                for (path, line) in &mut lost {
                    *line = lines
                        .get(path.trim_end_matches("[]"))
                        .zip(document.place.line)
                        .map(|(below, first)| first + below);
                }
                Err(Problem::DataLoss { to, lost })
            }
            Err(problem) => Err(problem),
        }
    }

    fn destination(
        &self,
        document: &Document,
        outcome: &mut FileOutcome,
    ) -> Result<Option<(&KnownCrd, &str)>, Problem> {
        let (group, from) = document.group_version();
        let Some(known) = self.crds.get(group, &document.kind) else {
            if !crds::is_built_in(group) && self.selection.kinds.is_empty() {
                outcome.remarks.push(about(document, Remark::NoCrd { kind: document.kind.clone() }));
            }
            return Ok(None);
        };
        let (crd, to) = (known.crd(), self.selection.version(known.crd()));
        if !self.selection.covers(crd) {
            Ok(None)
        } else if crd.serves(to) {
            Ok((from != to).then_some((known, to)))
        } else if crd.version(to).is_none() && crd.serves(from) {
            // `--to` was meant for another kind in these files.
            outcome.remarks.push(about(document, Remark::NoSuchVersion(to.to_owned())));
            Ok(None)
        } else {
            Err(Problem::VersionNotServed(to.to_owned()))
        }
    }
}

/// Makes `document` what the edited file must hold.
fn record(document: &mut Document, converted: &Value) -> ConvertedObject {
    let from = document.group_version().1.to_owned();
    document.api_version = converted["apiVersion"].as_str().unwrap_or_default().to_owned();
    document.json = Some(release::PackedJson::of(converted));
    let (kind, name, to) = (document.kind.clone(), document.name.clone(), document.group_version().1.to_owned());
    ConvertedObject { line: document.place.line, kind, name, from, to }
}

/// The edited text must hold the converted objects, and all the others as they were.
fn read_back(edited: &str, expected: &[Document]) -> Result<(), Located<Problem>> {
    let found = release::parse(edited.as_bytes(), "").unwrap_or_default();
    if found.len() != expected.len() {
        return Err(of_file(Problem::NotEditable));
    }
    let differs = |(a, b): &(&Document, &Document)| {
        (&a.api_version, &a.kind, &a.name, &a.json) != (&b.api_version, &b.kind, &b.name, &b.json)
    };
    expected.iter().zip(&found).find(differs).map_or(Ok(()), |(document, _)| Err(about(document, Problem::NotEditable)))
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.into()
    }
}

/// At any instant the file is whole, old or new. A link to it stays a link.
fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    let mut next = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    next.write_all(new)?;
    // In a container that runs as root, the file must stay its owner's. Nobody else may give a file away.
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        _ = fchown(next.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    next.as_file().set_permissions(metadata.permissions())?;
    next.as_file().sync_all()?;
    if fs::read(&path)? != old {
        return Err(io::Error::other("something else has changed it meanwhile. Run this again"));
    }
    next.persist(&path).map(drop).map_err(|failure| failure.error)
}

fn about<T>(document: &Document, what: T) -> Located<T> {
    let subject = format!("{} {}", document.kind, document.name).trim_end().to_owned();
    Located { line: document.place.line, subject: Some(subject), what }
}

fn of_file(what: Problem) -> Located<Problem> {
    Located { line: None, subject: None, what }
}

fn unreadable(error: InputError) -> Located<Problem> {
    match error {
        InputError::At(place, cause) => Located { line: place.line, ..of_file(Problem::Unreadable(cause)) },
        other => of_file(Problem::Unreadable(other.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: w}, \
        spec: {group: a.io, names: {kind: Widget}, versions: [{name: v1, served: true, storage: true}]}}";
    const WIDGET: &str =
        "apiVersion: a.io/v1alpha1  # keep\nkind: Widget\nmetadata: {name: 'é'}\nspec:\n  t: |\n    a\n";
    const JSON: &str = "{\n\t\"apiVersion\": \"a.io/v1alpha1\",\n\t\"kind\": \"Widget\"\n}";

    async fn convert(bytes: &[u8]) -> (FileOutcome, Vec<u8>) {
        let converter = Converter {
            crds: KnownCrds::of_release(&release::parse(CRD.as_bytes(), "crd").unwrap()).unwrap(),
            selection: Selection::default(),
            webhooks: Webhooks::new(None),
            accepted: AcceptedLoss::default(),
            dry_run: false,
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        (converter.convert(file.path()).await, fs::read(&file).unwrap())
    }

    #[tokio::test]
    async fn only_the_version_changes_however_the_file_was_saved() {
        let item = format!("  - {}\n", WIDGET.trim_end().replace('\n', "\n    "));
        for text in [
            format!("# head\n---\nkind: Other\nx:   [1,2]\n---\n\n{WIDGET}\n# tail\n...\n---\n{}", WIDGET.trim_end()),
            format!("\u{feff}{WIDGET}\u{feff}# two\n---\n{WIDGET}---\n\u{feff}{WIDGET}").replace('\n', "\r\n"),
            format!("kind: List\nitems:\n{item}  # between\n{item}metadata: {{}}\n"),
            format!("{JSON}\n{JSON}{JSON}\n"),
            format!("{{\"items\": [{JSON} , {JSON}], \"kind\": \"List\"}}"),
            "--- {kind: Widget, apiVersion: a.io/v1alpha1} # flow\n".to_owned(),
            "kind: \"Widget\"# c\n\"apiVersion\":   'a.io/v1alpha1'# c\na: &a {b: 1}\nc: {<<: *a}\n".to_owned(),
            "kind: Widget\napiVersion:\n  a.io/v1alpha1\nl: {a: 1, a: 2}  ".to_owned(),
        ] {
            let (outcome, after) = convert(text.as_bytes()).await;
            assert_eq!(String::from_utf8(after).unwrap(), text.replace("v1alpha1", "v1"), "{outcome:?}");
        }
        for encoding in [UTF_16LE, UTF_16BE] {
            let text = format!("\u{feff}{WIDGET}");
            assert_eq!(convert(&encode(&text, encoding)).await.1, encode(&text.replace("v1alpha1", "v1"), encoding));
        }
    }

    #[tokio::test]
    async fn an_edit_that_would_reach_another_value_is_not_written() {
        let text = "apiVersion: &version a.io/v1alpha1\nkind: Widget\nspec: {was: *version}\n";
        let (outcome, after) = convert(text.as_bytes()).await;
        assert_eq!((&outcome.problems[0].what, after), (&Problem::NotEditable, text.into()));
        assert!(outcome.changes.is_empty());
    }

    #[test]
    fn a_file_that_changed_meanwhile_is_not_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "edited").unwrap();
        assert!(replace(file.path(), b"as read", b"converted").is_err());
        assert_eq!(fs::read(&file).unwrap(), b"edited");
    }
}
