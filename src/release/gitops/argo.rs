//! What Argo CD makes of an Application.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::objects::ObjectId;
use super::recipe::{
    ChartLocation, ChartPart, FolderPart, Part, Recipe, RecipeReader, ValuesLayer, items, overlay, text, version,
};
use crate::model::{Method, ReleaseOwner};
use crate::release::chart::helm::RemoteChart;
use crate::release::chart::values;
use crate::release::download::{is_url, without_secrets};
use crate::release::text as yaml;

const OWN_CLUSTER: [&str; 2] = ["https://kubernetes.default.svc", "in-cluster"];
const KUSTOMIZE: [(&str, &str); 4] =
    [("patches", "patches"), ("namespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")];

pub fn application(id: &ObjectId, spec: &Value, reader: &mut RecipeReader) -> Recipe {
    let (policy, destination) = (&spec["syncPolicy"], &spec["destination"]);
    let has_option = |option: &str| items(&policy["syncOptions"]).iter().any(|given| given == option);
    let methods = [("Replace=true", Method::Replace), ("ServerSideApply=true", Method::Server)];
    let method =
        methods.into_iter().find(|(option, _)| has_option(option)).map_or(Method::Client, |(_, method)| method);
    let mut recipe = Recipe::new(id, ReleaseOwner::ArgoCd { application: id.name.clone() }, method);
    // Whoever syncs by hand may tick the box that prunes.
    recipe.deployer.prunes =
        (policy["automated"].is_null() || policy["automated"]["prune"] == true) && !has_option("Prune=false");
    recipe.is_remote =
        ["server", "name"].iter().filter_map(|key| text(&destination[key])).any(|it| !OWN_CLUSTER.contains(&it));

    let sources = match items(&spec["sources"]) {
        [] => std::slice::from_ref(&spec["source"]),
        sources => sources,
    };
    let application = Application { id, namespace: text(&destination["namespace"]).unwrap_or("default"), sources };
    recipe.parts = sources.iter().filter_map(|source| application.part(source, reader)).collect();
    recipe
}

/// Its generators ask Git hosts and clusters, so only a change of its own text or of the files that it names can be seen.
pub fn application_set(id: &ObjectId, spec: &Value, reader: &mut RecipeReader) -> Recipe {
    let cause = "only Argo CD can work out the Applications of an ApplicationSet";
    reader.add_obstacle(cause, spec.clone());
    let mut patterns = Vec::new();
    named_paths(spec, false, &mut patterns);
    for pattern in patterns {
        let fixed: PathBuf = Path::new(pattern)
            .iter()
            .take_while(|step| !step.to_string_lossy().contains(['*', '?', '[', '{']))
            .collect();
        let path = reader.repository.resolve(Path::new(""), &fixed.to_string_lossy());
        // A pattern that starts with a wildcard means any folder, but a variable could mean anything.
        if let Some(path) = path.ok().filter(|path| !path.as_os_str().is_empty() || pattern.starts_with('*')) {
            reader.refuse_files(cause, &path);
        }
    }
    Recipe::new(id, ReleaseOwner::ArgoCd { application: id.name.clone() }, Method::Client)
}

/// Each text that may be a path of this repository: in the template's sources, and in the generators.
fn named_paths<'a>(value: &'a Value, is_path: bool, found: &mut Vec<&'a str>) {
    match value {
        Value::Object(fields) if fields.get("exclude") != Some(&Value::Bool(true)) => {
            let may_be_path = |key: &str| is_path || ["path", "valueFiles", "elements"].contains(&key);
            fields.iter().for_each(|(key, field)| named_paths(field, may_be_path(key), found));
        }
        Value::Array(items) => items.iter().for_each(|item| named_paths(item, is_path, found)),
        Value::String(path) if is_path => {
            found.push(path.strip_prefix('$').and_then(|rest| rest.split_once('/')).map_or(path, |(_, path)| path));
        }
        _ => {}
    }
}

