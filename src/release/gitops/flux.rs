//! What Flux makes of a HelmRelease and of a Kustomization.

use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::objects::{Kind, ObjectId, entries, is_encrypted};
use super::recipe::{
    ChartLocation, ChartPart, FolderPart, Part, Recipe, RecipeReader, ValuesLayer, items, overlay, text, version,
};
use super::variables;
use crate::model::{Method, ReleaseOwner};
use crate::release::chart::helm::RemoteChart;
use crate::release::chart::values;
use crate::release::deployer::CrdsPolicy;
use crate::release::{download, text as yaml};

const LONGEST_RELEASE_NAME: usize = 53;
/// What `flux bootstrap` calls the repository that it is set up from.
const OWN_REPOSITORY: &str = "flux-system";
const PATCHES: [(&str, &str); 3] = [
    ("patches", "patches"),
    ("patchesStrategicMerge", "patchesStrategicMerge"),
    ("patchesJson6902", "patchesJson6902"),
];

pub fn kustomization(id: &ObjectId, spec: &Value, reader: &mut RecipeReader) -> Recipe {
    let owner = ReleaseOwner::Flux { namespace: id.namespace.clone(), name: id.name.clone() };
    let mut recipe = Recipe::new(id, owner, Method::Server);
    (recipe.deployer.prunes, recipe.is_remote) = (spec["prune"] == true, spec["kubeConfig"].is_object());
    let path = text(&spec["path"]).unwrap_or(".");
    let folder = source(&spec["sourceRef"], &id.namespace, reader).and_then(|source| own_path(&source, path, reader));
    if let Some(path) = folder {
        let fields = [
            &PATCHES[..],
            &[("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")],
        ];
        let components = items(&spec["components"]).iter().filter_map(|it| reader.path(&path, text(it)?)).collect();
        let overlay = overlay(spec, &fields.concat());
        recipe.parts.push(Part::Folder(FolderPart {
            path,
            recurses: true,
            overlay,
            components,
            ..FolderPart::default()
        }));
    }
    recipe
}

pub fn helm_release(id: &ObjectId, spec: &Value, reader: &mut RecipeReader) -> Recipe {
    let target = text(&spec["targetNamespace"]);
    let default_name = || target.map_or(id.name.clone(), |target| format!("{target}-{}", id.name));
    let name = shortened(text(&spec["releaseName"]).map_or_else(default_name, str::to_owned));
    let namespace =
        target.or(Some(id.namespace.as_str()).filter(|own| !own.is_empty())).unwrap_or("default").to_owned();
    let mut recipe =
        Recipe::new(id, ReleaseOwner::Helm { namespace: namespace.clone(), name: name.clone() }, Method::Helm);
    let at_install = if spec["install"]["skipCRDs"] == true { CrdsPolicy::Skip } else { CrdsPolicy::Create };
    recipe.crds_at_install = crds_policy(&spec["install"]["crds"]).unwrap_or(at_install);
    recipe.deployer.crds_folder = crds_policy(&spec["upgrade"]["crds"]).unwrap_or(CrdsPolicy::Skip);
    recipe.is_remote = spec["kubeConfig"].is_object();

    let post_renderers = items(&spec["postRenderers"]).iter().map(|it| overlay(&it["kustomize"], &PATCHES));
    let mut part = ChartPart {
        chart: None,
        namespace,
        name,
        values: Vec::new(),
        replaces_defaults: false,
        flags: Vec::new(),
        skips_crds: false,
        post_renderers: post_renderers.filter(|overlay| !overlay.is_null()).collect(),
    };
    part.chart = chart(id, spec, &mut part, reader);
    add_values(id, spec, &mut part.values, reader);
    recipe.parts.push(Part::Chart(part.into()));
    recipe
}

fn crds_policy(value: &Value) -> Option<CrdsPolicy> {
    match text(value)? {
        "Skip" => Some(CrdsPolicy::Skip),
        "Create" => Some(CrdsPolicy::Create),
        _ => Some(CrdsPolicy::CreateReplace),
    }
}

