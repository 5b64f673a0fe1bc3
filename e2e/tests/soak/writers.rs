//! Clients that create, update and delete throughout, and remember what the server acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use e2e::*;

use crate::{OBJECTS, VERSIONS};

const WRITERS: usize = 2;
/// Only every fourth object is busy: a write re-encodes it, and so would hide that the pass had missed it.
const BUSY_EVERY: usize = 4;
const EDITOR: &str = "editor";

/// Each Widget's spec as last acknowledged, or `None` if it is deleted. A write holds its object's lock.
struct Ledger {
    widgets: Widgets,
    specs: Vec<Mutex<Option<Value>>>,
    stopping: AtomicBool,
}

pub struct Writers {
    ledger: Arc<Ledger>,
    threads: Vec<JoinHandle<usize>>,
}

impl Ledger {
    fn write(&self, index: usize, may_delete: bool, dice: &mut Dice) {
        let (version, deletes, note) = (dice.pick(&VERSIONS), dice.below(4) == 0 && may_delete, unique("note"));
        let (api, path) = (self.widgets.api(), self.widgets.path(version, index));
        let mut entry = self.specs[index].lock().unwrap();
        match entry.as_mut() {
            None => *entry = Some(self.widgets.apply(version, index, Widgets::spec(index)).ok()["spec"].take()),
            Some(_) if deletes => {
                api.delete(&path).ok();
                *entry = None;
            }
            Some(spec) => {
                api.merge_patch(&format!("{path}?fieldManager={EDITOR}"), &json!({"spec": {"note": note}})).ok();
                spec["note"] = note.into();
            }
        }
    }

    fn lock_all(&self) -> Vec<MutexGuard<'_, Option<Value>>> {
        self.specs.iter().map(|spec| spec.lock().unwrap()).collect()
    }
}

impl Writers {
    pub fn start(widgets: &Widgets, dice: &mut Dice) -> Self {
        widgets.create(OBJECTS);
        let specs = (0..OBJECTS).map(|index| Mutex::new(Some(Widgets::spec(index)))).collect();
        let ledger = Arc::new(Ledger { widgets: widgets.clone(), specs, stopping: AtomicBool::new(false) });
        let spawn = |_| {
            let (ledger, mut dice) = (ledger.clone(), dice.fork());
            thread::spawn(move || {
                let mut writes = 0;
                while !ledger.stopping.load(Ordering::SeqCst) {
                    ledger.write(dice.below(OBJECTS / BUSY_EVERY) * BUSY_EVERY, true, &mut dice);
                    writes += 1;
                    thread::sleep(Duration::from_millis(40));
                }
                writes
            })
        };
        Self { threads: (0..WRITERS).map(spawn).collect(), ledger }
    }

    /// Updates a few of the objects that are otherwise left alone.
    pub fn touch_idle(&self, dice: &mut Dice) {
        for _ in 0..6 {
            self.ledger.write(dice.below(OBJECTS / BUSY_EVERY) * BUSY_EVERY + 1, false, dice);
        }
    }

    pub fn paused(&self, action: impl FnOnce()) {
        let _no_writes = self.ledger.lock_all();
        action();
    }

    /// Asserts that etcd holds exactly what was acknowledged, and that each writer still owns its fields.
    pub fn assert_nothing_is_lost(&self) {
        let specs = self.ledger.lock_all();
        let objects = self.ledger.widgets.records().into_iter().map(|record| record.json());
        let stored: BTreeMap<_, _> =
            objects.map(|object| (text(&object["metadata"]["name"]).to_owned(), object)).collect();
        for (index, acknowledged) in specs.iter().enumerate() {
            let object = stored.get(&format!("w{index}"));
            assert_eq!(object.map(|object| &object["spec"]), acknowledged.as_ref(), "w{index}");
            let Some(object) = object else { continue };
            let managers = items(&object["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"]));
            let editor = object["spec"]["note"].is_string().then_some(EDITOR);
            let expected: BTreeSet<_> = editor.into_iter().chain([OWNER]).collect();
            assert_eq!(BTreeSet::from_iter(managers), expected, "the owners of w{index}");
        }
    }

    pub fn living(&self) -> usize {
        self.ledger.lock_all().iter().filter(|spec| spec.is_some()).count()
    }

    /// Returns how many writes were acknowledged.
    pub fn stop(&mut self) -> usize {
        self.ledger.stopping.store(true, Ordering::SeqCst);
        self.threads.drain(..).map(|thread| thread.join().unwrap()).sum()
    }
}
