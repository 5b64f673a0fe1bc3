//! From YAML's events to Kubernetes objects. Only one object is held parsed at a time, even in a `List`.

use std::collections::HashMap;
use std::mem;
use std::ops::Range;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Marker, ScalarStyle, ScanError, Span};

use super::document::{Document, Place};
use super::events::{Events, events};
use super::limits::{BYTES_PER_DOCUMENT, InputUsage, LARGEST_OBJECT, MOST_COPIED, MOST_DEPTH, MOST_KEPT_BYTES, Size};
use super::packed::PackedJson;
use super::scalar;

/// No cause quotes a value: the input may hold Secrets.
#[derive(Debug, thiserror::Error)]
pub enum YamlProblem {
    #[error("it is not valid YAML: {0}")]
    Syntax(ErrorKind),
    #[error("it is not valid YAML: it ends too early")]
    Unfinished,
    #[error("a key is a map or a list, which Kubernetes does not allow")]
    ComplexKey,
    #[error("the merge key << needs a map, or a list of maps")]
    BadMerge,
    #[error("an alias stands inside its own anchor")]
    CircularAlias,
    #[error("one document has two kinds: a line with --- is missing between two objects")]
    TwoKinds,
    #[error("this object has no kind")]
    NoKind,
    #[error("it is nested deeper than the limit of {MOST_DEPTH} levels")]
    TooDeep,
    #[error("with this, the input's aliases expand past the limit of {} values or {} MiB", MOST_COPIED.values, MOST_COPIED.bytes >> 20)]
    TooManyAliases,
    #[error("this object is larger than the limit of {} values or {} MiB", LARGEST_OBJECT.values, LARGEST_OBJECT.bytes >> 20)]
    ObjectTooLarge,
    #[error("with this, the input's objects take more memory than the limit of {} MiB. Give only the files with CRDs and their objects", MOST_KEPT_BYTES >> 20)]
    TooManyObjects,
}

#[derive(Debug)]
pub struct Fault {
    pub line: u64,
    pub cause: YamlProblem,
}

/// A stretch of a file that is one YAML stream.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub file: &'a str,
    pub text: &'a str,
    pub lines_before: u64,
    pub bytes_before: usize,
}

/// Objects, and at the same index the bytes that each takes up in its file.
#[derive(Default)]
pub struct LocatedDocuments {
    pub documents: Vec<Document>,
    pub ranges: Vec<Range<usize>>,
    pub lists: Vec<TypedList>,
}

/// A list such as a `WidgetList`. kubectl refuses it at a version that is not served, whatever its items say.
pub struct TypedList {
    pub api_version: String,
    pub item_kind: String,
    pub line: u64,
    /// The bytes that the value of its `apiVersion` takes up in its file.
    pub api_version_at: Range<usize>,
}

/// Appends the objects in a stream to `found`. Lists are opened, and whatever is no Kubernetes object is passed over.
pub fn read(stream: Stream, used: &mut InputUsage, found: &mut LocatedDocuments) -> Result<(), Fault> {
    Reader::new(stream, used, found).documents()
}

/// The documents of a stream, whatever they are.
pub fn values(text: &str) -> Result<Vec<Value>, Fault> {
    let stream = Stream { file: "", text, lines_before: 0, bytes_before: 0 };
    Reader::new(stream, &mut InputUsage::default(), &mut LocatedDocuments::default()).values()
}

type SpannedEvent<'a> = (Event<'a>, Span);

struct Reader<'a> {
    stream: Stream<'a>,
    events: Events<'a>,
    used: &'a mut InputUsage,
    found: &'a mut LocatedDocuments,
    anchors: HashMap<usize, Value>,
    /// The size of the object that is being read. Past the limit, it is still read but not kept, since it may prove to
    /// be a `List`, or no Kubernetes object at all.
    size: Size,
    /// Whether its kind has shown it to be one Kubernetes object, so that it can be refused at the limit.
    is_single: bool,
    helm_source: Option<&'a str>,
    /// Where the latest event ends.
    end: usize,
    /// Where the value of the `apiVersion` of the object that is being read stands.
    api_version_at: Range<usize>,
    /// Items with no kind, of lists that may name theirs only after their items.
    awaiting_kind: Vec<(Value, Marker, Range<usize>)>,
}

/// What a map or a list may be.
#[derive(Clone, Copy)]
enum NodeRole<'a> {
    Object,
    /// Its items may be objects. Beside it stands what is known of the `List` so far.
    Items(&'a Map<String, Value>),
    Field,
}

