//! `controller` and the StorageMigration kind, as a platform team uses them.

mod automatic;
mod builtins;
mod fixture;
mod kind;
mod lifecycle;
mod observability;
mod recheck;
mod requests;
mod resume;
mod scheduling;
mod status;
mod versions;
