//! What `check` costs, beside the plainest way to read the same things.

use std::fs;
use std::time::Instant;

use e2e::{Api, Crd, NEW, Plane, Scratch, Value, items, json, text, yaml_documents};

use crate::account::Account;
use crate::contenders::{LONGEST_RUN, Usage, measure};
use crate::fleet::{self, Fleet, KIB};
use crate::report::{Figure, Target, median};
use crate::settings::Settings;
use crate::system;

/// A release that leaves each of its CRDs as it is installed.
pub fn unchanged(settings: &Settings) -> Vec<Figure> {
    let crds = published_crds(settings, settings.scaled(200));
    let yaml: String = crds.iter().map(|crd| format!("---\n{}", serde_saphyr::to_string(&crd.0).unwrap())).collect();
    let (plane, files) = (Plane::options().like_production().start(), Scratch::new());
    let release = files.write("release.yaml", &yaml);
    let account = Account::ordinary(&plane);
    let apply = |flags: &str| {
        let start = Instant::now();
        let words = format!("apply --server-side {flags} -f {}", release.display());
        account.kubeconfig.kubectl(&words).spawn().wait_within(LONGEST_RUN).success();
        start.elapsed().as_secs_f64()
    };
    apply("");
    crds.iter().for_each(|crd| crd.wait_until_in_effect(plane.api()));

    let (mut ours, mut requests, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..settings.rounds {
        system::let_calm_down(&plane);
        let before = account.dispatched();
        ours.push(measure(&account, &format!("check -f {} --method server --qps 0", release.display())).0);
        requests.push(account.dispatched() - before);
        system::let_calm_down(&plane);
        theirs.push(apply("--dry-run=server"));
    }
    let ratio = median(ours.iter().zip(&theirs).map(|(usage, seconds)| usage.seconds / seconds));
    let usage = Usage::median(&ours);
    vec![
        Figure::count("CRDs", crds.len() as f64),
        Figure::new("the release as YAML", yaml.len() as f64 / fleet::MIB as f64, "MiB"),
        Figure::new("check", usage.seconds, "s"),
        Figure::new("kubectl apply --server-side --dry-run=server", median(theirs.into_iter()), "s"),
        Figure::new("time against kubectl's", ratio, "times").target(Target::AtMost(0.25)),
        Figure::count("requests", median(requests.into_iter())),
        Figure::new("peak RSS", usage.peak_mib, "MiB"),
        Figure::new("CPU", usage.cpu_seconds, "s"),
    ]
}

/// Operators' CRDs, repeated in further API groups until there are `count`. No webhook is there to convert.
pub fn published_crds(settings: &Settings, count: usize) -> Vec<Crd> {
    let read = |path| fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}; set BENCH_CRDS"));
    let documents = settings.crd_files.iter().flat_map(|path| yaml_documents(&read(path)));
    let originals: Vec<_> = documents.filter(|document| document["kind"] == "CustomResourceDefinition").collect();
    assert!(!originals.is_empty(), "the files of BENCH_CRDS hold no CRD");
    let copy = |index: usize| {
        let mut crd = Crd(originals[index % originals.len()].clone());
        let group = format!("copy{}.{}", index / originals.len(), crd.group());
        let name = format!("{}.{group}", crd.plural());
        crd.set("/metadata", "name", name.into()).set("/spec", "group", group.into());
        crd.0["spec"].as_object_mut().unwrap().remove("conversion");
        crd
    };
    (0..count).map(copy).collect()
}

/// A release that adds rules, so that every stored object has to be validated.
pub fn validation(settings: &Settings) -> Vec<Figure> {
    let (few, mut figures) = validate(settings, settings.scaled(10_000));
    let (many, more_figures) = validate(settings, settings.scaled(100_000));
    figures.extend(more_figures);
    figures.push(Figure::new("time an object, many against few", many / few, "times").target(Target::AtMost(1.2)));
    figures
}

/// Returns the seconds an object too.
fn validate(settings: &Settings, objects: usize) -> (f64, Vec<Figure>) {
    let fleet = Fleet::settled(Plane::options().like_production().start(), objects, KIB);
    let (account, files) = (Account::ordinary(&fleet.plane), Scratch::new());
    let release = files.write("release.json", stricter(&fleet.crds[0]).0.to_string());
    let words = format!("check -f {} --method server --field-manager installer --qps 0 -o json", release.display());

    let (mut ours, mut lists) = (Vec::new(), Vec::new());
    for _ in 0..settings.rounds {
        let (usage, report) = measure(&account, &words);
        let report: Value = serde_json::from_str(&report).unwrap();
        let invalid = items(&report["findings"]).iter().find(|finding| finding["code"] == "ObjectsInvalid");
        assert!(invalid.is_some_and(|finding| finding["objectCount"] == 1), "one object is too small: {report}");
        ours.push(usage);
        lists.push(bare_list(&account.api, &fleet));
    }
    let ratio = median(ours.iter().zip(&lists).map(|(usage, seconds)| usage.seconds / seconds));
    let usage = Usage::median(&ours);
    let figure = |name, value, unit| Figure::new(format!("{objects} objects: {name}"), value, unit);
    let figures = vec![
        figure("peak RSS", usage.peak_mib, "MiB").target(Target::Under(60.0)),
        figure("time", usage.seconds, "s"),
        figure("time of a bare LIST", median(lists.into_iter()), "s"),
        figure("time against the bare LIST's", ratio, "times"),
        figure("CPU", usage.cpu_seconds, "s"),
    ];
    (usage.seconds / objects as f64, figures)
}

/// One rule of each common sort. Only the first object, of size 1, breaks one.
fn stricter(crd: &Crd) -> Crd {
    let mut crd = crd.clone();
    crd.field(NEW, "color", json!({"type": "string", "enum": ["blue", "red"]}));
    crd.field(NEW, "note", json!({"type": "string", "maxLength": 4096, "pattern": "^[a-z]*$"}));
    let spec = &mut crd.schema(NEW)["properties"]["spec"];
    spec["required"] = json!(["size"]);
    spec["x-kubernetes-validations"] = json!([{"rule": "self.size >= 2"}]);
    crd
}

/// The seconds that it takes to read and parse every object, in pages of kubectl's size.
pub fn bare_list(api: &Api, fleet: &Fleet) -> f64 {
    let (collection, start) = (fleet::collection(&fleet.crds[0]), Instant::now());
    let (mut listed, mut token) = (0, String::new());
    loop {
        let page = api.get(&format!("{collection}?limit=500&continue={token}")).ok();
        listed += items(&page["items"]).len();
        token = text(&page["metadata"]["continue"]).to_owned();
        if token.is_empty() {
            assert_eq!(listed, fleet.objects());
            return start.elapsed().as_secs_f64();
        }
    }
}
