//! The decisions of a migration: when it may begin, which versions it goes through, and which writes it sends.

pub mod fence;
pub mod mixed;
pub mod retire;
pub mod route;
pub mod writes;
