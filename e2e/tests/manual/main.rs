//! The manual cannot go stale: its sessions are run, its examples are real, and its links resolve.
//!
//! With `UPDATE_MANUAL=1`, the output that a page shows is replaced by the real one.

mod alerts;
mod findings;
mod links;
mod page;
mod sessions;
mod terminal;
