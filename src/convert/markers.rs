//! Moves a marker with its value. A marker is a comment that tells a tool, such as Flux, to update the value before it.
//! Renovate's may also stand on the line above its value.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use serde_saphyr::granit_parser::Event;

use super::leaf::{Leaf, leaves};
use super::splice::splice;
use crate::model::path;
use crate::model::validate::pattern::built_in;
use crate::release;

/// `{"$imagepolicy": …}` and kustomize's other setters, and the markers of kpt, Release Please and Renovate.
static MARKER: LazyLock<Regex> =
    LazyLock::new(|| built_in(r#"[ \t]*#\s*(\{\s*"\$|kpt-set:|x-release-please-|renovate:)[^\r\n]*"#));

/// The path of a marked value whose marker cannot follow it.
#[derive(Debug, PartialEq)]
pub struct StrandedMarker(pub String);

/// The markers that are out of an object's text while it is edited.
#[derive(Default)]
pub struct Markers(Vec<MovingMarker>);

struct MovingMarker {
    /// The comment behind the value, with the blanks before it.
    behind: Option<String>,
    /// The comment above the value, with its line end.
    above: Option<String>,
    old_path: String,
    new_pointer: String,
}

impl Markers {
    /// Takes the markers of the values that move out of `text`. Those at the `dropped` paths stay, like any comment.
    pub fn take(text: &mut String, old: &Value, new: &Value, dropped: &[String]) -> Result<Self, StrandedMarker> {
        if !MARKER.is_match(text) {
            return Ok(Self::default());
        }
        let (lines, arrivals) = (scalar_lines(text), Arrivals::new(old, new));
        let (mut markers, mut cuts) = (Vec::new(), Vec::new());
        for leaf in leaves(old).into_iter().filter(|leaf| new.pointer(&leaf.pointer) != Some(leaf.value)) {
            let Some(line) = lines.get(&leaf.pointer) else { continue };
            let behind = MARKER.find(&text[line.rest.clone()]).filter(|marker| marker.start() == 0);
            let above = line.marker_above(text);
            if (behind.is_none() && above.is_none()) || dropped.iter().any(|at| path::is_within(&leaf.path, at)) {
                continue;
            }
            // A marker above several values may be meant for any of them.
            let new_pointer = arrivals.destination(&leaf).filter(|_| line.ends_with_value(text));
            let Some(new_pointer) = new_pointer else { return Err(StrandedMarker(leaf.path)) };
            cuts.extend(behind.map(|_| (line.rest.clone(), String::new())));
            cuts.extend(above.map(|above| (line.start - above.len()..line.start, String::new())));
            markers.push(MovingMarker {
                behind: behind.map(|marker| marker.as_str().to_owned()),
                above: above.map(|above| above.trim_start().to_owned()),
                old_path: leaf.path,
                new_pointer,
            });
        }
        *text = splice(text, cuts).ok_or_else(|| StrandedMarker(String::new()))?;
        Ok(Self(markers))
    }

    /// Puts each marker behind or above its value in the edited text, where that value must end its line.
    pub fn put_back(self, text: String) -> Result<String, StrandedMarker> {
        if self.0.is_empty() {
            return Ok(text);
        }
        let (mut lines, mut insertions) = (scalar_lines(&text), Vec::new());
        for MovingMarker { behind, above, old_path, new_pointer } in self.0 {
            let has_room = |line: &ScalarLine| match behind {
                Some(_) => text[line.rest.clone()].trim().is_empty(),
                None => line.ends_with_value(&text),
            };
            let ScalarLine { start, rest } =
                lines.remove(&new_pointer).filter(has_room).ok_or(StrandedMarker(old_path))?;
            let indent: String = text[start..].chars().take_while(|c| *c == ' ').collect();
            insertions.extend(above.map(|comment| (start..start, indent + &comment)));
            insertions.extend(behind.map(|comment| (rest, comment)));
        }
        splice(&text, insertions).ok_or_else(|| StrandedMarker(String::new()))
    }
}

/// The pointers at which a value stands now and did not before: by the value, and the list items that it is in.
struct Arrivals<'a>(HashMap<(&'a Value, Option<Vec<usize>>), Vec<String>>);

impl<'a> Arrivals<'a> {
    fn new(old: &Value, new: &'a Value) -> Self {
        let mut found: HashMap<_, Vec<String>> = HashMap::new();
        for leaf in leaves(new).into_iter().filter(|leaf| old.pointer(&leaf.pointer) != Some(leaf.value)) {
            for items in [Some(indices(&leaf.pointer)), None] {
                found.entry((leaf.value, items)).or_default().push(leaf.pointer.clone());
            }
        }
        Self(found)
    }

    /// Among equal values, the one whose path is most like the old one. A tie decides nothing.
    fn destination(&self, leaf: &Leaf<'a>) -> Option<String> {
        let pointers = self.0.get(&(leaf.value, Some(indices(&leaf.pointer)))).or(self.0.get(&(leaf.value, None)))?;
        let mut ranked: Vec<_> = pointers.iter().map(|at| (strsim::levenshtein(at, &leaf.pointer), at)).collect();
        ranked.sort();
        let (distance, nearest) = *ranked.first()?;
        ranked.get(1).is_none_or(|(next, _)| *next > distance).then(|| nearest.clone())
    }
}

