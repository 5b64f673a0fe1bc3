//! The example under each heading of docs/reference/findings.md is what `check` prints in that situation.

use e2e::*;

use crate::page::{Page, wrapped};
use crate::terminal::{Terminal, start_plane};

#[test]
fn each_example_is_real() {
    let (page, plane) = (Page::read("docs/reference/findings.md"), start_plane());
    page.assert_is(&page.with_blocks("text", |code, _| {
        let story = Story { widgets: Widgets::install(&plane), terminal: Terminal::new(Some(&plane)) };
        let output = story.tell(code).stdout.replace(&story.widgets.group, "example.com");
        wrapped(&excerpt(code, &output))
    }));
}

/// The finding's own paragraph. If its fix points to the command at the end, that command stands in its place.
fn excerpt(code: &str, output: &str) -> String {
    let is_wanted = |paragraph: &&str| paragraph.split_whitespace().nth(1) == Some(code);
    let finding = output.split("\n\n").find(is_wanted).unwrap_or_else(|| panic!("no {code} in:\n{output}"));
    let next = output.lines().last().and_then(|last| last.strip_prefix("Next: "));
    next.map_or_else(|| finding.to_owned(), |next| finding.replace("run the command at the end", next))
}

struct Story {
    widgets: Widgets,
    terminal: Terminal,
}

impl Story {
    fn tell(&self, code: &str) -> Output {
        let Self { widgets, terminal } = self;
        let mut release = widgets.crd();
        release.store(NEW).remove(OLD);
        match code {
            "StoredVersionDropped" | "StaleFieldOwners" | "VersionInUse" => {
                widgets.create(2);
                widgets.store(NEW);
            }
            "StorageVersionDropped" => widgets.edit(|crd| crd.add(NEW)),
            "NoCommonVersion" => {}
            "DataLoss" => {
                widgets.create(2);
                return self.check(widgets.crd().without_field(OLD, "color"));
            }
            "CrdRemoved" => {
                self.install_chart("operator", &widgets.crd().0);
                widgets.create(2);
                self.write(
                    "release.yaml",
                    &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}),
                );
                return terminal.run("storage-migrator check -f release.yaml --release default/operator");
            }
            "ConversionUnavailable" => {
                let webhook = Webhook::conversion(|_, _| Err("unknown color".to_owned()));
                widgets.create(2);
                widgets.edit(|crd| crd.store(NEW).convert_with(&webhook));
                wait_until("the webhook to be in use", || !widgets.api().get(&widgets.collection(NEW)).is_ok());
                let output = self.check(&release);
                return Output {
                    stdout: output.stdout.replace(&webhook.url(), "https://operator.example.com/"),
                    ..output
                };
            }
            "ApplyRejected" => return self.check(widgets.crd().cluster_scoped()),
            "CrdNotServed" => {
                let names = json!({"kind": "Widget", "plural": "gadgets", "singular": "gadget"});
                let name = format!("gadgets.{}", widgets.group);
                return self.check(release.set("/metadata", "name", name.into()).set("/spec", "names", names));
            }
            "ObjectsInvalid" => {
                widgets.create(3);
                return self.check(widgets.crd().field(OLD, "size", json!({"type": "integer", "minimum": 3})));
            }
            "ManifestInvalid" => return self.check_with(&widgets.crd(), json!({"size": 1, "shape": "round"})),
            "ManifestUsesDroppedVersion" => {
                widgets.store(NEW);
                return self.check_with(&release, json!({"size": 1}));
            }
            "CrdMissing" => {
                self.write("release.yaml", &widgets.crd().add(NEW).0);
                return terminal.run("storage-migrator check -f release.yaml --installed");
            }
            "StaleOwnerReferences" => {
                widgets.create(1);
                let uid = &widgets.get(OLD, 0)["metadata"]["uid"];
                let api_version = format!("{}/{OLD}", widgets.group);
                let owner = json!({"apiVersion": api_version, "kind": "Widget", "name": "w0", "uid": uid});
                let child = json!({"metadata": {"name": "w0-settings", "ownerReferences": [owner]}});
                widgets.api().post("/api/v1/namespaces/team-0/configmaps", &child).ok();
                widgets.store(NEW);
            }
            "HelmReleaseStale" => {
                self.install_chart("shop", &widgets.object(OLD, 0, Widgets::spec(0)));
                widgets.store(NEW);
            }
            "AdmissionRuleStale" => {
                let rule = json!({"apiGroups": [widgets.group], "apiVersions": [OLD], "resources": ["widgets"],
                    "operations": ["CREATE", "UPDATE"]});
                let policy = json!({"metadata": {"name": "widget-size"}, "spec": {
                    "matchConstraints": {"resourceRules": [rule]},
                    "validations": [{"expression": "object.spec.size < 10"}]}});
                widgets.api().post("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", &policy).ok();
                widgets.store(NEW);
            }
            "CompetingInstallers" => {
                let mut crd = widgets.crd();
                widgets
                    .api()
                    .apply(&crd.path(), "widget-operator", &crd.set("/spec/names", "shortNames", json!(["wd"])).0)
                    .ok();
                return self.check(&widgets.crd());
            }
            "UnreadableEdit" => {
                let damaged = json!({"metadata": {"annotations": {"storage-migrator.io/edit": "{"}}});
                widgets.api().merge_patch(&widgets.crd().path(), &damaged).ok();
                return self.check(&widgets.crd());
            }
            "ReleaseTooLarge" => {
                let noise = (0..80_000u64).map(|it| format!("{:x}\n", it.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
                self.write("operator/Chart.yaml", &json!({"apiVersion": "v2", "name": "operator", "version": "2.0.0"}));
                terminal.folder.write("operator/files/schemas", String::from_iter(noise));
                return terminal.run("PATH=${HELM%/*} storage-migrator check --chart ./operator");
            }
            "NotRendered" => {
                let set = |version| {
                    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet",
                    "metadata": {"name": "operators", "namespace": "argocd"},
                    "spec": {"template": {"spec": {"source": {"chart": "operator", "targetRevision": version}}}}})
                };
                self.write("old/operators.yaml", &set("1.0.0"));
                self.write("new/operators.yaml", &set("2.0.0"));
                return terminal.run("storage-migrator check --from old -f new");
            }
            _ => panic!("the example of {code} needs a story here"),
        }
        self.check(&release)
    }

    fn write(&self, file: &str, document: &Value) {
        self.terminal.folder.write(file, serde_saphyr::to_string(document).unwrap());
    }

    fn check(&self, release: &Crd) -> Output {
        self.write("release.yaml", &release.0);
        self.terminal.run("storage-migrator check -f release.yaml --qps 0")
    }

    /// With the manifest of one Widget at the old version.
    fn check_with(&self, release: &Crd, spec: Value) -> Output {
        self.write("release/crds.yaml", &release.0);
        self.write("release/widget.yaml", &self.widgets.object(OLD, 0, spec));
        self.terminal.run("storage-migrator check -f release/ --qps 0")
    }

    /// Helm installs a release with this as its only template.
    fn install_chart(&self, name: &str, template: &Value) {
        self.write("chart/Chart.yaml", &json!({"apiVersion": "v2", "name": name, "version": "1.0.0"}));
        self.write("chart/templates/all.yaml", template);
        self.terminal.set_up(&format!("helm install {name} chart --take-ownership"));
    }
}
