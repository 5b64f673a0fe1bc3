//! What `make dist` built, and the image made of it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use e2e::*;

use crate::release::Release;
use crate::{find, read};

fn dist() -> PathBuf {
    tools::repository().join("dist")
}

fn krew_manifest() -> Value {
    yaml_documents(&read("dist/storage-migrator.yaml")).remove(0)["spec"].take()
}

fn version() -> String {
    text(&krew_manifest()["version"]).strip_prefix('v').unwrap().to_owned()
}

fn archive_name() -> String {
    text(&krew_manifest()["platforms"][0]["uri"]).rsplit('/').next().unwrap().to_owned()
}

fn unpacked_archive() -> Scratch {
    let folder = Scratch::new();
    Cmd::new("tar").arg("-xzf").arg(dist().join(archive_name())).current_dir(folder.path()).run().success();
    folder
}

#[test]
#[ignore = "needs make dist"]
fn the_checksums_and_the_krew_manifest_match_the_files() {
    let checked = Cmd::new("sha256sum").words("--check SHA256SUMS").current_dir(dist()).run().success();
    assert_eq!(checked.stdout.lines().count() + 1, fs::read_dir(dist()).unwrap().count());
    let platform = &krew_manifest()["platforms"][0];
    assert_contains(&read("dist/SHA256SUMS"), &format!("{}  {}", text(&platform["sha256"]), archive_name()));

    let folder = unpacked_archive();
    assert!(folder.join("LICENSE").is_file());
    Cmd::new(folder.join(text(&platform["bin"]))).arg("--version").run().success().says(&version());
}

#[test]
#[ignore = "needs make dist"]
fn the_packaged_chart_installs() {
    let mut release = Release::new(4);
    release.chart = dist().join(format!("storage-migrator-{}.tgz", version()));
    release.deploy(&json!({}));
    let objects = yaml_documents(&release.helm("get manifest sm").run().success().stdout);
    let container = &find(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], format!("storage-migrator:{}", version()));
}

#[test]
#[ignore = "needs make dist, buildah and root"]
fn the_image_holds_only_the_binary_and_migrates() {
    let store = Scratch::new();
    let settings = format!(
        "[storage]\ndriver = \"vfs\"\ngraphroot = {:?}\nrunroot = {:?}\n",
        store.join("root"),
        store.join("run")
    );
    let settings = store.write("storage.conf", settings);
    let isolated = |command: Cmd| command.env("CONTAINERS_STORAGE_CONF", &settings).env("BUILDAH_ISOLATION", "chroot");
    let buildah = |words: &str| isolated(Cmd::new("buildah")).words(words);
    isolated(Cmd::new(tools::repository().join("scripts/dist-image.sh"))).arg(dist()).arg("sm").run().success();
    buildah("from --pull-never --name trial localhost/sm").run().success();
    let config = buildah("inspect --type container trial").run().success().json()["OCIv1"]["config"].take();
    assert_eq!(config["User"], "65532:65532");
    let root = buildah("mount trial").run().success().stdout;
    let files = fs::read_dir(root.trim()).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(Vec::from_iter(files), ["storage-migrator"]);

    let widgets = Widgets::stale(Plane::shared(), 10);
    // By name, as a static binary has no library at hand to resolve one with.
    let admin = widgets.plane.kubeconfig();
    let by_name = admin.with_server(&admin.server().replace("127.0.0.1", "localhost"));
    fs::set_permissions(by_name.path(), Permissions::from_mode(0o644)).unwrap();
    buildah("run --env KUBECONFIG=/kubeconfig --volume")
        .arg(format!("{}:/kubeconfig:ro", by_name.path().display()))
        .words("trial --")
        .args(items(&config["Entrypoint"]).iter().map(text))
        .words(&widgets.migrate_words(""))
        .run()
        .success();
    widgets.assert_migrated(10);
}
