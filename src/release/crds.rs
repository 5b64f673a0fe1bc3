//! What is about to be installed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::deployer::{CrdsPolicy, Deployer, Rendering};
use super::document::{Document, Place};
use super::error::InputError;
use super::packed::PackedJson;
use super::source::Input;
use crate::api::EDIT_ANNOTATION;
use crate::model::crd::version::{is_older, priority};
use crate::model::install::last_applied::LAST_APPLIED;
use crate::model::validate::pattern::built_in;
use crate::model::{CRD_API_VERSION, Crd, Definition, InstallerMarks, Method};

const V1BETA1: &str = "apiextensions.k8s.io/v1beta1";

#[derive(Default)]
pub struct Release {
    pub crds: BTreeMap<String, ReleaseCrd>,
    /// Everything else in it.
    pub objects: Vec<Document>,
    /// The charts that `helm template` rendered it from. With one, the input is the whole release.
    pub charts: BTreeSet<String>,
    /// Whether this stands for `--retire` on live CRDs, rather than for documents to install.
    pub is_retirement: bool,
    pub rendering: Rendering,
}

pub enum ReleaseCrd {
    Document { origin: Origin, marks: InstallerMarks, json: PackedJson },
    Retiring(Retirement),
}

/// The live CRD, less some versions.
#[derive(Clone, Debug)]
pub struct Retirement {
    pub versions: BTreeSet<String>,
    /// Whether the user named this very CRD, and so may mean a rollback.
    pub is_named: bool,
}

/// Where in the release a CRD is.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub place: Place,
    pub part: ChartPart,
    /// Whether kubectl could apply its file, and nothing but CRDs with it.
    pub can_be_applied_alone: bool,
    /// Whether `convert --crds` could read it from its file.
    pub can_be_converted_by: bool,
    pub deployer: Option<Arc<Deployer>>,
    pub crds_folder: CrdsPolicy,
}

/// Which part of a Helm chart a CRD is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChartPart {
    Template,
    Hook,
    CrdsFolder,
    /// Helm did not render it, but its file lies in a folder named `crds`.
    PerhapsCrdsFolder,
    Unknown,
}

impl Origin {
    /// The `crds/` folder that it lies in, if its chart is a folder. Only then is its place a file as a whole.
    pub fn chart_crds_folder(&self) -> Option<&str> {
        if self.part != ChartPart::CrdsFolder || self.place.line.is_some() {
            return None;
        }
        Path::new(&self.place.file).ancestors().find(|folder| folder.ends_with("crds"))?.to_str()
    }

    pub fn file_to_convert_by(&self) -> Option<String> {
        self.can_be_converted_by.then(|| self.place.file.clone())
    }

    /// Whether the install will pass over it, as `helm upgrade` does with a chart's `crds/`.
    pub fn is_skipped(&self, method: Option<Method>, is_installed: bool) -> bool {
        let method = self.deployer.as_ref().map(|deployer| deployer.method).or(method);
        match self.part {
            _ if self.crds_folder == CrdsPolicy::CreateReplace => false,
            _ if self.crds_folder == CrdsPolicy::Create && !is_installed => false,
            ChartPart::CrdsFolder => matches!(method, None | Some(Method::Helm)),
            ChartPart::PerhapsCrdsFolder => method == Some(Method::Helm),
            ChartPart::Template | ChartPart::Hook | ChartPart::Unknown => false,
        }
    }
}

impl ChartPart {
    pub fn of(document: &Document) -> Self {
        let is_below = |path: &str, folder: &str| Path::new(path).iter().any(|step| step == folder);
        let file = &document.place.file;
        match &document.helm_source {
            Some(source) if !is_below(source, "templates") => Self::CrdsFolder,
            Some(_) if document.is_helm_hook => Self::Hook,
            Some(_) => Self::Template,
            None if document.deployer.is_some() => Self::Unknown,
            None if is_below(file, "crds") && !is_below(file, "templates") => Self::PerhapsCrdsFolder,
            None => Self::Unknown,
        }
    }
}

