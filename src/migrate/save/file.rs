//! Saved values in the user's state folder: a private file of JSON lines for each cluster and resource.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::api::Reason;
use crate::cluster::Cluster;
use crate::model::saved::index::SavedIndex;
use crate::model::saved::{Parsed, SavedObject};
use crate::model::{Obstacle, Target};

const MOST_BYTES: u64 = 1 << 30;
/// A CRD's name can be longer than a file's.
const LONGEST_NAME: usize = 200;

pub fn path(root: &Path, cluster: &Cluster, target: &Target) -> PathBuf {
    let url = cluster.url();
    let port = url.port().map(|port| format!("_{port}")).unwrap_or_default();
    root.join(plain(&format!("{}{port}", url.host().unwrap_or_default()))).join(file_name(target))
}

/// The name includes the CRD's uid, as one address may have served two different clusters.
fn file_name(target: &Target) -> String {
    let uid = target.crd().map(|crd| format!(".{}", plain(&crd.uid))).unwrap_or_default();
    format!("{}{uid}.jsonl", plain(&target.name()))
}

fn plain(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    text.trim_start_matches('.').chars().take(LONGEST_NAME).map(|c| if is_plain(c) { c } else { '_' }).collect()
}

/// A CRD's file is found under any address of its cluster.
pub fn read_all(root: &Path, cluster: &Cluster, target: &Target) -> Result<Parsed, Obstacle> {
    let mut paths = vec![path(root, cluster, target)];
    if target.crd().is_some() {
        paths.extend(
            fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.path().join(file_name(target))),
        );
    }
    paths.sort();
    paths.dedup();
    let mut parsed = Parsed::default();
    for path in paths {
        match fs::read(&path) {
            Ok(bytes) => parsed.add_lines(&bytes),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            Err(error) => {
                return Err(Obstacle::new(Reason::BadInput, format!("{} cannot be read: {error}", path.display())));
            }
        }
    }
    Ok(parsed)
}

/// Also drops the records that are neither a first nor a latest one. A file that cannot be read counts as empty, as a run
/// that removes nothing needs none.
pub async fn load(path: PathBuf) -> SavedIndex {
    if !path.is_file() {
        return SavedIndex::default();
    }
    let load = move || -> io::Result<SavedIndex> {
        let _folder = lock_folder(&path)?;
        let mut index = SavedIndex::default();
        for line in lines(&path)? {
            record(&line?).iter().for_each(|record| index.add(record));
        }
        // A failure is ignored, as it leaves the file intact.
        let _ = drop_superseded(&path, &index);
        Ok(index)
    };
    tokio::task::spawn_blocking(load).await.ok().and_then(Result::ok).unwrap_or_default()
}

fn drop_superseded(path: &Path, index: &SavedIndex) -> io::Result<()> {
    let is_superseded = |line: &[u8]| record(line).is_some_and(|record| index.is_superseded(&record));
    if !lines(path)?.map_while(Result::ok).any(|line| is_superseded(&line)) {
        return Ok(());
    }
    let mut kept = BufWriter::new(tempfile::NamedTempFile::new_in(folder(path))?);
    for line in lines(path)? {
        let line = line?;
        if !line.is_empty() && !is_superseded(&line) {
            kept.write_all(&[&line[..], b"\n"].concat())?;
        }
    }
    let kept = kept.into_inner()?;
    kept.as_file().sync_data()?;
    kept.persist(path)?;
    File::open(folder(path))?.sync_all()
}

/// Returns how many bytes it has added.
pub async fn append(path: PathBuf, records: &[SavedObject]) -> Result<usize, Obstacle> {
    // The first line break ends a line that a crash has torn.
    let text: String = ["\n".to_owned()].into_iter().chain(records.iter().map(|record| record.line() + "\n")).collect();
    let (name, length) = (path.display().to_string(), text.len());
    let written = tokio::task::spawn_blocking(move || write(&path, text.as_bytes())).await;
    written.unwrap_or_else(|error| Err(io::Error::other(error))).map(|()| length).map_err(|error| {
        super::failed(format!(
            "{name} cannot be written: {error}. Mend that, or name another place with XDG_STATE_HOME or --save-namespace"
        ))
    })
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder(path))?;
    let _folder = lock_folder(path)?;
    let mut file = open_private(path)?;
    let length = file.metadata()?.len();
    if length + bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other(
            "it has reached 1 GiB. Move it elsewhere, where restore --from can still read it",
        ));
    }
    file.write_all(bytes)?;
    file.sync_data()?;
    if length == 0 {
        // A new file, or a new folder, outlasts a crash only once the folder that names it is synced.
        for folder in path.ancestors().skip(1).take(3) {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

/// For appending. Only its owner can read it afterwards, even if it existed before.
pub fn open_private(path: &Path) -> io::Result<File> {
    // The type is checked before opening, as opening a FIFO blocks until it has a reader.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

/// Keeps another process from appending to a file while this one replaces it. The lock ends when the handle is dropped.
fn lock_folder(path: &Path) -> io::Result<File> {
    let handle = File::open(folder(path))?;
    // NFS locks no folder. There, only two runs at once on one CRD could disturb each other.
    let _ = handle.lock();
    Ok(handle)
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub fn lines(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
    Ok(BufReader::new(File::open(path)?).split(b'\n'))
}

pub fn record(line: &[u8]) -> Option<SavedObject> {
    let mut parsed = Parsed::default();
    parsed.add_line(line);
    parsed.objects.pop()
}
