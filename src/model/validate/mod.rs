//! Whether the API server would accept an object under a CRD's schema, and if not, which rules it breaks.

mod cel;
mod constraint;
mod embedded;
mod format;
mod node;
mod pattern;
mod sample;
mod tightened;
mod unknown;
mod walk;

#[cfg(test)]
mod tests;

use std::fmt;

use serde_json::Value;

pub use self::format::is_dns_label;
use self::node::Node;
pub use self::sample::sample;
pub use self::tightened::tightened;
use super::schema::Schema;

/// A rule of a schema. It holds nothing of any object, so it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokenRule {
    /// Such as `spec.ports[].name`, or `spec.labels.*` for a map's values. Empty for the object as a whole.
    pub path: String,
    /// Such as `required`, `minimum: 2` or `self.size >= 2`.
    pub rule: String,
    pub ratcheting: Ratcheting,
}

/// Whether the server overlooks a broken rule when an edit leaves the offending value alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ratcheting {
    /// Every server does.
    Always,
    /// A server does if [`server_ratchets`] says so.
    Applies,
    Never,
}

impl BrokenRule {
    fn new(path: &str, rule: &str, ratcheting: Ratcheting) -> Self {
        Self { path: path.to_owned(), rule: rule.to_owned(), ratcheting }
    }

    /// Whether even an edit of another field is refused.
    pub fn refuses_every_write(&self, server_ratchets: bool) -> bool {
        match self.ratcheting {
            Ratcheting::Always => false,
            Ratcheting::Applies => !server_ratchets,
            Ratcheting::Never => true,
        }
    }
}

impl fmt::Display for BrokenRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => write!(f, "{}", self.rule),
            path => write!(f, "{path} ({})", self.rule),
        }
    }
}

/// Both lists are sorted, and name a rule once however often it is broken.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Validation {
    pub broken: Vec<BrokenRule>,
    /// Rules that apply to the object, and that only the server can judge.
    pub unevaluated: Vec<BrokenRule>,
}

/// Ratcheting is on by default from Kubernetes 1.30. A version that cannot be read counts as older.
pub fn server_ratchets(git_version: &str) -> bool {
    let mut numbers = git_version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) >= (1, 30))
}

/// The rule for a custom object's name, if this breaks it. An empty name is generated, and Flux fills in `${…}`.
pub fn bad_name(name: &str) -> Option<BrokenRule> {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    let is_valid = name.is_empty() || name.contains("${") || (name.len() <= 253 && name.split('.').all(is_label));
    (!is_valid).then(|| BrokenRule::new("metadata.name", "a lowercase RFC 1123 subdomain", Ratcheting::Never))
}

/// The write that an object is judged for.
#[derive(Clone, Copy, PartialEq)]
enum Write {
    Create,
    /// An update that changes no value.
    Update,
}

/// One version's schema. Each rule is compiled once, when an object first needs it.
pub struct Validator {
    /// `None` if the schema is malformed.
    schema: Option<Schema>,
    root: Node,
}

impl Validator {
    pub fn new(open_api_v3_schema: &Value) -> Self {
        Self { schema: Schema::of_resource(open_api_v3_schema).ok(), root: Node::root(open_api_v3_schema) }
    }

    /// Judges a stored object, as the server does when it is written back unchanged.
    pub fn check(&self, object: &Value) -> Validation {
        self.validate(object, Write::Update)
    }

    /// Judges a manifest, as the server does when a server-side apply creates it.
    pub fn check_manifest(&self, manifest: &Value) -> Validation {
        self.validate(manifest, Write::Create)
    }

    /// The paths that a server-side apply refuses as not declared in the schema.
    pub fn unknown_fields(&self, manifest: &Value) -> Vec<String> {
        unknown::fields(&self.root, manifest)
    }

    fn validate(&self, object: &Value, write: Write) -> Validation {
        let Some(schema) = &self.schema else {
            let everything = BrokenRule::new("", "a schema that cannot be read", Ratcheting::Never);
            return Validation { broken: Vec::new(), unevaluated: vec![everything] };
        };
        let mut object = schema.stored(object);
        if write == Write::Update {
            self.root.drop_nulls(&mut object);
        }
        walk::validate(&self.root, &object, write)
    }
}
