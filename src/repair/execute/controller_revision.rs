//! Changes the metadata of a ControllerRevision that refuses every patch.
//!
//! Its `data` is immutable byte for byte, and the API server respells it in any JSON that it writes, which a patch starts
//! from. Only protobuf shows the stored bytes, and a PUT that carries those is accepted.

use http::Method;
use serde_json::{Value, json};

use crate::api::PRODUCT;
use crate::cluster::Endpoint;
use crate::model::{ApiError, ErrorKind, Object};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

pub fn is_one(object: &Object) -> bool {
    object.value["apiVersion"] == "apps/v1" && object.value["kind"] == "ControllerRevision"
}

/// Sets the parts of `metadata` that `patch` has, on the condition that the object is still as it was read.
pub async fn replace(endpoint: &Endpoint, revision: &Object, patch: &Value, dry_run: bool) -> Result<Object, ApiError> {
    let request = endpoint.object(&revision.id, false);
    let stored = endpoint.cluster.send(&request.clone().accept(PROTOBUF)).await?.body;
    let data =
        data(&stored).ok_or_else(|| ApiError::new(ErrorKind::Garbled, "the reply is not a ControllerRevision"))?;

    let mut rest = revision.value.as_object().cloned().unwrap_or_default();
    rest.remove("data");
    if let Some(Value::Object(metadata)) = rest.get_mut("metadata") {
        metadata.insert("managedFields".to_owned(), json!(revision.owners));
        metadata.extend(patch["metadata"].as_object().cloned().unwrap_or_default());
    }
    let rest = Value::Object(rest).to_string();
    let body = [br#"{"data":"#, data, b",", rest.trim_start_matches('{').as_bytes()].concat();
    let request = request.query("fieldManager", PRODUCT).dry_run(dry_run).send_json_bytes(Method::PUT, body.into());
    endpoint.cluster.send(&request).await?.parse(Object::parse)
}

/// The envelope's field 2 is the object, whose field 2 is `data`, whose field 1 holds the bytes.
fn data(reply: &[u8]) -> Option<&[u8]> {
    let data = [2, 2, 1].into_iter().try_fold(reply.strip_prefix(b"k8s\0")?, field)?;
    // Anything but one JSON value could change what the rest of the request says.
    serde_json::from_slice::<serde::de::IgnoredAny>(data).ok().map(|_| data)
}

/// A field of a message in which it, and every field before it, starts with its length.
fn field(mut message: &[u8], number: u64) -> Option<&[u8]> {
    const HAS_LENGTH: u64 = 2;
    loop {
        let tag = varint(&mut message).filter(|tag| tag & 7 == HAS_LENGTH)?;
        let length = usize::try_from(varint(&mut message)?).ok()?;
        let (value, rest) = message.split_at_checked(length)?;
        if tag >> 3 == number {
            return Some(value);
        }
        message = rest;
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(9).position(|byte| *byte < 0x80)?;
    let (digits, rest) = bytes.split_at_checked(last + 1)?;
    *bytes = rest;
    Some(digits.iter().rev().fold(0, |value, digit| value << 7 | u64::from(digit & 0x7f)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_reply_yields_its_data() {
        let reply = b"k8s\0\x0a\x01t\x12\x0b\x0a\x01m\x12\x06\x0a\x04{  }";
        assert_eq!(data(reply), Some(&b"{  }"[..]));
        assert!((0..reply.len()).all(|length| data(&reply[..length]).is_none()));
        assert_eq!(data(b"k8s\0\x12\x07\x12\x05\x0a\x031,2"), None);
        assert_eq!(varint(&mut &b"\xac\x02"[..]), Some(300));
    }
}
