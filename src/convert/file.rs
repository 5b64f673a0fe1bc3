//! Converts one file: all of its objects, or none.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use serde_json::Value;

use super::crds::{self, KnownCrd, KnownCrds, Selection};
use super::edit::ObjectText;
use super::kustomize::{Kustomizations, Role};
use super::object::{Converted, VersionChange};
use super::outcome::{ConvertedObject, FileOutcome, Located, Problem, Remark};
use super::references::TargetVersions;
use super::rules::Validators;
use super::splice::{Replacement, move_list, splice};
use super::webhook::Webhooks;
use super::{diff, disk};
use crate::model::AcceptedLoss;
use crate::release::{self, Document, InputError, Place, TypedList};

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

/// What is done with a file's new text.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Write,
    Diff,
    /// The run is refused, and only looks for what else stands in its way.
    Discard,
}

impl Mode {
    fn new(has_obstacles: bool, dry_run: bool) -> Self {
        match (has_obstacles, dry_run) {
            (true, _) => Self::Discard,
            (false, true) => Self::Diff,
            (false, false) => Self::Write,
        }
    }
}

/// A file's conversion, of which nothing is written yet.
struct Draft {
    outcome: FileOutcome,
    rewrite: Option<Rewrite>,
}

struct Rewrite {
    bytes: Vec<u8>,
    encoding: &'static Encoding,
    text: String,
    edited: String,
    /// These are true only of a file that changes.
    remarks: Vec<Located<Remark>>,
}

impl Draft {
    fn finish(self, path: &Path, mode: Mode) -> FileOutcome {
        let Self { mut outcome, rewrite } = self;
        let Some(Rewrite { bytes, encoding, text, edited, remarks }) = rewrite.filter(|_| mode != Mode::Discard) else {
            outcome.changes.clear();
            return outcome;
        };
        outcome.remarks.extend(remarks);
        if mode == Mode::Diff {
            outcome.diff = Some(diff::unified(path, &text, &edited));
        } else if let Err(error) = disk::replace(path, &bytes, &encode(&edited, encoding)) {
            outcome.changes.clear();
            outcome.problems.push(of_file(Problem::Unwritable(error.to_string())));
        }
        outcome
    }
}

pub struct Converter {
    pub crds: KnownCrds,
    pub selection: Selection,
    pub webhooks: Webhooks,
    pub accepted: AcceptedLoss,
    pub kustomizations: Kustomizations,
    pub validators: RefCell<Validators>,
}

impl Converter {
    /// Each file is told as it is done, so that an interrupted run has said what it changed.
    pub async fn run<E>(
        &self,
        files: &[PathBuf],
        dry_run: bool,
        mut tell: impl FnMut(FileOutcome) -> Result<(), E>,
    ) -> Result<Mode, E> {
        // Whether a base and its patches can all move must be known before the first file is written.
        let (tied, mut drafts) = (self.kustomizations.tied_files(), HashMap::new());
        for file in files.iter().map(PathBuf::as_path).filter(|file| tied.contains(file)) {
            drafts.insert(file, self.draft(file).await);
        }
        let mut obstacles = self.kustomizations.obstacles(|file| drafts.get(file).map(|draft| draft.rewrite.is_some()));
        let mode = Mode::new(!obstacles.is_empty(), dry_run);
        for file in files {
            let draft = match drafts.remove(file.as_path()) {
                Some(draft) => draft,
                None => self.draft(file).await,
            };
            let mut outcome = draft.finish(file, mode);
            outcome.problems.extend(obstacles.remove(file).into_iter().flatten());
            tell(outcome)?;
        }
        for (file, problems) in obstacles {
            tell(FileOutcome { file: file.to_string_lossy().into_owned(), problems, ..FileOutcome::default() })?;
        }
        Ok(mode)
    }

    async fn draft(&self, path: &Path) -> Draft {
        let mut outcome = FileOutcome { file: path.to_string_lossy().into_owned(), ..FileOutcome::default() };
        let rewrite = self.rewrite(path, &mut outcome).await.unwrap_or_else(|problem| {
            outcome.problems.push(problem);
            None
        });
        Draft { outcome, rewrite }
    }

