//! Tables, JSON, Markdown, SARIF and suggested commands. Nothing here does I/O.

mod assessment;
mod command;
pub mod fleet;
pub mod json;
pub mod markdown;
pub mod reports;
pub mod restore;
pub mod sarif;
pub mod steps;
pub mod table;

pub use self::assessment::Assessment;
pub use self::command::{ClusterFlags, Invocation, StoreFlag};

#[cfg(test)]
mod tests;
