//! Sends requests, with retries, pacing and paging.

mod body;
pub mod client;
pub mod endpoint;
mod pace;
pub mod pages;
pub mod request;
mod retry;
