//! Kubernetes I/O.

mod address;
mod admission;
mod body;
mod catalog;
mod client;
mod config;
mod connection;
pub mod crds;
mod credentials;
pub mod discovery;
mod endpoint;
pub mod helm;
mod just_listed;
pub mod kinds;
mod kubeconfig;
mod no_proxy;
mod pace;
mod pages;
mod proxy;
mod recent;
mod request;
mod retry;
mod servers;
mod tls;
mod transport;
mod trust;
pub mod web;

pub use admission::AdmissionRules;
pub use catalog::{Catalog, Crds};
pub use client::{Cluster, ConnectError, Limits, Response};
pub use config::ConfigSource;
pub use endpoint::Endpoint;
pub use pages::{Coverage, Page, Pager};
pub use request::{PatchKind, Request};
pub use servers::Servers;

pub use crate::model::writes::Change;