fn indices(pointer: &str) -> Vec<usize> {
    pointer.split('/').filter_map(|step| step.parse().ok()).collect()
}

/// What comes next in a map or a list that is being read.
enum Next {
    Key,
    Field(String),
    Item(usize),
}

/// Where a scalar stands in a text.
struct ScalarLine {
    /// Of the line that it begins on.
    start: usize,
    /// The rest of the line that it ends on, after a comma if one follows.
    rest: Range<usize>,
}

impl ScalarLine {
    /// The whole line above, if it is a comment for Renovate.
    fn marker_above<'a>(&self, text: &'a str) -> Option<&'a str> {
        let above = text[..self.start].split_inclusive('\n').next_back()?;
        above.trim_start().strip_prefix('#')?.trim_start().starts_with("renovate:").then_some(above)
    }

    fn ends_with_value(&self, text: &str) -> bool {
        text[self.rest.clone()].trim_start().chars().next().is_none_or(|next| next == '#')
    }
}

/// By each scalar's JSON pointer.
fn scalar_lines(text: &str) -> HashMap<String, ScalarLine> {
    let breaks: Vec<usize> = text.match_indices(['\r', '\n']).map(|(at, _)| at).collect();
    let (mut found, mut open) = (HashMap::new(), Vec::<(String, Next)>::new());
    for (event, span) in release::events(text).map_while(Result::ok) {
        let is_node =
            matches!(event, Event::Scalar(..) | Event::Alias(_) | Event::MappingStart(..) | Event::SequenceStart(..));
        if matches!(event, Event::MappingEnd | Event::SequenceEnd) {
            open.pop();
        }
        if !is_node {
            continue;
        }
        let pointer = match open.last_mut() {
            None => String::new(),
            Some((parent, next)) => match std::mem::replace(next, Next::Key) {
                Next::Key => {
                    *next = Next::Field(event.scalar().map(|(key, _)| key.to_owned()).unwrap_or_default());
                    continue;
                }
                Next::Field(key) => path::pointer(parent, &key),
                Next::Item(index) => {
                    *next = Next::Item(index + 1);
                    format!("{parent}/{index}")
                }
            },
        };
        match event {
            Event::MappingStart(..) => open.push((pointer, Next::Key)),
            Event::SequenceStart(..) => open.push((pointer, Next::Item(0))),
            _ => {
                let start = span.end.byte_offset().unwrap_or_default();
                let start = start + usize::from(text.as_bytes().get(start) == Some(&b','));
                let end = breaks.get(breaks.partition_point(|at| *at < start)).copied().unwrap_or(text.len());
                let earlier = breaks.partition_point(|at| *at < span.start.byte_offset().unwrap_or_default());
                let line_start = breaks[..earlier].last().map_or(0, |at| at + 1);
                found.insert(pointer, ScalarLine { start: line_start, rest: start..end });
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `edited` is what an edit makes of `before` once its markers are out. `@a` stands for a marker.
    fn follow(before: &str, edited: &str) -> Result<String, StrandedMarker> {
        const OPENING: &str = "# {\"$imagepolicy\": ";
        let mut text = before.replace('@', OPENING);
        let [old, new] = [&text, edited].map(|text| release::values(text.as_bytes()).unwrap().remove(0));
        let markers = Markers::take(&mut text, &old, &new, &["gone".to_owned()])?;
        Ok(markers.put_back(edited.to_owned())?.replace(OPENING, "@"))
    }

    #[test]
    fn a_marker_follows_its_value() {
        for (before, edited, expected) in [
            ("tag: 'v1'  @a\n", "image:\n  tag: 'v1'\n", "image:\n  tag: 'v1'  @a\n"),
            ("tag: v1 # kpt-set: t\r\n", "l:\r\n- v1\r\n", "l:\r\n- v1 # kpt-set: t\r\n"),
            ("{tag: v1, @a\n b: 1}", "{t: v1,\n b: 1}", "{t: v1, @a\n b: 1}"),
            ("webTag: 1 @w\ndbTag: 1 @d\n", "db:\n  tag: 1\nweb:\n  tag: 1\n", "db:\n  tag: 1 @d\nweb:\n  tag: 1 @w\n"),
            ("l:\n- a: 1\n- a: 1 @a\n", "l:\n- b: 1\n- b: 1\n", "l:\n- b: 1\n- b: 1 @a\n"),
            ("l:\n- x @x\n- z @z\n", "l:\n- z\n- x\n", "l:\n- z @z\n- x @x\n"),
            ("# renovate: r\r\nt: v1 @a\r\n", "i:\r\n  t: v1\r\n", "i:\r\n  # renovate: r\r\n  t: v1 @a\r\n"),
            ("# renovate: r\nt: v1 # why\n", "tag: v1 # why\n", "# renovate: r\ntag: v1 # why\n"),
            ("gone: 1 @a\n", "b: 1\n", "b: 1\n"),
        ] {
            assert_eq!(follow(before, edited).as_deref(), Ok(expected), "{before}");
        }
    }

    #[test]
    fn a_marker_with_no_sure_place_is_named() {
        for edited in ["image: 'app:v1'\n", "tag: [v1, v2]\n", "a: v1\ng: v1\n", "t: v1 # taken\n"] {
            assert_eq!(follow("tag: v1 @a\n", edited), Err(StrandedMarker("tag".to_owned())), "{edited}");
        }
    }
}
