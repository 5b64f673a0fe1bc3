//! The state of resources, as a table with the details below it.

use std::collections::BTreeMap;

use comfy_table::{Cell, Color, Table, presets};

use crate::api::{Failure, Phase, Reason, Report, SavedValues, VersionStatus};
use crate::model::text::{self, printable};
use crate::survey::Overview;

/// Kinds of failure that are spelled out for one resource. JSON has the rest.
const MOST_CAUSES: usize = 20;

/// What the table has beside the name, versions and phase.
#[derive(Clone, Copy)]
pub enum Columns<'a> {
    None,
    /// For a command that dealt with objects.
    Counts,
    Wide(&'a BTreeMap<String, Overview>),
}

/// Columns in the manner of kubectl, so that they suit awk as well as eyes.
pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>, has_colours: bool) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
    if !has_colours {
        table.force_no_tty();
    }
    table.trim_fmt() + "\n"
}

pub(super) fn cell(text: impl AsRef<str>) -> Cell {
    Cell::new(if text.as_ref().is_empty() { "-".to_owned() } else { printable(text.as_ref()) })
}

pub fn describe(reports: &[Report], columns: Columns, has_colours: bool) -> String {
    if reports.is_empty() {
        return String::new();
    }
    let more: &[&str] = match columns {
        Columns::None => &[],
        Columns::Counts => &["MIGRATED", "FAILED"],
        Columns::Wide(_) => &["OBJECTS", "CONVERSION", "INSTALLER", "DEPRECATED"],
    };
    let header = [&["NAME", "STORAGE", "STORED", "PHASE"], more].concat();
    let mut text = table(&header, reports.iter().map(|report| row(report, columns)), has_colours);
    text += &versions(reports, has_colours);
    for report in reports {
        let lines = details(report);
        if !lines.is_empty() {
            text += &format!("\n{}\n", printable(&report.name));
            text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
        }
    }
    text
}

/// A second table, of the versions that are not the storage version.
fn versions(reports: &[Report], has_colours: bool) -> String {
    let all = reports.iter().flat_map(|report| report.versions.iter().flatten().map(move |version| (report, version)));
    let row = |(report, version): (&Report, &VersionStatus)| {
        let (removable, reason) =
            (if version.removable { "yes" } else { "no" }, version.reason.map(|it| it.to_string()));
        vec![cell(&report.name), cell(&version.name), cell(removable), cell(reason.unwrap_or_default())]
    };
    let rows: Vec<_> = all.clone().map(row).collect();
    if rows.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{}", table(&["NAME", "VERSION", "REMOVABLE", "REASON"], rows, has_colours));
    // For a version that can go, the message is what was not looked at, which is the same for all.
    let gaps =
        all.filter(|(_, version)| version.removable).map(|(_, version)| &version.message).max_by_key(|it| it.len());
    text.extend(gaps.filter(|gaps| !gaps.is_empty()).map(|gaps| format!("{gaps}.\n")));
    text
}

fn row(report: &Report, columns: Columns) -> Vec<Cell> {
    let colour = match report.phase {
        Phase::Current => Color::Green,
        Phase::Blocked | Phase::Unreadable => Color::Red,
        _ => Color::Yellow,
    };
    let storage = report.storage_version.as_deref().unwrap_or_default();
    let mut cells = vec![
        cell(&report.name),
        cell(storage),
        cell(report.stored_versions.join(",")),
        Cell::new(report.phase).fg(colour),
    ];
    match columns {
        Columns::None => {}
        Columns::Counts => cells.extend([report.objects.migrated, report.objects.failed].map(Cell::new)),
        Columns::Wide(all) => cells.extend(all.get(&report.name).map(wide).unwrap_or_default().map(cell)),
    }
    cells
}

fn wide(overview: &Overview) -> [String; 4] {
    [
        overview.objects.map_or("?".to_owned(), |count| count.to_string()),
        if overview.crd.webhook.is_some() { "Webhook" } else { "None" }.to_owned(),
        overview.crd.installer.clone().unwrap_or_default(),
        overview.crd.deprecated_versions().join(","),
    ]
}

/// `3 Current, 1 Blocked`.
pub fn summary(reports: &[Report]) -> String {
    let mut phases: BTreeMap<String, usize> = BTreeMap::new();
    reports.iter().for_each(|report| *phases.entry(report.phase.to_string()).or_default() += 1);
    text::list(phases.iter().map(|(phase, count)| format!("{count} {phase}")), 10)
}

pub fn need_migration(count: usize, command: &str) -> String {
    format!("\n{count} CRDs need migration. Run: {command}\n")
}

pub fn saved(SavedValues { objects, place, restore }: &SavedValues) -> String {
    let objects = text::count(*objects, "object");
    format!("Values of {objects} are saved in {place}. To put them back after a rollback, run: {restore}")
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
    for version in report.versions.iter().flatten() {
        let is_told = matches!(version.reason, None | Some(Reason::NeedsMigration | Reason::TrimUnverified))
            || version.reason == report.reason
            || report.warnings.iter().any(|warning| Some(warning.reason) == version.reason);
        lines.extend((!is_told).then(|| format!("{} cannot go: {}", version.name, version.message)));
    }
    lines.extend(report.warnings.iter().map(|warning| format!("warning: {}: {}", warning.reason, warning.message)));
    lines.extend(report.saved_values.iter().map(saved));
    lines
}
