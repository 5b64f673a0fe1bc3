//! Whether the API server would accept an object under a CRD's schema, and if not, which rules it breaks.

mod cel;
mod constraint;
mod effects;
mod embedded;
mod format;
pub mod pattern;
mod sample;
mod tightened;
mod types;
mod unknown;
mod walk;

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;

pub use self::effects::Effects;
pub use self::format::is_dns_label;
pub use self::sample::sample;
use self::walk::CompiledRules;
use super::path;
use super::schema::Schema;
use super::server::ServerVersion;

/// A rule of a schema. It holds nothing of any object, so it is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokenRule {
    /// Such as `spec.ports[].name`, or `spec.labels.*` for a map's values. Empty for the object as a whole.
    pub path: String,
    /// Such as `required`, `minimum: 2` or `self.size >= 2`.
    pub rule: String,
    pub ratcheting: Ratcheting,
    pub is_cel: bool,
}

/// Whether the server overlooks a broken rule when an edit leaves the offending value alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ratcheting {
    /// Every server does.
    Always,
    /// A server does if [`ServerVersion::ratchets`] says so.
    Applies,
    Never,
}

impl BrokenRule {
    fn new(path: &str, rule: &str, ratcheting: Ratcheting) -> Self {
        Self { path: path.to_owned(), rule: rule.to_owned(), ratcheting, is_cel: false }
    }

    /// What an edit must leave as it is for the server to overlook the rule. A list is compared as a whole.
    pub fn scope(&self) -> &str {
        let parent = self.path.rsplit_once('.').filter(|_| self.rule == "required");
        let owner = parent.map_or(self.path.as_str(), |(parent, _)| parent);
        owner.split("[]").next().unwrap_or(owner)
    }

    /// Whether every change of `status` has to mend it. A write to that subresource meets the rules within `status`,
    /// and the CEL rules of the whole object.
    pub fn refuses_status_writes(&self, has_subresource: bool, server: ServerVersion) -> bool {
        let is_met = has_subresource && (self.is_cel || path::is_within(&self.path, "status"));
        self.ratcheting == Ratcheting::Applies && (self.scope() == "status" || (is_met && !server.ratchets_status()))
    }

    /// Whether even an edit of another field is refused.
    pub fn refuses_every_write(&self, server: ServerVersion) -> bool {
        match self.ratcheting {
            Ratcheting::Always => false,
            Ratcheting::Applies => !server.ratchets(),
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

/// The rules of `old` that refuse something which `new` allows.
pub fn lifted(old: &Schema, new: &Schema) -> Vec<BrokenRule> {
    let mut rules = tightened::tightened(Some(new), Some(old));
    // Those are defaults, and the rule against duplicates.
    rules.retain(|rule| rule.ratcheting != Ratcheting::Always);
    rules
}

/// The rule for a custom object's name, if this breaks it. An empty name is generated, and Flux fills in `${…}`.
pub fn bad_name(name: &str) -> Option<BrokenRule> {
    let is_valid = name.is_empty() || name.contains("${") || format::is_dns_subdomain(name);
    (!is_valid).then(|| BrokenRule::new("metadata.name", "a lowercase RFC 1123 subdomain", Ratcheting::Never))
}

/// The write that an object is judged for.
#[derive(Clone, Copy, PartialEq)]
enum WriteKind {
    Create,
    /// An update that changes no value.
    Update,
}

/// One version's schema. Each rule is compiled once, when an object first needs it.
pub struct Validator {
    /// `None` if the schema is malformed.
    schema: Option<Schema>,
    server: ServerVersion,
    compiled: HashMap<String, CompiledRules>,
}

impl Validator {
    pub fn new(open_api_v3_schema: &Value) -> Self {
        Self {
            schema: Schema::of_resource(open_api_v3_schema).ok(),
            server: ServerVersion::Unknown,
            compiled: HashMap::new(),
        }
    }

    /// Judges as this version of Kubernetes does. Otherwise what differs between versions is not evaluated.
    pub fn on(self, server: ServerVersion) -> Self {
        Self { server, ..self }
    }

    /// Judges a stored object, as the server does when it is written back unchanged.
    pub fn check(&mut self, object: &Value) -> Validation {
        self.validate(object, WriteKind::Update)
    }

    /// Judges a manifest, as the server does when a server-side apply creates it.
    pub fn check_manifest(&mut self, manifest: &Value) -> Validation {
        self.validate(manifest, WriteKind::Create)
    }

    /// What stops the server from tracking the field owners of a stored object, so that no server-side apply of it works.
    pub fn untracked(&self, object: &Value) -> Option<BrokenRule> {
        let violation = self.schema.as_ref()?.violation_on(self.server, object)?;
        Some(BrokenRule::new(&violation.path(), violation.rule(), Ratcheting::Never))
    }

    /// The paths that a server-side apply refuses as not declared in the schema.
    pub fn unknown_fields(&self, manifest: &Value) -> Vec<String> {
        self.schema.as_ref().map(|schema| unknown::fields(schema, manifest)).unwrap_or_default()
    }

    /// What this schema does to an object, besides its rules, that `old` did not.
    pub fn effects_since(&self, old: &Self, object: &Value) -> Effects {
        let mut effects = Effects::default();
        if let Some((old, new)) = old.schema.as_ref().zip(self.schema.as_ref()) {
            effects.add(old, new, object);
        }
        effects
    }

    /// What this schema asks of an object that `old` did not.
    pub fn tightened_since(&self, old: &Self) -> Vec<BrokenRule> {
        tightened::tightened(old.schema.as_ref(), self.schema.as_ref())
    }

    fn validate(&mut self, object: &Value, write: WriteKind) -> Validation {
        let Some(schema) = &self.schema else {
            let everything = BrokenRule::new("", "a schema that cannot be read", Ratcheting::Never);
            return Validation { broken: Vec::new(), unevaluated: vec![everything] };
        };
        let object = if write == WriteKind::Update { schema.decoded(object) } else { schema.stored(object) };
        walk::validate(schema, &mut self.compiled, &object, write, self.server)
    }
}
