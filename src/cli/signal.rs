//! What cuts a command short.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::Instant;

use crate::api::Reason;
use crate::model::{Obstacle, duration};

pub struct Cutoff {
    signals: [Signal; 2],
    timeout: Option<(Duration, Instant)>,
}

impl Cutoff {
    /// From here on, SIGINT and SIGTERM no longer end the process by themselves.
    pub fn new(timeout: Option<Duration>) -> std::io::Result<Self> {
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self { signals, timeout: timeout.map(|timeout| (timeout, Instant::now() + timeout)) })
    }

    /// For a command that may have a CRD half edited when it is cut short.
    pub async fn race_edits<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Obstacle> {
        self.race(work)
            .await
            .map_err(|cut| Obstacle::new(cut.reason, format!("{cut}. Until then, a CRD may be left edited")))
    }

    /// Runs `work`, or drops it when a signal comes or the time is up.
    pub async fn race<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Obstacle> {
        let [interrupt, terminate] = &mut self.signals;
        let interrupted =
            || Obstacle::new(Reason::Interrupted, "interrupted. Nothing is harmed: run the command again to finish");
        let (limit, deadline) = self.timeout.unwrap_or((Duration::ZERO, Instant::now()));
        tokio::select! {
            result = work => Ok(result),
            _ = interrupt.recv() => Err(interrupted()),
            _ = terminate.recv() => Err(interrupted()),
            () = tokio::time::sleep_until(deadline), if self.timeout.is_some() => {
                let limit = duration::show(limit);
                Err(Obstacle::new(Reason::TimedOut, format!("timed out after {limit}. Nothing is harmed: run it again with a longer --timeout")))
            }
        }
    }
}
