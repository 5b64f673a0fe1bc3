//! What `check` reads: files, URLs, charts and kustomizations. How YAML itself is read is tested in `src/release`.

mod files;
mod limits;
mod rendered;
mod url;

use e2e::*;

const GROUP: &str = "example.com";

/// `check` with no cluster, from a release with one Widget whose `color` is set. The next release is still to be given.
fn check() -> Cmd {
    static FORMER: std::sync::LazyLock<Scratch> = std::sync::LazyLock::new(|| {
        let folder = Scratch::new();
        folder.write("crd.json", Crd::widgets(GROUP).0.to_string());
        let widget = json!({"apiVersion": format!("{GROUP}/{OLD}"), "kind": "Widget",
            "metadata": {"name": "a", "namespace": "a"}, "spec": {"color": "red"}});
        folder.write("widget.json", widget.to_string());
        folder
    });
    Cmd::migrator("check --from").arg(FORMER.path())
}

/// A release that has no `color`.
fn lossy_release() -> String {
    yaml(Crd::widgets(GROUP).without_field(OLD, "color"))
}

fn yaml(crd: &Crd) -> String {
    serde_saphyr::to_string(&crd.0).unwrap()
}

/// Asserts that the lossy release was read.
#[track_caller]
fn finds_the_loss(check: Cmd) -> Output {
    check.run().exits(1).says("DataLoss").says("spec.color")
}