    /// The file's new text, if it gets one.
    async fn rewrite(&self, path: &Path, outcome: &mut FileOutcome) -> Result<Option<Rewrite>, Located<Problem>> {
        let bytes = release::read_file(path).map_err(unreadable)?;
        let (encoding, decoded) = release::decode(&bytes, &outcome.file).map_err(unreadable)?;
        let text: &str = &decoded;
        let moving = TargetVersions::new(&self.crds, &self.selection);
        // A template can be valid YAML by chance. That does no harm unless it computes an apiVersion.
        let is_computed = |(document, _): &(Document, _)| document.api_version.contains("{{");
        let layout = match release::locate(text, &outcome.file) {
            Ok(layout) if !layout.objects.iter().any(is_computed) => layout,
            Ok(_) | Err(InputError::Template(_)) => {
                outcome.problems = moving.in_template(text);
                return Ok(None);
            }
            Err(error) => return Err(unreadable(error)),
        };
        let (mut replacements, mut expected, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
        for (mut document, range) in layout.objects {
            let role = self.kustomizations.role(path, &document);
            match self.object(&document, text, range.clone(), role, outcome).await {
                Ok(None) => {}
                Ok(Some((converted, object_text))) => {
                    replacements.push((range, object_text));
                    remarks.extend(converted.remarks.into_iter().map(|remark| about(&document, remark)));
                    outcome.changes.push(record(&mut document, &converted.value));
                }
                Err(problem) => outcome.problems.push(about(&document, problem)),
            }
            expected.push(document);
        }
        // The items that take their kind from the end of a list are read last.
        outcome.changes.sort_by_key(|change| change.line);
        for list in &layout.lists {
            replacements.extend(self.list(list, text, outcome)?);
        }
        if !outcome.problems.is_empty() {
            outcome.changes.clear();
        }
        outcome.remarks.extend(moving.in_yaml(text).remarks);
        if outcome.changes.is_empty() {
            return Ok(None);
        }
        let edited = splice(text, replacements).ok_or_else(|| of_file(Problem::NotEditable))?;
        read_back(&edited, &expected)?;
        let text = text.to_owned();
        Ok(Some(Rewrite { bytes, encoding, text, edited, remarks }))
    }

    /// A typed list moves with its items. It is told as a change only if nothing else in the file is.
    fn list(
        &self,
        list: &TypedList,
        text: &str,
        outcome: &mut FileOutcome,
    ) -> Result<Option<Replacement>, Located<Problem>> {
        let (group, from) = list.api_version.split_once('/').unwrap_or_default();
        let target = self.crds.get(group, &list.item_kind).and_then(|known| self.selection.target(known.crd()));
        let Some(to) = target.filter(|to| *to != from) else { return Ok(None) };
        let (line, kind) = (Some(list.line), format!("{}List", list.item_kind));
        let Some(replacement) = move_list(text, list, &format!("{group}/{to}")) else {
            return Err(Located { line, subject: Some(kind), what: Problem::NotEditable });
        };
        if outcome.changes.is_empty() {
            outcome.changes.push(ConvertedObject {
                line,
                kind,
                name: String::new(),
                from: from.to_owned(),
                to: to.to_owned(),
            });
        }
        Ok(Some(replacement))
    }

    /// An object's new value and text, if it moves.
    async fn object(
        &self,
        document: &Document,
        text: &str,
        range: Range<usize>,
        role: Role,
        outcome: &mut FileOutcome,
    ) -> Result<Option<(Converted, String)>, Problem> {
        let Some((known, to)) = self.destination(document, outcome)? else { return Ok(None) };
        let written: Value = serde_json::from_str(&document.text()).map_err(|_| Problem::NotEditable)?;
        let object_text = ObjectText::new(text, range);
        let from = document.group_version().1;
        let change = VersionChange { written: &written, known, from, to, accepted: &self.accepted };
        match change.convert(&self.webhooks).await {
            Ok(mut converted) => {
                if role != Role::Patch {
                    converted.remarks.extend(self.validators.borrow_mut().judge(&change, &converted.value, role)?);
                }
                let edited = object_text.edit_with_markers(&written, &converted.value, converted.dropped())?;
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
    let (kind, name, to) =
        (document.kind.clone(), document.shown_name().to_owned(), document.group_version().1.to_owned());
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

fn about<T>(document: &Document, what: T) -> Located<T> {
    let subject = format!("{} {}", document.kind, document.shown_name()).trim_end().to_owned();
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
    use std::fs;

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
            kustomizations: Kustomizations::default(),
            validators: RefCell::default(),
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        (converter.draft(file.path()).await.finish(file.path(), Mode::Write), fs::read(&file).unwrap())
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
            format!("apiVersion: a.io/v1alpha1\nkind: WidgetList\nitems:\n  - metadata: {{name: a}}\n{item}"),
            format!("\u{feff}items:\n  - spec: {{}}\n{item}  - {{}}\nkind: WidgetList\napiVersion: 'a.io/v1alpha1'\n"),
            format!("{JSON}{{\"apiVersion\": \"a.io/v1alpha1\", \"items\": [{{\"a\": 1}}], \"kind\": \"WidgetList\"}}"),
            "apiVersion: a.io/v1alpha1\nkind: WidgetList\nitems: []\n".to_owned(),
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
}
