//! From a kubeconfig to an authenticated connection.

mod address;
pub mod config;
pub mod connection;
mod credentials;
mod kubeconfig;
mod no_proxy;
mod proxy;
mod tls;
mod transport;
mod trust;
pub mod web;
