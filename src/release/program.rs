//! Runs the user's own `helm`, `kubectl` or `git`. No shell is involved.

use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::model::text;

const MOST_ERROR_BYTES: usize = 4000;

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("{0} is needed to render it, and is not on the PATH. Install it, or give what it renders with -f")]
    NotInstalled(String),
    #[error("{0} cannot be run: {1}")]
    Io(String, io::Error),
    #[error("{program} could not render it: {said}")]
    Failed { program: String, said: String },
    #[error("--values - cannot be used with --release, whose deployed values reach helm on its stdin. Give a file")]
    StdinIsTaken,
    #[error("the chart cannot be read: {0}")]
    Chart(io::Error),
}

/// At most `most` bytes of what it prints. `values` go to its stdin, and are kept out of its error.
pub async fn run(command: Command, values: Option<Value>, most: usize) -> Result<Vec<u8>, RenderError> {
    let program = command.get_program().to_string_lossy().into_owned();
    let input = values.as_ref().map(Value::to_string);
    let ending = tokio::task::spawn_blocking(move || capture(command, input, most)).await;
    match ending.unwrap_or_else(|error| Err(error.into())) {
        Ok(ProgramResult::Printed(bytes)) => Ok(bytes),
        Ok(ProgramResult::Failed(said)) => Err(RenderError::Failed { program, said: quote(&said, values.as_ref()) }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(RenderError::NotInstalled(program)),
        Err(error) => Err(RenderError::Io(program, error)),
    }
}

enum ProgramResult {
    Printed(Vec<u8>),
    Failed(String),
}

fn capture(mut command: Command, input: Option<String>, most: usize) -> io::Result<ProgramResult> {
    let stdin = if input.is_some() { Stdio::piped() } else { Stdio::inherit() };
    let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
        // A write error is ignored: a program that does not read its input has failed, and reports why.
        thread::spawn(move || stdin.write_all(input.as_bytes()));
    }
    let (Some(stdout), Some(mut stderr)) = (child.stdout.take(), child.stderr.take()) else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let errors = thread::spawn(move || {
        let mut said = Vec::new();
        stderr.by_ref().take(1 << 20).read_to_end(&mut said)?;
        io::copy(&mut stderr, &mut io::sink()).map(|_| said)
    });

    let mut printed = Vec::new();
    stdout.take(most as u64).read_to_end(&mut printed)?;
    if printed.len() == most {
        child.kill()?;
        child.wait()?;
        return Ok(ProgramResult::Printed(printed));
    }
    let status = child.wait()?;
    if status.success() {
        return Ok(ProgramResult::Printed(printed));
    }
    let said = errors.join().ok().and_then(Result::ok).filter(|said| !said.is_empty());
    Ok(ProgramResult::Failed(
        said.map_or_else(|| status.to_string(), |said| String::from_utf8_lossy(&said).into_owned()),
    ))
}

/// The program's own words on one line, less its warnings and any deployed value that it repeats.
fn quote(said: &str, values: Option<&Value>) -> String {
    let error = said.find("\nError: ").or_else(|| said.find("\nerror: ")).map_or(said, |start| &said[start..]);
    let values = values.map(strings).unwrap_or_default();
    // A template often encodes a value for a Secret.
    let encoded: Vec<_> = values.iter().map(|value| BASE64_STANDARD.encode(value)).collect();
    let hidden = text::redact(error, &json!({"values": values, "encoded": encoded}));
    text::clip(&hidden.split_whitespace().collect::<Vec<_>>().join(" "), MOST_ERROR_BYTES)
}

/// Numbers are left out, or a replica count would hide the line number in Helm's message.
fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_quoted_without_warnings_or_deployed_values() {
        let said = "WARNING: old\nError: at (a.yaml:3:1): hunter2 is weak (aHVudGVyMg==)\n\nUse --debug\n";
        assert_eq!(
            quote(said, Some(&json!({"replicas": 3, "auth": [{"password": "hunter2"}]}))),
            "Error: at (a.yaml:3:1): <value> is weak (<value>) Use --debug"
        );
    }

    #[tokio::test]
    async fn a_program_that_prints_without_end_is_stopped() {
        assert_eq!(run(Command::new("yes"), None, 1000).await.unwrap().len(), 1000);
    }

    #[tokio::test]
    async fn values_larger_than_a_pipe_arrive_whole_on_stdin() {
        let values = json!({"text": "a".repeat(1 << 20)});
        let printed = run(Command::new("cat"), Some(values.clone()), 2 << 20).await.unwrap();
        assert!(printed == values.to_string().as_bytes());
    }
}
