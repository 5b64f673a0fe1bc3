//! From files, stdin, URLs, charts and kustomizations to Kubernetes objects with their places.

mod document;
mod download;
mod error;
mod events;
mod folder;
mod limits;
mod reader;
mod render;
mod scalar;
mod source;
mod text;

pub use document::{Document, Place, STDIN};
pub use error::InputError;
pub use render::{Chart, RenderContext};
pub use source::{Source, read};
pub use text::parse;

#[cfg(test)]
mod tests;
