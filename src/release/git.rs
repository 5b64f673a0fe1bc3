//! What Git knows of a folder. Nothing here changes a repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::error::InputError;
use super::program::{self, RenderError};

const MOST_LISTED_BYTES: usize = 256 << 20;

/// The top of the working tree that holds `path`, which is absolute.
pub fn root_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The URLs of the repository's remotes.
pub async fn remotes(root: &Path) -> Vec<String> {
    if root_of(root).is_none() {
        return Vec::new();
    }
    // Git exits with 1 if there are none.
    let listed = run(git(root).args(["config", "--get-regexp", r"^remote\..*\.url$"])).await.unwrap_or_default();
    listed.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned())).collect()
}

/// The files of a Git ref, in a temporary folder.
pub struct Checkout {
    _folder: TempDir,
    pub root: PathBuf,
    reference: String,
}

impl Checkout {
    pub async fn new(repository: &Path, reference: &str) -> Result<Self, InputError> {
        let failed = |cause: String| InputError::Git { reference: reference.to_owned(), cause };
        let tree = format!("{reference}^{{tree}}");
        let tree = match run(git(repository).args(["rev-parse", "--verify", "--end-of-options", &tree])).await {
            Err(RenderError::Failed { said, .. }) if said.contains("single revision") => {
                return Err(failed("the repository has no such ref. In a shallow clone, fetch it first".to_owned()));
            }
            found => found.map_err(|error| failed(error.to_string()))?,
        };
        let folder = TempDir::new().map_err(|error| failed(error.to_string()))?;
        let base = folder.path().canonicalize().map_err(|error| failed(error.to_string()))?;
        let (root, index) = (base.join("tree"), base.join("index"));
        write_tree(repository, tree.trim(), &root, &index).await.map_err(|error| failed(error.to_string()))?;
        Ok(Self { _folder: folder, root, reference: reference.to_owned() })
    }

    /// Spells the temporary paths in a message as Git does: `origin/main:apps/operator.yaml`.
    pub fn with_git_paths(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.root.display()), &format!("{}:", self.reference))
    }
}

/// Through an index of its own. `git archive` would leave out what is marked `export-ignore`.
async fn write_tree(repository: &Path, tree: &str, target: &Path, index: &Path) -> Result<(), RenderError> {
    let with_index = || {
        let mut command = git(repository);
        command.env("GIT_INDEX_FILE", index);
        command
    };
    run(with_index().args(["read-tree", tree])).await?;
    run(with_index().args(["checkout-index", "--all", &format!("--prefix={}/", target.display())])).await?;
    if !target.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in run(with_index().args(["ls-files", "--stage", "-z"])).await?.split('\0') {
        let Some((commit, path)) = entry.strip_prefix("160000 ").and_then(|entry| entry.split_once(" 0\t")) else {
            continue;
        };
        // A submodule that is not checked out is empty on both sides.
        if repository.join(path).join(".git").exists() {
            Box::pin(write_tree(&repository.join(path), commit, &target.join(path), index)).await?;
        }
    }
    Ok(())
}

/// With nothing that would run a hook, or write beside the index.
fn git(repository: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(repository);
    for setting in ["hooksPath=/dev/null", "fsmonitor=false", "splitIndex=false", "sparseCheckout=false"] {
        git.args(["-c", &format!("core.{setting}")]);
    }
    git
}

async fn run(command: &mut Command) -> Result<String, RenderError> {
    let command = std::mem::replace(command, Command::new("git"));
    Ok(String::from_utf8_lossy(&program::run(command, None, MOST_LISTED_BYTES).await?).into_owned())
}
