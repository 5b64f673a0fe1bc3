//! Stops sending requests that can only fail like the last ones.

use std::collections::BTreeSet;

use crate::api::Reason;
use crate::model::{Identity, Obstacle};

/// After this many failures in a row that are not specific to an object, the cause counts as shared.
const SHARED_AFTER: u32 = 20;
/// A webhook may cover only some namespaces, so this many are tried before a failure counts as cluster-wide.
const NAMESPACES_TRIED: usize = 5;

#[derive(Default)]
pub struct CircuitBreaker {
    streak: u32,
    has_succeeded: bool,
    given_up: BTreeSet<String>,
    given_up_in_a_row: usize,
    cause: Option<Obstacle>,
}

impl CircuitBreaker {
    /// Whether a failure of this kind can be the cluster's rather than the object's.
    pub fn may_be_shared(reason: Reason) -> bool {
        matches!(reason, Reason::AdmissionUnavailable | Reason::RequestFailed | Reason::ConversionFailed)
    }

    /// While the breaker is tripped, the pass sends one object at a time, to test the next namespace.
    pub fn is_tripped(&self) -> bool {
        self.streak >= SHARED_AFTER
    }

    pub fn succeeded(&mut self) {
        (self.streak, self.given_up_in_a_row, self.has_succeeded) = (0, 0, true);
    }

    /// Records one object's failure. Returns an error if the pass must end.
    pub fn failed(&mut self, id: &Identity, obstacle: &Obstacle) -> Result<(), Obstacle> {
        let reason = match obstacle.reason {
            Reason::AdmissionUnavailable => Reason::AdmissionUnavailable,
            Reason::RequestFailed => Reason::ServerUnavailable,
            Reason::ConversionFailed if !self.has_succeeded => Reason::ConversionUnavailable,
            _ => return Ok(()),
        };
        self.streak += 1;
        if !self.is_tripped() {
            return Ok(());
        }
        let cause =
            Obstacle::new(reason, format!("stopped, as the objects all failed alike, such as {id}: {obstacle}"));
        let Some(namespace) = &id.namespace else { return Err(cause) };
        self.given_up_in_a_row += usize::from(self.given_up.insert(namespace.clone()));
        if self.given_up_in_a_row >= NAMESPACES_TRIED {
            return Err(cause);
        }
        self.cause = Some(cause);
        Ok(())
    }

    /// The object's identity if its namespace was given up on, so that it counts as failed without a request.
    pub fn spares(&self, json: &str) -> Option<Identity> {
        self.given_up.first()?;
        Identity::of(json)
            .ok()
            .filter(|id| id.namespace.as_ref().is_some_and(|namespace| self.given_up.contains(namespace)))
    }

    /// Called at the end of a pass. Returns the shared failure as an error if no object has succeeded.
    pub fn conclude(&mut self) -> Result<(), Obstacle> {
        match self.cause.take() {
            Some(cause) if !self.has_succeeded => Err(cause),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails `count` objects in each of the namespaces, and returns why the pass ends, if it does.
    fn ends(reason: Reason, namespaces: &[Option<&str>], count: u32, one_succeeds: bool) -> Option<Reason> {
        let mut breaker = CircuitBreaker::default();
        if one_succeeds {
            breaker.succeeded();
        }
        let failed = namespaces.iter().try_for_each(|namespace| {
            let id = Identity { namespace: namespace.map(str::to_owned), ..Identity::default() };
            (0..count).try_for_each(|_| breaker.failed(&id, &Obstacle::new(reason, "")))
        });
        failed.and_then(|()| breaker.conclude()).err().map(|cause| cause.reason)
    }

    #[test]
    fn only_a_failure_that_all_objects_share_ends_the_pass() {
        let (down, five) = (Reason::AdmissionUnavailable, ["a", "b", "c", "d", "e"].map(Some));
        assert_eq!(ends(down, &[None], 19, false), None);
        assert_eq!(ends(down, &[None], 20, true), Some(down));
        assert_eq!(ends(down, &five[..1], 20, false), Some(down));
        assert_eq!(ends(down, &five[..4], 20, true), None);
        assert_eq!(ends(down, &five, 20, true), Some(down));
        assert_eq!(ends(Reason::DataLoss, &[None], 99, false), None);
        assert_eq!(ends(Reason::ConversionFailed, &[None], 20, false), Some(Reason::ConversionUnavailable));
        assert_eq!(ends(Reason::ConversionFailed, &[None], 99, true), None);
    }
}
