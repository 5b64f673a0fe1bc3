//! The CRDs that need migration, whole, as the catalog's first list showed them. A migration that begins at once takes
//! its schemas from here, so that a hundred CRDs cost one read.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Crd, Definition};

/// After this long, a watch that has stalled may have missed too much, and each CRD is read by itself.
pub const GOOD_FOR: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 8 << 20;

pub struct JustListed {
    began: Instant,
    crds: HashMap<String, String>,
    bytes: usize,
    /// Without a watch, nothing would tell that an entry is out of date.
    pub is_watched: bool,
}

impl JustListed {
    pub fn new() -> Self {
        Self { began: Instant::now(), crds: HashMap::new(), bytes: 0, is_watched: false }
    }

    pub fn offer(&mut self, crd: &Crd, json: &str) {
        if crd.needs_migration() && self.bytes + json.len() <= MOST_BYTES && self.began.elapsed() < GOOD_FOR {
            self.bytes += json.len();
            self.crds.insert(crd.name.clone(), json.to_owned());
        }
    }

    pub fn take(&mut self, name: &str) -> Option<Definition> {
        let json = self.crds.remove(name)?;
        if !self.is_watched || self.began.elapsed() >= GOOD_FOR {
            return None;
        }
        Definition::parse(json.as_bytes()).ok()
    }

    pub fn clear(&mut self) {
        self.crds = HashMap::new();
    }
}
