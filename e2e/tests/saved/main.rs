//! Whatever a rewrite removes is saved first, and `restore` puts it back.

mod command;
mod controller;
#[allow(dead_code, reason = "the controller target uses the rest")]
#[path = "../controller/fixture.rs"]
mod controller_fixture;
mod fixture;
mod restore;
mod trial;
