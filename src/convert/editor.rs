//! The smallest edits that make a syntax tree hold another value, in the style that its author wrote it.

use std::collections::HashMap;
use std::ptr;

use serde_json::{Map, Value, json};
use yaml_edit::{Document, Mapping, Scalar, Sequence, YamlFile, YamlNode};

use super::edit::ObjectText;
use super::splice::{Replacement, splice};
use crate::release;

/// Each edit of the syntax tree copies every list and map around it. So the members of one that is longer than this are
/// edited as texts of their own, or the time would grow with the square of its length.
pub const LONG: usize = 100;

pub struct Editor<'a> {
    is_json: bool,
    /// How the author spelled each value that leaves its path, for when it turns up at another.
    removed: HashMap<&'a Value, YamlNode>,
    /// The members of long lists and maps that are left to `finish`: the old value, by the address of the new one.
    deferred: HashMap<*const Value, &'a Value>,
}

impl<'a> Editor<'a> {
    /// Edits `root`, which holds `old`, so that it holds `new`, but for what is left to `finish`.
    pub fn edit(root: &Mapping, old: &'a Value, new: &Value, is_json: bool) -> Option<Self> {
        let mut editor = Self { is_json, removed: HashMap::new(), deferred: HashMap::new() };
        editor.note_removed(&YamlNode::Mapping(root.clone()), old, Some(new));
        editor.map(root, old.as_object()?, new.as_object()?)?;
        Some(editor)
    }

    fn note_removed(&mut self, node: &YamlNode, old: &'a Value, new: Option<&Value>) {
        if new == Some(old) {
            return;
        }
        if !node.is_alias() {
            self.removed.entry(old).or_insert_with(|| node.clone());
        }
        if is_long(old) {
            return;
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

    fn map(&mut self, node: &Mapping, old: &'a Map<String, Value>, new: &Map<String, Value>) -> Option<()> {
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
            if let Some(value) = new.get(key)
                && !self.defer(old.len(), before, value)
            {
                self.field(node, key, before, value)?;
            }
        }
        gone.into_iter().try_for_each(|(key, _)| node.remove(key.as_str()).map(drop))
    }

    fn field(&mut self, node: &Mapping, key: &str, old: &'a Value, new: &Value) -> Option<()> {
        if old == new {
            return Some(());
        }
        node.get(key).and_then(|child| self.in_place(&child, old, new)).or_else(|| self.set(node, key, new))
    }

    /// None if the node must be replaced instead.
    fn in_place(&mut self, node: &YamlNode, old: &'a Value, new: &Value) -> Option<()> {
        match (node, old, new) {
            (YamlNode::Mapping(node), Value::Object(old), Value::Object(new)) => self.map(node, old, new),
            (YamlNode::Sequence(node), Value::Array(old), Value::Array(new)) => self.list(node, old, new),
            (YamlNode::Scalar(node), ..) => in_same_style(node, old, new).map(|text| node.set_value(&text)),
            _ => None,
        }
    }

    fn list(&mut self, node: &Sequence, old: &'a [Value], new: &[Value]) -> Option<()> {
        let length = old.len();
        for (index, (old, new)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
            if !self.defer(length, old, new) && self.in_place(&node.get(index)?, old, new).is_none() {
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

    /// Whether a member of a list or a map of this length is left to `finish`.
    fn defer(&mut self, length: usize, old: &'a Value, new: &Value) -> bool {
        let is_deferred = length > LONG && old != new && !old.is_array() && (new.is_object() || !old.is_object());
        if is_deferred {
            self.deferred.insert(ptr::from_ref(new), old);
        }
        is_deferred
    }

    /// Makes the deferred edits in `text`, which holds `new` but for them.
    pub fn finish(&self, text: String, new: &Value) -> Option<String> {
        if self.deferred.is_empty() {
            return Some(text);
        }
        let root = YamlFile::from_str_relaxed(&text).0.document()?.as_mapping()?;
        let mut replacements = Vec::new();
        self.find_deferred(&text, &YamlNode::Mapping(root), new, &mut replacements)?;
        splice(&text, replacements)
    }

    fn find_deferred(&self, text: &str, node: &YamlNode, new: &Value, found: &mut Vec<Replacement>) -> Option<()> {
        if let Some(old) = self.deferred.get(&ptr::from_ref(new)) {
            let range = node.byte_range().start as usize..node.byte_range().end as usize;
            let edited = match node {
                YamlNode::Mapping(_) => ObjectText::new(text, range.clone()).edit(old, new)?,
                YamlNode::Scalar(_) | YamlNode::Alias(_) => {
                    let (own, styled) =
                        (&text[range.clone()], node.as_scalar().and_then(|it| in_same_style(it, old, new)));
                    // A block scalar holds the end of its last line.
                    styled.unwrap_or_else(|| new.to_string()) + &own[own.trim_end().len()..]
                }
                _ => return None,
            };
            found.push((range, edited));
            return Some(());
        }
        for (key, child) in node.as_mapping().into_iter().flat_map(Mapping::iter) {
            if let Some(field) = key.as_scalar().and_then(|key| new.get(key.as_string())) {
                self.find_deferred(text, &child, field, found)?;
            }
        }
        let items = node.as_sequence().into_iter().flat_map(Sequence::values);
        let mut pairs = items.zip(new.as_array().into_iter().flatten());
        pairs.try_for_each(|(child, item)| self.find_deferred(text, &child, item, found))
    }

    fn set(&mut self, node: &Mapping, key: &str, value: &Value) -> Option<()> {
        node.set(self.scalar(&key.into())?, self.start(value)?);
        self.fill(&node.get(key)?, value)
    }

    /// A node for a value: whole, or an empty map or list that `fill` completes once it stands in its place.
    fn start(&self, value: &Value) -> Option<YamlNode> {
        match value {
            _ if self.is_json => self.scalar(value),
            _ if self.removed.contains_key(value) => self.removed.get(value).cloned(),
            _ if is_long(value) => {
                let block = serde_saphyr::to_string(&json!({"key": value})).ok()?;
                Document::from_str_relaxed(&block).0.get("key")
            }
            Value::Object(fields) if !fields.is_empty() => Some(YamlNode::Mapping(Mapping::new_pending_block())),
            Value::Array(items) if !items.is_empty() => Some(YamlNode::Sequence(Sequence::new_pending_block())),
            _ => self.scalar(value),
        }
    }

    fn fill(&mut self, node: &YamlNode, value: &Value) -> Option<()> {
        match (node, value) {
            (YamlNode::Mapping(node), Value::Object(fields)) if node.is_empty() => {
                fields.iter().try_for_each(|(key, field)| self.set(node, key, field))
            }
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

/// A new string, quoted as the scalar that it replaces is.
fn in_same_style(node: &Scalar, old: &Value, new: &Value) -> Option<String> {
    let text = new.as_str()?;
    if node.is_quoted() {
        let keeps_single = node.value().starts_with('\'') && !text.contains(|c: char| c == '\'' || c.is_control());
        Some(if keeps_single { format!("'{text}'") } else { new.to_string() })
    } else {
        (*old == node.value() && is_plain(text)).then(|| text.to_owned())
    }
}

fn is_long(value: &Value) -> bool {
    value.as_array().map(Vec::len).or(value.as_object().map(Map::len)).is_some_and(|length| length > LONG)
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && release::is_plain_string(text)
}
