//! The folder that a repository's paths start from, and that none of them may leave.

use std::env;
use std::path::{Component, Path, PathBuf};

use super::git;

#[derive(Clone, Debug)]
pub struct Tree {
    /// Absolute, with no link in it.
    pub root: PathBuf,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PathError {
    #[error("the path {0:?} leaves the repository")]
    Outside(String),
    #[error("the path {0:?} is not in the repository")]
    Absent(String),
}

impl Tree {
    /// The Git repository that holds `path`. Without one, it is the working folder, or else the folder of `path` itself.
    pub fn around(path: &Path) -> Option<Self> {
        let whole = path.canonicalize().ok()?;
        let own = if whole.is_dir() { whole.as_path() } else { whole.parent()? };
        let working = working_folder().filter(|working| own.parent().is_some_and(|parent| parent.starts_with(working)));
        let is_below_working = |working: &&Path| own.parent() != Some(working);
        let root = git::root_of(own).or(working.as_deref().filter(is_below_working)).unwrap_or(own);
        Some(Self { root: root.to_owned() })
    }

    pub fn of_repository(path: &Path) -> Option<Self> {
        Some(Self { root: git::root_of(&path.canonicalize().ok()?)?.to_owned() })
    }

    /// For two copies of one repository. Unless each is a clone, their roots are what differs in the two paths: `old/`
    /// and `new/` for `old/clusters/production` and `new/clusters/production`.
    pub fn pair(former: &Path, next: &Path) -> Option<(Self, Self)> {
        let (former, next) = (former.canonicalize().ok()?, next.canonicalize().ok()?);
        let (mut former, mut next) = (former.as_path(), next.as_path());
        match (git::root_of(former), git::root_of(next)) {
            (Some(one), Some(other)) if one != other => (former, next) = (one, other),
            _ => {
                while former != next && (former.file_name() == next.file_name() || former.is_file() && next.is_file()) {
                    (former, next) = (former.parent()?, next.parent()?);
                }
            }
        }
        Some((Self { root: former.to_owned() }, Self { root: next.to_owned() }))
    }

    /// The file or folder at `path`, which starts from `folder`, or from the root if it starts with a slash.
    pub fn resolve(&self, folder: &Path, path: &str) -> Result<PathBuf, PathError> {
        let start = if path.starts_with('/') { &self.root } else { folder };
        let mut whole = self.root.join(start);
        for step in Path::new(path).components() {
            match step {
                Component::ParentDir => drop(whole.pop()),
                Component::Normal(name) => whole.push(name),
                _ => {}
            }
        }
        match whole.canonicalize() {
            Ok(real) if real.starts_with(&self.root) => Ok(real),
            Err(_) if whole.starts_with(&self.root) => Err(PathError::Absent(path.to_owned())),
            _ => Err(PathError::Outside(path.to_owned())),
        }
    }

    /// Whether `path` is still inside once its links are followed.
    pub fn holds(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.starts_with(&self.root))
    }

    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap_or(path)
    }
}

fn working_folder() -> Option<PathBuf> {
    env::current_dir().ok()?.canonicalize().ok()
}

/// An absolute path as the user would type it here.
pub fn as_typed(path: &Path) -> PathBuf {
    match working_folder().and_then(|working| path.strip_prefix(working).ok()) {
        Some(relative) if relative.as_os_str().is_empty() => ".".into(),
        relative => relative.unwrap_or(path).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn no_path_leaves_the_tree() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("repository");
        fs::create_dir_all(root.join("apps/a")).unwrap();
        std::os::unix::fs::symlink(folder.path(), root.join("link")).unwrap();
        let tree = Tree { root: root.clone() };
        let outside = |path: &str| Err(PathError::Outside(path.to_owned()));
        let cases = [
            ("./a", Ok(root.join("apps/a"))),
            ("/apps/../apps", Ok(root.join("apps"))),
            ("/etc", Err(PathError::Absent("/etc".to_owned()))),
            ("../..", outside("../..")),
            ("../../absent", outside("../../absent")),
            ("/link", outside("/link")),
        ];
        for (path, expected) in cases {
            assert_eq!(tree.resolve(Path::new("apps"), path), expected);
        }
    }

    #[test]
    fn two_copies_start_where_their_paths_differ() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        for path in ["old/clusters/a", "new/clusters/a", "clusters/a"] {
            fs::create_dir_all(base.join(path)).unwrap();
        }
        for (former, next, roots) in [("old", "new", ["old", "new"]), ("old/clusters/a", "clusters/a", ["old", ""])] {
            let (former, next) = Tree::pair(&base.join(former), &base.join(next)).unwrap();
            assert_eq!([former.root, next.root], roots.map(|root| base.join(root)));
        }
    }
}
