//! The files on one side of a change, and whether a source's URL means them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::recipe::{items, text};
use crate::release::chart::files::ChartFiles;
use crate::release::source::read_file;
use crate::release::tree::Tree;
use crate::release::{folder, kustomize};

#[derive(Clone, Default)]
pub struct Repository {
    /// `None` for stdin or a URL.
    pub tree: Option<Tree>,
    /// Of the working tree, on both sides.
    pub remotes: Vec<String>,
}

impl Repository {
    /// With no remote to compare with, a repository that has the path is taken to be the one.
    pub fn is_at(&self, url: Option<&str>, path: &str) -> bool {
        if self.remotes.is_empty() {
            return self.tree.is_none() || self.resolve(Path::new(""), path).is_ok() || path.contains("..");
        }
        url.is_some_and(|url| self.remotes.iter().any(|remote| address(remote) == address(url)))
    }

    pub fn tree(&self) -> Result<&Tree, String> {
        self.tree.as_ref().ok_or_else(|| "it names a path, and the input is no folder of a repository".to_owned())
    }

    /// Both `folder` and the result start from the root.
    pub fn resolve(&self, folder: &Path, path: &str) -> Result<PathBuf, String> {
        let tree = self.tree()?;
        Ok(tree.relative(&tree.resolve(folder, path).map_err(|error| error.to_string())?).to_owned())
    }

    pub fn has(&self, path: &Path) -> bool {
        self.tree.as_ref().is_some_and(|tree| tree.root.join(path).exists())
    }

    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let tree = self.tree.as_ref()?;
        read_file(Some(&tree.root.join(path)).filter(|file| tree.holds(file))?).ok()
    }

    /// The files at `path`, hidden ones aside, and those that its kustomizations name, with a hash of them all.
    pub fn digest(&self, path: &Path) -> (Vec<PathBuf>, Vec<u8>) {
        let Some(tree) = &self.tree else { return Default::default() };
        let entries = WalkDir::new(tree.root.join(path)).into_iter().filter_entry(folder::is_shown).flatten();
        let named = |entry: DirEntry| {
            if entry.file_type().is_dir() { kustomize::files(entry.path()) } else { vec![entry.into_path()] }
        };
        let files: BTreeSet<_> = entries.flat_map(named).map(|file| tree.relative(&file).to_owned()).collect();
        let mut hash = Sha256::new();
        for file in &files {
            hash.update(file.as_os_str().as_encoded_bytes());
            hash.update(self.read(file).unwrap_or_default());
        }
        (Vec::from_iter(files), hash.finalize().to_vec())
    }

    /// A chart, and then the charts that it depends on by `file://`.
    pub fn chart(&self, folder: &Path) -> Result<Vec<(PathBuf, ChartFiles)>, String> {
        let (tree, mut folders, mut charts) = (self.tree()?, vec![folder.to_owned()], Vec::new());
        while let Some(folder) = folders.get(charts.len()).cloned() {
            let files = ChartFiles::read(&tree.root.join(&folder), Some(tree))
                .map_err(|error| format!("the chart {} cannot be read: {error}", folder.display()))?;
            for path in dependencies(&files).iter().filter_map(|it| text(&it["repository"])?.strip_prefix("file://")) {
                if path.starts_with('/') {
                    return Err(format!("the path {path:?} leaves the repository"));
                }
                let dependency = self.resolve(&folder, path)?;
                folders.extend((!folders.contains(&dependency)).then_some(dependency));
            }
            charts.push((folder, files));
        }
        Ok(charts)
    }
}

pub fn dependencies(chart: &ChartFiles) -> Vec<Value> {
    let files = ["Chart.yaml", "requirements.yaml"].into_iter().filter_map(|name| chart.yaml(name)?.ok());
    files.flat_map(|file| items(&file["dependencies"]).to_vec()).collect()
}

/// The owner and the name. The host may be an SSH alias, or a mirror.
fn address(url: &str) -> String {
    let path = url.split_once("://").map_or(url.split_once(':'), |(_, rest)| rest.split_once('/'));
    path.map_or(url, |(_, path)| path).trim_matches('/').trim_end_matches(".git").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_the_repository_however_it_is_reached() {
        let repository = Repository { tree: None, remotes: vec!["git@example.com:Team/fleet.git".to_owned()] };
        let cases = [
            ("https://example.com/team/fleet", true),
            ("ssh://git@example.com:22/team/fleet.git/", true),
            ("https://user:token@example.com/team/fleet.git", true),
            ("https://example.com/team/fleet-apps", false),
            ("git@work-alias:team/fleet", true),
        ];
        for (url, expected) in cases {
            assert_eq!(repository.is_at(Some(url), "apps"), expected, "{url}");
        }
    }
}
