//! The files of a chart, from a folder or an archive.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::Value;
use walkdir::WalkDir;

use crate::release::limits::MOST_INPUT_BYTES;
use crate::release::text;
use crate::release::tree::Tree;

const MOST_NESTED_ARCHIVES: usize = 8;

/// By their paths inside the chart. A packaged subchart is unpacked below its own name.
#[derive(Clone, Default, PartialEq)]
pub struct ChartFiles(pub BTreeMap<String, Vec<u8>>);

impl ChartFiles {
    /// No link may lead out of `within`.
    pub fn read(chart: &Path, within: Option<&Tree>) -> io::Result<Self> {
        let (mut files, mut room) = (Self::default(), MOST_INPUT_BYTES as u64);
        if !chart.is_dir() {
            files.unpack(&take(fs::File::open(chart)?, &mut room)?, "", &mut room)?;
            return Ok(files);
        }
        for entry in WalkDir::new(chart).follow_links(true).into_iter().filter_entry(|it| it.file_name() != ".git") {
            let entry = entry?;
            let name = entry.path().strip_prefix(chart).unwrap_or(entry.path()).to_string_lossy().into_owned();
            if entry.path_is_symlink() && within.is_some_and(|tree| !tree.holds(entry.path())) {
                return Err(io::Error::other(format!("its link {name:?} leaves the repository")));
            }
            if entry.file_type().is_file() {
                files.add(name, take(fs::File::open(entry.path())?, &mut room)?, &mut room)?;
            }
        }
        Ok(files)
    }

    fn unpack(&mut self, archive: &[u8], prefix: &str, room: &mut u64) -> io::Result<()> {
        for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
            let entry = entry?;
            let path = entry.path()?.to_string_lossy().into_owned();
            // An archive holds one folder, which is named after the chart.
            if let Some((_, name)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
                self.add(format!("{prefix}{name}"), take(entry, room)?, room)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: String, bytes: Vec<u8>, room: &mut u64) -> io::Result<()> {
        if name.starts_with("charts/") && name.ends_with(".tgz") && name.matches(".tgz/").count() < MOST_NESTED_ARCHIVES
        {
            return self.unpack(&bytes, &format!("{name}/"), room);
        }
        self.0.insert(name, bytes);
        Ok(())
    }

    /// `None` if there is no such file.
    pub fn yaml(&self, name: &str) -> Option<Result<Value, String>> {
        self.0.get(name.trim_start_matches("./")).map(|bytes| text::map(bytes))
    }

    /// Whether any file but its documentation holds one of these.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let texts =
            self.0.iter().filter(|(name, _)| !name.ends_with(".md")).map(|(_, bytes)| String::from_utf8_lossy(bytes));
        texts.into_iter().any(|text| words.iter().any(|word| text.contains(word)))
    }

    pub fn default_values(&self) -> Value {
        self.yaml("values.yaml").and_then(Result::ok).unwrap_or_default()
    }

    /// Those of its subcharts too.
    pub fn templates(&self) -> impl Iterator<Item = (&str, &str)> {
        let templates = self.0.iter().filter(|(name, _)| name.split('/').any(|step| step == "templates"));
        templates.filter_map(|(name, bytes)| Some((name.as_str(), str::from_utf8(bytes).ok()?)))
    }
}

fn take(source: impl Read, room: &mut u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(*room + 1).read_to_end(&mut bytes)?;
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", MOST_INPUT_BYTES >> 20));
    *room = room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
    Ok(bytes)
}