fn shortened(name: String) -> String {
    let Some(start) = name.get(..40).filter(|_| name.len() > LONGEST_RELEASE_NAME) else { return name };
    let hash: String = Sha256::digest(&name).iter().take(6).map(|byte| format!("{byte:02x}")).collect();
    format!("{start}-{hash}")
}

struct FluxSource {
    id: ObjectId,
    /// Null if the input lacks it.
    spec: Value,
}

fn source(reference: &Value, namespace: &str, reader: &mut RecipeReader) -> Option<FluxSource> {
    let Some((kind, name)) = text(&reference["kind"]).and_then(Kind::named).zip(text(&reference["name"])) else {
        return reader.refuse("it names no source of a known kind", reference.clone());
    };
    let id = ObjectId::new(kind, text(&reference["namespace"]).unwrap_or(namespace), name);
    let spec = reader.find(&id).map(|source| source.value()["spec"].take()).unwrap_or_default();
    Some(FluxSource { id, spec })
}

/// A path of a source, if that is the working tree. A tag or a commit of the same repository is not.
fn own_path(FluxSource { id, spec }: &FluxSource, path: &str, reader: &mut RecipeReader) -> Option<std::path::PathBuf> {
    let is_pinned = ["tag", "semver", "commit"].iter().any(|field| !spec["ref"][field].is_null())
        || text(&spec["ref"]["name"]).is_some_and(|name| !name.starts_with("refs/heads/"));
    let is_own = id.name == OWN_REPOSITORY || reader.repository.is_at(text(&spec["url"]), path);
    if id.kind == Kind::GitRepository && is_own && !is_pinned {
        reader.inputs.revisions.extend(text(&spec["ref"]["name"]).or(text(&spec["ref"]["branch"])).map(str::to_owned));
        return reader.path(Path::new(""), path);
    }
    let cause = format!("its path {path:?} is in {id}, which is not this working tree");
    reader.refuse_foreign(
        &cause,
        json!([spec["url"], spec["ref"], spec["bucketName"], path]),
        Some(path).filter(|_| !is_pinned),
    )
}

fn chart(id: &ObjectId, spec: &Value, part: &mut ChartPart, reader: &mut RecipeReader) -> Option<ChartLocation> {
    let (wanted, namespace) = if spec["chartRef"].is_object() {
        let source = source(&spec["chartRef"], &id.namespace, reader)?;
        if source.id.kind != Kind::HelmChart || source.spec.is_null() {
            return remote_chart(&source, &Value::Null, reader);
        }
        (source.spec, source.id.namespace)
    } else {
        (spec["chart"]["spec"].clone(), id.namespace.clone())
    };
    let source = source(&wanted["sourceRef"], &namespace, reader)?;
    let folder = match source.id.kind {
        Kind::HelmRepository => None,
        _ => Some(own_path(&source, text(&wanted["chart"]).unwrap_or("."), reader)?),
    };
    let is_optional = wanted["ignoreMissingValuesFiles"] == true;
    for file in items(&wanted["valuesFiles"]).iter().filter_map(text) {
        part.replaces_defaults = true;
        part.values.push(match folder {
            Some(_) => reader.values_file(Path::new(""), file, is_optional),
            None => ValuesLayer::InChart { file: file.to_owned(), is_optional },
        });
    }
    match folder {
        Some(folder) => reader.local_chart(&folder),
        None => remote_chart(&source, &wanted, reader),
    }
}

