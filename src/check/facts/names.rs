//! Objects, by count and by name.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use crate::model::{Identity, text};
use crate::release::Document;

/// How many objects, and the first of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Objects {
    pub count: u64,
    pub named: BTreeSet<ObjectName>,
}

impl Objects {
    const MOST_NAMED: usize = 1000;

    pub fn add(&mut self, name: impl Into<ObjectName>) {
        self.count += 1;
        if self.named.len() < Self::MOST_NAMED {
            self.named.insert(name.into());
        }
    }

    /// Adds the result of another scan of the same resource, which may have counted the same objects.
    pub fn overlay(&mut self, other: &Self) {
        self.named.extend(other.named.iter().cloned());
        self.count = self.count.max(other.count).max(self.named.len() as u64);
        self.named = std::mem::take(&mut self.named).into_iter().take(Self::MOST_NAMED).collect();
    }
}

/// `2 objects (a/w1, a/w2)`.
impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST: usize = 5;
        let named: Vec<_> = self.named.iter().take(MOST).map(ToString::to_string).collect();
        let more = if self.count > named.len() as u64 { ", …" } else { "" };
        write!(f, "{} ({}{more})", text::count(self.count, "object"), text::list(named, MOST))
    }
}

impl FromIterator<ObjectName> for Objects {
    fn from_iter<T: IntoIterator<Item = ObjectName>>(names: T) -> Self {
        let mut objects = Self::default();
        names.into_iter().for_each(|name| objects.add(name));
        objects
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectName {
    /// Only where it is not the finding's own resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { resource: None, namespace: namespace.map(str::to_owned), name: name.to_owned() }
    }
}

impl From<&Identity> for ObjectName {
    fn from(id: &Identity) -> Self {
        Self::new(id.namespace.as_deref(), &id.name)
    }
}

impl From<&Document> for ObjectName {
    fn from(document: &Document) -> Self {
        Self::new(document.namespace.as_deref(), document.shown_name())
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = &self.resource {
            write!(f, "{resource} ")?;
        }
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)
    }
}
