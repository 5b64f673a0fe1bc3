//! Results on stdout, everything else on stderr. Outside text passes through `printable` on its way to either.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use crate::model::text::printable;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    Table,
    Json,
    /// For status: adds object counts, conversion, installer and deprecated versions
    Wide,
    /// For check: code scanning
    Sarif,
    /// For check: the comment on a pull request
    Markdown,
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

pub fn has_colours() -> bool {
    io::stdout().is_terminal()
}
