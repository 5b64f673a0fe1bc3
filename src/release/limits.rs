//! How much input is read. Together, these limits keep any input well inside 2 GiB of memory.

use std::ops::AddAssign;

use serde_json::Value;

pub const MOST_INPUT_BYTES: usize = 256 << 20;

/// serde_json, which reads each kept document again, stops just above this.
pub const MOST_DEPTH: usize = 120;

/// A parsed value takes up to 700 bytes. The API server takes no object above 3 MiB.
pub const LARGEST_OBJECT: Size = Size { values: 250_000, bytes: 16 << 20 };

/// What anchors and aliases may copy, in the input as a whole.
pub const MOST_COPIED: Size = Size { values: 500_000, bytes: 32 << 20 };

/// JSON can be several times as long as the YAML that it came from, and the smallest document still has its names.
pub const MOST_KEPT_BYTES: usize = 384 << 20;
pub const BYTES_PER_DOCUMENT: usize = 512;

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// Maps, lists and scalars. Keys are not counted.
    pub values: usize,
    /// The text of scalars and keys.
    pub bytes: usize,
}

impl Size {
    pub fn exceeds(self, limit: Self) -> bool {
        self.values > limit.values || self.bytes > limit.bytes
    }

    pub fn of(value: &Value) -> Self {
        let mut size = Self { values: 1, bytes: value.as_str().map_or(0, str::len) };
        for item in value.as_array().into_iter().flatten() {
            size += Self::of(item);
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            size += Self::of(field);
            size.bytes += key.len();
        }
        size
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.bytes += other.bytes;
    }
}

/// What the input has used so far, over all its sources.
#[derive(Clone, Debug, Default)]
pub struct InputUsage {
    pub input_bytes: usize,
    pub copied: Size,
    pub kept_bytes: usize,
}

impl InputUsage {
    /// How many bytes to read from the next source: one more than is allowed, so that excess is detected.
    pub fn bytes_to_read(&self) -> usize {
        MOST_INPUT_BYTES.saturating_sub(self.input_bytes) + 1
    }
}
