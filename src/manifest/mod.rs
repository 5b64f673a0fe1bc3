//! From files and stdin to Kubernetes objects with their places.

pub mod input;
pub mod yaml;
