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
