//! The looks that are under way. Equal requests share one, and one that outlasts its request goes on for the next try.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::look::{Look, LookKey};
use super::verdict::GuardVerdict;

/// The JSON of the CRDs of all open looks.
const MOST_BYTES: usize = 32 << 20;
/// Looks that no request is waiting for.
const MOST_UNATTENDED: usize = 8;
/// GitOps tools often try again only after ten minutes. So a look is repeated for longer than that, to stay fresh.
const REPEAT_FOR: Duration = Duration::from_secs(15 * 60);
const BETWEEN_LOOKS: Duration = Duration::from_secs(60);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// The oldest first.
#[derive(Default)]
pub struct OpenLooks(RefCell<Vec<Rc<OpenLook>>>);

struct OpenLook {
    key: LookKey,
    bytes: usize,
    verdicts: watch::Receiver<Option<GuardVerdict>>,
    asked: Rc<Notify>,
    task: AbortOnDropHandle<()>,
}

impl OpenLooks {
    /// The verdict of a fresh look if that ends by the deadline, or else of the last one. `bytes` is the size of its CRDs.
    pub async fn verdict(&self, look: Look, bytes: usize, deadline: Instant) -> Option<GuardVerdict> {
        let open = self.join_or_start(look, bytes)?;
        let mut verdicts = open.verdicts.clone();
        let is_first = verdicts.borrow_and_update().is_none();
        open.asked.notify_waiters();
        if let Ok(Err(_has_ended)) = timeout_at(deadline, verdicts.changed()).await {
            return None;
        }
        let verdict = verdicts.borrow().clone()?;
        if is_first && !verdict.is_provisional() {
            self.0.borrow_mut().retain(|other| !Rc::ptr_eq(other, &open));
        }
        Some(verdict)
    }

    /// `None` if there is no room for it.
    fn join_or_start(&self, look: Look, bytes: usize) -> Option<Rc<OpenLook>> {
        let (mut looks, key) = (self.0.borrow_mut(), look.key());
        looks.retain(|open| !open.task.is_finished());
        if let Some(open) = looks.iter().find(|open| open.key == key) {
            return Some(open.clone());
        }
        let is_unattended = |open: &Rc<OpenLook>| Rc::strong_count(open) == 1;
        while looks.iter().filter(|open| is_unattended(open)).count() > MOST_UNATTENDED
            || looks.iter().map(|open| open.bytes).sum::<usize>() + bytes > MOST_BYTES
        {
            let oldest = looks.iter().position(is_unattended)?;
            looks.remove(oldest);
        }
        let ((sender, verdicts), asked) = (watch::channel(None), Rc::new(Notify::new()));
        let task = AbortOnDropHandle::new(tokio::task::spawn_local(repeat(look, sender, asked.clone())));
        looks.push(Rc::new(OpenLook { key, bytes, verdicts, asked, task }));
        looks.last().cloned()
    }
}

async fn repeat(look: Look, verdicts: watch::Sender<Option<GuardVerdict>>, asked: Rc<Notify>) {
    let mut last_asked = Instant::now();
    loop {
        let started = Instant::now();
        let verdict = look.run().await;
        let pause = if verdict.is_provisional() { AFTER_FAILURE } else { BETWEEN_LOOKS.max(2 * started.elapsed()) };
        verdicts.send_replace(Some(verdict));
        if timeout(pause, asked.notified()).await.is_ok() {
            last_asked = Instant::now();
        } else if last_asked.elapsed() > REPEAT_FOR || look.is_obsolete() {
            return;
        }
    }
}
