//! Reports and logs name paths, never values, even when the cluster quotes one.

use e2e::*;

use crate::fixtures::*;

/// Widgets that all hold [`PRECIOUS`], and whose trouble the cluster words with the value in it wherever it can.
pub struct Indiscreet {
    pub widgets: Widgets,
    _hooks: (Webhook, [Admission; 2]),
}

impl Indiscreet {
    pub const FAILURES: [&str; 6] =
        ["w1 AdmissionMutates", "w2 DataLoss", "w3 AdmissionDenied", "w4 Invalid", "w5 ConversionFailed", "w6 Invalid"];

    pub fn new() -> Self {
        let conversion = Webhook::conversion(|object, _| {
            take(&mut object["spec"], "note");
            (object["metadata"]["name"] != "w5")
                .then_some(())
                .ok_or_else(|| format!("cannot convert {}", object["spec"]))
        });
        let mut specs = vec![json!({"color": PRECIOUS}); 7];
        specs[2]["note"] = PRECIOUS.into();
        specs[4]["size"] = 500.into();
        specs[6]["count"] = PRECIOUS.into();
        let widgets = upgraded(
            |crd| crd.field(OLD, "count", string()),
            &specs,
            |crd| {
                crd.schema(NEW)["x-kubernetes-validations"] = json!([{"rule": "!has(self.spec.size)"}]);
                crd.field(NEW, "count", json!({"type": "integer"})).convert_with(&conversion)
            },
        );
        let quoting =
            Admission::validating(widgets.api(), widgets.rule().with_status(), |review| match review.name() {
                "w3" => Verdict::Deny(format!("{} is not allowed", review.object()["spec"])),
                _ => Verdict::Allow,
            });
        let repainting = crate::admission::repainting(&widgets, widgets.rule());
        let refusal = widgets.api().merge_patch(&widgets.path(NEW, 3), &json!({}));
        assert_contains(&refusal.text(), PRECIOUS);
        assert_contains(&widgets.api().get(&widgets.path(NEW, 5)).text(), PRECIOUS);
        Self { widgets, _hooks: (conversion, [quoting, repainting]) }
    }
}

#[test]
fn no_command_prints_a_value() {
    let cluster = Indiscreet::new();
    let widgets = &cluster.widgets;

    let report = widgets.migrate("").exits(1).never_says(PRECIOUS).resource();
    assert_eq!(failures(&report), Indiscreet::FAILURES);

    for command in ["status --exit-code", "migrate --settle 0s --dry-run", "migrate --settle 0s --allow-data-loss"] {
        let output = widgets.plane.migrator(command).arg(&widgets.name).run();
        output.exits(1).says(&widgets.name).never_says(PRECIOUS);
    }
}

#[test]
fn a_webhook_that_quotes_a_secret_is_not_repeated() {
    let (plane, name) = (Plane::shared(), unique("secret"));
    let secret = json!({"metadata": {"name": name}, "stringData": {"password": PRECIOUS}});
    plane.api().post("/api/v1/namespaces/default/secrets", &secret).ok();
    let rule = Rule::new("", "secrets").operations(&["UPDATE"]);
    let _policy = Admission::mutating(plane.api(), rule, |_| {
        Verdict::Deny(format!("{PRECIOUS} is weak, even as {}", base64(PRECIOUS)))
    });

    let output = plane.migrator(&format!("migrate secrets -o json {FAST}")).run();

    let report = output.exits(1).never_says(PRECIOUS).never_says(&base64(PRECIOUS)).resource();
    assert!(failures(&report).contains(&format!("{name} AdmissionDenied")));
}
