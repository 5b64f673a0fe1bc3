//! Every command that a finding suggests runs as it is printed, and gets further.

use e2e::*;

use crate::fixture::*;

#[test]
fn the_command_of_every_finding_does_its_job() {
    let release = Release::new(Plane::shared(), yaml([&Crd::widgets("codes.example.com").0]));
    let checks = release.check("").output.json()["checks"].take();
    let codes = Vec::from_iter(items(&checks).iter().map(|check| text(&check["code"])));
    assert!(codes.contains(&"NotRendered"), "the report lists only {codes:?}");
    parallel(codes.len(), |index| Case(codes[index]).run());
}

/// The commands of the findings with this code.
struct Case<'a>(&'a str);

impl Case<'_> {
    fn run(&self) {
        let plane = Plane::shared();
        match self.0 {
            "StoredVersionDropped" => {
                let widgets = Fixture::stale(plane, 1);
                self.is_removed(&Release::without(&widgets, OLD), "");
                let stranded = Fixture::stale(troubled_plane(), 1);
                strand(&stranded);
                self.is_removed(&Release::of(&stranded, |crd| crd.label("release", "2")), "");
            }
            "StorageVersionDropped" => {
                let (_widgets, release) = rollback(plane, 1);
                self.is_removed(&release, "");
            }
            "NoCommonVersion" => {
                let widgets = Fixture::install(plane);
                self.is_removed(&Release::of(&widgets, |crd| crd.store(NEW).remove(OLD)), "");
            }
            "StaleFieldOwners" => {
                let widgets = current(plane, 0);
                widgets.apply(OLD, 0, Widgets::spec(0)).ok();
                self.is_removed(&Release::without(&widgets, OLD), "");
            }
            "DataLoss" => self.data_loss(),
            "CrdRemoved" => {
                let (widgets, name) = (uninstalled(plane), unique("operator"));
                Release::of(&widgets, |crd| crd).helm(3, &format!("install {name}")).success();
                widgets.crd().wait_until_in_effect(plane.api());
                widgets.create(1);
                self.is_removed(&Release::new(plane, yaml([&config_map(&name)])), &format!("--release default/{name}"));
            }
            "ConversionUnavailable" => {
                let (widgets, webhook) =
                    (Fixture::stale(troubled_plane(), 1), Webhook::conversion(|_, _| Err("no".into())));
                widgets.edit(|crd| crd.convert_with(&webhook));
                wait_until("the webhook to be in use", || !widgets.api().get(&widgets.collection(NEW)).is_ok());
                self.pasted(&Release::without(&widgets, OLD), "").exits(1).says("team-0/w0");
            }
            "ApplyRejected" => {
                let widgets = Fixture::install(plane);
                let release = Release::of(&widgets, |crd| crd.add(NEW));
                self.pasted(&release, "--method server --field-manager successor").success();
                release.kubectl("apply --server-side --field-manager successor").success();
            }
            "CrdNotServed" => {
                let widgets = current(troubled_plane(), 1);
                let broken = format!("{}team-0/w0", widgets.crd().etcd_prefix());
                widgets.plane.etcd().put(&broken, widgets.object("v0", 0, json!({})).to_string());
                wait_until("LIST to fail", || widgets.api().get(&widgets.collection(NEW)).code == 500);
                self.pasted(&Release::of(&widgets, |crd| crd), "--installed").success().says("Conditions:");
            }
            "ObjectsInvalid" => {
                let widgets = current(plane, 1);
                self.has_none(
                    Release::of(&widgets, |crd| crd.field(NEW, "size", json!({"type": "integer", "minimum": 3})))
                        .check(""),
                );
            }
            "ManifestInvalid" => {
                let widgets = current(plane, 0);
                let odd = widgets.object(NEW, 0, json!({"shape": "round"}));
                self.has_none(Release::new(plane, yaml([&widgets.crd().0, &odd])).check(""));
            }
            "ManifestUsesDroppedVersion" => {
                // The second cluster does not serve the version to move to yet.
                for widgets in [current(plane, 0), Fixture::install(plane)] {
                    let (crd, old) =
                        (widgets.crd().store(NEW).remove(OLD).clone(), widgets.object(OLD, 0, Widgets::spec(0)));
                    self.is_removed(&Release::new(plane, yaml([&crd.0, &old])), "");
                }
            }
            "CrdMissing" => self.crd_missing(),
            "VersionInUse" => {
                let widgets = Fixture::stale(plane, 1);
                self.has_none(Release::without(&widgets, OLD).check(""));
            }
            "StaleOwnerReferences" => self.stale_owner_references(),
            "HelmReleaseStale" => self.helm_release_stale(),
            "AdmissionRuleStale" => {
                let widgets = current(plane, 0);
                let _rule = Admission::validating(plane.api(), widgets.rule().exactly(OLD), |_| Verdict::Allow);
                self.has_none(Release::without(&widgets, OLD).check(""));
            }
            "CompetingInstallers" => {
                let widgets = Fixture::install(plane);
                let mut crd = widgets.crd();
                plane
                    .api()
                    .apply(&crd.path(), "rival", &crd.set("/spec/names", "shortNames", json!([unique("w")])).0)
                    .ok();
                self.pasted(&Release::of(&widgets, |crd| crd), "").success().says("manager: rival");
            }
            "UnreadableEdit" => {
                let widgets = Fixture::install(troubled_plane());
                let damaged = json!({"metadata": {"annotations": {"storage-migrator.io/edit": "{"}}});
                widgets.api().merge_patch(&widgets.crd().path(), &damaged).ok();
                self.pasted(&Release::of(&widgets, |crd| crd), "").success().says("storedVersions:");
            }
            "ReleaseTooLarge" => {
                let noise = (0..80_000u64).map(|it| format!("{:x}\n", it.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
                let chart = Release::in_chart(plane, "files/schemas", String::from_iter(noise));
                self.has_none(Findings::of(chart.as_chart(3, "check -o json")));
            }
            "NotRendered" => {
                let (files, set) = (Scratch::new(), |version| {
                    json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": {"name": "a"},
                        "spec": {"template": {"spec": {"source": {"chart": "a", "targetRevision": version}}}}})
                });
                files.write("old/set.yaml", yaml([&set("1.0.0")]));
                files.write("new/set.yaml", yaml([&set("2.0.0")]));
                self.has_none(Findings::of(Cmd::migrator("check -o json --from old -f new").current_dir(files.path())));
            }
            code => panic!("{code} needs a case here"),
        }
    }

    fn data_loss(&self) {
        let widgets = Fixture::install(Plane::shared());
        widgets.create(1);
        widgets.set_status(OLD, 0, json!({"phase": "Ready"}));
        let without_color = Release::of(&widgets, |crd| crd.without_field(OLD, "color"));
        self.pasted(&without_color, "").success().says("the values are saved");

        let without_phase = Release::of(&widgets, |crd| {
            crd.schema(OLD)["properties"]["status"] = json!({"type": "object"});
            crd
        });
        self.pasted(&without_phase, "").success().says("restore").never_says("DataLoss");

        let narrow_preferred = Release::of(&widgets, |crd| crd.add(NEW).without_field(NEW, "color"));
        let findings = narrow_preferred.check("");
        let quoted = findings.fix(self.0).split('`').nth(1).expect("a command that shows the values");
        paste(&narrow_preferred.kubeconfig, quoted).success().says("color: blue");
    }

    fn crd_missing(&self) {
        let (plane, packages) = (Plane::shared(), Scratch::new());
        let crd = || yaml([&Crd::widgets(&format!("{}.example.com", unique("missing"))).0]);
        let [folder, packed] =
            [(); 2].map(|()| Release::in_chart(plane, "crds/a.yaml", crd()).with("crds/b.yaml", crd()));
        plane.helm(3, "package --destination").arg(packages.path()).arg(packed.chart()).run().success();
        for chart in [folder.chart(), &packages.join("operator-1.0.0.tgz")] {
            let check = |flags| {
                plane.migrator(&format!("check --installed {flags} --chart")).arg(chart).env("PATH", path_with_helm(3))
            };
            let printed = check("").run().exits(1).stdout;
            assert_eq!(printed.matches("kubectl apply").count(), 1, "{printed}");

            paste(plane.kubeconfig(), Findings::of(check("-o json")).fix(self.0)).success();

            Findings::of(check("-o json")).lacks(self.0);
        }
    }

    fn stale_owner_references(&self) {
        let widgets = Fixture::install_with(Plane::shared(), |crd| crd.add(NEW).unserve(NEW));
        widgets.create(1);
        let mut child = config_map(&unique("child"));
        child["metadata"]["ownerReferences"] = json!([old_reference(&widgets)]);
        widgets.api().post("/api/v1/namespaces/team-0/configmaps", &child).ok();
        let release = Release::of(&widgets, |crd| crd.add(NEW).store(NEW).remove(OLD));
        let findings = release.check("").has("warning", self.0, &["Once one is"]);

        widgets.edit(|crd| crd.add(NEW).store(NEW));
        paste(&release.kubeconfig, findings.fix(self.0)).success();

        release.check("").lacks(self.0);
    }

    fn helm_release_stale(&self) {
        let (widgets, name) = (current(Plane::shared(), 0), unique("shop"));
        let chart = |size| Release::new(&widgets.plane, yaml([&widgets.object(OLD, 0, json!({"size": size}))]));
        let (upgrade, release) =
            (format!("upgrade --install --namespace team-0 {name}"), Release::without(&widgets, OLD));
        chart(1).helm(3, &upgrade).success();
        self.is_removed(&release, "");

        let next = chart(2);
        assert!(kill_after(&widgets.plane, 1, |through| through.helm(3, &upgrade).arg(next.chart())));
        self.pasted(&release, "").success().says("pending-upgrade");
    }

    #[track_caller]
    fn pasted(&self, release: &Release, flags: &str) -> Output {
        paste(&release.kubeconfig, release.check(flags).fix(self.0))
    }

    #[track_caller]
    fn is_removed(&self, release: &Release, flags: &str) {
        self.pasted(release, flags).success();
        release.check(flags).lacks(self.0);
    }

    /// For a finding that only its reader can remove.
    #[track_caller]
    fn has_none(&self, findings: Findings) {
        assert_eq!(command_in(findings.fix(self.0)), None, "the command of {} needs a case here", self.0);
    }
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

