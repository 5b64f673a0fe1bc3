//! scripts/tools.sh, with a server on loopback in the place of the makers' download sites, and the guard of
//! scripts/test-cluster.sh.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use e2e::*;

const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const KUBERNETES: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kubectl"];

/// Download sites whose programs are scripts that print their own name.
struct Mirror {
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    port: Port,
    cache: Scratch,
}

impl Mirror {
    fn start() -> Self {
        let mirror = Self { files: Arc::default(), port: Port::reserve(), cache: Scratch::new() };
        let (listener, files) = (mirror.port.listen(), mirror.files.clone());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let file = files.lock().unwrap().get(head[0].split(' ').nth(1).unwrap()).cloned();
                let status = if file.is_some() { "200 OK" } else { "404 Not Found" };
                write!(stream, "HTTP/1.0 {status}\r\n\r\n").unwrap();
                stream.write_all(&file.unwrap_or_default()).unwrap();
            }
        });
        mirror
    }

    fn with_kubernetes(version: &str) -> Self {
        let mirror = Self::start();
        for name in KUBERNETES {
            let path = format!("/k8s/v{version}/bin/linux/{ARCH}/{name}");
            mirror.put(&format!("{path}.sha256"), sha256(program(name).as_bytes()));
            mirror.put(&path, program(name));
        }
        let name = format!("etcd-v3.4.16-linux-{ARCH}");
        let folder = "/github/etcd-io/etcd/releases/download/v3.4.16";
        mirror.put_archive(folder, &format!("{name}.tar.gz"), &format!("{name}/etcd"), "SHA256SUMS");
        mirror
    }

    fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.files.lock().unwrap().insert(path.to_owned(), content.into());
    }

    fn put_archive(&self, folder: &str, archive: &str, member: &str, checksums: &str) {
        let files = Scratch::new();
        files.write(member, program(member.rsplit('/').next().unwrap()));
        Cmd::new("tar").current_dir(files.path()).args(["-czf", archive, member]).run().success();
        let bytes = fs::read(files.join(archive)).unwrap();
        let sums = format!("{}  another.tar.gz\n{}  {archive}\n", sha256(b"another"), sha256(&bytes));
        self.put(&format!("{folder}/{checksums}"), sums);
        self.put(&format!("{folder}/{archive}"), bytes);
    }

    fn script(&self, words: &str) -> Cmd {
        let site = |name: &str| format!("http://{}/{name}", self.port.address());
        Cmd::new(tools::repository().join("scripts/tools.sh"))
            .words(words)
            .env("TOOLS_SOURCE", "releases")
            .env("TOOLS_CACHE", self.cache.path())
            .env("K8S_RELEASES", site("k8s"))
            .env("HELM_RELEASES", site("helm"))
            .env("GITHUB_URL", site("github"))
    }

    fn cached(&self) -> usize {
        fs::read_dir(self.cache.path()).unwrap().count()
    }
}

fn program(name: &str) -> String {
    format!("#!/bin/sh\necho {name}\n")
}

fn sha256(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

#[track_caller]
fn assert_provides(output: &Output, name: &str) {
    let path = Path::new(output.stdout.trim_end()).join(name);
    assert_eq!(Cmd::new(path).run().success().stdout.trim_end(), name);
}

#[test]
fn kubernetes_is_downloaded_once_and_then_comes_from_the_cache() {
    let mirror = Mirror::with_kubernetes("1.34.3");

    let first = mirror.script("").run().success();

    for name in KUBERNETES.into_iter().chain(["etcd"]) {
        assert_provides(&first, name);
    }
    mirror.files.lock().unwrap().clear();
    assert_eq!(mirror.script("").run().success().stdout, first.stdout);
}

#[test]
fn k8s_version_picks_another_and_one_that_does_not_exist_is_an_error() {
    let mirror = Mirror::with_kubernetes("1.30.3");

    assert_provides(&mirror.script("").env("K8S_VERSION", "1.30.3").run().success(), "kubectl");
    mirror.script("").env("K8S_VERSION", "1.99.0").run().exits(1).says("cannot download").says("1.99.0");
    mirror.script("").env("K8S_VERSION", "../latest").run().exits(1).says("not a Kubernetes version");
}

#[test]
fn a_download_that_fails_its_checksum_is_refused_and_leaves_nothing() {
    let etcd = "/github/etcd-io/etcd/releases/download/v3.4.16";
    for damaged in [
        format!("/k8s/v1.34.3/bin/linux/{ARCH}/kubectl"),
        format!("{etcd}/etcd-v3.4.16-linux-{ARCH}.tar.gz"),
        format!("{etcd}/SHA256SUMS"),
    ] {
        let mirror = Mirror::with_kubernetes("1.34.3");
        mirror.put(&damaged, "");

        let output = mirror.script("").run().exits(1).says("does not match its checksum");

        assert_eq!((output.stdout.as_str(), mirror.cached()), ("", 0));
    }
}

#[test]
fn concurrent_calls_end_with_one_install() {
    let mirror = Mirror::with_kubernetes("1.34.3");

    parallel(4, |_| assert_provides(&mirror.script("").run().success(), "etcd"));

    assert_eq!(mirror.cached(), 2, "one folder, and the link to it");
}

#[test]
fn the_other_tools_are_downloaded_by_name() {
    let mirror = Mirror::start();
    let helm = format!("helm-v3.19.0-linux-{ARCH}.tar.gz");
    mirror.put_archive("/helm", &helm, &format!("linux-{ARCH}/helm"), &format!("{helm}.sha256sum"));
    let folder = "/github/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1";
    mirror.put_archive(folder, &format!("kustomize_v5.8.1_linux_{ARCH}.tar.gz"), "kustomize", "checksums.txt");
    let (folder, name) = ("/github/rhysd/actionlint/releases/download/v1.7.12", "actionlint_1.7.12");
    mirror.put_archive(folder, &format!("{name}_linux_{ARCH}.tar.gz"), "actionlint", &format!("{name}_checksums.txt"));

    for (tool, name) in [("helm3", "helm"), ("kustomize", "kustomize"), ("actionlint", "actionlint")] {
        assert_provides(&mirror.script(tool).run().success(), name);
    }
    mirror.script("hammer").run().exits(1).says("unknown tool");
}

#[test]
fn kubebuilder_assets_is_used_as_it_is_if_it_is_complete() {
    let (mirror, assets) = (Mirror::start(), tools::bin_folder("kubernetes"));

    let output = mirror.script("").env("KUBEBUILDER_ASSETS", &assets).run().success();

    assert_eq!((Path::new(output.stdout.trim_end()), mirror.cached()), (assets.as_path(), 0));
    mirror.script("").env("KUBEBUILDER_ASSETS", mirror.cache.path()).run().exits(1).says("has no etcd");
}

#[test]
fn the_cluster_test_runs_only_on_a_kind_context_that_it_is_given() {
    for context in ["", "kind-", "production"] {
        let make = Cmd::new("make").arg("test-cluster").arg(format!("KIND_CONTEXT={context}"));
        make.current_dir(tools::repository()).run().exits(2).says("name the context of a throwaway kind cluster");
    }
}
