//! What the gate on a pull request costs, beside the least that any such gate must do.

use std::time::Instant;

use e2e::{Charts, Cmd, Crd, NEW, Repository, json, path_with_helm, tools, yaml_documents};

use crate::check::published_crds;
use crate::report::{Figure, Target, median};
use crate::settings::Settings;

const RELEASES: usize = 50;

/// One HelmRelease of many gets a new version of its chart, which has ten CRDs of real size.
pub fn bump(settings: &Settings) -> Vec<Figure> {
    let (charts, crds) = (Charts::start(), published_crds(settings, 10));
    let yaml = |crd: &Crd| format!("---\n{}", serde_saphyr::to_string(&crd.0).unwrap().replace("{{", "("));
    let shared: String = crds.iter().map(yaml).collect();
    let widgets = Crd::widgets("example.com");
    for (version, widgets) in [("1.0.0", widgets.clone()), ("1.1.0", widgets.clone().add(NEW).clone())] {
        charts.publish("operator-0", version, &[("templates/crds.yaml", &(shared.clone() + &yaml(&widgets)))]);
    }
    let files = manifests(settings.scaled(2000), &charts.repository());
    let repository = Repository::new(files.iter().map(|(name, content)| (name, content)));
    repository.edit("apps/releases/0.yaml", "1.0.0", "1.1.0");
    let seconds = |command: Cmd| {
        let command = command.env("PATH", path_with_helm(4)).env("SSL_CERT_FILE", charts.certificate_file());
        command.current_dir(repository.path()).run().success()
    };
    let template = |version: &str| {
        let words = format!("template operator-0 --repo {} --version {version}", charts.repository());
        seconds(Cmd::new(tools::helm(4)).words(&words)).elapsed.as_secs_f64()
    };

    let (mut ours, mut helm, mut parse) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..settings.rounds {
        ours.push(seconds(Cmd::migrator("check --from-ref main -f apps")).says("11 CRDs").elapsed.as_secs_f64());
        helm.push(template("1.0.0") + template("1.1.0"));
        let start = Instant::now();
        let read = |name: &str| std::fs::read_to_string(repository.join(name)).unwrap();
        assert_eq!(files.iter().flat_map(|(name, _)| yaml_documents(&read(name))).count(), files.len());
        parse.push(start.elapsed().as_secs_f64());
    }
    let ratio = median((0..ours.len()).map(|round| ours[round] / (helm[round] + parse[round])));
    vec![
        Figure::count("manifests", files.len() as f64),
        Figure::new("check --from-ref", median(ours.into_iter()), "s"),
        Figure::new("two runs of helm template", median(helm.into_iter()), "s"),
        Figure::new("one plain parse of the files", median(parse.into_iter()), "s"),
        Figure::new("time against their sum", ratio, "times").target(Target::AtMost(1.3)),
    ]
}

fn manifests(count: usize, url: &str) -> Vec<(String, String)> {
    let object = |api_version: &str, kind: &str, name: String, spec| {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "a"}, "spec": spec});
        serde_saphyr::to_string(&object).unwrap()
    };
    let release = |index: usize| {
        let source = json!({"kind": "HelmRepository", "name": "stable"});
        let chart = json!({"chart": format!("operator-{index}"), "version": "1.0.0", "sourceRef": source});
        let spec = json!({"chart": {"spec": chart}, "values": {"replicas": 2}});
        (
            format!("apps/releases/{index}.yaml"),
            object("helm.toolkit.fluxcd.io/v2", "HelmRelease", format!("operator-{index}"), spec),
        )
    };
    let deployment = |index: usize| {
        let env = Vec::from_iter((0..10).map(|it| json!({"name": format!("SETTING_{it}"), "value": "some value"})));
        let container = json!({"name": "app", "image": "app:1", "env": env, "ports": [{"containerPort": 8080}]});
        let labels = json!({"app": format!("app-{index}")});
        let spec = json!({"selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
        (
            format!("apps/team-{}/{index}.yaml", index % 100),
            object("apps/v1", "Deployment", format!("app-{index}"), spec),
        )
    };
    let source = object("source.toolkit.fluxcd.io/v1", "HelmRepository", "stable".to_owned(), json!({"url": url}));
    let others = (0..count.saturating_sub(RELEASES + 1)).map(deployment);
    (0..RELEASES).map(release).chain([("apps/stable.yaml".to_owned(), source)]).chain(others).collect()
}