struct Application<'a> {
    id: &'a ObjectId,
    namespace: &'a str,
    sources: &'a [Value],
}

impl Application<'_> {
    fn part(&self, source: &Value, reader: &mut RecipeReader) -> Option<Part> {
        let url = text(&source["repoURL"]).unwrap_or_default();
        if text(&source["chart"]).is_some() || url.starts_with("oci://") {
            let chart = remote_chart(source, url, reader);
            return Some(self.chart(chart, None, source, reader));
        }
        if text(&source["path"]).is_none() && text(&source["ref"]).is_some() {
            return None;
        }
        let path = own_path(source, text(&source["path"]).unwrap_or("."), reader)?;
        if !source["plugin"].is_null() {
            reader.add_obstacle("a plugin renders it", source.clone());
            reader.refuse_files("a plugin renders it", &path);
            return None;
        }
        if reader.repository.has(&path.join("Chart.yaml")) {
            let chart = reader.local_chart(&path);
            return Some(self.chart(chart, Some(&path), source, reader));
        }
        let (directory, kustomize) = (&source["directory"], &source["kustomize"]);
        Some(Part::Folder(FolderPart {
            recurses: directory["recurse"] == true,
            include: text(&directory["include"]).map(str::to_owned),
            exclude: text(&directory["exclude"]).map(str::to_owned),
            overlay: overlay(kustomize, &KUSTOMIZE),
            components: items(&kustomize["components"]).iter().filter_map(|it| reader.path(&path, text(it)?)).collect(),
            path,
        }))
    }

    fn chart(
        &self,
        chart: Option<ChartLocation>,
        folder: Option<&Path>,
        source: &Value,
        reader: &mut RecipeReader,
    ) -> Part {
        let helm = &source["helm"];
        let is_optional = helm["ignoreMissingValueFiles"] == true;
        let files = items(&helm["valueFiles"]).iter().filter_map(text);
        let mut values: Vec<_> = files.map(|file| self.values_file(file, folder, is_optional, reader)).collect();
        let inline = match (&helm["valuesObject"], text(&helm["values"])) {
            (Value::Null, Some(values)) => yaml::map(values.as_bytes()).map_err(|cause| (cause, values)),
            (object, _) => Ok(object.clone()),
        };
        match inline {
            Ok(inline) => values.push(ValuesLayer::Values(inline)),
            Err((cause, values)) => {
                reader.add_obstacle(format!("its values cannot be read: {cause}"), values.into());
            }
        }
        if !items(&helm["fileParameters"]).is_empty() {
            reader.add_obstacle("it has fileParameters", helm["fileParameters"].clone());
        }
        let flags = [add_parameters(helm, &mut values), flags(helm)].concat();
        Part::Chart(Box::new(ChartPart {
            chart,
            namespace: text(&helm["namespace"]).unwrap_or(self.namespace).to_owned(),
            name: text(&helm["releaseName"]).unwrap_or(&self.id.name).to_owned(),
            values,
            replaces_defaults: false,
            flags,
            skips_crds: helm["skipCrds"] == true,
            post_renderers: Vec::new(),
        }))
    }

    /// `$name/path` is a file of the source with that `ref`. Any other starts from the chart.
    fn values_file(
        &self,
        file: &str,
        folder: Option<&Path>,
        is_optional: bool,
        reader: &mut RecipeReader,
    ) -> ValuesLayer {
        let layer = match (file.strip_prefix('$').and_then(|rest| rest.split_once('/')), folder) {
            _ if file.contains("://") => {
                reader.refuse(format!("its values are at {}", without_secrets(file)), file.into())
            }
            (Some((name, path)), _) => match self.sources.iter().find(|source| source["ref"] == name) {
                Some(source) if is_own(source, if is_optional { "." } else { path }, reader) => {
                    Some(reader.values_file(Path::new(""), path, is_optional))
                }
                source => {
                    reader.refuse(format!("its values {file} are not in this working tree"), json!([source, file]))
                }
            },
            (None, Some(folder)) => Some(reader.values_file(folder, file, is_optional)),
            (None, None) => Some(ValuesLayer::InChart { file: file.to_owned(), is_optional }),
        };
        layer.unwrap_or(ValuesLayer::Unreadable)
    }
}

