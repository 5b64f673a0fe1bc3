//! Lets many callers share one read, as long as it is new enough for each of them.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::Mutex;

pub struct Recent<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Recent<T> {
    /// The result of a read that began no earlier than `since`.
    pub async fn since(&self, since: Instant, read: impl Future<Output = T>) -> Arc<T> {
        let mut last = self.0.lock().await;
        if let Some((_, value)) = last.as_ref().filter(|(began, _)| *began >= since) {
            return value.clone();
        }
        // Callers that were started together get to ask before the read begins, so that one serves them all.
        tokio::task::yield_now().await;
        let began = Instant::now();
        last.insert((began, Arc::new(read.await))).1.clone()
    }
}
