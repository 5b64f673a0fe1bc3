//! Kubernetes I/O.

mod connect;
mod read;
mod requests;

pub use self::connect::config::ConfigSource;
pub use self::connect::web;
pub use self::read::catalog::{Catalog, Crds};
pub use self::read::servers::Servers;
pub use self::read::{admission, changes, crds, discovery, helm, kinds};
pub use self::requests::client::{Cluster, ConnectError, Limits};
pub use self::requests::endpoint::Endpoint;
pub use self::requests::pages::{Coverage, Page, Pager};
pub use self::requests::request::{PatchKind, Request};
