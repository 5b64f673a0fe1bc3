//! What Argo CD makes of an Application.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::objects::ObjectId;
use super::recipe::{
    ChartLocation, ChartPart, FolderPart, Part, Recipe, RecipeReader, ValuesLayer, items, overlay, text, version,
};
use crate::model::{Method, ReleaseOwner};
use crate::release::chart::helm::RemoteChart;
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
    let template = &spec["template"]["spec"];
    let sources = items(&template["sources"]).iter().chain([&template["source"]]);
    let mut patterns: Vec<_> =
        sources.filter_map(|source| text(&source["path"])).filter(|path| !path.starts_with('{')).collect();
    git_patterns(&spec["generators"], &mut patterns);
    for pattern in patterns {
        let fixed: PathBuf = Path::new(pattern)
            .iter()
            .take_while(|step| !step.to_string_lossy().contains(['*', '?', '[', '{']))
            .collect();
        if let Ok(path) = reader.repository.resolve(Path::new(""), &fixed.to_string_lossy()) {
            reader.refuse_files(cause, &path);
        }
    }
    Recipe::new(id, ReleaseOwner::ArgoCd { application: id.name.clone() }, Method::Client)
}

fn git_patterns<'a>(generators: &'a Value, found: &mut Vec<&'a str>) {
    for generator in items(generators) {
        let entries = ["directories", "files"].into_iter().flat_map(|list| items(&generator["git"][list]));
        found.extend(entries.filter(|entry| entry["exclude"] != true).filter_map(|entry| text(&entry["path"])));
        ["matrix", "merge"].iter().for_each(|nested| git_patterns(&generator[nested]["generators"], found));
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
        Part::Chart(Box::new(ChartPart {
            chart,
            namespace: text(&helm["namespace"]).unwrap_or(self.namespace).to_owned(),
            name: text(&helm["releaseName"]).unwrap_or(&self.id.name).to_owned(),
            values,
            replaces_defaults: false,
            flags: flags(helm),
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
    let revision = version(&source["targetRevision"]).unwrap_or("HEAD".to_owned());
    reader
        .refuse(format!("its path {path:?} is in {url} at {revision}, which is not this working tree"), source.clone())
}

/// Argo CD does not say whether a revision is a branch. One that looks like a version or a commit is taken for none.
fn is_own(source: &Value, path: &str, reader: &RecipeReader) -> bool {
    let is_pinned = version(&source["targetRevision"]).is_some_and(|revision| {
        revision.trim_start_matches(['v', '^', '~', '>', '=']).starts_with(|first: char| first.is_ascii_digit())
            || revision.starts_with("refs/tags/")
            || (revision.len() >= 7 && revision.chars().all(|letter| letter.is_ascii_hexdigit()))
    });
    !is_pinned && reader.repository.is_at(text(&source["repoURL"]), path)
}

fn flags(helm: &Value) -> Vec<String> {
    let set = |parameter: &Value| {
        let flag = if parameter["forceString"] == true { "--set-string" } else { "--set" };
        let value = parameter["value"].as_str().map_or_else(|| parameter["value"].to_string(), str::to_owned);
        // Helm would split at a comma, unless the value is a list in braces.
        let is_list = value.starts_with('{') && value.ends_with('}');
        let value = if is_list { value } else { value.replace("\\,", ",").replace(',', "\\,") };
        Some(format!("{flag}={}={value}", text(&parameter["name"])?))
    };
    let mut flags: Vec<_> = items(&helm["parameters"]).iter().filter_map(set).collect();
    flags.extend(version(&helm["kubeVersion"]).map(|version| format!("--kube-version={version}")));
    flags.extend(items(&helm["apiVersions"]).iter().filter_map(text).map(|api| format!("--api-versions={api}")));
    flags.extend((helm["skipSchemaValidation"] == true).then(|| "--skip-schema-validation".to_owned()));
    flags
}
