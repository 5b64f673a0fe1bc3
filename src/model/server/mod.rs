//! What the API server's replies mean.

pub mod admission;
pub mod listing;
pub mod reply;
mod version;
pub mod watches;

pub use self::version::ServerVersion;
