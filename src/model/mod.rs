//! Pure decisions. Nothing here does I/O or reads a clock.

pub mod crd;
pub mod duration;
pub mod install;
pub mod loss;
pub mod migration;
pub mod object;
pub mod path;
pub mod remedy;
pub mod saved;
pub mod schema;
pub mod server;
pub mod target;
pub mod text;
pub mod validate;

#[cfg(test)]
mod properties;
