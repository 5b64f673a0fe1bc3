//! `check` on a GitOps repository, with the real git, helm and kubectl.

mod action;
mod cluster;
mod fixture;
mod from_ref;
mod installers;
mod unknowns;
