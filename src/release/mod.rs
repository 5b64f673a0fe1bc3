//! From files, stdin, URLs, charts, kustomizations and GitOps repositories to Kubernetes objects with their places.

mod chart;
mod crds;
mod deployer;
mod document;
mod download;
mod error;
mod events;
mod folder;
mod git;
pub mod gitops;
mod kustomize;
mod limits;
mod packed;
mod program;
mod reader;
mod scalar;
mod source;
mod text;
mod tree;

pub use self::chart::Chart;
pub use self::chart::helm::{RenderContext, is_helm_3};
pub use self::chart::record::LARGEST_RECORD;
pub use self::chart::values::{DeployedValues, ValuesPolicy};
pub use self::crds::{ChartPart, Origin, Release, ReleaseCrd, Retirement};
pub use self::deployer::{Change, CrdsPolicy, Deployment, Oversized, Unrendered};
pub use self::document::{Document, Place, STDIN};
pub use self::error::InputError;
pub use self::events::events;
pub use self::folder::files;
pub use self::git::Checkout;
pub use self::kustomize::files as kustomization_files;
pub use self::packed::PackedJson;
pub use self::reader::TypedList;
pub use self::scalar::is_plain_string;
pub use self::source::{Input, Source, read, read_file};
pub use self::text::{decode, locate, parse, values, without_marks};
pub use self::tree::Tree;

#[cfg(test)]
mod tests;
