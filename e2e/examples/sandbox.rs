//! `make sandbox`: a shell in which the commands of the README and of Get started can be typed.

use std::env;
use std::process::Command;

use e2e::{Plane, Sandbox, example_files};

fn main() {
    println!("Starting a throwaway etcd and kube-apiserver on loopback");
    let plane = Plane::start();
    let (sandbox, files) = (Sandbox::install(&plane), example_files());
    println!("$ {}", sandbox.command);
    println!("The controller runs as a local process. This folder is a copy of docs/examples. `exit` removes it all.");

    // A startup file or an inherited variable could point kubectl at a real cluster.
    Command::new("bash")
        .args(["--norc", "--noprofile"])
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| name == "TERM" || name == "LANG"))
        .env("PS1", "sandbox$ ")
        .env("HOME", files.path())
        .env("PATH", sandbox.path())
        .env("KUBECONFIG", plane.kubeconfig().path())
        .current_dir(files.path())
        .status()
        .expect("bash starts");
}
