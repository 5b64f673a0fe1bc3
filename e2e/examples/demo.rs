//! `make demo`: the story of the README. The controller migrates a CRD by itself, its guard refuses a release that would
//! lose a value, and `check` finds the same loss with no cluster.

use e2e::{Crd, NEW, OLD, Plane, Sandbox, example_files, wait_until};

const REQUEST: &str = "/apis/storage-migrator.io/v1alpha1/storagemigrations/widgets.example.com";

fn main() {
    step("Start a throwaway etcd and kube-apiserver on loopback");
    let plane = Plane::start();
    println!("Kubernetes 1.{} is at {}", plane.minor_version(), plane.api().url());

    step("Install the chart, with short waits. There is no kubelet, so its pod's command runs as a local process");
    let (sandbox, files, crd) = (Sandbox::install(&plane), example_files(), Crd::widgets("example.com"));
    println!("$ {}", sandbox.command);
    let run = |command: &str| {
        println!("$ {command}");
        let shell = plane.kubeconfig().command("bash", "-c").arg(format!("{command} 2>&1"));
        let output = shell.env("PATH", sandbox.path()).current_dir(files.path()).run();
        print!("{}", output.stdout);
        output
    };
    let show_storage = || {
        let in_etcd = plane.etcd().versions(&crd.etcd_prefix());
        let at = |version| in_etcd.get(version).copied().unwrap_or(0);
        let listed = crd.stored_versions(plane.api()).join(", ");
        println!("(etcd holds {} Widgets at {OLD} and {} at {NEW}. storedVersions is [{listed}].)", at(OLD), at(NEW));
        at(NEW)
    };

    step("Release 1.0 of an operator stores its Widgets at v1alpha1");
    run("kubectl apply --server-side -f releases/1.0.yaml").success();
    wait_until("Widgets to be served", || plane.kubectl("get widgets").run().code == Some(0));
    run("kubectl apply --server-side -f widgets.yaml").success();
    show_storage();

    step("Release 2.0 stores v1. The controller notices, and migrates the Widgets by itself");
    run("kubectl apply --server-side -f releases/2.0.yaml").success();
    wait_until("the controller's request", || plane.api().get(REQUEST).json()["status"]["conditions"].is_array());
    show_storage();
    run("kubectl wait storagemigration/widgets.example.com --for=condition=Ready --timeout=90s").success();
    run("kubectl get storagemigrations").success();
    assert_eq!(show_storage(), 2);

    step("Release 3.0 drops v1alpha1. Without that migration, the API server would refuse it");
    run("kubectl apply --server-side -f releases/3.0.yaml").success();

    step("Release 3.1 lacks spec.color, which a Widget holds. The guard refuses it");
    run("kubectl apply --server-side -f releases/3.1.yaml").exits(1).says("would lose spec.color");
    run("kubectl get widgets -o custom-columns=NAME:.metadata.name,COLOR:.spec.color").success().says("red");

    step("In a pull request, check finds the same loss with no cluster");
    run("storage-migrator check --from releases/3.0.yaml --from widgets.yaml -f releases/3.1.yaml --prune")
        .exits(1)
        .says("DataLoss");

    sandbox.controller.stop();
    println!("\nTo type these commands yourself, run `make sandbox`.");
}

fn step(title: &str) {
    println!("\n== {title}");
}
