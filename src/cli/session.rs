//! Runs a command's migrations where the user can see them, and asks the user's leave.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::future::join_all;

use super::args::Global;
use super::confirm::Keyboard;
use super::progress::{Display, TICK};
use crate::api::{Phase, Reason, Report, SavedValues};
use crate::migrate::{Engine, Options, Reporter};
use crate::model::remedy::Blocker;
use crate::model::retire;
use crate::model::target::Target;
use crate::render;
use crate::upgrade::Prompt;
use crate::upgrade::finding::Finding;
use crate::upgrade::step::{Stage, Step};

pub struct Session<'a> {
    engine: &'a Engine,
    global: &'a Global,
    /// `None` if nobody is asked.
    keyboard: Option<Keyboard>,
    /// Of the latest migrations, so that there is something to tell if they are cut short.
    reporters: RefCell<Vec<Reporter>>,
    on_trial: RefCell<BTreeSet<String>>,
}

impl<'a> Session<'a> {
    pub fn new(engine: &'a Engine, global: &'a Global, keyboard: Option<Keyboard>) -> Self {
        Self { engine, global, keyboard, reporters: RefCell::default(), on_trial: RefCell::default() }
    }

    /// The CRDs whose storage this command may have moved.
    pub fn on_trial(&self) -> BTreeSet<String> {
        self.on_trial.borrow().clone()
    }

    async fn ask(&self, lines: &[String]) -> Result<(), Blocker> {
        match self.keyboard {
            Some(keyboard) if !lines.is_empty() => {
                let lines: Vec<_> = lines.iter().map(|line| self.global.prefix() + line).collect();
                keyboard.confirm(&lines, &(self.global.prefix() + "Go on?")).await
            }
            _ => Ok(()),
        }
    }

    /// Each unfinished migration says that it was cut short, and what it was waiting for.
    pub fn cut_short(&self, cut: &Blocker) -> Vec<Report> {
        let mut reports: Vec<Report> =
            self.reporters.borrow().iter().map(|reporter| reporter.borrow().report.clone()).collect();
        for report in reports.iter_mut().filter(|report| report.phase != Phase::Current && !report.phase.is_stuck()) {
            let waiting = report.message.as_ref().filter(|_| report.phase == Phase::Waiting);
            let message = waiting.map_or_else(|| cut.message.clone(), |why| format!("{cut}. It was waiting: {why}"));
            report.enter(Phase::Blocked, cut.reason, message);
        }
        reports
    }
}

impl Prompt for Session<'_> {
    async fn migrate(&self, migrations: Vec<(Target, Options)>) -> Vec<Report> {
        let reporters: Vec<Reporter> = migrations.iter().map(|_| Reporter::default()).collect();
        self.reporters.replace(reporters.clone());
        let all = join_all(migrations.iter().zip(&reporters).map(async |((target, options), reporter)| {
            let mut outcome = self.engine.migrate(target, options, reporter).await;
            retire::judge(&mut outcome.report, &options.retire, &outcome.stale);
            reporter.send_modify(|progress| progress.report = outcome.report.clone());
            outcome.report
        }));
        let mut all = std::pin::pin!(all);
        let mut display = Display::new(migrations.len(), self.global.prefix());
        let mut ticks = tokio::time::interval(TICK);
        loop {
            tokio::select! {
                reports = &mut all => return reports,
                _ = ticks.tick() => reporters.iter().enumerate().for_each(|(index, reporter)| display.show(index, &reporter.borrow())),
            }
            // One refusal undoes the moves of storage of all, so the others need not go on.
            let is_refused = |((_, options), reporter): (&(Target, Options), &Reporter)| {
                options.is_trial && reporter.borrow().report.phase.is_stuck()
            };
            if migrations.iter().zip(&reporters).any(is_refused) {
                return reporters.iter().map(|reporter| reporter.borrow().report.clone()).collect();
            }
        }
    }

    async fn confirm(&self, losses: &[&Finding], steps: &[Step]) -> Result<(), Blocker> {
        let losses = losses.iter().map(|loss| format!("{}: {}", loss.resource, render::message(loss)));
        self.ask(&Vec::from_iter(losses.chain(steps.iter().map(render::steps::describe)))).await
    }

    async fn confirm_loss(&self, migrations: &[(Target, Options)]) -> Result<(), Blocker> {
        let lossy = migrations
            .iter()
            .filter(|(_, options)| self.keyboard.is_some() && !options.accepted.is_empty() && !options.dry_run);
        let rehearsals = lossy.map(|(target, options)| (target.clone(), Options { dry_run: true, ..options.clone() }));
        let mut lines = Vec::new();
        for report in self.migrate(rehearsals.collect()).await {
            let losses = report
                .warnings
                .iter()
                .filter(|warning| matches!(warning.reason, Reason::LossAccepted | Reason::LossUnchecked));
            // A dry run that stopped early has not shown all that may be lost.
            let unfinished = report.message.as_ref().filter(|_| report.phase.is_stuck());
            lines.extend(
                losses
                    .map(|warning| &warning.message)
                    .chain(unfinished)
                    .map(|message| format!("{}: {message}", report.name)),
            );
        }
        lines
            .extend((!lines.is_empty()).then(|| "Each value that can be read is saved first, for restore.".to_owned()));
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
