//! Which failures are worth another try, and for how long.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::model::ErrorKind;

pub fn delays() -> impl Iterator<Item = Duration> {
    let builder =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(40)).with_max_delay(Duration::from_secs(2));
    builder.with_jitter().without_max_times().build()
}

/// A right that is being granted takes effect within a second or two.
pub fn may_soon_be_granted(kind: &ErrorKind, failures: u32) -> bool {
    *kind == ErrorKind::Forbidden && failures < 7
}

/// Whether to go on after `failures` tries in `elapsed`. `patience` is how long an outage may last.
pub fn is_worthwhile(kind: &ErrorKind, failures: u32, elapsed: Duration, patience: Duration) -> bool {
    let briefly = |tries| failures < tries && elapsed < patience.min(Duration::from_secs(15));
    match kind {
        // Always retry once: a hung request uses up `patience` by itself, and only its connection may be broken.
        ErrorKind::Unreachable => failures < 2 || elapsed < patience,
        ErrorKind::Throttled | ErrorKind::Unavailable => elapsed < patience,
        // These may be the object's own fault, and then no wait helps.
        ErrorKind::ServerError => briefly(9),
        ErrorKind::Unauthorized | ErrorKind::ConversionUnreachable | ErrorKind::NoHandler => briefly(6),
        ErrorKind::AdmissionUnreachable => briefly(4),
        // A dropped connection takes the requests of other objects with it.
        ErrorKind::ConversionBroken => briefly(3),
        ErrorKind::ConversionRefused => briefly(2),
        _ => false,
    }
}