fn remote_chart(source: &Value, url: &str, reader: &mut RecipeReader) -> Option<ChartLocation> {
    let name = text(&source["chart"]).unwrap_or_default();
    let (chart, repository) = match url.trim_end_matches('/') {
        _ if is_url(url) => (name.to_owned(), Some(url.to_owned())),
        whole if whole.starts_with("oci://") && (name.is_empty() || whole.rsplit('/').next() == Some(name)) => {
            (whole.to_owned(), None)
        }
        // A registry may be written with no scheme.
        registry if registry.starts_with("oci://") || !registry.contains("://") => {
            (format!("oci://{}/{name}", registry.trim_start_matches("oci://")), None)
        }
        _ => return reader.refuse("its repoURL is no http, https or oci URL", source.clone()),
    };
    let version = version(&source["targetRevision"]).filter(|version| version != "*");
    Some(ChartLocation::Remote(RemoteChart { chart, repository, version, is_plain_http: false }))
}

fn own_path(source: &Value, path: &str, reader: &mut RecipeReader) -> Option<PathBuf> {
    if is_own(source, path, reader) {
        return reader.path(Path::new(""), path);
    }
    let url = without_secrets(text(&source["repoURL"]).unwrap_or_default());
    let cause = format!("its path {path:?} is in {url} at {}, which is not this working tree", revision(source));
    reader.refuse_foreign(&cause, source.clone(), Some(path).filter(|_| !is_pinned(source)))
}

fn is_own(source: &Value, path: &str, reader: &mut RecipeReader) -> bool {
    let is_own = !is_pinned(source) && reader.repository.is_at(text(&source["repoURL"]), path);
    reader.inputs.revisions.extend(is_own.then(|| revision(source)));
    is_own
}

fn revision(source: &Value) -> String {
    version(&source["targetRevision"]).unwrap_or("HEAD".to_owned())
}

/// Argo CD does not say whether a revision is a branch. One that looks like a version or a commit is taken for none.
fn is_pinned(source: &Value) -> bool {
    let revision = revision(source);
    revision.trim_start_matches(['v', '^', '~', '>', '=']).starts_with(|first: char| first.is_ascii_digit())
        || revision.starts_with("refs/tags/")
        || (revision.len() >= 7 && revision.chars().all(|letter| letter.is_ascii_hexdigit()))
}

/// Adds each parameter to the values. Returns the flags for those with a list, which only Helm can lay over the rest.
fn add_parameters(helm: &Value, layers: &mut Vec<ValuesLayer>) -> Vec<String> {
    let mut flags = Vec::new();
    for parameter in items(&helm["parameters"]) {
        let (name, is_string) = (text(&parameter["name"]).unwrap_or_default(), parameter["forceString"] == true);
        let value =
            parameter["value"].as_str().map_or_else(|| parameter["value"].to_string(), |it| it.replace("\\,", ","));
        let flag = if is_string { "--set-string" } else { "--set" };
        match values::set(name, &value, is_string) {
            _ if value.starts_with('{') && value.ends_with('}') => flags.push(format!("{flag}={name}={value}")),
            Some(values) => layers.push(ValuesLayer::Values(values)),
            None => flags.push(format!("{flag}={name}={}", value.replace(',', "\\,"))),
        }
    }
    flags
}

fn flags(helm: &Value) -> Vec<String> {
    let mut flags = Vec::new();
    flags.extend(version(&helm["kubeVersion"]).map(|version| format!("--kube-version={version}")));
    flags.extend(items(&helm["apiVersions"]).iter().filter_map(text).map(|api| format!("--api-versions={api}")));
    flags.extend((helm["skipSchemaValidation"] == true).then(|| "--skip-schema-validation".to_owned()));
    flags
}