impl<'a> Reader<'a> {
    fn new(stream: Stream<'a>, used: &'a mut InputUsage, found: &'a mut LocatedDocuments) -> Self {
        let (events, anchors, size) = (events(stream.text), HashMap::new(), Size::default());
        let (api_version_at, awaiting_kind) = (0..0, Vec::new());
        Self {
            stream,
            events,
            used,
            found,
            anchors,
            size,
            helm_source: None,
            end: 0,
            is_single: false,
            api_version_at,
            awaiting_kind,
        }
    }

    fn values(&mut self) -> Result<Vec<Value>, Fault> {
        let mut values = Vec::new();
        self.is_single = true;
        loop {
            match self.next()?.0 {
                Event::StreamEnd => return Ok(values),
                Event::DocumentStart(..) => {
                    let root = self.next()?;
                    values.push(self.node(root, 0, NodeRole::Field)?);
                }
                _ => {}
            }
        }
    }

    fn documents(&mut self) -> Result<(), Fault> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentStart(is_explicit, _), span) => {
                    let header = if is_explicit { span.end.byte_offset().unwrap_or_default() } else { 0 };
                    // Helm prints a file from crds/ whole, under one comment for all its documents.
                    let inherited = self.helm_source.filter(|source| source.contains("/crds/"));
                    self.helm_source = self.stream.text.get(header..).and_then(helm_source).or(inherited);
                    self.anchors.clear();
                    self.size = Size::default();
                    let root = self.next()?;
                    self.object(root, 0, &Map::new())?;
                }
                _ => {}
            }
        }
    }

    /// Reads a document or an item of `list`, and keeps it if it is a Kubernetes object.
    fn object(&mut self, node: SpannedEvent<'a>, depth: usize, list: &Map<String, Value>) -> Result<Value, Fault> {
        let (outer, earlier, start) = (mem::take(&mut self.size), self.found.documents.len(), self.first_key(&node));
        let from = node.1.start.byte_offset().unwrap_or_default();
        let (outer_is_single, earlier_lists) = (mem::take(&mut self.is_single), self.found.lists.len());
        let (outer_api_version_at, outer_awaiting) =
            (mem::take(&mut self.api_version_at), mem::take(&mut self.awaiting_kind));
        let is_bare_list = matches!(node.0, Event::SequenceStart(..));
        let mut value = self.node(node, depth, if is_bare_list { NodeRole::Items(list) } else { NodeRole::Object })?;
        inherit_kind(&mut value, list);
        let api_version_at = mem::replace(&mut self.api_version_at, outer_api_version_at);
        let mut items = mem::replace(&mut self.awaiting_kind, outer_awaiting);

        let kind = value["kind"].as_str().unwrap_or_default();
        if is_bare_list || (kind.ends_with("List") && value["items"].is_array()) {
            // Items that came by an alias or a merge key were not seen one by one.
            if self.found.documents.len() == earlier && items.is_empty() {
                let copied = value["items"].as_array().into_iter().flatten();
                items.extend(copied.map(|item| (item.clone(), start, from..self.end)));
            }
            for (mut item, start, range) in items {
                value.as_object().into_iter().for_each(|list| inherit_kind(&mut item, list));
                self.keep(&item, start, range)?;
            }
            if let (Some(api_version), Some(item_kind)) = (value["apiVersion"].as_str(), kind.strip_suffix("List"))
                && !item_kind.is_empty()
            {
                let (api_version, item_kind) = (api_version.to_owned(), item_kind.to_owned());
                self.found.lists.push(TypedList { api_version, item_kind, line: self.line(start), api_version_at });
            }
        } else {
            self.found.documents.truncate(earlier);
            self.found.ranges.truncate(earlier);
            self.found.lists.truncate(earlier_lists);
            if depth == 0 || !kind.is_empty() || (list.contains_key("kind") && list.contains_key("apiVersion")) {
                self.keep(&value, start, from..self.end)?;
            } else if !outer.exceeds(LARGEST_OBJECT) {
                self.awaiting_kind.push((value.clone(), start, from..self.end));
            }
        }
        self.size += outer;
        self.is_single = outer_is_single;
        Ok(value)
    }

    fn keep(&mut self, object: &Value, start: Marker, range: Range<usize>) -> Result<(), Fault> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &object["metadata"];
        let mut document = Document {
            place: Place { file: self.stream.file.to_owned(), line: Some(self.line(start)) },
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            name: text(&metadata["name"]),
            generate_name: text(&metadata["generateName"]),
            namespace: metadata["namespace"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
            json: None,
            helm_source: self.helm_source.map(str::to_owned),
            is_helm_hook: metadata["annotations"]["helm.sh/hook"].is_string(),
            is_local_file: false,
            deployer: None,
        };
        if document.kind.is_empty() {
            let is_meant_as_one = !document.api_version.is_empty() && !document.shown_name().is_empty();
            return if is_meant_as_one { Err(self.fault(start, YamlProblem::NoKind)) } else { Ok(()) };
        }
        if self.is_too_large() {
            return Err(self.fault(start, YamlProblem::ObjectTooLarge));
        }
        let may_hold_values = matches!(document.kind.as_str(), "ConfigMap" | "Secret");
        let is_kept = document.is_crd() || document.group_version().0.contains('.') || may_hold_values;
        let json = if is_kept { serde_json::to_string(object).ok() } else { None };
        document.json = json.as_deref().map(PackedJson::new);
        let Document { place, api_version, kind, name, generate_name, namespace, helm_source, .. } = &document;
        let optional = [namespace.as_deref(), json.as_deref(), helm_source.as_deref()].into_iter().flatten();
        let texts = optional.chain([&place.file, api_version, kind, name, generate_name].map(String::as_str));
        self.used.kept_bytes += BYTES_PER_DOCUMENT + texts.map(str::len).sum::<usize>();
        if self.used.kept_bytes > MOST_KEPT_BYTES {
            return Err(self.fault(start, YamlProblem::TooManyObjects));
        }
        self.found.documents.push(document);
        self.found.ranges.push(self.in_file(range));
        Ok(())
    }

    fn in_file(&self, range: Range<usize>) -> Range<usize> {
        self.stream.bytes_before + range.start..self.stream.bytes_before + range.end
    }

    /// `depth` counts the maps and lists around it.
    fn node(&mut self, (event, span): SpannedEvent<'a>, depth: usize, role: NodeRole) -> Result<Value, Fault> {
        let anchor = event.anchor_id();
        if self.is_single && self.is_too_large() {
            return Err(self.fault(span.start, YamlProblem::ObjectTooLarge));
        }
        self.size.values += 1;
        let value = match event {
            Event::Scalar(text, style, _, tag) => {
                self.size.bytes += text.len();
                if text.len() > LARGEST_OBJECT.bytes {
                    Value::Null
                } else {
                    scalar::resolve(text, style, tag.as_deref())
                }
            }
            Event::Alias(anchor) => self.alias(anchor, span.start, depth)?,
            _ if depth >= MOST_DEPTH => return Err(self.fault(span.start, YamlProblem::TooDeep)),
            Event::MappingStart(..) => Value::Object(self.map(depth + 1, role)?),
            Event::SequenceStart(..) => Value::Array(self.list(depth + 1, role)?),
            _ => return Err(self.fault(span.start, YamlProblem::Unfinished)),
        };
        if let Some(anchor) = anchor {
            // A value that was truncated at the size limit must not be copied by an alias.
            if self.is_too_large() {
                return Err(self.fault(span.start, YamlProblem::ObjectTooLarge));
            }
            self.count_copy(Size::of(&value), span.start)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn map(&mut self, depth: usize, role: NodeRole) -> Result<Map<String, Value>, Fault> {
        let (mut fields, mut has_kind) = (Map::new(), false);
        let is_object = matches!(role, NodeRole::Object);
        loop {
            let key = self.next()?;
            let start = key.1.start;
            match &key.0 {
                Event::MappingEnd => return Ok(fields),
                Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => {
                    self.merge(&mut fields, depth)?;
                    continue;
                }
                _ => {}
            }
            let key = self.node(key, depth, NodeRole::Field)?;
            let key = scalar::key(key).ok_or_else(|| self.fault(start, YamlProblem::ComplexKey))?;
            self.size.values -= 1;
            if is_object && key == "kind" && mem::replace(&mut has_kind, true) {
                return Err(self.fault(start, YamlProblem::TwoKinds));
            }
            let role = if is_object && key == "items" { NodeRole::Items(&fields) } else { NodeRole::Field };
            let value = self.next()?;
            if is_object && key == "apiVersion" {
                self.api_version_at = self.in_file(value.1.start.byte_offset().unwrap_or_default()..self.end);
            }
            let value = self.node(value, depth, role)?;
            if is_object && key == "kind" {
                self.is_single = value.as_str().is_some_and(|kind| !kind.is_empty() && !kind.ends_with("List"));
            }
            // As with kubectl, the last of two equal keys wins. Rendered charts are full of labels that are given twice.
            if !self.is_too_large() || (is_object && (key == "kind" || key == "items")) {
                fields.insert(key, value);
            }
        }
    }

    /// As with kubectl, merged keys replace those above the `<<`, and the first map of a list wins.
    fn merge(&mut self, fields: &mut Map<String, Value>, depth: usize) -> Result<(), Fault> {
        let node = self.next()?;
        let start = node.1.start;
        let maps = match self.node(node, depth, NodeRole::Field)? {
            Value::Array(maps) => maps,
            map => vec![map],
        };
        for map in maps.into_iter().rev() {
            let Value::Object(map) = map else { return Err(self.fault(start, YamlProblem::BadMerge)) };
            fields.extend(map);
        }
        Ok(())
    }

    fn list(&mut self, depth: usize, role: NodeRole) -> Result<Vec<Value>, Fault> {
        let mut items = Vec::new();
        loop {
            let item = match (self.next()?, role) {
                ((Event::SequenceEnd, _), _) => return Ok(items),
                (item, NodeRole::Items(list)) => self.object(item, depth, list)?,
                (item, _) => self.node(item, depth, NodeRole::Field)?,
            };
            if !self.is_too_large() {
                items.push(item);
            }
        }
    }

    fn alias(&mut self, anchor: usize, at: Marker, depth: usize) -> Result<Value, Fault> {
        let value = self.anchors.get(&anchor).cloned().ok_or_else(|| self.fault(at, YamlProblem::CircularAlias))?;
        if depth + depth_of(&value) > MOST_DEPTH {
            return Err(self.fault(at, YamlProblem::TooDeep));
        }
        let size = Size::of(&value);
        self.size += size;
        self.count_copy(size, at)?;
        Ok(value)
    }

    fn count_copy(&mut self, size: Size, at: Marker) -> Result<(), Fault> {
        self.used.copied += size;
        if self.used.copied.exceeds(MOST_COPIED) { Err(self.fault(at, YamlProblem::TooManyAliases)) } else { Ok(()) }
    }

    fn is_too_large(&self) -> bool {
        self.size.exceeds(LARGEST_OBJECT)
    }

    /// In JSON, the first key is often a line below its brace.
    fn first_key(&mut self, (event, span): &SpannedEvent) -> Marker {
        match (event, self.events.peek()) {
            (Event::MappingStart(..), Some(Ok((_, key)))) => key.start,
            _ => span.start,
        }
    }

    fn next(&mut self) -> Result<SpannedEvent<'a>, Fault> {
        match self.events.next() {
            Some(Ok((event, span))) => {
                self.end = span.end.byte_offset().unwrap_or(self.end);
                Ok((event, span))
            }
            Some(Err(error)) => Err(self.syntax(&error)),
            None => Err(self.fault(Marker::new(0, 1, 0), YamlProblem::Unfinished)),
        }
    }

    fn syntax(&self, error: &ScanError) -> Fault {
        let cause = match error.kind() {
            ErrorKind::RecursionLimitExceeded => YamlProblem::TooDeep,
            kind => YamlProblem::Syntax(kind.clone()),
        };
        self.fault(*error.marker(), cause)
    }

    fn fault(&self, at: Marker, cause: YamlProblem) -> Fault {
        Fault { line: self.line(at), cause }
    }

    fn line(&self, at: Marker) -> u64 {
        self.stream.lines_before + at.line() as u64
    }
}

/// The API server leaves the kind out of the items of a typed list, such as a `CustomResourceDefinitionList`.
fn inherit_kind(item: &mut Value, list: &Map<String, Value>) {
    let kind = list.get("kind").and_then(Value::as_str).and_then(|kind| kind.strip_suffix("List"));
    if let (Some(item), Some(kind), Some(api_version)) = (item.as_object_mut(), kind, list.get("apiVersion"))
        && !item.contains_key("kind")
        && !item.contains_key("apiVersion")
    {
        item.insert("kind".to_owned(), kind.into());
        item.insert("apiVersion".to_owned(), api_version.clone());
    }
}

/// The path in a `# Source:` comment at the head of a document.
fn helm_source(document: &str) -> Option<&str> {
    document.trim_start().strip_prefix("# Source: ")?.lines().next().map(str::trim_end)
}

fn depth_of(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth_of).max().unwrap_or_default(),
        Value::Object(fields) => 1 + fields.values().map(depth_of).max().unwrap_or_default(),
        _ => 0,
    }
}
