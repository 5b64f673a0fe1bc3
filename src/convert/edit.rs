//! Edits one object's text so that it holds another value, and leaves the rest of that text alone.
//!
//! Nothing here proves the edit right. The caller reads the result back.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use yaml_edit::{Mapping, Sequence, YamlFile, YamlNode};

use super::comments;
use super::editor::Editor;
use super::markers::{Markers, StrandedMarker};
use super::outcome::Problem;
use crate::model::path;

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
    pub(super) fn edit(&self, old: &Value, new: &Value) -> Option<String> {
        let (file, root) = self.parse()?;
        let comments = comments::all(&file);
        let is_json = self.text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'));
        let editor = Editor::edit(&root, old, new, is_json)?;
        let edited = editor.finish(comments::restore(&self.text, comments, &file)?, new)?;
        Some(edited.strip_prefix(&self.text[..self.padding])?.to_owned() + &self.tail)
    }

    /// As `edit`, for a whole Kubernetes object. An item of a typed list may leave its `apiVersion` to that list.
    pub fn edit_object(&self, old: &Value, new: &Value) -> Option<String> {
        let (_, root) = self.parse()?;
        let mut new = new.clone();
        if ["apiVersion", "kind", "<<"].into_iter().all(|key| !root.contains_key(key)) {
            new["apiVersion"] = old["apiVersion"].clone();
        }
        self.edit(old, &new)
    }

    /// As `edit_object`, and each marker moves with its value, unless that is at one of the `dropped` paths.
    pub(super) fn edit_with_markers(&self, old: &Value, new: &Value, dropped: &[String]) -> Result<String, Problem> {
        let stranded = |StrandedMarker(path)| Problem::StrandedMarker(path);
        let (mut text, indent) = (self.text.clone(), &self.text[..self.padding]);
        let markers = Markers::take(&mut text, old, new, dropped).map_err(stranded)?;
        let edited = Self { text, padding: self.padding, tail: self.tail.clone() }.edit_object(old, new);
        let marked = markers.put_back(indent.to_owned() + &edited.ok_or(Problem::NotEditable)?).map_err(stranded)?;
        Ok(marked[self.padding..].to_owned())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::convert::editor::LONG;
    use crate::release;

    /// Gives the only object in `text` another `spec`.
    fn with_spec(text: &str, spec: Value) -> String {
        let head = "apiVersion: a.io/v1\nkind: A\n";
        first_with_spec(&format!("{head}{text}"), spec).replace(head, "")
    }

    fn first_with_spec(text: &str, spec: Value) -> String {
        let (document, range) = release::locate(text, "a").unwrap().objects.remove(0);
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
    fn the_members_of_a_long_list_or_map_change_as_those_of_a_short_one() {
        // A member before and after, where N stands for its number.
        for (before, after) in [
            ("  - name: pN\n    old: N # why N\n", "  - name: pN\n    # why N\n"),
            ("  - old: N\n    name: pN\n", "  - name: pN\n"),
            ("  - old: N\n", "  - {}\n"),
            ("  # Port N.\n  - nr: 0xN # c\n\n", "  # Port N.\n  - port: 0xN # c\n\n"),
            ("  - {a: N, old: 1} # c\n", "  - {a: N} # c\n"),
            ("  - a: 1\r\n    tag: 'vN'\r\n", "  - a: 1\r\n    image:\r\n      tag: 'vN'\r\n"),
            ("  - 'aN' # c\n", "  - 'bN' # c\n"),
            ("  kN:\n    a: 1\n    old: N # c\n", "  kN:\n    a: 1\n    # c\n"),
            ("  kN:\n    old: N\n    a: 1\n", "  kN:\n    a: 1\n"),
        ] {
            for length in [2, LONG + 1] {
                let [before, after] = [before, after].map(|member| {
                    let members: String = (0..length).map(|n| member.replace('N', &n.to_string())).collect();
                    let line_end = if member.contains('\r') { "\r\n" } else { "\n" };
                    "apiVersion: a.io/v1\nkind: A\nspec:\n".replace('\n', line_end) + &members
                });
                let spec = release::parse(after.as_bytes(), "a").unwrap()[0].value()["spec"].take();
                assert_eq!(first_with_spec(&before, spec), after);
            }
        }
    }

    #[test]
    fn a_long_list_that_is_new_is_written_as_a_block() {
        let edited = with_spec("spec:\n  a: 1\n", json!({"a": 1, "b": {"l": vec![json!({"on": "yes"}); LONG + 1]}}));
        assert_eq!(edited.lines().count(), LONG + 5, "{edited}");
    }

    #[test]
    fn a_path_has_the_line_where_it_first_stands() {
        let text = "kind: A\nspec:\n  ports:\n  - a: 1\n  - a: 2\n    b: 3\n";
        let lines = ObjectText::new(text, 0..text.len()).lines();
        assert_eq!((lines["spec.ports[].a"], lines["spec.ports[].b"]), (3, 5));
    }
}
