//! Shows the progress of a command on the terminal, and asks its questions.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::args::Global;
use super::confirm::Keyboard;
use super::progress::{ProgressDisplay, TICK};
use crate::api::{Phase, Reason, Report, SavedValues, Warning};
use crate::check::Finding;
use crate::migrate::Reporter;
use crate::model::Obstacle;
use crate::render;
use crate::repair::Prompt;
use crate::repair::step::{Stage, Step};

pub struct Session<'a> {
    global: &'a Global,
    /// `None` if nobody is asked.
    keyboard: Option<Keyboard>,
    /// Of the latest migrations, so that there is something to tell if they are cut short.
    reporters: RefCell<Vec<Reporter>>,
    on_trial: RefCell<BTreeSet<String>>,
}

impl<'a> Session<'a> {
    pub fn new(global: &'a Global, keyboard: Option<Keyboard>) -> Self {
        Self { global, keyboard, reporters: RefCell::default(), on_trial: RefCell::default() }
    }

    /// The CRDs whose storage this command may have moved.
    pub fn on_trial(&self) -> BTreeSet<String> {
        self.on_trial.borrow().clone()
    }

    async fn ask(&self, lines: &[String]) -> Result<(), Obstacle> {
        match self.keyboard {
            Some(keyboard) if !lines.is_empty() => {
                let lines: Vec<_> = lines.iter().map(|line| self.global.prefix() + line).collect();
                keyboard.confirm(&lines, &(self.global.prefix() + "Go on?")).await
            }
            _ => Ok(()),
        }
    }

    /// Each unfinished migration says that it was cut short, and what it was waiting for.
    pub fn cut_short(&self, cut: &Obstacle) -> Vec<Report> {
        let mut reports: Vec<Report> =
            self.reporters.borrow().iter().map(|reporter| reporter.borrow().report.clone()).collect();
        for report in reports.iter_mut().filter(|report| report.phase != Phase::Current && !report.phase.is_stuck()) {
            let message = match &report.message {
                Some(why) if report.phase == Phase::Waiting => format!("{cut}. It was waiting: {why}"),
                _ => cut.message.clone(),
            };
            report.enter(Phase::Blocked, cut.reason, message);
        }
        reports
    }
}

impl Prompt for Session<'_> {
    fn can_ask(&self) -> bool {
        self.keyboard.is_some()
    }

    async fn show_progress(&self, reporters: &[Reporter]) -> std::convert::Infallible {
        self.reporters.replace(reporters.to_vec());
        let mut display = ProgressDisplay::new(reporters.len(), self.global.prefix());
        let mut ticks = tokio::time::interval(TICK);
        loop {
            ticks.tick().await;
            reporters.iter().enumerate().for_each(|(index, reporter)| display.show(index, &reporter.borrow()));
        }
    }

    async fn confirm(&self, losses: &[&Finding], steps: &[Step]) -> Result<(), Obstacle> {
        let losses = losses.iter().map(|loss| format!("{}: {}", loss.resource, loss.message));
        self.ask(&Vec::from_iter(losses.chain(steps.iter().map(render::steps::describe)))).await
    }

    async fn confirm_loss(&self, dry_runs: &[Report]) -> Result<(), Obstacle> {
        let mut lines = Vec::new();
        for report in dry_runs {
            let is_loss = |warning: &&Warning| matches!(warning.reason, Reason::LossAccepted | Reason::LossUnchecked);
            let losses = report.warnings.iter().filter(is_loss).map(|warning| &warning.message);
            // A dry run that stopped early has not shown all that may be lost.
            let unfinished = if report.phase.is_stuck() { report.message.as_ref() } else { None };
            lines.extend(losses.chain(unfinished).map(|message| format!("{}: {message}", report.name)));
        }
        if !lines.is_empty() {
            lines.push("Each value that can be read is saved first, for restore.".to_owned());
        }
        self.ask(&lines).await
    }

    fn announce(&self, step: &Step) {
        if matches!(step.stage(), Stage::Moves | Stage::Trials) {
            self.on_trial.borrow_mut().insert(step.crd.clone());
        }
        self.global.note(&render::steps::describe(step));
    }

    fn announce_saved(&self, crd: &str, saved: &SavedValues) {
        self.global.note(&format!("{crd}: {}", render::reports::saved(saved)));
    }
}
