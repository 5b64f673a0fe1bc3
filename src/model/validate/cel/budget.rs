//! Limits the work of a rule. The CEL library has no cost limit, and nested loops can run for minutes.

use std::cell::Cell;

/// The function that is wrapped around each loop's condition.
pub const STEP: &str = "loopStep";

/// For one rule on one value. The API server stops a rule at a cost of a million, and a step costs it at least three.
const MOST_STEPS: u32 = 340_000;
/// A rule that has exhausted its budget this often is skipped. It is already reported as not evaluated.
const MOST_OVERRUNS: u32 = 3;

thread_local! {
    /// The library's functions get no state of the caller's.
    static STEPS: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Budget {
    overruns: Cell<u32>,
}

impl Budget {
    /// `None` if the evaluation was cut short, or not begun.
    pub fn run<T>(&self, evaluate: impl FnOnce() -> T) -> Option<T> {
        if self.overruns.get() >= MOST_OVERRUNS {
            return None;
        }
        STEPS.set(0);
        let result = evaluate();
        if STEPS.get() > MOST_STEPS {
            self.overruns.update(|overruns| overruns + 1);
            return None;
        }
        Some(result)
    }
}

/// Counts one step, and ends every loop once the budget is spent.
pub fn step(goes_on: bool) -> bool {
    STEPS.set(STEPS.get().saturating_add(1));
    goes_on && STEPS.get() <= MOST_STEPS
}
