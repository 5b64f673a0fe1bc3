//! Each fault ends in success, or in a message with the cause and the next step, in bounded time.

mod access;
mod controller;
#[allow(dead_code, reason = "the controller target uses the rest")]
#[path = "../controller/fixture.rs"]
mod controller_fixture;
mod lists;
mod outcome;
mod replies;
mod server;
mod signals;
mod webhooks;
