//! A Helm repository and an OCI registry on loopback, with the same charts.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ring::digest::{SHA256, digest};

use crate::{Cmd, Reply, Scratch, Site, Value, json};

#[derive(Default)]
struct Shelf {
    /// By name, and then by version.
    archives: BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    requests: Vec<String>,
}

pub struct Charts {
    site: Site,
    shelf: Arc<Mutex<Shelf>>,
}

impl Charts {
    pub fn start() -> Self {
        let shelf = Arc::new(Mutex::new(Shelf::default()));
        let served = shelf.clone();
        let site = Site::start(move |request| {
            let mut shelf = served.lock().unwrap();
            shelf.requests.push(request.path().to_owned());
            shelf.answer(request.path()).unwrap_or(Reply::new(404, "text/plain", "not found"))
        });
        Self { site, shelf }
    }

    /// `files` are all but Chart.yaml.
    pub fn publish(&self, name: &str, version: &str, files: &[(&str, &str)]) {
        let folder = Scratch::new();
        folder.write(&format!("{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: {version}\n"));
        files.iter().for_each(|(file, content)| drop(folder.write(&format!("{name}/{file}"), content)));
        Cmd::new("tar").args(["czf", "chart.tgz", name]).current_dir(folder.path()).run().success();
        let archive = fs::read(folder.join("chart.tgz")).unwrap();
        self.shelf.lock().unwrap().archives.entry(name.to_owned()).or_default().insert(version.to_owned(), archive);
    }

    pub fn repository(&self) -> String {
        self.site.url("/stable")
    }

    /// With no scheme.
    pub fn registry(&self) -> String {
        self.site.url("/charts").replace("https://", "")
    }

    /// A value for `SSL_CERT_FILE` that trusts both.
    pub fn certificate_file(&self) -> PathBuf {
        self.site.certificate_file()
    }

    /// How many requests have had this in their path.
    pub fn requests_for(&self, needle: &str) -> usize {
        self.shelf.lock().unwrap().requests.iter().filter(|path| path.contains(needle)).count()
    }
}

impl Shelf {
    fn answer(&self, path: &str) -> Option<Reply> {
        let json = |value: Value| Reply::new(200, "application/json", value.to_string());
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["stable", "index.yaml"] => Some(json(self.index())),
            ["stable", name, version, _] => {
                Some(Reply::new(200, "application/gzip", self.archives.get(name)?.get(version)?.clone()))
            }
            ["v2", ""] => Some(json(json!({}))),
            ["v2", "charts", name, "tags", "list"] => {
                Some(json(json!({"tags": Vec::from_iter(self.archives.get(name)?.keys())})))
            }
            ["v2", "charts", name, "manifests" | "blobs", wanted] => {
                let mut all =
                    self.archives.get(name)?.iter().flat_map(|(version, archive)| image(name, version, archive));
                let (_, media_type, bytes) = all.find(|(tag, _, bytes)| tag == wanted || sha256(bytes) == wanted)?;
                Some(Reply::new(200, media_type, bytes.clone()).header("docker-content-digest", &sha256(&bytes)))
            }
            _ => None,
        }
    }

    fn index(&self) -> Value {
        let entry = |name: &str, version: &String| json!({"apiVersion": "v2", "name": name, "version": version, "urls": [format!("{name}/{version}/{name}-{version}.tgz")]});
        let entries = self
            .archives
            .iter()
            .map(|(name, versions)| (name, Vec::from_iter(versions.keys().map(|it| entry(name, it)))));
        json!({"apiVersion": "v1", "entries": BTreeMap::from_iter(entries)})
    }
}

/// The manifest, the configuration and the layer, each with its tag and its media type.
fn image(name: &str, version: &str, archive: &[u8]) -> [(String, &'static str, Vec<u8>); 3] {
    let config = json!({"apiVersion": "v2", "name": name, "version": version}).to_string().into_bytes();
    let config = (String::new(), "application/vnd.cncf.helm.config.v1+json", config);
    let layer = (String::new(), "application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive.to_vec());
    let describe = |(_, media_type, bytes): &(String, &str, Vec<u8>)| json!({"mediaType": media_type, "digest": sha256(bytes), "size": bytes.len()});
    let media_type = "application/vnd.oci.image.manifest.v1+json";
    let manifest =
        json!({"schemaVersion": 2, "mediaType": media_type, "config": describe(&config), "layers": [describe(&layer)]});
    [(version.to_owned(), media_type, manifest.to_string().into_bytes()), config, layer]
}

fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", String::from_iter(digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}"))))
}
