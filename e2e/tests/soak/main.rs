//! Random writers, storage flips, kills and injected replies around real migrations.
//!
//! `SOAK_SEED` and `SOAK_ROUNDS` choose the run. A seed fixes every choice, but not how the threads interleave.

mod conversion;
#[path = "../races/storage.rs"]
mod storage;
mod writers;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use e2e::*;
use writers::Writers;

const VERSIONS: [&str; 3] = [OLD, "v1beta1", NEW];
const OBJECTS: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    FlipAndFlipBack,
    Sigkill,
    Flip,
    Sigterm,
    CutConnections,
    /// Every further write of one idle object fails.
    RefuseOne,
}

const EVENTS: [Event; 6] =
    [Event::FlipAndFlipBack, Event::Sigkill, Event::Flip, Event::Sigterm, Event::CutConnections, Event::RefuseOne];

/// What the proxy consults for each request but a watch. Holding its lock holds the migrator still.
type Refused = Arc<Mutex<Option<String>>>;

struct Soak {
    widgets: Widgets,
    writers: Writers,
    dice: Dice,
    injected: Arc<AtomicUsize>,
    events: BTreeMap<Event, usize>,
    trims: usize,
}

impl Soak {
    /// One run of `migrate`, with `events` in the middle of its pass.
    fn round(&mut self, events: impl Iterator<Item = Event>) {
        if self.widgets.is_trimmed() {
            self.flip();
        }
        let refused = Refused::default();
        let proxy = self.unreliable_proxy(refused.clone());
        let concurrency = 1 + self.dice.below(8);
        let words = format!("migrate {} --settle 1s --qps 150 --concurrency {concurrency}", self.widgets.name);
        let mut migrator = proxy.kubeconfig().migrator(&words).spawn();

        for event in events {
            let writes = || proxy.count(Request::is_write);
            let moment = writes() + 1 + self.dice.below(OBJECTS * 2 / 3);
            wait_until("the pass to get on", || writes() >= moment || !migrator.is_running());
            *self.events.entry(event).or_default() += usize::from(migrator.is_running());
            match event {
                Event::Flip => self.flip(),
                Event::FlipAndFlipBack => {
                    let _still = refused.lock().unwrap();
                    let storage = self.widgets.crd().storage_version().to_owned();
                    self.flip();
                    self.store(&storage);
                }
                Event::Sigkill => migrator.sigkill(),
                Event::Sigterm => migrator.sigterm(),
                Event::CutConnections => proxy.cut_connections(),
                // The last namespace, which the pass has most likely not reached.
                Event::RefuseOne => {
                    *refused.lock().unwrap() = Some(format!("/w{}", self.dice.below(OBJECTS / 12) * 12 + 2))
                }
            }
        }

        let output = migrator.wait().never_says("panicked");
        self.check();
        self.trims += usize::from(output.code == Some(0) && self.widgets.is_trimmed());
    }

    fn flip(&mut self) {
        let crd = self.widgets.crd();
        let others: Vec<_> = VERSIONS.into_iter().filter(|version| *version != crd.storage_version()).collect();
        let version = self.dice.pick(&others);
        self.store(version);
    }

    /// The writers pause for it, as no settle time that a test can afford outlasts a request on a loaded machine.
    fn store(&mut self, version: &str) {
        // A flip lists its version again, which would hide a false trim.
        self.check();
        self.writers.paused(|| storage::store_for_certain(&self.widgets, version));
        // Some objects take the new encoding and keep it, on whichever side of the cursor they are.
        self.writers.touch_idle(&mut self.dice);
    }

    /// `storedVersions` is read first: between flips it only shrinks, and only after etcd has changed.
    fn check(&self) {
        let listed = self.widgets.stored_versions();
        for (version, count) in self.widgets.encodings() {
            assert!(listed.contains(&version), "etcd holds {count} at {version}, but storedVersions is {listed:?}");
        }
        self.writers.assert_nothing_is_lost();
    }

    fn unreliable_proxy(&mut self, refused: Refused) -> Proxy {
        let (proxy, dice, injected) =
            (Proxy::start(&self.widgets.plane), Mutex::new(self.dice.fork()), self.injected.clone());
        proxy.intercept(move |request| {
            if !request.is_watch()
                && refused.lock().unwrap().as_ref().is_some_and(|name| request.path().ends_with(name))
            {
                return Action::Reply(Reply::status(400, "BadRequest", "not this one"));
            }
            let fault = match dice.lock().unwrap().below(100) {
                0 => Action::Reply(Reply::new(429, "text/plain", "Too many requests")),
                1 => Action::Reply(Reply::status(500, "InternalError", "etcdserver: leader changed")),
                2 => Action::Reply(Reply::new(503, "text/plain", "no healthy upstream")),
                3 => Action::Reset,
                4 => Action::Delay(Duration::from_millis(150)),
                5 | 6 if request.is_write() => Action::LoseReply,
                7 | 8 if request.is_write() => {
                    Action::Reply(Reply::status(409, "Conflict", "the object has been modified"))
                }
                9..40 if request.is_watch() => Action::Reply(Reply::status(410, "Expired", "too old resource version")),
                _ => return Action::Forward,
            };
            injected.fetch_add(1, Ordering::SeqCst);
            fault
        });
        proxy
    }
}

/// Tells how to repeat a run that fails.
struct Replay {
    seed: u64,
    round: u64,
}

impl Drop for Replay {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("failed in round {}. To repeat it: make soak SOAK_SEED={}", self.round, self.seed);
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn whatever_etcd_holds_is_listed_and_no_acknowledged_write_is_lost() {
    let (seed, rounds) = (setting("SOAK_SEED", 1), setting("SOAK_ROUNDS", 8));
    let mut replay = Replay { seed, round: 0 };
    let mut dice = Dice::new(seed);
    let widgets =
        Widgets::install_with(Plane::shared(), |crd| VERSIONS.iter().fold(crd, |crd, version| crd.add(version)));
    let writers = Writers::start(&widgets, &mut dice);
    let mut soak = Soak { widgets, writers, dice, injected: Arc::default(), events: BTreeMap::new(), trims: 0 };

    for (round, event) in (1..=rounds).zip(EVENTS.into_iter().cycle()) {
        replay.round = round;
        // Each event comes alone at first, as a second one can repair what the first has broken.
        let has_second = round > EVENTS.len() as u64 && soak.dice.below(2) == 0;
        let second = has_second.then(|| soak.dice.pick(&EVENTS));
        soak.round([event].into_iter().chain(second));
    }

    // Left in peace, it must finish, and the upgrade must work.
    let Soak { widgets, writers, injected, events, trims, .. } = &mut soak;
    let writes = writers.stop();
    let storage = widgets.crd().storage_version().to_owned();
    let retired: Vec<_> = VERSIONS.into_iter().filter(|version| *version != storage).collect();
    widgets.migrate(&format!("--retire {}", retired.join(","))).success();
    widgets.assert_migrated(writers.living());
    writers.assert_nothing_is_lost();
    widgets.edit(|crd| retired.iter().fold(crd, |crd, version| crd.remove(version)));
    assert_eq!(widgets.list(&storage).len(), writers.living());
    assert_eq!(Vec::from_iter(widgets.owner_versions()), [storage]);

    let injected = injected.load(Ordering::SeqCst);
    println!("seed {seed}: {rounds} rounds, {trims} trims, {writes} writes, {injected} injected faults, {events:?}");
    assert!(*trims > 0 && writes > 0 && injected > 0 && events.values().sum::<usize>() > 0, "too little happened");
}
