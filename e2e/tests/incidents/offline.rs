//! With no cluster, `check` says what it says with one, wherever it can check at all.

use std::collections::BTreeSet;

use e2e::*;

use crate::corpus::*;

fn offline(former: &[&str], next: &str) -> Findings {
    let from = former.iter().flat_map(|file| ["--from".into(), path(file)]);
    Findings::of(Cmd::migrator("check -o json -f").arg(path(next)).args(from))
}

#[test]
fn datadog_from_first_to_last_has_no_common_version_and_loses_values() {
    offline(&["datadog/1-old", "datadog/objects"], "datadog/3-dropped").blocked_by(&["DataLoss", "NoCommonVersion"]);
}

/// All but the words, which may differ in how they name a stored version.
fn essence(findings: &Findings, unchecked: &[String]) -> BTreeSet<String> {
    let checked = findings.all.iter().filter(|finding| !unchecked.iter().any(|code| finding["code"] == **code));
    checked
        .map(|finding| {
            json!(["code", "resource", "severity", "paths", "objectCount"].map(|key| &finding[key])).to_string()
        })
        .collect()
}

#[test]
fn offline_and_live_agree_on_every_chain() {
    let (plane, mut compared) = (&Plane::start(), 0);
    for chain in ["aso", "datadog", "flux", "gateway-api", "knative", "pulumi"] {
        let (first, objects) = (format!("{chain}/1-old"), format!("{chain}/objects"));
        offline(&[&first], &first).passes();
        // No pod serves a webhook here.
        let installed: Vec<_> = crds(&first)
            .iter_mut()
            .map(|crd| crd.set("/spec", "conversion", json!({"strategy": "None"})).0.take())
            .collect();
        installed.iter().for_each(|crd| drop(Crd(crd.clone()).apply(plane.api()).ok()));
        let documents = yaml_documents(&read(&objects));
        documents
            .iter()
            .filter_map(|object| object["metadata"]["namespace"].as_str())
            .for_each(|name| plane.api().ensure_namespace(name));
        Release::published(plane, &objects).kubectl("apply --server-side").success();
        let dumped = installed.iter().map(|crd| plane.api().get(&Crd(crd.clone()).path()).ok().to_string());
        let dump = Release::new(plane, dumped.collect::<Vec<_>>().join("\n"));

        for next in ["2-both", "3-dropped"]
            .map(|file| path(&format!("{chain}/{file}")))
            .into_iter()
            .filter(|file| file.exists())
        {
            let live = Findings::of(
                plane.migrator("check -o json --qps 0 --method server --field-manager installer -f").arg(&next),
            );
            let files = Findings::of(
                Cmd::migrator("check -o json --from")
                    .arg(&dump.path)
                    .arg("--from")
                    .arg(path(&objects))
                    .arg("-f")
                    .arg(&next),
            );

            let unchecked = [live.skipped(), files.skipped()].concat();
            assert_eq!(essence(&files, &unchecked), essence(&live, &unchecked), "{}", next.display());
            compared += essence(&live, &unchecked).len();
        }
    }
    assert!(compared >= 5, "only {compared} findings were compared");
}
