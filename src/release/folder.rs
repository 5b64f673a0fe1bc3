//! Which files a path stands for.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::error::InputError;
use super::tree::Tree;

/// A folder means the manifests below it, hidden ones aside. Anything else is read whatever its name.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    Ok(list(path, None, |_| false)?.files)
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    /// The folders that were not entered.
    pub set_aside: Vec<PathBuf>,
}

/// As `files`, where no link may lead out of `within`.
pub fn list(path: &Path, within: Option<&Tree>, sets_aside: impl Fn(&Path) -> bool) -> Result<Listing, InputError> {
    let mut listing = Listing::default();
    if !path.is_dir() {
        listing.files.push(path.to_owned());
        return Ok(listing);
    }
    let mut walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            // A link back up leads to nothing new.
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) if error.path().is_some_and(|path| path.is_symlink() && !is_manifest(path)) => continue,
            Err(error) => {
                let file = error.path().unwrap_or(path).to_string_lossy().into_owned();
                return Err(InputError::unreadable(&file, error.into()));
            }
        };
        let (path, is_folder) = (entry.path(), entry.file_type().is_dir());
        let is_wanted = is_folder || (entry.file_type().is_file() && is_manifest(path));
        if !is_wanted {
            continue;
        }
        if entry.path_is_symlink() && within.is_some_and(|tree| !tree.holds(path)) {
            return Err(InputError::of_file(&path.to_string_lossy(), "this link leaves the repository"));
        }
        if !is_folder {
            listing.files.push(entry.into_path());
        } else if is_olm_bundle(path) {
            listing.files.extend(list(&path.join("manifests"), within, never)?.files);
            walk.skip_current_dir();
        } else if entry.depth() > 0 && sets_aside(path) {
            listing.set_aside.push(entry.into_path());
            walk.skip_current_dir();
        }
    }
    Ok(listing)
}

/// A hidden file or folder counts only if it is the one that was named.
pub fn is_shown(entry: &DirEntry) -> bool {
    entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
}

fn never(_: &Path) -> bool {
    false
}

/// OLM installs only a bundle's `manifests/`. The rest is for its tools.
fn is_olm_bundle(folder: &Path) -> bool {
    let manifests = folder.join("manifests");
    manifests.is_dir()
        && !manifests.is_symlink()
        && ["metadata/annotations.yaml", "tests/scorecard"].iter().any(|sign| folder.join(sign).exists())
}

pub fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

fn is_manifest(path: &Path) -> bool {
    path.ends_with("Kustomization")
        || path
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
