//! The AdmissionReview that the API server sends, and the one that it expects back.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::{Crd, text};

const LONGEST_USER: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("the body is not an AdmissionReview of a CustomResourceDefinition")]
pub struct BadReview;

pub struct Review<'a> {
    pub header: ReviewHeader,
    /// `None` unless it is an update or a deletion of the CRD itself.
    pub old: Option<SentCrd<'a>>,
    /// `None` for a deletion.
    pub new: Option<SentCrd<'a>>,
}

/// The part of a request that is kept until it is answered.
pub struct ReviewHeader {
    uid: String,
    pub user: String,
    pub field_manager: String,
    pub is_dry_run: bool,
}

pub struct SentCrd<'a> {
    pub crd: Crd,
    pub json: &'a [u8],
}

#[derive(Deserialize)]
struct WireReview<'a> {
    #[serde(borrow)]
    request: WireRequest<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireRequest<'a> {
    uid: String,
    operation: String,
    sub_resource: Option<String>,
    user_info: Option<WireUser>,
    options: Option<WireOptions>,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct WireUser {
    username: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireOptions {
    field_manager: Option<String>,
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, BadReview> {
        let WireReview { request } = serde_json::from_slice(body).map_err(|_| BadReview)?;
        let crd = |object: Option<&'a RawValue>| {
            let json = object.ok_or(BadReview)?.get().as_bytes();
            Ok(Some(SentCrd { crd: Crd::parse(json).map_err(|_| BadReview)?, json }))
        };
        // The CRD's name comes from the old object, as a request that deletes a collection names none.
        let (old, new) = match (request.operation.as_str(), request.sub_resource.as_deref().unwrap_or_default()) {
            ("UPDATE", "") => (crd(request.old_object)?, crd(request.object)?),
            ("DELETE", "") => (crd(request.old_object)?, None),
            _ => (None, None),
        };
        let user = request.user_info.and_then(|user| user.username).unwrap_or_default();
        let header = ReviewHeader {
            uid: request.uid,
            user: text::printable(&text::clip(&user, LONGEST_USER)),
            field_manager: request.options.and_then(|options| options.field_manager).unwrap_or_default(),
            is_dry_run: request.dry_run.unwrap_or_default(),
        };
        Ok(Self { header, old, new })
    }
}

impl ReviewHeader {
    pub fn reply(&self, refusal: Option<&str>, warnings: &[String]) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": refusal.is_none(), "warnings": warnings});
        if let Some(message) = refusal {
            // Flux answers a 409 or a 422 by deleting the CRD and creating it anew.
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