#[test]
fn the_convert_of_a_check_with_no_cluster_needs_none() {
    const CODE: &str = "ManifestUsesDroppedVersion";
    let only_old = Crd::widgets("offline.example.com");
    let (both, only_new) = (only_old.clone().add(NEW).clone(), only_old.clone().store(NEW).remove(OLD).clone());
    let widget =
        json!({"apiVersion": format!("offline.example.com/{OLD}"), "kind": "Widget", "metadata": {"name": "w"}});
    for (former, from) in
        [(&only_old, "--from old"), (&both, "--from old"), (&only_old, "--from -"), (&both, "--from-ref main")]
    {
        let former = yaml([&former.0]);
        let repository = Repository::new([("old/crd.yaml", &former), ("new/crd.yaml", &former)]);
        repository.write("new/crd.yaml", yaml([&only_new.0]));
        repository.write("new/my widget.yaml", yaml([&widget]));
        let check = || {
            Findings::of(
                Cmd::migrator(&format!("check -o json -f new {from}")).current_dir(repository.path()).stdin(&former),
            )
        };
        let findings = check();

        let command = command_in(findings.fix(CODE)).expect("a command");
        shell(Plane::shared().kubeconfig(), &format!("cd '{}'\n{command}", repository.path().display())).success();

        check().lacks(CODE);
    }
}
