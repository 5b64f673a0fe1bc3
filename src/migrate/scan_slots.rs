//! Limits how many resources are scanned at once, without letting those that hang keep the others waiting.

use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

const AT_ONCE: usize = 16;
/// A scan that makes no progress for this long, as behind a webhook that hangs, gives up its slot.
const STALLED_AFTER: Duration = Duration::from_secs(1);
/// A stalled scan still holds its pages in memory, so the number of stalled scans is limited too.
const MOST_STALLED: usize = 112;

pub struct ScanSlots {
    active: Semaphore,
    stalled: Semaphore,
    running: watch::Sender<usize>,
}

struct Running<'a>(&'a watch::Sender<usize>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|running| *running -= 1);
    }
}

impl ScanSlots {
    pub fn new() -> Self {
        Self { active: Semaphore::new(AT_ONCE), stalled: Semaphore::new(MOST_STALLED), running: watch::Sender::new(0) }
    }

    /// Runs a scan once a slot is free. `objects_seen` is polled to detect that the scan has stalled.
    pub async fn run<T>(&self, objects_seen: impl Fn() -> u64, scan: impl Future<Output = T>) -> T {
        let turn = self.active.acquire().await;
        self.running.send_modify(|running| *running += 1);
        let _running = Running(&self.running);
        let mut scan = std::pin::pin!(scan);
        let _stalled = loop {
            let before = objects_seen();
            if let Ok(result) = timeout(STALLED_AFTER, &mut scan).await {
                return result;
            }
            if objects_seen() == before
                && let Ok(permit) = self.stalled.try_acquire()
            {
                break permit;
            }
        };
        drop(turn);
        scan.await
    }

    /// The scans that have begun and not ended.
    pub fn running(&self) -> usize {
        *self.running.borrow()
    }

    pub async fn until_none_runs(&self) {
        // We hold the sender, so the channel cannot close.
        let _ = self.running.subscribe().wait_for(|running| *running == 0).await;
    }
}
