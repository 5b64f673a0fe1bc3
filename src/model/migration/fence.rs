//! When it is safe to begin a pass.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::model::crd::Crd;

/// What one API server publishes about one resource.
#[derive(Clone, Debug, PartialEq)]
pub enum PublishedHash {
    Absent,
    NoHash,
    Hash(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerState {
    Current,
    Stale,
    Unknown,
}

fn storage_version_hash(crd: &Crd, version: &str) -> String {
    BASE64_STANDARD.encode(&Sha256::digest(format!("{}/{version}/{}", crd.group, crd.names.kind))[..8])
}

/// Whether a server has seen the CRD's storage version. `published` is from a version that the CRD serves.
pub fn judge(crd: &Crd, published: &PublishedHash) -> ServerState {
    let mut known = crd.versions.iter().map(|version| &version.name).chain(&crd.stored_versions);
    match published {
        PublishedHash::Absent => ServerState::Stale,
        PublishedHash::Hash(hash) if *hash == storage_version_hash(crd, &crd.storage_version) => ServerState::Current,
        PublishedHash::Hash(hash) if known.any(|version| *hash == storage_version_hash(crd, version)) => {
            ServerState::Stale
        }
        // The hash is opaque by contract: one that fits no version means that its function has changed.
        PublishedHash::Hash(_) | PublishedHash::NoHash => ServerState::Unknown,
    }
}

/// How much of `wait` is still to pass, given when the versions changed and the server's clock.
pub fn remaining(wait: Duration, changed: Option<Timestamp>, now: Option<Timestamp>) -> Duration {
    let age = changed.zip(now).and_then(|(changed, now)| Duration::try_from(now.duration_since(changed)).ok());
    // The time of the change is rounded down to a second.
    wait.saturating_sub(age.unwrap_or_default().saturating_sub(Duration::from_secs(1)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::crd::Names;

    #[test]
    fn a_server_is_judged_by_the_hash_that_it_publishes() {
        let crd = Crd {
            group: "apps".into(),
            names: Names { kind: "Deployment".into(), ..Names::default() },
            storage_version: "v1".into(),
            stored_versions: vec!["v1beta1".into(), "v1".into()],
            ..Crd::default()
        };
        // What every cluster publishes for apps/v1 Deployments.
        assert_eq!(judge(&crd, &PublishedHash::Hash("8aSe+NMegvE=".into())), ServerState::Current);
        assert_eq!(judge(&crd, &PublishedHash::Hash(storage_version_hash(&crd, "v1beta1"))), ServerState::Stale);
        assert_eq!(judge(&crd, &PublishedHash::Absent), ServerState::Stale);
        assert_eq!(judge(&crd, &PublishedHash::Hash("other".into())), ServerState::Unknown);
    }

    #[test]
    fn only_a_dated_change_shortens_the_wait() {
        let at = |second| Timestamp::from_second(second).ok();
        let left = |changed, now| remaining(Duration::from_secs(65), changed, now).as_secs();
        assert_eq!([left(at(100), at(110)), left(at(100), at(500))], [56, 0]);
        assert_eq!([left(None, at(500)), left(at(100), None), left(at(500), at(100))], [65; 3]);
    }
}
