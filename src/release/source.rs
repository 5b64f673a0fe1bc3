//! Reads what the user named, within the limits for the input as a whole.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use super::chart::helm::RenderContext;
use super::chart::{self, Chart};
use super::deployer::{Change, Oversized, Rendering, Unrendered};
use super::document::{Document, Place, STDIN};
use super::error::InputError;
use super::kustomize::{self, FileAccess};
use super::limits::{InputUsage, MOST_INPUT_BYTES};
use super::reader::LocatedDocuments;
use super::tree::{Tree, as_typed};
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

    /// Where it is on this machine, if it is.
    pub fn local_path(&self) -> Option<&Path> {
        let path = match self {
            Self::Path(path) | Self::Kustomization(path) => path,
            Self::Chart(chart) => Path::new(&chart.chart),
        };
        (path.is_dir() || path.is_file()).then_some(path)
    }
}

/// What the sources hold, before anything that a HelmRelease or the like installs is added.
#[derive(Clone, Default)]
pub struct Input {
    pub documents: Vec<Document>,
    /// The files that its kustomizations are made of.
    pub kustomize_files: Vec<PathBuf>,
    /// The charts inside its folders. They are no manifests if a HelmRelease or an Application names them.
    pub chart_folders: Vec<PathBuf>,
    /// What no link in those may lead out of.
    within: Option<Tree>,
    pub rendering: Rendering,
    pub used: InputUsage,
}

/// The objects of all the sources, in order. Lists are opened, and whatever is no Kubernetes object is passed over.
pub async fn read(sources: &[Source]) -> Result<Vec<Document>, InputError> {
    let mut input = Input::read(sources, &RenderContext::default(), None).await?;
    input.read_chart_folders()?;
    Ok(input.documents)
}

impl Input {
    /// No link and no kustomization may lead out of `within`.
    pub async fn read(sources: &[Source], context: &RenderContext, within: Option<&Tree>) -> Result<Self, InputError> {
        let mut input = Self { within: within.cloned(), ..Self::default() };
        for source in sources {
            let name = source.name();
            match source {
                Source::Path(path) if path == Path::new(STDIN) => drop(input.add(io::stdin().lock(), &name)?),
                Source::Path(path) => match path.to_str().filter(|text| download::is_url(text)) {
                    Some(url) => input.add_url(url, &name).await?,
                    None => {
                        let listing = folder::list(path, within, folder::is_chart)?;
                        input.add_files(&listing.files)?;
                        input.chart_folders.extend(listing.set_aside);
                    }
                },
                Source::Kustomization(folder) => input.add_kustomization(folder, within).await?,
                Source::Chart(chart) => input.add_chart(chart, &name, context, within).await?,
            }
        }
        Ok(input)
    }

    /// The same with no cluster, on a thread of its own, so that both sides of a change are parsed at once.
    pub async fn read_in_background(sources: Vec<Source>, within: Tree) -> Result<Self, InputError> {
        let runtime = tokio::runtime::Handle::current();
        let read = move || runtime.block_on(Self::read(&sources, &RenderContext::default(), Some(&within)));
        tokio::task::spawn_blocking(read).await.map_err(|error| InputError::unreadable("the input", error.into()))?
    }

    /// Reads the charts that nothing has claimed as plain manifests, since passing over them could hide a CRD.
    pub fn read_chart_folders(&mut self) -> Result<(), InputError> {
        for chart in std::mem::take(&mut self.chart_folders) {
            self.add_files(&folder::list(&chart, self.within.as_ref(), |_| false)?.files)?;
        }
        Ok(())
    }

    /// Returns the documents that it added.
    pub fn add(&mut self, source: impl io::BufRead, name: &str) -> Result<&mut [Document], InputError> {
        let (mut found, earlier) = (LocatedDocuments::default(), self.documents.len());
        text::append(source, name, &mut self.used, &mut found)?;
        self.documents.append(&mut found.documents);
        Ok(&mut self.documents[earlier..])
    }

