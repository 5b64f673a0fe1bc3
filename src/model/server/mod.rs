//! What the API server's replies mean.

pub mod admission;
pub mod listing;
pub mod reply;
pub mod watches;

/// Whether a server of this `gitVersion` is Kubernetes `1.minor` or later. One that cannot be read counts as older.
pub fn is_at_least(git_version: &str, minor: u32) -> bool {
    let mut numbers = git_version.trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(first)), Some(Ok(second))) if (first, second) >= (1, minor))
}
