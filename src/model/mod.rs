//! Pure decisions. Nothing here does I/O or reads a clock.

pub mod admission;
pub mod crd;
pub mod duration;
pub mod fence;
pub mod listing;
pub mod loss;
mod moves;
pub mod object;
pub mod owners;
pub mod path;
pub mod record;
pub mod remedy;
pub mod reply;
pub mod respell;
pub mod retire;
pub mod route;
pub mod saved;
pub mod schema;
pub mod target;
pub mod text;
pub mod trim;
mod unserved;
pub mod validate;
pub mod version;
pub mod watches;
pub mod writes;

#[cfg(test)]
mod properties;
