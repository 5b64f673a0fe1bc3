//! Gathers facts, about one CRD or a whole release, from a cluster or from files. It reads and dry-runs, and never writes.

mod admission;
mod apply;
mod children;
mod clients;
mod failure;
mod files;
mod gather;
mod helm;
mod live;
mod objects;
#[expect(dead_code, reason = "no caller judges a single change yet")]
mod one_crd;
mod overview;
mod serving;
#[cfg(test)]
pub mod testing;

pub use self::files::from_files;
pub use self::helm::render_context;
pub use self::live::ClusterSurvey;
pub use self::overview::{Overview, overview};
