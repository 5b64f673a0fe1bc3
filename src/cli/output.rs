//! Results on stdout, everything else on stderr. Outside text passes through `printable` on its way to either.

use std::io::{self, IsTerminal, Write};

use comfy_table::{Cell, Color, Table, presets};
use serde::Serialize;

use crate::api::{Failure, Phase, Report};
use crate::model::text::{self, printable};

/// Kinds of failure that are spelled out for one resource. JSON has the rest.
const MOST_CAUSES: usize = 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn note(line: &str) {
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// Columns in the manner of kubectl, so that they suit awk as well as eyes.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    if !io::stdout().is_terminal() {
        table.force_no_tty();
    }
    table.trim_fmt() + "\n"
}

/// `with_counts` is for a command that dealt with objects.
pub fn reports(format: Format, reports: &[Report], with_counts: bool) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a> {
        resources: &'a [Report],
    }
    match format {
        Format::Json => json(&Document { resources: reports }),
        Format::Table if reports.is_empty() => {
            note("No resources found.");
            Ok(())
        }
        Format::Table => print(&describe(reports, with_counts)),
    }
}

pub fn steps(steps: &[String]) -> Option<String> {
    let lines: String = (1..).zip(steps).map(|(number, step)| format!("  {number}. {}\n", printable(step))).collect();
    (!steps.is_empty()).then(|| format!("Steps:\n{lines}"))
}

pub fn describe(reports: &[Report], with_counts: bool) -> String {
    let header = ["NAME", "STORAGE", "STORED", "PHASE", "MIGRATED", "FAILED"];
    let columns = if with_counts { header.len() } else { 4 };
    let row = |report: &Report| {
        let or_dash = |text: String| Cell::new(if text.is_empty() { "-".to_owned() } else { printable(&text) });
        let color = match report.phase {
            Phase::Current => Color::Green,
            Phase::Blocked | Phase::Unreadable => Color::Red,
            _ => Color::Yellow,
        };
        let cells = [
            or_dash(report.name.clone()),
            or_dash(report.storage_version.clone().unwrap_or_default()),
            or_dash(report.stored_versions.join(",")),
            Cell::new(report.phase).fg(color),
            Cell::new(report.objects.migrated),
            Cell::new(report.objects.failed),
        ];
        cells.into_iter().take(columns).collect()
    };
    let mut text = table(&header[..columns], reports.iter().map(row));
    for report in reports {
        let lines = details(report);
        if !lines.is_empty() {
            text += &format!("\n{}\n", printable(&report.name));
            text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
        }
    }
    text
}

fn details(report: &Report) -> Vec<String> {
    let mut alike: Vec<Vec<&Failure>> = Vec::new();
    for failure in &report.failures {
        match alike.iter_mut().find(|group| group[0].message == failure.message) {
            Some(group) => group.push(failure),
            None => alike.push(vec![failure]),
        }
    }
    let mut lines = Vec::new();
    if let (Some(reason), Some(message)) = (report.reason, &report.message) {
        // The resource's message repeats its first failure, for those who see nothing else.
        match report.failures.first().filter(|first| message.ends_with(&first.message)) {
            Some(_) => lines.push(format!("{} cannot be rewritten:", text::count(report.objects.failed, "object"))),
            None => lines.push(format!("{reason}: {message}")),
        }
    }
    for group in alike.iter().take(MOST_CAUSES) {
        let objects = text::list(group.iter().map(|failure| failure.object()), 10);
        lines.push(format!("{objects}: {}: {}", group[0].reason, group[0].message));
    }
    if alike.len() > MOST_CAUSES {
        lines.push("There are more; -o json lists them.".to_owned());
    }
    lines.extend(report.warnings.iter().map(|warning| format!("warning: {}: {}", warning.reason, warning.message)));
    lines
}
