//! Reads what the user named, within the limits for the input as a whole.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::document::{Document, Place, STDIN};
use super::error::InputError;
use super::limits::{InputUsage, MOST_INPUT_BYTES};
use super::reader::LocatedDocuments;
use super::render::{self, Chart, RenderContext};
use super::{download, folder, text};

#[derive(Clone, Debug)]
pub enum Source {
    /// A file, a folder, `-` for stdin, or an http(s) URL.
    Path(PathBuf),
    Kustomization(PathBuf),
    Chart(Chart),
}

impl Source {
    /// For messages.
    pub fn name(&self) -> String {
        match self {
            Self::Path(path) | Self::Kustomization(path) => download::without_secrets(&path.to_string_lossy()),
            Self::Chart(chart) => download::without_secrets(&chart.chart),
        }
    }
}

/// The objects of all the sources, in order. Lists are opened, and whatever is no Kubernetes object is passed over.
pub async fn read(sources: &[Source], context: &RenderContext) -> Result<Vec<Document>, InputError> {
    let (mut used, mut found) = (InputUsage::default(), LocatedDocuments::default());
    for source in sources {
        let (name, most) = (source.name(), used.bytes_to_read());
        let bytes = match source {
            Source::Path(path) if path == Path::new(STDIN) => read_up_to(io::stdin(), most).map_err(unreadable),
            Source::Path(path) => match path.to_str().filter(|text| download::is_url(text)) {
                Some(url) => download::get(url, most).await.map_err(|error| format!("it cannot be fetched: {error}")),
                None => {
                    append_files(&folder::files(path)?, &mut used, &mut found)?;
                    continue;
                }
            },
            Source::Kustomization(folder) => render::kustomization(folder, most).await.map_err(|e| e.to_string()),
            Source::Chart(chart) => render::chart(chart, context, most).await.map_err(|error| error.to_string()),
        };
        text::append(&bytes.map_err(|cause| InputError::of_file(&name, cause))?, &name, &mut used, &mut found)?;
    }
    Ok(found.documents)
}

fn append_files(files: &[PathBuf], used: &mut InputUsage, found: &mut LocatedDocuments) -> Result<(), InputError> {
    // What is known to be too much is refused before any of it is parsed.
    let mut total = used.input_bytes as u64;
    for file in files {
        total += file.metadata().map_or(0, |metadata| metadata.len());
        if total > MOST_INPUT_BYTES as u64 {
            return Err(InputError::TooLarge(Place::of_file(&file.to_string_lossy())));
        }
    }
    for file in files {
        let (name, earlier) = (file.to_string_lossy(), found.documents.len());
        let bytes = File::open(file).and_then(|file| read_up_to(file, used.bytes_to_read()));
        text::append(&bytes.map_err(|error| InputError::of_file(&name, unreadable(error)))?, &name, used, found)?;
        // A pipe, as from `<(helm template …)`, cannot be rewritten.
        let is_local_file = file.is_file();
        found.documents[earlier..].iter_mut().for_each(|document| document.is_local_file = is_local_file);
    }
    Ok(())
}

/// One whole file, within the limit.
pub fn read_file(file: &Path) -> Result<Vec<u8>, InputError> {
    let name = file.to_string_lossy();
    match File::open(file).and_then(|file| read_up_to(file, MOST_INPUT_BYTES + 1)) {
        Ok(bytes) if bytes.len() > MOST_INPUT_BYTES => Err(InputError::TooLarge(Place::of_file(&name))),
        Ok(bytes) => Ok(bytes),
        Err(error) => Err(InputError::of_file(&name, unreadable(error))),
    }
}

fn read_up_to(source: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most as u64).read_to_end(&mut bytes)?;
    bytes.shrink_to_fit();
    Ok(bytes)
}

fn unreadable(error: io::Error) -> String {
    format!("it cannot be read: {error}")
}
