//! What is about to be installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::installer::LAST_APPLIED;
use crate::api::EDIT_ANNOTATION;
use crate::manifest::input::{self, InputError, Place};
use crate::manifest::yaml::Manifest;
use crate::model::crd::{Crd, Definition};
use crate::model::text;

pub const V1: &str = "apiextensions.k8s.io/v1";
const V1BETA1: &str = "apiextensions.k8s.io/v1beta1";

#[derive(Default)]
pub struct Release {
    pub crds: BTreeMap<String, ReleaseCrd>,
    /// Everything else in it.
    pub objects: Vec<(Place, Manifest)>,
}

pub enum ReleaseCrd {
    /// `json` is what an installer would send.
    Document { place: Place, json: Box<str> },
    /// The live CRD, less these versions.
    Retiring(BTreeSet<String>),
}

impl Release {
    pub fn read(paths: &[PathBuf]) -> Result<Self, InputError> {
        let mut release = Self::default();
        for (place, manifest) in input::read(paths)? {
            match &manifest.crd {
                Some(json) => release.add(&manifest.name, place, json)?,
                None => release.objects.push((place, manifest)),
            }
        }
        if release.crds.is_empty() {
            let places = paths.iter().map(|file| Place { file: file.clone(), line: None }.to_string());
            return Err(InputError::NoCrd(text::list(places, 10)));
        }
        Ok(release)
    }

    pub fn retiring<'a>(crds: impl Iterator<Item = &'a Crd>, versions: &BTreeSet<String>) -> Self {
        Self {
            crds: crds.map(|crd| (crd.name.clone(), ReleaseCrd::Retiring(versions.clone()))).collect(),
            objects: Vec::new(),
        }
    }

    fn add(&mut self, name: &str, place: Place, json: &str) -> Result<(), InputError> {
        let fault = |cause: String| InputError::At(place.clone(), cause);
        let mut document: Value = serde_json::from_str(json).map_err(|error| fault(error.to_string()))?;
        forget_server_state(&mut document);
        let settings = [&document["metadata"], &document["spec"]["group"], &document["spec"]["conversion"]];
        if settings
            .iter()
            .any(|setting| ["{{ ", "{{-", "{{."].iter().any(|action| setting.to_string().contains(action)))
        {
            return Err(InputError::Template(place));
        }
        validate(&document).map_err(|cause| fault(format!("the CRD {name:?} {cause}")))?;
        match self.crds.get(name) {
            Some(ReleaseCrd::Document { place: first, json }) if parse(json)["spec"] != document["spec"] => {
                Err(fault(format!(
                    "{name} is defined here, and differently at {first}. Give only the release that is to be installed"
                )))
            }
            Some(_) => Ok(()),
            None => {
                self.crds.insert(name.to_owned(), ReleaseCrd::Document { place, json: document.to_string().into() });
                Ok(())
            }
        }
    }
}

impl ReleaseCrd {
    /// The document for an installer, if there is one.
    pub fn document(&self) -> Option<(&Place, Value)> {
        match self {
            Self::Document { place, json } => Some((place, parse(json))),
            Self::Retiring(_) => None,
        }
    }

    /// The CRD as it will be, in the form of apiextensions v1. `live` is null if the cluster has none.
    pub fn outcome(&self, live: &Value) -> Value {
        let retired = match self {
            Self::Document { json, .. } => return as_v1(parse(json), live),
            Self::Retiring(versions) => versions,
        };
        let mut crd = live.clone();
        if let Some(versions) = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut) {
            versions.retain(|version| !version["name"].as_str().is_some_and(|name| retired.contains(name)));
            if versions.iter().all(|version| version["storage"] != true) {
                let rank = |version: &&mut Value| {
                    (
                        version["served"] == true,
                        crate::model::version::priority(version["name"].as_str().unwrap_or_default()),
                    )
                };
                versions
                    .iter_mut()
                    .max_by_key(rank)
                    .into_iter()
                    .for_each(|version| version["storage"] = Value::Bool(true));
            }
        }
        crd
    }
}

/// For JSON that we wrote ourselves.
fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

pub fn definition(crd: &Value) -> serde_json::Result<Definition> {
    Definition::parse(crd.to_string().as_bytes())
}

/// One entry of `spec.versions`.
pub fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    crd["spec"]["versions"].as_array()?.iter().find(|version| version["name"] == name)
}

/// What `kubectl get -o yaml` leaves in a file, and that would only make a dry run fail.
fn forget_server_state(document: &mut Value) {
    let mut remove = |pointer, keys: &[&str]| {
        document
            .pointer_mut(pointer)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| !keys.contains(&key.as_str())));
    };
    remove("/metadata", &["resourceVersion", "uid", "managedFields", "generation", "creationTimestamp", "selfLink"]);
    remove("/metadata/annotations", &[LAST_APPLIED, EDIT_ANNOTATION]);
}

fn validate(document: &Value) -> Result<(), String> {
    if document["apiVersion"] != V1 && document["apiVersion"] != V1BETA1 {
        return Err(format!("needs the apiVersion {V1}"));
    }
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !document["metadata"]["name"].is_string() || !is_map(&document["metadata"]["annotations"]) {
        return Err("needs a name, and annotations only as a map".to_owned());
    }
    let outcome = as_v1(document.clone(), &Value::Null);
    let Some(versions) = outcome["spec"]["versions"].as_array().filter(|versions| !versions.is_empty()) else {
        return Err("has no versions. If this is a patch, give the output of `kustomize build` instead".to_owned());
    };
    let crd = definition(&outcome)
        .map_err(|error| format!("is malformed: {}", error.to_string().split(" at line ").next().unwrap_or_default()))?
        .crd;
    match versions.iter().filter(|version| version["storage"] == true).count() {
        1 if crd.names.kind.is_empty() || crd.names.plural.is_empty() => {
            Err("lacks spec.names.kind or spec.names.plural".to_owned())
        }
        1 if crd.name != format!("{}.{}", crd.names.plural, crd.group) => {
            Err(format!("must be named {}.{}", crd.names.plural, crd.group))
        }
        1 => Ok(()),
        count => Err(format!("has {count} storage versions, where it needs exactly one")),
    }
}

/// In v1beta1, what all versions share may stand once at the top.
fn as_v1(mut crd: Value, live: &Value) -> Value {
    if crd["apiVersion"] != V1BETA1 {
        return crd;
    }
    let Some(spec) = crd.get_mut("spec").and_then(Value::as_object_mut) else { return crd };
    let only = spec.remove("version").map(|name| json!([{"name": name, "served": true, "storage": true}]));
    let mut versions = spec.remove("versions").filter(|versions| !versions.is_null()).or(only).unwrap_or_default();
    for version in versions.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        // They are spelled differently in v1, and decide nothing here.
        version.remove("additionalPrinterColumns");
        for (shared, own) in [("validation", "schema"), ("subresources", "subresources")] {
            if let Some(value) = spec.get(shared) {
                version.entry(own).or_insert_with(|| value.clone());
            }
        }
    }
    spec.insert("versions".to_owned(), versions);
    // Left out of a patch, it stays as it is.
    spec.entry("preserveUnknownFields")
        .or_insert(Value::Bool(live.is_null() || live["spec"]["preserveUnknownFields"] == true));
    crd
}
