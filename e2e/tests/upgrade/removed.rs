//! CRDs that leave a release. `check` speaks first, and then the real installer shows whether it was right.

use e2e::*;

use crate::fixture::*;

fn gadgets(widgets: &Widgets) -> Crd {
    let mut crd = widgets.crd();
    crd.set("/metadata", "name", json!(format!("gadgets.{}", widgets.group)));
    crd.set("/spec", "names", json!({"kind": "Gadget", "plural": "gadgets"}));
    crd
}

/// Two Widgets, of a Helm release that has their CRD and the Gadgets' among its templates.
fn installed(major: u8) -> (Fixture, String) {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    Release::new(&widgets.plane, yaml([&widgets.crd().0, &gadgets(&widgets).0]))
        .helm(major, &format!("install {name}"))
        .success();
    widgets.crd().wait_until_in_effect(widgets.api());
    widgets.create(2);
    (widgets, name)
}

pub fn is_deleted(widgets: &Widgets) -> bool {
    let reply = widgets.api().get(&widgets.crd().path());
    reply.code == 404 || reply.json()["metadata"]["deletionTimestamp"].is_string()
}

#[test]
fn helm_deletes_a_crd_that_moves_to_the_crds_folder() {
    for major in [3, 4] {
        let (widgets, name) = installed(major);
        let next =
            Release::new(&widgets.plane, yaml([&gadgets(&widgets).0])).with("crds/w.yaml", yaml([&widgets.crd().0]));
        let rendered = next.helm(major, &format!("template --include-crds {name}")).success().stdout;

        let whole = Findings::of(widgets.plane.migrator("check -o json --method helm -f -").stdin(rendered));
        let one_file = next.check("--method helm").passes().lacks("CrdRemoved");

        let whole = whole.blocked_by(&["CrdRemoved"]);
        assert_eq!(
            (&whole.first("CrdRemoved")["resource"], &whole.first("CrdRemoved")["objectCount"]),
            (&json!(widgets.name), &json!(2))
        );
        assert_eq!(one_file.skipped(), ["CrdRemoved"]);
        next.helm(major, &format!("upgrade {name}")).success();
        assert!(is_deleted(&widgets));
    }
}

#[test]
fn after_prepare_helm_keeps_only_the_crd_with_objects_even_if_the_chart_has_none_left() {
    for major in [3, 4] {
        let (widgets, name) = installed(major);
        let next = Release::new(
            &widgets.plane,
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string(),
        );
        let prepare = |flags: &str| {
            Findings::of(next.as_chart(major, &format!("prepare -o json {FAST} --release default/{name} {flags}")))
        };
        prepare("").blocked_by(&["CrdRemoved"]).has("warning", "CrdRemoved", &["no objects"]).says("kubectl patch");

        let let_go = format!("--ignore CrdRemoved={}", widgets.name);
        prepare("").has("blocker", "CrdRemoved", &[&let_go]);
        assert_eq!(prepare(&format!("{ALLOW} {let_go}")).exits(0).steps(), [""; 0]);

        prepare(ALLOW).passes().has("warning", "CrdRemoved", &["no objects"]);

        next.helm(major, &format!("upgrade {name}")).success();
        assert!(!is_deleted(&widgets));
        assert_whole(&widgets, OLD, 2);
        wait_until("the empty CRD to go", || widgets.api().get(&gadgets(&widgets).path()).code == 404);
    }
}

#[test]
fn kubectl_prunes_an_apply_set_unless_it_is_prepared() {
    for is_prepared in [false, true] {
        let (widgets, set) = (uninstalled(Plane::shared()), unique("set"));
        let apply = |release: &Release| {
            let words = format!("apply --server-side --prune --applyset {set} -n default -f");
            // ApplySets are kubectl's own work, and the kubectl of the oldest tested Kubernetes lacks them.
            let kubectl = widgets.plane.kubeconfig().command(tools::kubernetes("kubectl", Some("1.34.3")), &words);
            kubectl.arg(&release.path).env("KUBECTL_APPLYSET", "true").run().success();
        };
        apply(&Release::new(&widgets.plane, yaml([&widgets.crd().0, &gadgets(&widgets).0])));
        widgets.crd().wait_until_in_effect(widgets.api());
        widgets.create(1);
        let next = Release::new(&widgets.plane, yaml([&gadgets(&widgets).0]));

        let findings = next.check("--prune").blocked_by(&["CrdRemoved"]);
        if is_prepared {
            paste(&next.kubeconfig, findings.fix("CrdRemoved")).success();
        }

        assert_eq!(findings.all.len(), 1, "{}", findings.output);
        apply(&next);
        assert_eq!(is_deleted(&widgets), !is_prepared);
    }
}

#[test]
fn a_crd_with_no_objects_blocks_if_the_chart_would_create_one() {
    let (widgets, name) = (uninstalled(Plane::shared()), unique("operator"));
    Release::of(&widgets, |crd| crd).helm(3, &format!("install {name}")).success();
    let next = Release::new(&widgets.plane, yaml([&widgets.object(OLD, 0, Widgets::spec(0))]));

    let findings = Findings::of(next.as_chart(3, &format!("check -o json --release default/{name}")));

    findings.blocked_by(&["CrdRemoved"]).has("blocker", "CrdRemoved", &["team-0/w0"]);
}
