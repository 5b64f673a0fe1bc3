//! Durations as Go writes them.

use std::time::Duration;

use jiff::SignedDuration;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("write a duration with its unit, such as 0s, 65s or 1h30m, of at most a year")]
pub struct BadDuration;

/// Keeps sums of instants and durations far from overflow.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

pub fn parse(text: &str) -> Result<Duration, BadDuration> {
    parse_any(text).and_then(|signed| Duration::try_from(signed).ok()).filter(|d| *d <= LONGEST).ok_or(BadDuration)
}

/// Of any length, and of either sign, as an object may hold one.
pub fn parse_any(text: &str) -> Option<SignedDuration> {
    if text == "0" {
        return Some(SignedDuration::ZERO);
    }
    // jiff reads more spellings than Go does: words, spaces, clock times and ISO 8601.
    if !text.strip_prefix('-').unwrap_or(text).chars().all(|c| c.is_ascii_digit() || ".hmsunµ".contains(c)) {
        return None;
    }
    text.parse().ok()
}

/// Whole seconds, rounded up: `1m5s`.
pub fn show(duration: Duration) -> String {
    let seconds = duration.as_secs() + u64::from(duration.subsec_nanos() > 0);
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, s) => format!("{s}s"),
        (0, m, s) => format!("{m}m{s}s"),
        (h, m, s) => format!("{h}h{m}m{s}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, millis) in
            [("0", 0), ("0s", 0), ("65s", 65_000), ("1h30m", 5_400_000), ("1.5s", 1500), ("250ms", 250)]
        {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "65", "-5s", "1d", "5 minutes", "PT5S", "s", "99999999999h"] {
            assert_eq!(parse(text), Err(BadDuration), "{text}");
        }
    }

    #[test]
    fn shows_whole_seconds_rounded_up() {
        assert_eq!(show(Duration::from_millis(64_100)), "1m5s");
        assert_eq!(show(Duration::from_secs(3600)), "1h0m0s");
    }
}
