//! Names files as code scanning wants them: from the root of the repository that the command runs in.

use std::path::{Path, PathBuf};

use crate::release::{self, Tree};
use crate::render::Invocation;
use crate::render::sarif::RepositoryFiles;

pub struct WorkingTree<'a> {
    /// Without Git, the working folder.
    tree: Option<Tree>,
    invocation: &'a Invocation,
}

impl<'a> WorkingTree<'a> {
    pub fn new(invocation: &'a Invocation) -> Self {
        Self { tree: Tree::around(Path::new(".")), invocation }
    }

    fn first_file(&self, path: &Path) -> Option<String> {
        let own = ["kustomization.yaml", "Chart.yaml", "README.md"].map(|name| path.join(name));
        let below = std::iter::once_with(|| release::files(path).unwrap_or_default()).flatten();
        own.into_iter().chain(below).find_map(|file: PathBuf| self.path_of(file.to_str()?))
    }
}

impl RepositoryFiles for WorkingTree<'_> {
    fn path_of(&self, file: &str) -> Option<String> {
        let real = Path::new(file).canonicalize().ok().filter(|real| real.is_file())?;
        Some(real.strip_prefix(&self.tree.as_ref()?.root).ok()?.to_string_lossy().into_owned())
    }

    fn fallback(&self) -> Option<String> {
        let is_path_flag = |flag: &str| ["-f", "-k", "--chart", "--values"].contains(&flag);
        let named = self.invocation.release.windows(2).filter(|pair| is_path_flag(&pair[0])).map(|pair| &pair[1]);
        let paths = named.chain(&self.invocation.former).map(Path::new);
        paths.chain([self.tree.as_ref()?.root.as_path()]).find_map(|path| self.first_file(path))
    }
}