impl Release {
    pub fn from_documents(documents: Vec<Document>) -> Result<Self, InputError> {
        let given = documents.iter().filter(|document| document.deployer.is_none());
        let sources = given.filter_map(|document| document.helm_source.as_deref());
        let charts = sources.filter_map(|source| Some(source.split_once('/')?.0.to_owned())).collect();
        let (crds, objects): (Vec<_>, Vec<_>) = documents.into_iter().partition(Document::is_crd);
        let mixed_files: BTreeSet<String> = objects.iter().map(|object| object.place.file.clone()).collect();
        let mut release = Self { objects, charts, ..Self::default() };
        for crd in crds {
            let can_be_applied_alone = crd.is_local_file && !mixed_files.contains(&crd.place.file);
            release.add(crd, can_be_applied_alone)?;
        }
        Ok(release)
    }

    pub fn from_input(input: Input) -> Result<Self, InputError> {
        Ok(Self { rendering: input.rendering, ..Self::from_documents(input.documents)? })
    }

    /// Those that no deployer has rendered.
    pub fn given_crds(&self) -> impl Iterator<Item = (&String, &ReleaseCrd)> {
        self.crds.iter().filter(|(_, crd)| crd.origin().is_none_or(|origin| origin.deployer.is_none()))
    }

    pub fn has_crds_folder(&self) -> bool {
        self.given_crds().filter_map(|(_, crd)| crd.origin()).any(|origin| origin.part == ChartPart::CrdsFolder)
    }

    /// For a chart that is installed for the first time, when Helm does not skip its `crds/`.
    pub fn set_crds_policy(&mut self, policy: CrdsPolicy) {
        for crd in self.crds.values_mut() {
            if let ReleaseCrd::Document { origin: Origin { deployer: None, crds_folder, .. }, .. } = crd {
                *crds_folder = policy;
            }
        }
    }

    pub fn retiring(crds: impl Iterator<Item = (String, Retirement)>) -> Self {
        let crds = crds.map(|(name, retirement)| (name, ReleaseCrd::Retiring(retirement))).collect();
        Self { crds, is_retirement: true, ..Self::default() }
    }

    fn add(&mut self, mut document: Document, can_be_applied_alone: bool) -> Result<(), InputError> {
        let Some(packed) = document.json.take() else { return Ok(()) };
        let (name, json) = (document.name.clone(), packed.text());
        let fault = |cause: String| InputError::At(document.place.clone(), cause);
        let head: CrdOutline = serde_json::from_str(&json).map_err(|error| fault(malformed(&name, &error)))?;
        if head.has_template_action() {
            return Err(InputError::Template(document.place));
        }
        validate(&document, &head, &json).map_err(fault)?;
        let origin = Origin {
            part: ChartPart::of(&document),
            place: document.place.clone(),
            can_be_applied_alone,
            can_be_converted_by: document.is_local_file && document.api_version == CRD_API_VERSION,
            crds_folder: document.deployer.as_ref().map_or(CrdsPolicy::Skip, |deployer| deployer.crds_folder),
            deployer: document.deployer.clone(),
        };
        // An operator's chart often has a copy in crds/ of what a chart of CRDs installs.
        let is_unused = |origin: &Origin| origin.deployer.is_some() && origin.is_skipped(None, true);
        match self.crds.get(&name) {
            Some(_) if is_unused(&origin) => {}
            Some(ReleaseCrd::Document { origin: first, json, .. }) if !is_unused(first) => {
                if json.value()["spec"] != packed.value()["spec"] {
                    let first = &first.place;
                    return Err(fault(format!(
                        "{name} is defined here, and differently at {first}. Give only one release"
                    )));
                }
            }
            _ => {
                let marks = InstallerMarks::of(&head.metadata);
                self.crds.insert(name, ReleaseCrd::Document { origin, marks, json: packed });
            }
        }
        Ok(())
    }
}

impl ReleaseCrd {
    pub fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Document { origin, .. } => Some(origin),
            Self::Retiring(_) => None,
        }
    }

    pub fn retirement(&self) -> Option<&Retirement> {
        match self {
            Self::Document { .. } => None,
            Self::Retiring(retirement) => Some(retirement),
        }
    }

    /// What an installer would send.
    pub fn document(&self) -> Option<Value> {
        let Self::Document { json, .. } = self else { return None };
        let mut document = json.value();
        forget_server_state(&mut document);
        Some(document)
    }

    /// The CRD as it will be, in the form of apiextensions v1. `live` is null if the cluster has none.
    pub fn outcome(&self, live: &Value) -> Value {
        match self {
            Self::Document { json, .. } => as_v1(json.value(), live),
            Self::Retiring(retirement) => without(live.clone(), &retirement.versions),
        }
    }
}

