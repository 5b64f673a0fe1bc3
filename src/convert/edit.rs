//! Edits one object's text so that it holds another value, and leaves the rest of that text alone.
//!
//! Nothing here proves the edit right. The caller reads the result back.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::{Map, Value};
use similar::{DiffTag, TextDiff};
use yaml_edit::{Document, Mapping, Sequence, YamlFile, YamlNode};

use crate::model::path;
use crate::release;

/// One object, cut out of its file.
pub struct ObjectText {
    /// With its first line indented like the others, since an item of a list starts after a dash.
    text: String,
    padding: usize,
    /// The blanks before whatever follows the object.
    tail: String,
}

impl ObjectText {
    pub fn new(file: &str, range: Range<usize>) -> Self {
        let (before, own) = (&file[..range.start], &file[range]);
        let padding = if own.starts_with('{') {
            0
        } else {
            before.chars().rev().take_while(|c| !matches!(c, '\n' | '\u{feff}')).count()
        };
        let (own, tail) = own.split_at(own.trim_end_matches(' ').len());
        Self { text: " ".repeat(padding) + own, padding, tail: tail.to_owned() }
    }

    /// The text that takes this one's place. `old` is what it holds now.
    pub fn edit(&self, old: &Value, new: &Value) -> Option<String> {
        let (file, root) = self.parse()?;
        let comments = comments(&file);
        let is_json = self.text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
        let mut editor = Editor { is_json, removed: HashMap::new() };
        editor.note_removed(&YamlNode::Mapping(root.clone()), old, Some(new));
        editor.map(&root, old.as_object()?, new.as_object()?)?;
        let edited = restore_comments(&self.text, comments, &file)?;
        Some(edited.strip_prefix(&self.text[..self.padding])?.to_owned() + &self.tail)
    }

    /// How many lines below the object's first key each path first stands.
    pub fn lines(&self) -> HashMap<String, u64> {
        let breaks: Vec<usize> = self.text.match_indices('\n').map(|(at, _)| at).collect();
        let mut lines = HashMap::new();
        let mut pending = Vec::from_iter(self.parse().map(|(_, root)| (String::new(), YamlNode::Mapping(root))));
        while let Some((at, node)) = pending.pop() {
            pending
                .extend(node.as_sequence().into_iter().flat_map(Sequence::values).map(|item| (path::item(&at), item)));
            for (key, value) in node.as_mapping().into_iter().flat_map(Mapping::iter) {
                let Some(name) = key.as_scalar().map(|name| path::field(&at, &name.as_string())) else { continue };
                let line = breaks.partition_point(|at| *at < key.byte_range().start as usize) as u64;
                lines.entry(name.clone()).and_modify(|first: &mut u64| *first = line.min(*first)).or_insert(line);
                pending.push((name, value));
            }
        }
        let first = lines.values().copied().min().unwrap_or_default();
        lines.into_iter().map(|(at, line)| (at, line - first)).collect()
    }

    fn parse(&self) -> Option<(YamlFile, Mapping)> {
        let (file, _) = YamlFile::from_str_relaxed(&self.text);
        let root = file.document()?.as_mapping()?;
        (file.to_string() == self.text).then_some((file, root))
    }
}

struct Editor<'a> {
    is_json: bool,
    /// How the author spelled each value that leaves its path, for when it turns up at another.
    removed: HashMap<&'a Value, YamlNode>,
}

impl<'a> Editor<'a> {
    fn note_removed(&mut self, node: &YamlNode, old: &'a Value, new: Option<&Value>) {
        if new == Some(old) {
            return;
        }
        if !node.is_alias() {
            self.removed.entry(old).or_insert_with(|| node.clone());
        }
        for (key, field) in old.as_object().into_iter().flatten() {
            if let Some(child) = node.get(key.as_str()) {
                self.note_removed(&child, field, new.and_then(|new| new.get(key)));
            }
        }
        let items = node.as_sequence().into_iter().flat_map(Sequence::values);
        for (index, (child, item)) in items.zip(old.as_array().into_iter().flatten()).enumerate() {
            self.note_removed(&child, item, new.and_then(|new| new.get(index)));
        }
    }

