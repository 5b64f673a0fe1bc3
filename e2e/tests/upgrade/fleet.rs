//! One command on several clusters.

use e2e::*;

use crate::fixture::*;

#[test]
fn a_dead_cluster_holds_up_no_other() {
    let a = Fixture::stale(Plane::shared(), 2);
    let b = Widgets::install_crd(troubled_plane(), Crd::widgets(&a.group));
    b.create(3);
    b.store(NEW);
    let (files, nobody) = (Scratch::new(), Port::reserve());
    let dead = a.plane.kubeconfig().with_server(&format!("https://{}", nobody.address()));
    let renamed = |(name, kubeconfig): (&str, &Kubeconfig)| {
        files.write(name, kubeconfig.document().to_string().replace("\"e2e\"", &format!("\"{name}\"")))
    };
    let all = [("a", a.plane.kubeconfig()), ("dead", &dead), ("b", b.plane.kubeconfig())].map(renamed);
    let release = Release::without(&a, OLD);
    let run = |words: &str| {
        Cmd::migrator(words).env("KUBECONFIG", std::env::join_paths(&all).unwrap()).current_dir(files.path())
    };

    let table = run("check --all-contexts --qps 0 -f").arg(&release.path).run().exits(3).stdout;
    let prepared =
        run(&format!("prepare --context a --context dead --context b -o json {FAST} --backup saved.yaml -f"))
            .arg(&release.path)
            .run();

    assert_eq!(table.matches("the release lacks").count(), 1, "{table}");
    assert_contains(&table, &format!("{} [a, b]", a.name));
    let clusters = prepared.exits(3).json()["clusters"].take();
    let codes: Vec<_> =
        items(&clusters).iter().map(|cluster| json!([cluster["context"], cluster["exitCode"]])).collect();
    assert_eq!(codes, [json!(["a", 0]), json!(["dead", 3]), json!(["b", 0])]);
    for (widgets, context, count) in [(&*a, "a", 2), (&b, "b", 3)] {
        widgets.assert_migrated(count);
        let saved = std::fs::read_to_string(files.join(&format!("saved.{context}.yaml"))).unwrap();
        assert_eq!(yaml_documents(&saved).len(), count);
    }
    for command in ["status", "migrate"] {
        run(&format!("{command} {} --context a --context b", a.name))
            .run()
            .success()
            .says("a         0      1 Current");
    }
    run(&format!("migrate {} --all-contexts --api-server {}", a.name, a.plane.kubeconfig().server())).run().exits(2);
    run(&format!("rescue {} --all-contexts", a.name)).run().exits(2).says("one --context");
}

#[test]
fn an_ignore_is_reported_only_if_it_matches_on_no_cluster() {
    let (widgets, files) = (Fixture::stale(Plane::shared(), 1), Scratch::new());
    let all = [("stale", Plane::shared()), ("empty", troubled_plane())].map(|(name, plane)| {
        files.write(name, plane.kubeconfig().document().to_string().replace("\"e2e\"", &format!("\"{name}\"")))
    });
    let release = Release::without(&widgets, OLD);

    let check = Cmd::migrator("check --all-contexts --qps 0 --ignore StoredVersionDropped --ignore DataLoss -f");
    let output = check.arg(&release.path).env("KUBECONFIG", std::env::join_paths(&all).unwrap()).run().exits(1);

    assert_eq!(output.stderr.matches("matches no finding").count(), 1, "{output}");
    output.says("--ignore DataLoss matches no finding");
}

#[test]
fn prepare_asks_the_named_api_servers_for_watches_and_before_its_dry_runs() {
    let webhook = Webhook::conversion(|_, _| Ok(()));
    let widgets = Fixture::stale(troubled_plane(), 1);
    widgets.edit(|crd| crd.convert_with(&webhook));
    let (balancer, named) = (Proxy::start(&widgets.plane), Proxy::start(&widgets.plane));
    let mut release = Release::without(&widgets, OLD);
    release.kubeconfig = balancer.kubeconfig().clone();

    release.prepare(&format!("--api-server {}", named.url())).passes();

    for path in ["/metrics".to_owned(), format!("/apis/{}/{NEW}", widgets.group)] {
        let asked = [&balancer, &named].map(|proxy| proxy.count(|request| request.path() == path) > 0);
        assert_eq!(asked, [false, true], "{path}");
    }
}
