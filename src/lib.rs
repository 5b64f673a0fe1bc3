//! Rewrites every stored object of a Kubernetes resource at its storage version, then trims the CRD's
//! `status.storedVersions`, so that upgrades which drop an old version go through.
//!
//! The stable interfaces are the command line and the `StorageMigration` API. This library only runs the former.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
#![cfg_attr(test, allow(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod api;
mod check;
mod cli;
mod cluster;
mod controller;
mod convert;
mod guard;
mod migrate;
mod model;
mod release;
mod render;
mod repair;
mod survey;

/// Runs the command line with this process's arguments, and returns its exit code.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
