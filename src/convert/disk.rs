//! Replaces a file in one step, and clears away what a killed run has left.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const PREFIX: &str = ".storage-migrator-";
const SUFFIX: &str = ".tmp";

/// At any instant the file is whole, old or new. A link to it stays a link.
pub fn replace(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    let mut next =
        tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).tempfile_in(path.parent().unwrap_or(&path))?;
    // The lock tells another run that this is no leftover. A file system may have no locks.
    _ = next.as_file().try_lock();
    next.write_all(new)?;
    // In a container that runs as root, the file must stay its owner's. Nobody else may give a file away.
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        _ = fchown(next.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    next.as_file().set_permissions(metadata.permissions())?;
    next.as_file().sync_all()?;
    if fs::read(&path)? != old {
        return Err(io::Error::other("something else has changed it meanwhile. Run this again"));
    }
    next.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Removes the temporary files of killed runs from the folders of these files. One that cannot be removed harms nothing.
pub fn remove_leftovers(files: &[PathBuf]) {
    let folders: BTreeSet<_> =
        files.iter().filter_map(|file| Some(file.canonicalize().ok()?.parent()?.to_owned())).collect();
    for entry in folders.iter().flat_map(fs::read_dir).flatten().flatten().filter(is_leftover) {
        _ = fs::remove_file(entry.path());
    }
}

fn is_leftover(entry: &DirEntry) -> bool {
    let is_in_use = |file: File| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
    entry.file_name().to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
        && entry.file_type().is_ok_and(|kind| kind.is_file())
        && !File::open(entry.path()).is_ok_and(is_in_use)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_changed_meanwhile_is_not_replaced() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "edited").unwrap();
        assert!(replace(file.path(), b"as read", b"converted").is_err());
        assert_eq!(fs::read(&file).unwrap(), b"edited");
    }

    #[test]
    fn only_a_temporary_file_that_no_run_holds_is_removed() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["w.yaml", ".other.tmp", ".storage-migrator-held.tmp", ".storage-migrator-left.tmp"];
        let paths = names.map(|name| folder.path().join(name));
        let files = paths.each_ref().map(|path| File::create(path).unwrap());
        files[2].lock().unwrap();
        remove_leftovers(&paths[..1]);
        assert_eq!(paths.map(|path| path.exists()), [true, true, true, false]);
    }
}
