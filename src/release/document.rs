//! A Kubernetes object in the input, and where it stands.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::deployer::Deployer;
use super::packed::PackedJson;

/// The file name that stands for stdin.
pub const STDIN: &str = "-";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Place {
    /// As the user named it. A URL has lost its password and its query, which may hold a token.
    pub file: String,
    /// The line of the document's first key. In a chart that is no folder, it counts in what was rendered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

impl Place {
    /// A file as a whole.
    pub fn of_file(file: &str) -> Self {
        Self { file: file.to_owned(), line: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.file == STDIN { "stdin" } else { &self.file })?;
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub place: Place,
    pub api_version: String,
    pub kind: String,
    /// Empty if the API server is to make one up from `generate_name`.
    pub name: String,
    pub generate_name: String,
    pub namespace: Option<String>,
    /// The whole document, for a kind whose API group has a dot in it, and for the ConfigMaps and Secrets that may hold a
    /// chart's values. It is kept as text, because a parsed one takes ten times the memory.
    pub json: Option<PackedJson>,
    /// The path in the `# Source:` comment that Helm puts above it.
    pub helm_source: Option<String>,
    /// Helm runs a hook beside the release, and keeps it out of the release's stored manifest.
    pub is_helm_hook: bool,
    /// Whether `convert` could rewrite it.
    pub is_local_file: bool,
    /// What installs it, if it was rendered from a HelmRelease or the like.
    pub deployer: Option<Arc<Deployer>>,
}

impl Document {
    /// A CRD that lacks its apiVersion counts, so that it is refused rather than passed over.
    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition"
            && (self.api_version.is_empty() || self.group_version().0 == "apiextensions.k8s.io")
    }

    /// Empty for a kind whose JSON is not kept.
    pub fn text(&self) -> Cow<'_, str> {
        self.json.as_ref().map(PackedJson::text).unwrap_or_default()
    }

    /// Null for a kind whose JSON is not kept.
    pub fn value(&self) -> Value {
        self.json.as_ref().map(PackedJson::value).unwrap_or_default()
    }

    /// kubectl, too, calls an object that has no name yet by its `generateName`.
    pub fn shown_name(&self) -> &str {
        if self.name.is_empty() { &self.generate_name } else { &self.name }
    }

    /// Its name, or one such as the API server would make up.
    pub fn created_name(&self) -> String {
        const LONGEST_PREFIX: usize = 58;
        if self.name.is_empty() && !self.generate_name.is_empty() {
            return self.generate_name.chars().take(LONGEST_PREFIX).chain("x7k2q".chars()).collect();
        }
        self.name.clone()
    }

    /// The value that the API server validates, which has its name by then.
    pub fn as_created(&self) -> Value {
        let mut value = self.value();
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("name".to_owned(), self.created_name().into());
        }
        value
    }

    pub fn group_version(&self) -> (&str, &str) {
        self.api_version.rsplit_once('/').unwrap_or(("", &self.api_version))
    }
}