/// If the storage version goes, the best of the others takes its place.
fn without(mut crd: Value, retired: &BTreeSet<String>) -> Value {
    let name = |version: &Value| version["name"].as_str().unwrap_or_default().to_owned();
    let Some(versions) = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut) else { return crd };
    let storage = versions.iter().find(|version| version["storage"] == true).map(name).unwrap_or_default();
    versions.retain(|version| !retired.contains(&name(version)));
    let rank = |version: &&mut Value| {
        (!is_older(&name(version), &storage), version["served"] == true, priority(&name(version)))
    };
    if retired.contains(&storage)
        && let Some(best) = versions.iter_mut().max_by_key(rank)
    {
        best["storage"] = true.into();
    }
    crd
}

/// A CRD's document without its schemas, which are most of it.
#[derive(Deserialize)]
struct CrdOutline {
    #[serde(default)]
    metadata: Value,
    spec: Option<SpecOutline>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SpecOutline {
    group: Value,
    conversion: Value,
    version: Option<String>,
    versions: Option<Vec<VersionOutline>>,
}

#[derive(Deserialize)]
struct VersionOutline {
    #[serde(default)]
    storage: Value,
}

impl CrdOutline {
    /// An annotation may hold a template for another program, so only Helm's own words count there.
    fn has_template_action(&self) -> bool {
        static HELM_ACTION: LazyLock<Regex> =
            LazyLock::new(|| built_in(r"\{\{[^}]*(\.(Values|Release|Chart)\b|\b(include|template) )"));
        let mut metadata = json!({"metadata": self.metadata});
        forget_server_state(&mut metadata);
        let settings =
            self.spec.iter().flat_map(|spec| [&spec.group, &spec.conversion]).chain([&self.metadata["name"]]);
        HELM_ACTION.is_match(&metadata.to_string())
            || settings
                .map(Value::to_string)
                .any(|text| ["{{ ", "{{-", "{{."].iter().any(|action| text.contains(action)))
    }
}

fn validate(document: &Document, head: &CrdOutline, json: &str) -> Result<(), String> {
    let name = &document.name;
    let fault = |cause: &str| Err(format!("the CRD {name:?} {cause}"));
    let is_v1 = document.api_version == CRD_API_VERSION;
    if !is_v1 && document.api_version != V1BETA1 {
        return fault(&format!("needs the apiVersion {CRD_API_VERSION}"));
    }
    let annotations = &head.metadata["annotations"];
    if !head.metadata["name"].is_string() || !(annotations.is_object() || annotations.is_null()) {
        return fault("needs a name, and annotations only as a map");
    }
    let storage_versions = match &head.spec {
        Some(SpecOutline { versions: Some(versions), .. }) if !versions.is_empty() => {
            versions.iter().filter(|version| version.storage == true).count()
        }
        Some(SpecOutline { version: Some(_), versions: None, .. }) if !is_v1 => 1,
        _ => return fault("has no versions. If this is a patch, give its kustomization with -k instead"),
    };
    let parsed = if is_v1 {
        Definition::parse(json.as_bytes())
    } else {
        Definition::from_value(&as_v1(serde_json::from_str(json).unwrap_or_default(), &Value::Null))
    };
    let Crd { names, group, .. } = parsed.map_err(|error| malformed(name, &error))?.crd;
    if storage_versions != 1 {
        fault(&format!("has {storage_versions} storage versions, where it needs exactly one"))
    } else if names.kind.is_empty() || names.plural.is_empty() {
        fault("lacks spec.names.kind or spec.names.plural")
    } else if *name != format!("{}.{group}", names.plural) {
        fault(&format!("must be named {}.{group}", names.plural))
    } else {
        Ok(())
    }
}

/// The line that serde names is one of our own JSON, not of the user's file.
fn malformed(name: &str, error: &serde_json::Error) -> String {
    format!("the CRD {name:?} is malformed: {}", error.to_string().split(" at line ").next().unwrap_or_default())
}

/// Removes the server-set fields that `kubectl get -o yaml` leaves in a file, which would fail a dry run.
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
