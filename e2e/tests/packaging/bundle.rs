//! scripts/dist-bundle.sh, on stand-ins for the four archives that a release's runners build.

use std::fs;

use e2e::*;

use crate::{find, read};

const PLATFORMS: [(&str, &str); 4] = [("darwin", "amd64"), ("darwin", "arm64"), ("linux", "amd64"), ("linux", "arm64")];

fn version() -> String {
    text(&yaml_documents(&read("charts/storage-migrator/Chart.yaml"))[0]["version"]).to_owned()
}

fn bundle(folder: &Scratch) -> Cmd {
    // The script gets an empty HOME, so it has to be told where the tools already are.
    let syft = tools::bin_folder("syft");
    let cache = syft.ancestors().nth(2).unwrap();
    assert!(tools::helm(3).starts_with(cache));
    Cmd::new(tools::repository().join("scripts/dist-bundle.sh")).arg(folder.path()).env("TOOLS_CACHE", cache)
}

#[test]
fn the_files_name_every_platform_the_image_and_the_manual() {
    let (folder, name) = (Scratch::new(), format!("storage-migrator-{}", version()));
    let file = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    for (os, arch) in PLATFORMS {
        folder.write(&format!("{name}-{os}-{arch}.tar.gz"), [os, arch].concat());
    }

    bundle(&folder)
        .env("DIST_URL", "https://example.com/it's here/")
        .env("DIST_IMAGE", "example.com:5000/tools/sm")
        .env("DIST_DOCS", "https://example.com/v1/docs")
        .run()
        .success();

    let checked = Cmd::new("sha256sum").words("--check SHA256SUMS").current_dir(folder.path()).run().success();
    assert_eq!(checked.stdout.lines().count() + 1, fs::read_dir(folder.path()).unwrap().count());
    let krew = yaml_documents(&file("storage-migrator.yaml")).remove(0);
    for (index, (os, arch)) in PLATFORMS.into_iter().enumerate() {
        let (entry, archive) = (&krew["spec"]["platforms"][index], format!("{name}-{os}-{arch}.tar.gz"));
        assert_eq!(entry["selector"]["matchLabels"], json!({"os": os, "arch": arch}));
        assert_eq!(entry["uri"], format!("https://example.com/it's here/{archive}"));
        assert_contains(&file("SHA256SUMS"), &format!("{}  {archive}", entry["sha256"].as_str().unwrap()));
    }
    let sbom: Value = serde_json::from_str(&file(&format!("{name}.spdx.json"))).unwrap();
    assert!(items(&sbom["packages"]).iter().any(|package| package["name"] == "kube"));

    let template = Cmd::new(tools::helm(4)).words("template --set prometheusRule.enabled=true");
    let rendered = template.arg(folder.join(&format!("{name}.tgz"))).run().success();
    let objects = yaml_documents(&rendered.says("https://example.com/v1/docs/reference/reasons.md#").stdout);
    let container = &find(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], format!("example.com:5000/tools/sm:{}", version()));
}

#[test]
fn a_bad_setting_or_a_missing_archive_is_refused_by_name() {
    let folder = Scratch::new();
    for (variable, value) in [("DIST_URL", "example.com"), ("DIST_IMAGE", "example.com/Tools"), ("DIST_DOCS", "a|b")] {
        bundle(&folder).env(variable, value).run().exits(1).says(variable);
    }
    bundle(&folder).run().exits(1).says("no archive");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
