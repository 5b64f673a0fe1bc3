//! Kubernetes I/O.

mod admission;
mod catalog;
mod client;
mod config;
mod connection;
pub mod crds;
mod credentials;
pub mod discovery;
mod endpoint;
mod just_listed;
mod kubeconfig;
mod pace;
mod pages;
mod recent;
mod request;
mod retry;
mod servers;
mod tls;
pub mod web;

pub use admission::AdmissionRules;
pub use catalog::{Catalog, Crds};
pub use client::{Cluster, ConnectError, Limits, Response};
pub use config::{ConfigError, ConfigSource};
pub use endpoint::Endpoint;
pub use pages::{Coverage, Page, Pager};
pub use request::{PatchKind, Request};
pub use servers::Servers;

pub use crate::model::writes::Change;
