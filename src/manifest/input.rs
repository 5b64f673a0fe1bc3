//! Files, folders and stdin.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::yaml::{self, Manifest};

const MOST_BYTES: u64 = 256 << 20;
pub const STDIN: &str = "-";

/// Where in the input something is.
#[derive(Clone, Debug)]
pub struct Place {
    pub file: PathBuf,
    pub line: Option<u64>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.file == Path::new(STDIN) {
            f.write_str("stdin")?
        } else {
            self.file.display().fmt(f)?
        }
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0}: {1}")]
    At(Place, String),
    #[error(
        "{0}: this is a Helm template that has not been rendered. Give the output of `helm template --include-crds` instead"
    )]
    Template(Place),
    #[error("{0}: with this, the input is larger than the limit of {limit} MiB. Give only the files with CRDs and their objects", limit = MOST_BYTES >> 20)]
    TooLarge(Place),
    #[error(
        "there is no CustomResourceDefinition in {0}. For a chart, give the output of `helm template --include-crds`"
    )]
    NoCrd(String),
}

pub fn read(paths: &[PathBuf]) -> Result<Vec<(Place, Manifest)>, InputError> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(expand(path)?);
    }
    // What is known to be too much is refused before any of it is parsed.
    let mut total = 0;
    for file in &files {
        total += file.metadata().map_or(0, |metadata| metadata.len());
        if total > MOST_BYTES {
            return Err(InputError::TooLarge(Place { file: file.clone(), line: None }));
        }
    }

    let (mut found, mut room) = (Vec::new(), MOST_BYTES);
    for file in files {
        let place = |line| Place { file: file.clone(), line };
        let bytes = contents(&file, room + 1)
            .map_err(|error| InputError::At(place(None), format!("it cannot be read: {error}")))?;
        room = room.checked_sub(bytes.len() as u64).ok_or_else(|| InputError::TooLarge(place(None)))?;
        let manifests = yaml::manifests(bytes.as_slice()).map_err(|error| match template_line(&bytes) {
            Some(line) => InputError::Template(place(Some(line))),
            None => InputError::At(place(error.line), error.cause),
        })?;
        found.extend(manifests.into_iter().map(|manifest| (place(Some(manifest.line)), manifest)));
    }
    Ok(found)
}

fn contents(file: &Path, most: u64) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if file == Path::new(STDIN) { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    let mut bytes = Vec::new();
    source.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

/// A folder means the manifests below it, hidden ones aside. Anything else is read whatever its name.
fn expand(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if path.starts_with("https:") || path.starts_with("http:") {
        let cause = "a URL is not fetched. Pipe it in: curl -fsSL URL | storage-migrator check -f -".to_owned();
        return Err(InputError::At(Place { file: path.to_owned(), line: None }, cause));
    }
    if path == Path::new(STDIN) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
    };
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // A link back up leads to nothing new.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) if error.path().is_some_and(|path| path.is_symlink() && !is_manifest(path)) => {}
            Err(error) => {
                let place = Place { file: error.path().unwrap_or(path).to_owned(), line: None };
                return Err(InputError::At(place, format!("it cannot be read: {}", std::io::Error::from(error))));
            }
        }
    }
    Ok(files)
}

/// The first line on which a template action stands where YAML needs a key or a value.
fn template_line(bytes: &[u8]) -> Option<u64> {
    let is_action = |line: &str| {
        let line = line.trim_start_matches([' ', '-', '\u{feff}']);
        line.starts_with("{{")
            || line
                .split_once(": ")
                .is_some_and(|(key, value)| !key.contains(' ') && value.trim_start().starts_with("{{"))
    };
    (1..).zip(String::from_utf8_lossy(bytes).lines()).find_map(|(number, line)| is_action(line).then_some(number))
}
