//! Asks before what cannot be undone, but only where somebody can answer.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};
use std::os::fd::AsFd;

use tokio::sync::Mutex;

use super::output;
use crate::api::Reason;
use crate::model::Obstacle;

/// Where an answer comes from.
#[derive(Clone, Copy)]
pub enum Keyboard {
    Stdin,
    /// Stdin brought the release, so it is read from the terminal that shows the question.
    Terminal,
}

impl Keyboard {
    pub fn find(is_stdin_taken: bool) -> Option<Self> {
        match (std::io::stderr().is_terminal(), is_stdin_taken) {
            (true, true) => Some(Self::Terminal),
            (true, false) => std::io::stdin().is_terminal().then_some(Self::Stdin),
            (false, _) => None,
        }
    }

    /// The clusters of a fleet ask one at a time.
    pub async fn confirm(self, lines: &[String], question: &str) -> Result<(), Obstacle> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = TURN.lock().await;
        lines.iter().for_each(|line| output::note(line));
        let _ = write!(std::io::stderr(), "{} [y/N] ", crate::model::text::printable(question));
        let answer = tokio::task::spawn_blocking(move || match self {
            Self::Stdin => std::io::stdin().lines().next(),
            Self::Terminal => {
                BufReader::new(File::from(std::io::stderr().as_fd().try_clone_to_owned().ok()?)).lines().next()
            }
        });
        match answer.await {
            Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
            _ => Err(Obstacle::new(Reason::Interrupted, "not confirmed, so it was not done")),
        }
    }
}
