//! The cluster of the README: a control plane with the chart installed, and its pod running as a local process.

use std::ffi::OsString;
use std::{env, fs};

use crate::{Cmd, Plane, Pod, Port, Replica, Scratch, tools, wait_until};

/// A copy of `docs/examples`.
pub fn example_files() -> Scratch {
    let folder = Scratch::new();
    Cmd::new("cp").arg("-R").arg(tools::repository().join("docs/examples/.")).arg(folder.path()).run().success();
    folder
}

pub struct Sandbox {
    pub controller: Replica,
    /// The Helm command that installed it.
    pub command: String,
    bin: Scratch,
}

impl Sandbox {
    /// The waits are short, as no operator has to come up and nothing else writes. With no Service to route to it, the
    /// guard is reached by its URL.
    pub fn install(plane: &Plane) -> Self {
        let guard = Port::reserve();
        let words = format!(
            "install storage-migrator charts/storage-migrator --namespace storage-migrator --create-namespace \
             --set soak=0s,settle=5s,guard.url=https://{}/validate",
            guard.address()
        );
        plane.helm(4, &words).current_dir(tools::repository()).run().success();
        wait_until("our CRD", || plane.api().get("/apis/storage-migrator.io/v1alpha1/storagemigrations").is_ok());
        let deployment = plane.api().get("/apis/apps/v1/namespaces/storage-migrator/deployments/storage-migrator").ok();
        let controller = Pod::of(plane, &deployment).start_guarding_at(guard);

        let bin = Scratch::new();
        for (name, program) in [
            ("storage-migrator", tools::migrator()),
            ("kubectl", tools::kubernetes("kubectl", None)),
            ("helm", tools::helm(4)),
        ] {
            std::os::unix::fs::symlink(fs::canonicalize(program).unwrap(), bin.join(name)).unwrap();
        }
        Self { controller, command: format!("helm {words}"), bin }
    }

    /// A `PATH` that finds the product, kubectl and helm first.
    pub fn path(&self) -> OsString {
        let others = env::var_os("PATH").unwrap_or_default();
        env::join_paths([self.bin.path().to_owned()].into_iter().chain(env::split_paths(&others))).unwrap()
    }
}
