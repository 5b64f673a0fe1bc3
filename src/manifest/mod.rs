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
pub use events::events;
pub use folder::files;
pub use render::{Chart, RenderContext};
pub use scalar::is_plain_string;
pub use source::{Source, read, read_file};
pub use text::{decode, locate, parse, without_marks};

#[cfg(test)]
mod tests;
