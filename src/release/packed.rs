//! JSON that is kept for later. A release of 1,000 CRDs would not fit in a small CI runner as plain text.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use serde_json::Value;

/// Below this, compression saves too little to be worth its time.
const SMALLEST_COMPRESSED: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq)]
pub enum PackedJson {
    Plain(Box<str>),
    Compressed(Box<[u8]>),
}

impl PackedJson {
    pub fn new(json: &str) -> Self {
        let mut bytes = Vec::new();
        let compress = |bytes| DeflateEncoder::new(json.as_bytes(), Compression::fast()).read_to_end(bytes);
        if json.len() >= SMALLEST_COMPRESSED && compress(&mut bytes).is_ok() {
            Self::Compressed(bytes.into())
        } else {
            Self::Plain(json.into())
        }
    }

    pub fn of(value: &Value) -> Self {
        Self::new(&value.to_string())
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(json) => Cow::Borrowed(json),
            Self::Compressed(bytes) => io::read_to_string(DeflateDecoder::new(&**bytes)).unwrap_or_default().into(),
        }
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_is_kept_small_and_comes_back_whole() {
        let value = Value::from(vec!["ä schema"; 10_000]);
        let packed = PackedJson::of(&value);
        assert!(matches!(&packed, PackedJson::Compressed(bytes) if bytes.len() < 5_000));
        assert_eq!(packed.value(), value);
    }
}
