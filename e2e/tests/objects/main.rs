//! Objects that are awkward to migrate: each comes through whole, or stays untouched and is named.

mod acceptance;
mod admission;
mod backup;
mod controller;
#[allow(dead_code, reason = "the controller target uses the rest")]
#[path = "../controller/fixture.rs"]
mod controller_fixture;
mod dry_run;
mod fixtures;
mod harmless;
mod invalid;
mod lifecycle;
mod loss;
mod owners;
mod record;
mod requests;
mod secrecy;
mod serving;
#[path = "../races/storage.rs"]
mod storage;
mod unwritable;
