//! Runs a command on each cluster that was asked for, and prints the results.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::args::Global;
use super::exit::{Error, Exit};
use super::output::{self, OutputFormat};
use super::sarif_files::WorkingTree;
use super::signal::Cutoff;
use crate::api::Report;
use crate::check::{Checked, Ignore};
use crate::render::fleet::FleetRow;
use crate::render::json::JsonOutput;
use crate::render::{self, Assessment, Invocation};

const AT_ONCE: usize = 8;

/// What came of a command on one cluster.
#[derive(Default)]
pub struct CommandOutcome {
    pub exit: Exit,
    /// All of the table but the findings.
    pub text: String,
    pub checked: Option<Checked>,
    pub steps: Option<Vec<String>>,
    pub reports: Option<Vec<Report>>,
    /// For stderr. It comes first, so that the output ends with the verdict.
    pub note: Option<String>,
    pub unmatched_ignores: Vec<Ignore>,
}

/// `command` gets the flags narrowed to one cluster. The time limit is for all of them together.
pub async fn run(
    global: &Global,
    invocation: &Invocation,
    timeout: Option<Duration>,
    command: impl AsyncFn(&Global, Cutoff) -> Result<CommandOutcome, Error>,
) -> Result<Exit, Error> {
    let Some(contexts) = global.fleet()? else {
        let outcome = command(global, Cutoff::new(timeout)?).await?;
        outcome.note.iter().for_each(|note| output::note(note));
        print_one(global.output, invocation, &outcome)?;
        return Ok(outcome.exit);
    };
    // All listen from the start, so that a signal also reaches a cluster that is still waiting for its turn.
    let cutoffs: Vec<_> = contexts.iter().map(|_| Cutoff::new(timeout)).collect::<Result<_, _>>()?;
    let one = async |(index, (context, cutoff)): (usize, (&String, Cutoff))| {
        (index, command(&global.member(context), cutoff).await)
    };
    let mut results: Vec<_> =
        stream::iter(contexts.iter().zip(cutoffs).enumerate()).map(one).buffer_unordered(AT_ONCE).collect().await;
    results.sort_by_key(|(index, _)| *index);
    let results: Vec<_> =
        contexts.iter().map(String::as_str).zip(results.into_iter().map(|(_, result)| result)).collect();

    let mut invocation = invocation.clone();
    invocation.cluster.contexts.clone_from(&contexts);
    for (context, result) in &results {
        result.iter().flat_map(|outcome| &outcome.note).for_each(|note| global.member(context).note(note));
    }
    warn_of_unmatched_ignores(&Vec::from_iter(results.iter().flat_map(|(_, result)| result)));
    print_all(global.output, &invocation, &results)?;
    Ok(results.iter().map(|(_, result)| exit(result)).max().unwrap_or_default())
}

/// One command serves a whole fleet, so an `--ignore` is of use if it matches on any cluster.
fn warn_of_unmatched_ignores(outcomes: &[&CommandOutcome]) {
    for ignore in outcomes.first().into_iter().flat_map(|first| &first.unmatched_ignores) {
        if outcomes.iter().all(|outcome| outcome.unmatched_ignores.contains(ignore)) {
            let hint = if ignore.resource.is_some() {
                "write the resource's full name, as the finding shows it"
            } else {
                "correct the code"
            };
            output::note(&format!("warning: --ignore {ignore} matches no finding. Remove it, or {hint}"));
        }
    }
}

fn exit(result: &Result<CommandOutcome, Error>) -> Exit {
    result.as_ref().map_or_else(Error::exit, |outcome| outcome.exit)
}

fn document<'a>(invocation: &Invocation, outcome: &'a CommandOutcome) -> JsonOutput<'a> {
    JsonOutput {
        findings: outcome.checked.as_ref().map(|checked| render::json::findings(&Assessment::of(checked, invocation))),
        steps: outcome.steps.as_deref(),
        resources: outcome.reports.as_deref(),
        ..JsonOutput::default()
    }
}

pub fn print_one(format: OutputFormat, invocation: &Invocation, outcome: &CommandOutcome) -> std::io::Result<()> {
    warn_of_unmatched_ignores(&[outcome]);
    if format == OutputFormat::Json {
        return output::json(&document(invocation, outcome));
    }
    if outcome.text.is_empty() && outcome.checked.is_none() {
        output::note("No resources found.");
    }
    print_text(
        format,
        invocation,
        &outcome.text,
        outcome.checked.as_ref().map(|checked| Assessment::of(checked, invocation)),
    )
}

fn print_all(
    format: OutputFormat,
    invocation: &Invocation,
    results: &[(&str, Result<CommandOutcome, Error>)],
) -> std::io::Result<()> {
    if format == OutputFormat::Json {
        let clusters = results.iter().map(|(context, result)| {
            let document = match result {
                Ok(outcome) => document(&invocation.on(Some(context)), outcome),
                Err(error) => JsonOutput { error: Some(error.to_string()), ..JsonOutput::default() },
            };
            JsonOutput { context: Some(context), exit_code: Some(exit(result) as u8), ..document }
        });
        return output::json(&std::collections::BTreeMap::from([("clusters", Vec::from_iter(clusters))]));
    }
    let (mut rows, mut checked, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for (context, result) in results {
        let (summary, details) = match result {
            Ok(CommandOutcome { checked: Some(one), text, .. }) => {
                checked.push((Some(*context), one));
                (Assessment::of(one, invocation).counts(), text.as_str())
            }
            Ok(outcome) => {
                (render::reports::summary(outcome.reports.as_deref().unwrap_or_default()), outcome.text.as_str())
            }
            Err(error) => {
                failed.push(*context);
                (format!("error: {error}"), "")
            }
        };
        rows.push(FleetRow { context, exit_code: exit(result) as u8, summary, details });
    }
    let has_findings = !invocation.release.is_empty();
    let assessment = has_findings.then(|| Assessment::of_fleet(&checked, failed, invocation));
    print_text(format, invocation, &render::fleet::describe(&rows), assessment)
}

fn print_text(
    format: OutputFormat,
    invocation: &Invocation,
    text: &str,
    assessment: Option<Assessment>,
) -> std::io::Result<()> {
    match (format, assessment) {
        (OutputFormat::Sarif, Some(assessment)) => {
            output::json(&render::sarif::findings(&assessment, &WorkingTree::new(invocation)))
        }
        (OutputFormat::Markdown, Some(assessment)) => output::print(&render::markdown::findings(&assessment)),
        (_, Some(assessment)) if text.is_empty() => output::print(&render::table::findings(&assessment)),
        (_, Some(assessment)) => output::print(&format!("{text}\n{}", render::table::findings(&assessment))),
        (_, None) => output::print(text),
    }
}
