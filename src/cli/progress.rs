//! Shows running migrations on stderr: bars and countdowns on a terminal, plain lines elsewhere.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::Instant;

use super::output;
use crate::api::Phase;
use crate::migrate::Progress;
use crate::model::{duration, text};

pub const TICK: Duration = Duration::from_millis(100);
const MOST_BARS: usize = 10;
/// How often a pipe hears of a pass that is still running.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct ProgressDisplay {
    terminal: Option<MultiProgress>,
    rows: Vec<ProgressRow>,
    prefix: String,
}

#[derive(Default)]
struct ProgressRow {
    bar: Option<(Phase, ProgressBar)>,
    said: Option<(String, Instant)>,
}

impl ProgressDisplay {
    /// With a `prefix`, other clusters share the screen, where bars would overwrite each other.
    pub fn new(resources: usize, prefix: String) -> Self {
        let bars = MultiProgress::new();
        let terminal = (prefix.is_empty() && std::io::stderr().is_terminal() && !bars.is_hidden()).then_some(bars);
        Self { terminal, rows: std::iter::repeat_with(ProgressRow::default).take(resources).collect(), prefix }
    }

    pub fn show(&mut self, index: usize, progress: &Progress) {
        let Some(bars) = &self.terminal else { return self.rows[index].say(progress, &self.prefix) };
        let phase = progress.report.phase;
        self.rows[index].bar.take_if(|(shown, _)| *shown != phase);
        if !matches!(phase, Phase::Waiting | Phase::Running) {
            return;
        }
        if self.rows[index].bar.is_none() && self.rows.iter().filter(|row| row.bar.is_some()).count() < MOST_BARS {
            self.rows[index].bar = Some((phase, bars.add(new_bar(progress))));
        }
        if let Some((_, bar)) = &self.rows[index].bar {
            bar.set_length(progress.total.unwrap_or(0).max(progress.seen));
            bar.set_position(progress.seen);
            bar.set_message(text::printable(&state(progress)));
        }
    }
}

impl ProgressRow {
    fn say(&mut self, progress: &Progress, prefix: &str) {
        let report = &progress.report;
        let (Some(topic), Phase::Waiting | Phase::Running) = (&report.message, report.phase) else {
            return;
        };
        let is_repeat = self.said.as_ref().is_some_and(|(said, _)| said == topic);
        if is_repeat
            && (report.phase == Phase::Waiting || self.said.as_ref().is_some_and(|(_, at)| at.elapsed() < HEARTBEAT))
        {
            return;
        }
        self.said = Some((topic.clone(), Instant::now()));
        let count = match progress.total {
            Some(total) if report.phase == Phase::Running => format!(", {} of {total}", progress.seen),
            _ => String::new(),
        };
        output::note(&format!("{prefix}{}: {}{count}", report.name, state(progress)));
    }
}

fn state(progress: &Progress) -> String {
    let message = progress.report.message.clone().unwrap_or_default();
    match (progress.report.phase, progress.until) {
        (Phase::Waiting, Some(until)) => {
            format!("waiting {}: {message}", duration::show(until.saturating_duration_since(Instant::now())))
        }
        (Phase::Waiting, None) => format!("waiting: {message}"),
        _ => message,
    }
}

fn new_bar(progress: &Progress) -> ProgressBar {
    let template = match progress.report.phase {
        Phase::Running => "{prefix}: {msg} [{wide_bar}] {pos}/{len}, {rate}/s, {eta} left",
        _ => "{prefix}: {msg}",
    };
    let rate =
        |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| _ = write!(out, "{:.0}", state.per_sec());
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::hidden().with_style(style.with_key("rate", rate).progress_chars("=> "));
    bar.with_prefix(text::printable(&progress.report.name)).with_finish(ProgressFinish::AndClear)
}
