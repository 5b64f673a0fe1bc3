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
mod one_crd;
mod overview;
mod removals;
mod requests;
mod sample;
mod serving;
#[cfg(test)]
pub mod testing;

pub use self::files::from_files;
pub use self::helm::{is_first_install, render_context, revision};
pub use self::live::ClusterSurvey;
pub use self::one_crd::one_crd;
pub use self::overview::{Overview, overview};
pub use self::removals::{RemovalSurvey, Removals};
pub use self::requests::add_controllers_view;
pub use self::sample::first_objects;
