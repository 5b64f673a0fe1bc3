//! A Markdown page of the repository, and the output that it shows.

use std::{env, fs};

use e2e::tools;

/// Longer lines of output are shown wrapped, so that a reader need not scroll.
const WIDTH: usize = 112;

pub struct Page {
    pub name: String,
    pub text: String,
}

impl Page {
    pub fn read(name: &str) -> Self {
        Self { name: name.to_owned(), text: fs::read_to_string(tools::repository().join(name)).unwrap() }
    }

    /// The page with each fenced block of a language replaced by what `real` makes of it and of its heading.
    pub fn with_blocks(&self, language: &str, mut real: impl FnMut(&str, &str) -> String) -> String {
        let (mut text, mut heading) = (String::new(), "");
        let mut lines = self.text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            text += line;
            heading = heading_in(line).unwrap_or(heading);
            let Some(fence) = fence_in(line) else { continue };
            let block: String = lines.by_ref().take_while(|line| line.trim_end() != fence).collect();
            text += &if line[fence.len()..].trim() == language { real(heading, &block) } else { block };
            text += &format!("{fence}\n");
        }
        text
    }

    /// The lines that are in no fenced block.
    pub fn prose(&self) -> Vec<&str> {
        let (mut prose, mut lines) = (Vec::new(), self.text.lines());
        while let Some(line) = lines.next() {
            match fence_in(line) {
                Some(fence) => _ = lines.find(|line| line.trim_end() == fence),
                None => prose.push(line),
            }
        }
        prose
    }

    pub fn headings(&self) -> Vec<&str> {
        self.prose().into_iter().filter_map(heading_in).collect()
    }

    #[track_caller]
    pub fn assert_is(&self, real: &str) {
        if env::var_os("UPDATE_MANUAL").is_some() {
            return fs::write(tools::repository().join(&self.name), real).unwrap();
        }
        let same = self.text.lines().zip(real.lines()).take_while(|(shown, real)| shown == real).count();
        let rest = |text: &str| text.lines().skip(same).take(12).collect::<Vec<_>>().join("\n");
        assert!(
            self.text == real,
            "{} is stale from line {}. UPDATE_MANUAL=1 rewrites it.\n--- it shows\n{}\n--- but this is real\n{}",
            self.name,
            same + 1,
            rest(&self.text),
            rest(real)
        );
    }
}

fn heading_in(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ').map(str::trim)
}

fn fence_in(line: &str) -> Option<&str> {
    let length = line.len() - line.trim_start_matches('`').len();
    (length >= 3).then(|| &line[..length])
}

/// Output as a page shows it.
pub fn wrapped(output: &str) -> String {
    let mut shown = String::new();
    for line in output.lines() {
        let words = line.trim();
        // A table's row has runs of spaces, and is of no use in two halves.
        let width = if words.contains("   ") { usize::MAX } else { WIDTH };
        let indent = &line[..line.len() - line.trim_start().len()];
        let (mut row, mut separator) = (indent.to_owned(), "");
        for word in words.split(' ') {
            if !separator.is_empty() && row.chars().count() + 1 + word.chars().count() > width {
                shown += &format!("{}\n", row.trim_end());
                (row, separator) = (format!("{indent}  "), "");
            }
            row += separator;
            row += word;
            separator = " ";
        }
        shown += &format!("{}\n", row.trim_end());
    }
    shown
}
