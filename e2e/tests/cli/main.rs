//! `status` and `migrate`, as a user runs them.

mod builtins;
mod certificates;
mod clients;
mod credentials;
mod errors;
mod help;
mod migrate;
mod proxies;
mod retire;
mod server_address;
mod status;
mod targets;
mod terminal;
