//! From files, stdin, URLs, charts and kustomizations to Kubernetes objects with their places.

mod crds;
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

pub use self::crds::{ChartPart, Origin, Release, ReleaseCrd, Retirement};
pub use self::document::{Document, Place, STDIN};
pub use self::error::InputError;
pub use self::events::events;
pub use self::folder::files;
pub use self::render::{Chart, RenderContext};
pub use self::scalar::is_plain_string;
pub use self::source::{Source, read, read_file};
pub use self::text::{decode, locate, parse, without_marks};

#[cfg(test)]
mod tests;
