//! Every sentence, table and suggested command for a finding, a step or a report. Nothing here does I/O.

mod assessment;
mod command;
pub mod fleet;
pub mod json;
pub mod markdown;
mod refusal;
pub mod reports;
pub mod restore;
pub mod sarif;
pub mod steps;
pub mod table;
mod words;

pub use assessment::Assessment;
pub use command::{ClusterFlags, Invocation, StoreFlag};
pub use words::message;

#[cfg(test)]
mod tests;
