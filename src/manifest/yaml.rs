//! From a stream of YAML or JSON documents to the Kubernetes objects in it.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

/// serde_json, which reads each CRD again, stops just below this.
const MOST_DEPTH: usize = 120;
const MOST_ALIAS_NODES: usize = 250_000;
const MOST_ALIAS_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub struct Manifest {
    pub line: u64,
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// Kept for CRDs only, as compact JSON: a parsed one takes ten times the memory.
    pub crd: Option<String>,
}

impl Manifest {
    /// Its API group and version.
    pub fn group_version(&self) -> (&str, &str) {
        self.api_version.rsplit_once('/').unwrap_or(("", &self.api_version))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct YamlError {
    pub line: Option<u64>,
    pub cause: String,
}

/// Lists are opened, and whatever is no Kubernetes object is passed over.
pub fn manifests(mut source: &[u8]) -> Result<Vec<Manifest>, YamlError> {
    let options = serde_saphyr::options! {
        // As kubectl does. Rendered charts are full of labels that are given twice.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        emit_comments: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIAS_NODES },
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: None,
            max_depth: MOST_DEPTH,
            max_total_scalar_bytes: source.len() + MOST_ALIAS_BYTES,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    let mut found = Vec::new();
    for document in serde_saphyr::read_with_options::<_, Spanned<Node>>(&mut source, options) {
        collect(document.map_err(explain)?, &mut found);
    }
    Ok(found)
}

fn explain(error: serde_saphyr::Error) -> YamlError {
    let said = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let about = |word| format!("{error:?}").contains(word);
    let cause = if about("Depth") || said.contains("recursion limit") {
        format!("it is nested deeper than the limit of {MOST_DEPTH} levels")
    } else if about("AliasReplay") || about("replayed_events") || about("ScalarBytes") || about("RecordedAnchor") {
        format!("its aliases expand past the limit of {MOST_ALIAS_NODES} nodes or {} MiB", MOST_ALIAS_BYTES >> 20)
    } else if said.starts_with("IO error") {
        "it is not text in UTF-8. For a packaged chart, give the output of `helm template --include-crds`".to_owned()
    } else {
        format!("it is not valid YAML: {}", said.lines().next().unwrap_or_default())
    };
    YamlError { line: error.location().map(|location| location.line()).filter(|line| *line > 0), cause }
}

fn collect(node: Spanned<Node>, found: &mut Vec<Manifest>) {
    match node.value {
        Node::Object(manifest) => found.push(Manifest { line: node.referenced.line(), ..manifest }),
        Node::List(items) => items.into_iter().for_each(|item| collect(item, found)),
        Node::Other => {}
    }
}

/// Read by hand, so that a `List` is taken item by item, each with its line, and never held whole.
enum Node {
    Object(Manifest),
    List(Vec<Spanned<Node>>),
    Other,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! pass_over {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E: de::Error>(self $(, _: $scalar)?) -> Result<Node, E> {
            Ok(Node::Other)
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML document")
    }

    pass_over!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let (mut fields, mut items) = (Map::new(), Node::Other);
        while let Some(key) = entries.next_key::<String>()? {
            if key == "items" {
                items = entries.next_value()?;
            } else if fields.insert(key.clone(), entries.next_value()?).is_some() && key == "kind" {
                return Err(de::Error::custom(
                    "one document has two kinds: a line with --- is missing between two objects",
                ));
            }
        }
        let object = Value::Object(fields);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        Ok(if kind.ends_with("List") && matches!(items, Node::List(_)) {
            items
        } else if kind.is_empty() {
            Node::Other
        } else {
            let is_crd = kind == "CustomResourceDefinition"
                && (api_version.is_empty() || api_version.starts_with("apiextensions.k8s.io/"));
            Node::Object(Manifest {
                line: 0,
                name: text(&object["metadata"]["name"]),
                crd: is_crd.then(|| object.to_string()),
                api_version,
                kind,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<(u64, String)>, YamlError> {
        manifests(text.as_bytes())
            .map(|found| found.into_iter().map(|manifest| (manifest.line, manifest.kind)).collect())
    }

    #[test]
    fn finds_each_object_with_its_line() {
        let text = "\u{feff}# note\r\n---\r\n---\r\nkind: A\r\nlabels: {a: 1, a: 2}\r\n---\r\nitems: 3\r\n---\r\njust words\r\n---\r\nitems:\r\n- kind: B\r\nkind: List\r\n";
        assert_eq!(read(text).unwrap(), [(4, "A".to_owned()), (12, "B".to_owned())]);
    }

    #[test]
    fn a_missing_separator_is_an_error_rather_than_a_lost_object() {
        assert!(read("kind: A\nmetadata: {}\nkind: B\n").unwrap_err().cause.contains("---"));
    }

    #[test]
    fn names_the_limit_that_was_passed() {
        let deep = format!("a: {}{}", "[".repeat(500), "]".repeat(500));
        assert!(read(&deep).unwrap_err().cause.contains("nested deeper"));
        let laughs = (1..12).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
            format!("{text}a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))
        });
        assert!(read(&laughs).unwrap_err().cause.contains("aliases expand"));
        let heavy = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(20_000));
        assert!(read(&heavy).unwrap_err().cause.contains("aliases expand"));
    }
}
