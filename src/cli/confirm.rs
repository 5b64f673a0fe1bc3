//! Asks before what cannot be undone, but only where somebody can answer.

use std::io::{IsTerminal, Write};

use crate::api::Reason;
use crate::model::remedy::Blocker;

pub fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

pub async fn ask(question: &str) -> Result<(), Blocker> {
    let _ = write!(std::io::stderr(), "{question} [y/N] ");
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    match answer {
        Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
        _ => Err(Blocker::new(Reason::Interrupted, "not confirmed, so it was not done")),
    }
}