    fn map(&self, node: &Mapping, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<()> {
        let mut gone: Vec<(&String, &Value)> = old.iter().filter(|(key, _)| !new.contains_key(*key)).collect();
        let added: Vec<(&String, &Value)> = new.iter().filter(|(key, _)| !old.contains_key(*key)).collect();
        let is_lone_swap = gone.len() == 1 && added.len() == 1;
        for (key, value) in added {
            match former_name(&gone, key, value, is_lone_swap).map(|index| gone.remove(index)) {
                Some((former, before)) => {
                    node.rename_key(former.as_str(), self.scalar(&key.as_str().into())?).then_some(())?;
                    self.field(node, key, before, value)?;
                }
                None => self.set(node, key, value)?,
            }
        }
        for (key, before) in old {
            if let Some(value) = new.get(key) {
                self.field(node, key, before, value)?;
            }
        }
        gone.into_iter().try_for_each(|(key, _)| node.remove(key.as_str()).map(drop))
    }

    fn field(&self, node: &Mapping, key: &str, old: &Value, new: &Value) -> Option<()> {
        if old == new {
            return Some(());
        }
        node.get(key).and_then(|child| self.in_place(&child, old, new)).or_else(|| self.set(node, key, new))
    }

    /// None if the node must be replaced instead.
    fn in_place(&self, node: &YamlNode, old: &Value, new: &Value) -> Option<()> {
        match (node, old, new) {
            (YamlNode::Mapping(node), Value::Object(old), Value::Object(new)) => self.map(node, old, new),
            (YamlNode::Sequence(node), Value::Array(old), Value::Array(new)) => self.list(node, old, new),
            (YamlNode::Scalar(node), _, Value::String(text)) if node.is_quoted() => {
                let keeps_single =
                    node.value().starts_with('\'') && !text.contains(|c: char| c == '\'' || c.is_control());
                node.set_value(&if keeps_single { format!("'{text}'") } else { new.to_string() });
                Some(())
            }
            (YamlNode::Scalar(node), Value::String(old), Value::String(text))
                if node.value() == *old && is_plain(text) =>
            {
                node.set_value(text);
                Some(())
            }
            _ => None,
        }
    }

    fn list(&self, node: &Sequence, old: &[Value], new: &[Value]) -> Option<()> {
        for (index, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
            if self.in_place(&node.get(index)?, old, new).is_none() {
                node.set(index, self.start(new)?);
                self.fill(&node.get(index)?, new)?;
            }
        }
        for item in new.iter().skip(old.len()) {
            node.push(self.start(item)?);
            self.fill(&node.last()?, item)?;
        }
        (new.len()..old.len()).try_for_each(|_| node.pop().map(drop))
    }

    fn set(&self, node: &Mapping, key: &str, value: &Value) -> Option<()> {
        node.set(self.scalar(&key.into())?, self.start(value)?);
        self.fill(&node.get(key)?, value)
    }

    /// A node for a value: whole, or an empty map or list that `fill` completes once it stands in its place.
    fn start(&self, value: &Value) -> Option<YamlNode> {
        match value {
            _ if self.is_json => self.scalar(value),
            _ if self.removed.contains_key(value) => self.removed.get(value).cloned(),
            Value::Object(fields) if !fields.is_empty() => Some(YamlNode::Mapping(Mapping::new_pending_block())),
            Value::Array(items) if !items.is_empty() => Some(YamlNode::Sequence(Sequence::new_pending_block())),
            _ => self.scalar(value),
        }
    }

    fn fill(&self, node: &YamlNode, value: &Value) -> Option<()> {
        match (node, value) {
            (YamlNode::Mapping(node), Value::Object(fields)) if node.is_empty() => self.map(node, &Map::new(), fields),
            (YamlNode::Sequence(node), Value::Array(items)) if node.is_empty() => self.list(node, &[], items),
            _ => Some(()),
        }
    }

    /// A value on one line. JSON is valid YAML, so whatever is not a plain word is written as that.
    fn scalar(&self, value: &Value) -> Option<YamlNode> {
        let word = value.as_str().filter(|text| !self.is_json && is_plain(text));
        let text = word.map_or_else(|| value.to_string(), str::to_owned);
        Document::from_str_relaxed(&format!("key: {text}\n")).0.get("key")
    }
}

/// Which of the keys that are gone became `key`.
fn former_name(gone: &[(&String, &Value)], key: &str, value: &Value, is_lone_swap: bool) -> Option<usize> {
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    let is_alike = |before: &Value| match (before, value) {
        (Value::Object(before), Value::Object(now)) => before.iter().any(|(key, field)| now.get(key) == Some(field)),
        (Value::Array(_), Value::Array(_)) => is_lone_swap,
        _ => is_lone_swap && is_scalar(before) && is_scalar(value),
    };
    let candidates = gone.iter().enumerate().filter(|(_, (_, before))| *before == value || is_alike(before));
    candidates
        .min_by_key(|(_, (name, before))| (*before != value, strsim::levenshtein(name, key)))
        .map(|(index, _)| index)
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && release::is_plain_string(text)
}

fn comments(file: &YamlFile) -> Vec<String> {
    file.comments().map(|comment| comment.text().trim_end_matches('\r').to_owned()).collect()
}

/// A line that goes takes its comment along. That comment is put back where the line stood.
fn restore_comments(before: &str, mut lost: Vec<String>, file: &YamlFile) -> Option<String> {
    let mut kept: HashMap<String, usize> = HashMap::new();
    comments(file).into_iter().for_each(|text| *kept.entry(text).or_default() += 1);
    lost.retain(|text| kept.get_mut(text).filter(|count| **count > 0).map(|count| *count -= 1).is_none());
    let after = file.to_string();
    if lost.is_empty() {
        return Some(after);
    }
    let line_end = if before.contains("\r\n") { "\r\n" } else { "\n" };
    let [old, new] = [before, &after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut restored = String::new();
    for change in TextDiff::from_slices(&old, &new).ops() {
        let removed = if change.tag() == DiffTag::Equal { &[] } else { &old[change.old_range()] };
        for line in removed {
            if let Some(index) = lost.iter().position(|text| line.trim_end().ends_with(text.trim_end())) {
                let indent = &line[..line.len() - line.trim_start().len()];
                let opening = if restored.is_empty() || restored.ends_with('\n') { "" } else { line_end };
                restored += &format!("{opening}{indent}{}{line_end}", lost.remove(index));
            }
        }
        restored.extend(new[change.new_range()].iter().copied());
    }
    lost.is_empty().then_some(restored)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Gives the only object in `text` another `spec`.
    fn with_spec(text: &str, spec: Value) -> String {
        let head = "apiVersion: a.io/v1\nkind: A\n";
        first_with_spec(&format!("{head}{text}"), spec).replace(head, "")
    }

    fn first_with_spec(text: &str, spec: Value) -> String {
        let (document, range) = release::locate(text, "a").unwrap().remove(0);
        let old: Value = document.value();
        let mut new = old.clone();
        new["spec"] = spec;
        let mut edited = text.to_owned();
        edited.replace_range(range.clone(), &ObjectText::new(text, range).edit(&old, &new).unwrap());
        let read_back = release::parse(edited.as_bytes(), "a").unwrap().remove(0).text().into_owned();
        assert_eq!(*read_back, new.to_string(), "{edited}");
        edited
    }

    #[test]
    fn only_what_must_change_changes() {
        for (before, spec, after) in [
            (
                "spec:\n    # How many.\n    size:   0x3  # three\n    colour: \"red\"\n",
                json!({"replicas": 3, "colour": "red"}),
                "spec:\n    # How many.\n    replicas:   0x3  # three\n    colour: \"red\"\n",
            ),
            ("spec: {min: 1, max: 1}", json!({"maxSize": 1, "minSize": 1}), "spec: {minSize: 1, maxSize: 1}"),
            ("spec:\n  seconds: 60 # long\n", json!({"wait": "1m"}), "spec:\n  wait: 1m # long\n"),
            ("spec:\n  a: 'x'\n  b: x\n", json!({"a": "z", "b": "on"}), "spec:\n  a: 'z'\n  b: \"on\"\n"),
            (
                "spec:\n  ports:\n  - nr: 80 # web\n    name: a\n",
                json!({"ports": [{"port": 80, "name": "a"}]}),
                "spec:\n  ports:\n  - port: 80 # web\n    name: a\n",
            ),
            (
                "spec:\n  tag: 'v1' # pinned\n  b: 1\n",
                json!({"b": 1, "image": {"tags": ["v1"]}}),
                "spec:\n  # pinned\n  b: 1\n  image:\n    tags:\n      - 'v1'\n",
            ),
            ("spec:\n  l: [a, b]\n  m: [a]\n", json!({"l": ["a"], "m": ["a", "c"]}), "spec:\n  l: [a]\n  m: [a, c]\n"),
            (
                "spec:\n  a: &shared {size: 1}\n  b: *shared\n",
                json!({"a": {"size": 1}, "b": {"count": 1}}),
                "spec:\n  a: &shared {size: 1}\n  b:\n    count: 1\n",
            ),
        ] {
            assert_eq!(with_spec(before, spec), after);
        }
    }

    #[test]
    fn a_moved_value_is_written_in_the_style_around_it() {
        let json = |spec| {
            format!("{{\n  \"apiVersion\": \"a.io/v1\",\n  \"kind\": \"A\",\n  \"spec\": {{\n    {spec}\n  }}\n}}\n")
        };
        let list = |spec| {
            format!("kind: List\nitems:\n  - apiVersion: a.io/v1\n    kind: A\n    spec:\n      {spec}\n  - kind: B\n")
        };
        let windows = |spec| list(spec).replace('\n', "\r\n");
        let (before, after) = ("size: 3 # c\n      z: 1", "# c\n      z: 1\n      scale:\n        count: 3");
        for (before, after) in [
            (json("\"z\": 1,\n    \"size\": 3"), json("\"z\": 1,\n    \"scale\": {\"count\":3}")),
            (list(before), list(after)),
            (windows(before), windows(after)),
        ] {
            assert_eq!(first_with_spec(&before, json!({"z": 1, "scale": {"count": 3}})), after);
        }
    }

    #[test]
    fn a_path_has_the_line_where_it_first_stands() {
        let text = "kind: A\nspec:\n  ports:\n  - a: 1\n  - a: 2\n    b: 3\n";
        let lines = ObjectText::new(text, 0..text.len()).lines();
        assert_eq!((lines["spec.ports[].a"], lines["spec.ports[].b"]), (3, 5));
    }
}