fn remote_chart(
    FluxSource { id, spec }: &FluxSource,
    wanted: &Value,
    reader: &mut RecipeReader,
) -> Option<ChartLocation> {
    let (name, version) = (text(&wanted["chart"]).unwrap_or_default(), version(&wanted["version"]));
    let version = version.filter(|version| version != "*");
    let Some(url) = text(&spec["url"]).filter(|url| url.starts_with("oci://") || download::is_url(url)) else {
        let cause = if spec.is_null() { "is not in the input" } else { "has no http, https or oci URL" };
        return reader.refuse(format!("its {id} {cause}"), json!([id.name, spec["url"], name, version]));
    };
    let mut remote = RemoteChart { version, is_plain_http: spec["insecure"] == true, ..RemoteChart::default() };
    if id.kind == Kind::OCIRepository && url.starts_with("oci://") {
        let reference = &spec["ref"];
        remote.chart = text(&reference["digest"]).map_or(url.to_owned(), |digest| format!("{url}@{digest}"));
        if reference["digest"].is_null() {
            // A tag cannot hold a plus sign, so Helm writes it as an underscore.
            let tag = super::recipe::version(&reference["tag"]).filter(|tag| tag != "latest");
            remote.version = super::recipe::version(&reference["semver"]).or(tag.map(|tag| tag.replace('_', "+")));
        }
    } else if url.starts_with("oci://") {
        remote.chart = format!("{}/{name}", url.trim_end_matches('/'));
    } else {
        (remote.chart, remote.repository) = (name.to_owned(), Some(url.to_owned()));
    }
    Some(ChartLocation::Remote(remote))
}

/// Inline values win over `valuesFrom`, except over those with a `targetPath`.
fn add_values(id: &ObjectId, spec: &Value, layers: &mut Vec<ValuesLayer>, reader: &mut RecipeReader) {
    let (whole, targeted): (Vec<_>, Vec<_>) =
        items(&spec["valuesFrom"]).iter().partition(|reference| text(&reference["targetPath"]).is_none());
    let mut add = |references: Vec<&Value>, layers: &mut Vec<_>| {
        let read = |reference| values_from(reference, &id.namespace, reader);
        layers
            .extend(references.into_iter().map(read).map(|it| it.map_or(ValuesLayer::Unreadable, ValuesLayer::Values)));
    };
    add(whole, layers);
    let inline = layers.len();
    layers.push(ValuesLayer::Values(spec["values"].clone()));
    add(targeted, layers);
    if is_encrypted(&spec["values"].to_string()) {
        reader.add_obstacle("its values are encrypted", spec["values"].clone());
    } else if let Some(variable) = variables::whole_value(&spec["values"]) {
        reader.add_obstacle(
            format!("one of its values is the variable {variable}, which the input does not set"),
            spec["values"].clone(),
        );
    } else {
        return;
    }
    layers[inline] = ValuesLayer::Unreadable;
}

fn values_from(reference: &Value, namespace: &str, reader: &mut RecipeReader) -> Option<Value> {
    let kind = if reference["kind"] == "Secret" { Kind::Secret } else { Kind::ConfigMap };
    let id = ObjectId::new(kind, namespace, text(&reference["name"]).unwrap_or_default());
    let sealed = ObjectId { kind: Kind::SealedSecret, ..id.clone() };
    if kind == Kind::Secret && !reader.has(&id) && reader.has(&sealed) {
        let state = reader.find(&sealed)?.value()["spec"].take();
        return reader.refuse(format!("its values in {sealed} are encrypted"), state);
    }
    let key = text(&reference["valuesKey"]).unwrap_or("values.yaml");
    let Some(content) = reader.find(&id).and_then(|holder| entries(holder).remove(key)) else {
        if reference["optional"] == true {
            return Some(Value::Null);
        }
        return reader.refuse(format!("its values, {key} of {id}, are not in the input"), json!([id.name, key]));
    };
    if is_encrypted(&content) {
        return reader.refuse(format!("its values in {id} are encrypted"), content.into());
    }
    match text(&reference["targetPath"]).map_or_else(|| yaml::map(content.as_bytes()), |path| at_target(path, &content))
    {
        Ok(values) => Some(values),
        Err(cause) => reader.refuse(format!("its values, {key} of {id}, cannot be read: {cause}"), content.into()),
    }
}

fn at_target(path: &str, content: &str) -> Result<Value, String> {
    let unquoted = ['"', '\''].into_iter().find_map(|quote| content.strip_prefix(quote)?.strip_suffix(quote));
    let set = values::set(path, unquoted.unwrap_or(content), unquoted.is_some());
    set.ok_or_else(|| "their targetPath leads into a list".to_owned())
}
