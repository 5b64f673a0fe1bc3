//! Which files a path stands for.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::error::InputError;

/// A folder means the manifests below it, hidden ones aside. Anything else is read whatever its name.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, InputError> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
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
                let file = error.path().unwrap_or(path).to_string_lossy().into_owned();
                return Err(InputError::of_file(&file, format!("it cannot be read: {}", std::io::Error::from(error))));
            }
        }
    }
    Ok(files)
}

fn is_manifest(path: &Path) -> bool {
    path.ends_with("Kustomization")
        || path
            .extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
}
