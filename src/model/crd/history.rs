//! What the watch has seen of a CRD over time.

use std::sync::Arc;

use super::Crd;
use crate::api::CrdRevision;

/// A CRD, with the earliest generation since which its encoding is known to be unchanged.
#[derive(Clone, Debug)]
pub struct History {
    pub crd: Arc<Crd>,
    /// Every generation from this one on was seen, and none changed the encoding.
    steady_since: i64,
    /// The latest generation that removed a version, or that came after generations which the watch missed.
    pub lost_version_at: Option<i64>,
}

impl History {
    pub fn record(earlier: Option<&Self>, crd: Crd) -> Self {
        let earlier = earlier.filter(|earlier| earlier.crd.uid == crd.uid);
        // A generation that nobody saw may have flipped the storage version, and the next one flipped it back.
        let steady = earlier
            .filter(|earlier| earlier.crd.encoding == crd.encoding && crd.generation <= earlier.crd.generation + 1);
        let lost = earlier.is_some_and(|earlier| {
            crd.generation > earlier.crd.generation + 1
                || earlier.crd.versions.iter().any(|version| crd.version(&version.name).is_none())
        });
        Self {
            steady_since: steady.map_or(crd.generation, |earlier| earlier.steady_since),
            lost_version_at: if lost {
                Some(crd.generation)
            } else {
                earlier.and_then(|earlier| earlier.lost_version_at)
            },
            crd: crd.into(),
        }
    }

    /// Whether no change of encoding is known, or could have been missed, since `revision`.
    pub fn is_steady_since(&self, revision: &CrdRevision) -> bool {
        self.crd.uid == revision.uid && self.steady_since <= revision.generation
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(generation: i64, storage: &str, ca: &str) -> Crd {
        let versions = ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == storage}));
        let conversion =
            json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://127.0.0.1", "caBundle": ca}}});
        let crd = json!({"metadata": {"name": "a.b", "uid": "u", "generation": generation},
                         "spec": {"group": "b", "names": {}, "versions": versions, "conversion": conversion}});
        Crd::parse(crd.to_string().as_bytes()).unwrap()
    }

    fn is_steady(seen: Vec<Crd>) -> bool {
        let first = seen[0].revision();
        seen.into_iter()
            .fold(None, |history, crd| Some(History::record(history.as_ref(), crd)))
            .unwrap()
            .is_steady_since(&first)
    }

    #[test]
    fn a_new_ca_bundle_leaves_the_encoding_steady() {
        assert!(is_steady(vec![crd(1, "v2", "a"), crd(2, "v2", "b"), crd(3, "v2", "c")]));
    }

    #[test]
    fn a_flip_and_flip_back_is_a_change_whether_seen_or_missed() {
        assert!(!is_steady(vec![crd(1, "v2", "a"), crd(2, "v1", "a"), crd(3, "v2", "a")]));
        assert!(!is_steady(vec![crd(1, "v2", "a"), crd(3, "v2", "a")]));
    }

    #[test]
    fn a_version_may_have_come_and_gone_in_generations_that_nobody_saw() {
        let first = History::record(None, crd(1, "v2", "a"));
        let lost_at = |generation| History::record(Some(&first), crd(generation, "v2", "a")).lost_version_at;
        assert_eq!([lost_at(2), lost_at(3)], [None, Some(3)]);
    }

    #[test]
    fn a_crd_that_is_made_anew_is_not_steady() {
        assert!(!is_steady(vec![crd(1, "v2", "a"), Crd { uid: "other".into(), ..crd(1, "v2", "a") }]));
    }
}
