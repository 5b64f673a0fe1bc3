//! The results of one command on several clusters.

use super::reports::{cell, table};
use crate::model::text::printable;

pub struct FleetRow<'a> {
    pub context: &'a str,
    pub exit_code: u8,
    pub summary: String,
    /// What the command would have printed for this cluster alone, but for its findings.
    pub details: &'a str,
}

/// Details that several clusters share are told once, under all their names.
pub fn describe(rows: &[FleetRow]) -> String {
    let mut shared: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows.iter().filter(|row| !row.details.is_empty()) {
        match shared.iter_mut().find(|(details, _)| *details == row.details) {
            Some((_, contexts)) => contexts.push(row.context),
            None => shared.push((row.details, vec![row.context])),
        }
    }
    let sections =
        shared.iter().map(|(details, contexts)| format!("In {}:\n{details}\n", printable(&contexts.join(", "))));
    let cells = |row: &FleetRow| vec![cell(row.context), cell(row.exit_code.to_string()), cell(&row.summary)];
    sections.chain([table(&["CONTEXT", "EXIT", "RESULT"], rows.iter().map(cells), false)]).collect()
}