    async fn add_url(&mut self, url: &str, name: &str) -> Result<(), InputError> {
        let bytes = download::get(url, self.used.bytes_to_read()).await;
        let bytes = bytes.map_err(|error| InputError::of_file(name, format!("it cannot be fetched: {error}")))?;
        self.add(bytes.as_slice(), name).map(drop)
    }

    pub(super) fn add_files(&mut self, files: &[PathBuf]) -> Result<(), InputError> {
        // What is known to be too much is refused before any of it is parsed.
        let (mut total, mut are_plain) = (self.used.input_bytes as u64, Vec::new());
        for file in files {
            let metadata = file.metadata().ok().filter(|metadata| metadata.is_file());
            are_plain.push(metadata.is_some());
            total += metadata.map_or(0, |metadata| metadata.len());
            if total > MOST_INPUT_BYTES as u64 {
                return Err(InputError::TooLarge(Place::of_file(&file.to_string_lossy())));
            }
        }
        // A pipe, as from `<(helm template …)`, cannot be rewritten.
        for (file, is_plain) in files.iter().zip(are_plain) {
            let name = file.to_string_lossy();
            let opened = File::open(file).map_err(|error| InputError::unreadable(&name, error))?;
            self.add(BufReader::new(opened), &name)?.iter_mut().for_each(|document| document.is_local_file = is_plain);
        }
        Ok(())
    }

    async fn add_kustomization(&mut self, folder: &Path, within: Option<&Tree>) -> Result<(), InputError> {
        if folder.is_dir() && !kustomize::is_kustomization(folder) {
            // Flux makes a kustomization of the files and the kustomizations in such a folder.
            let listing = folder::list(folder, within, kustomize::is_kustomization)?;
            for below in &listing.set_aside {
                Box::pin(self.add_kustomization(below, within)).await?;
            }
            return self.add_files(&listing.files);
        }
        let name = Source::Kustomization(folder.to_owned()).name();
        let files =
            kustomize::files_within(folder, within).map_err(|error| InputError::of_file(&name, error.to_string()))?;
        let built = kustomize::build(folder, FileAccess::OwnFolder, self.used.bytes_to_read()).await;
        let built = built.map_err(|error| InputError::of_file(&name, error.to_string()))?;
        kustomize::trace_to_files(self.add(built.as_slice(), &name)?, &files);
        self.kustomize_files.extend(files.iter().map(|file| as_typed(file)));
        Ok(())
    }

    async fn add_chart(
        &mut self,
        chart: &Chart,
        name: &str,
        context: &RenderContext,
        within: Option<&Tree>,
    ) -> Result<(), InputError> {
        let rendered = chart::render(chart, context, within, self.used.bytes_to_read()).await;
        let rendered = rendered.map_err(|error| InputError::of_file(name, error.to_string()))?;
        for document in self.add(rendered.manifests.as_slice(), name)? {
            if let Some(template) = chart::template_file(Path::new(&chart.chart), document) {
                document.place = template;
            }
        }
        let name = || name.to_owned();
        let doubt = |cause| Unrendered { name: name(), cause, place: None, change: Change::Likely };
        self.rendering.unrendered.extend(rendered.doubt.map(doubt));
        self.rendering.oversized.extend(rendered.excess.map(|bytes| Oversized { name: name(), bytes, place: None }));
        Ok(())
    }
}

/// One whole file, within the limit.
pub fn read_file(file: &Path) -> Result<Vec<u8>, InputError> {
    let name = file.to_string_lossy();
    match File::open(file).and_then(|file| read_up_to(file, MOST_INPUT_BYTES + 1)) {
        Ok(bytes) if bytes.len() > MOST_INPUT_BYTES => Err(InputError::TooLarge(Place::of_file(&name))),
        Ok(bytes) => Ok(bytes),
        Err(error) => Err(InputError::unreadable(&name, error)),
    }
}

fn read_up_to(source: impl Read, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most as u64).read_to_end(&mut bytes)?;
    bytes.shrink_to_fit();
    Ok(bytes)
}
