//! Where one value is in an object, in a form that still finds the place after the object was edited.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::model::loss::respell;
use crate::model::path;
use crate::model::schema::Schema;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ValuePath(pub Vec<PathStep>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PathStep {
    Field(String),
    Item(ItemKey),
}

/// An item of a list is known by fields of its own, as its index changes when another item comes or goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ItemKey {
    fields: Vec<String>,
    /// A digest of the values of those fields.
    digest: String,
    /// Whether the fields are the list's key. Other fields can change, so that one item comes to look as another did.
    #[serde(default, rename = "isKey", skip_serializing_if = "std::ops::Not::not")]
    is_key: bool,
    index: usize,
    length: usize,
}

impl ItemKey {
    pub fn new(items: &[Value], index: usize, fields: Vec<String>, is_key: bool) -> Self {
        Self { digest: digest_of_fields(&items[index], &fields), fields, is_key, index, length: items.len() }
    }

    fn find(&self, items: &[Value]) -> Option<usize> {
        let matches = |index: &usize| digest_of_fields(&items[*index], &self.fields) == self.digest;
        let found: Vec<usize> = (0..items.len()).filter(matches).collect();
        match found[..] {
            [only] if self.is_key || (only == self.index && !self.fields.is_empty()) => Some(only),
            _ if items.len() == self.length && found.contains(&self.index) => Some(self.index),
            _ => None,
        }
    }
}

fn digest_of_fields(item: &Value, fields: &[String]) -> String {
    digest(&fields.iter().map(|field| respell::canonical(&item[field])).collect())
}

pub fn digest(value: &Value) -> String {
    short_digest(value.to_string().as_bytes())
}

/// The first 96 bits of SHA-256, in hexadecimal.
pub fn short_digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

impl ValuePath {
    pub fn field(&self, key: &str) -> Self {
        self.then(PathStep::Field(key.to_owned()))
    }

    pub fn then(&self, step: PathStep) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    /// As reports name it, such as `spec.ports[].name`.
    pub fn path(&self) -> String {
        self.0.iter().fold(String::new(), |at, step| match step {
            PathStep::Field(key) => path::field(&at, key),
            PathStep::Item(_) => path::item(&at),
        })
    }

    pub fn starts_with(&self, field: &str) -> bool {
        matches!(self.0.first(), Some(PathStep::Field(first)) if first == field)
    }

    /// The steps to the first list on the way.
    pub fn outermost_list(&self) -> Option<&[PathStep]> {
        self.0.iter().position(|step| matches!(step, PathStep::Item(_))).map(|depth| &self.0[..depth])
    }

    /// What the first `depth` steps lead to.
    pub fn get<'a>(&self, object: &'a Value, depth: usize) -> Option<&'a Value> {
        self.0.iter().take(depth).try_fold(object, |value, step| match step {
            PathStep::Field(key) => value.get(key),
            PathStep::Item(key) => value.get(key.find(value.as_array()?)?),
        })
    }

    /// Makes the fields on the way that are missing. `None` if something else is in the way.
    pub fn set(&self, object: &mut Value, value: Value) -> Option<()> {
        let place = self.0.iter().try_fold(object, |parent, step| match step {
            PathStep::Field(key) if parent.is_object() || parent.is_null() => Some(&mut parent[key]),
            PathStep::Field(_) => None,
            PathStep::Item(key) => {
                let index = key.find(parent.as_array()?)?;
                parent.get_mut(index)
            }
        })?;
        *place = value;
        Some(())
    }

    /// The schema of the value, or `None` if this one has no place for it.
    pub fn schema<'a>(&self, root: &'a Schema) -> Option<&'a Schema> {
        self.0.iter().try_fold(root, |schema, step| match step {
            PathStep::Field(key) => schema.field(key),
            PathStep::Item(_) => Some(schema.item()),
        })
    }
}
