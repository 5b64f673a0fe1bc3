use std::collections::BTreeSet;

use super::phrases::{NO_MATCHES, manifest_list};
use crate::check::{Code, ConvertBy, Facts, Finding, Fix, FixCommand, Judge, JudgeRule, Manifest, ManifestFault};
use crate::model::text::shell_word;

pub const JUDGE: Judge = Judge::new(
    Code::ManifestUsesDroppedVersion,
    "whether the release's objects use a version that goes",
    JudgeRule::Release(find),
);

fn find(facts: &Facts) -> Vec<Finding> {
    if let Err(gap) = &facts.manifests {
        return vec![JUDGE.unchecked("", gap)];
    }
    let unserved = facts.manifests_by(|manifest| match &manifest.fault {
        ManifestFault::Unserved { crd, successor } => {
            Some((crd.clone(), manifest.api_version.rsplit('/').next()?.to_owned(), successor.clone()))
        }
        _ => None,
    });
    let mut findings = Vec::new();
    for ((crd, version, successor), manifests) in unserved {
        let places = manifest_list(&manifests);
        let message = format!("{version} will not be served, so the install fails with {NO_MATCHES} at {places}");
        findings.push(JUDGE.blocker(&crd, message, convert(&crd, successor, &manifests)).with_manifests(&manifests));
    }
    findings
}

/// The command names the CRD, as the same files may hold other kinds that have such a version too.
fn convert(crd: &str, successor: Option<(String, ConvertBy)>, manifests: &[&Manifest]) -> Fix {
    let Some((version, by)) = successor else {
        return Fix::by_hand("remove those objects, or have the release serve a version of their kind");
    };
    let files: BTreeSet<_> =
        manifests.iter().filter(|manifest| manifest.is_local_file).map(|manifest| &manifest.place.file).collect();
    if files.is_empty() {
        return Fix::by_hand(format!(
            "write those objects at {version}. `convert` does that for the files that they come from"
        ));
    }
    let files = files.into_iter().map(|file| path_word(file)).collect::<Vec<_>>().join(" ");
    let convert = format!("convert {files} --kind {} --to {}", shell_word(crd), shell_word(&version));
    match by {
        ConvertBy::Cluster => Fix::run("", FixCommand::Ours(convert)),
        ConvertBy::File(crds) => Fix::run("", FixCommand::Ours(format!("{convert} --crds {}", path_word(&crds)))),
        ConvertBy::LaterCluster => Fix::run(format!("with a cluster that serves {version}"), FixCommand::Ours(convert)),
    }
}

/// A path that is taken neither for a flag nor for shell code.
fn path_word(file: &str) -> String {
    shell_word(&if file.starts_with('-') { format!("./{file}") } else { file.to_owned() })
}
