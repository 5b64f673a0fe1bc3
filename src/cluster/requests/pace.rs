//! The process's one limiter: a budget of requests a second, and a number in flight that adapts to the server.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

pub struct Pace {
    rate: Option<DefaultDirectRateLimiter>,
    slots: Semaphore,
    state: Mutex<State>,
}

struct State {
    window: Window,
    /// How many permits exist, free or held. Above the window's limit, returned ones are destroyed.
    permits: usize,
    paused_until: Instant,
}

pub struct Slot<'a> {
    pace: &'a Pace,
    permit: Option<SemaphorePermit<'a>>,
}

impl Pace {
    pub fn new(qps: u32, concurrency: usize) -> Self {
        let quota = |qps: NonZeroU32| {
            Quota::per_second(qps).allow_burst(NonZeroU32::new(qps.get() / 10).unwrap_or(NonZeroU32::MIN))
        };
        Self {
            rate: NonZeroU32::new(qps).map(|qps| RateLimiter::direct(quota(qps))),
            slots: Semaphore::new(concurrency),
            state: Mutex::new(State {
                window: Window::new(concurrency),
                permits: concurrency,
                paused_until: Instant::now(),
            }),
        }
    }

    pub async fn admit(&self) -> Slot<'_> {
        let slot = Slot { pace: self, permit: self.slots.acquire().await.ok() };
        if let Some(rate) = &self.rate {
            rate.until_ready().await;
        }
        let paused_until = self.update(|state| state.paused_until);
        if paused_until > Instant::now() {
            tokio::time::sleep_until(paused_until).await;
        }
        slot
    }

    pub fn wrote_in(&self, latency: Duration) {
        self.update(|state| state.window.observe(latency));
    }

    pub fn throttled(&self, retry_after: Duration) {
        self.update(|state| {
            // Only the first refusal of a burst counts. The others have the same cause.
            if state.paused_until <= Instant::now() {
                state.window.halve();
                state.paused_until = Instant::now() + retry_after;
            }
        });
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut state);
        let limit = state.window.limit;
        if state.permits < limit {
            self.slots.add_permits(limit - state.permits);
            state.permits = limit;
        } else {
            state.permits -= self.slots.forget_permits(state.permits - limit);
        }
        result
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.pace.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.permits > state.window.limit
            && let Some(permit) = self.permit.take()
        {
            permit.forget();
            state.permits -= 1;
        }
    }
}

/// How many requests may be in flight. It grows by one a round, and shrinks fast.
#[derive(Debug)]
struct Window {
    limit: usize,
    ceiling: usize,
    /// The limit at which the server last refused, and the rounds left until it is tried again.
    refused: Option<(usize, u32)>,
    latencies: Vec<Duration>,
    /// The latency of a write when the server is not under load.
    usual: Option<Duration>,
}

impl Window {
    fn new(ceiling: usize) -> Self {
        Self { limit: ceiling, ceiling, refused: None, latencies: Vec::new(), usual: None }
    }

    fn halve(&mut self) {
        // Each refusal pauses all requests, so this limit is not tried again for 50 rounds.
        self.refused = Some((self.limit, 50));
        self.limit = (self.limit / 2).max(1);
        self.latencies.clear();
    }

    fn observe(&mut self, latency: Duration) {
        self.latencies.push(latency);
        if self.latencies.len() < self.limit.max(8) {
            return;
        }
        self.latencies.sort_unstable();
        let median = self.latencies[self.latencies.len() / 2];
        self.latencies.clear();

        let usual = self.usual.map_or(median, |usual| usual.min(median));
        // The baseline drifts up, or we would back off forever from a server that has become permanently slower.
        self.usual = Some(usual + (median - usual) / 20);
        self.refused = self.refused.and_then(|(limit, rounds)| Some((limit, rounds.checked_sub(1)?)));
        if median > usual * 2 + Duration::from_millis(50) {
            self.limit = (self.limit * 3 / 4).max(1);
        } else if self.refused.is_none_or(|(refused, _)| self.limit < refused * 3 / 4) {
            self.limit = (self.limit + 1).min(self.ceiling);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(window: &mut Window, writes: usize, millis: u64) -> usize {
        (0..writes).for_each(|_| window.observe(Duration::from_millis(millis)));
        window.limit
    }

    #[test]
    fn backs_off_when_latency_rises_and_recovers_when_it_falls() {
        let mut window = Window::new(16);
        assert_eq!(after(&mut window, 160, 20), 16);
        assert!(after(&mut window, 50, 400) <= 6);
        assert_eq!(after(&mut window, 300, 20), 16);
    }

    #[test]
    fn a_lasting_rise_becomes_the_new_normal() {
        let mut window = Window::new(16);
        after(&mut window, 160, 20);
        assert_eq!(after(&mut window, 1000, 400), 16);
    }

    #[test]
    fn stays_below_a_refused_limit_for_a_while() {
        let mut window = Window::new(16);
        window.halve();
        assert_eq!(window.limit, 8);
        assert_eq!(after(&mut window, 200, 20), 12);
        assert_eq!(after(&mut window, 600, 20), 16);
    }
}
