//! A Git repository with one commit, and a working tree to change.

use std::ffi::OsString;
use std::ops::Deref;
use std::{env, fs};

use crate::{Cmd, Output, Scratch, tools};

pub struct Repository(Scratch);

impl Repository {
    /// The files are committed to the branch `main`.
    pub fn new(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Self {
        let repository = Self(Scratch::new());
        files.into_iter().for_each(|(name, content)| drop(repository.write(name.as_ref(), content)));
        repository.git("init --quiet --initial-branch main");
        repository.commit();
        repository
    }

    pub fn git(&self, words: &str) -> Output {
        Cmd::new("git").words(words).current_dir(self.path()).run().success()
    }

    pub fn commit(&self) {
        self.git("add --all");
        self.git("-c user.name=test -c user.email=test@example.com commit --quiet --allow-empty --message test");
    }

    /// Replaces the first `old` in a file. Returns the number of that line.
    #[track_caller]
    pub fn edit(&self, file: &str, old: &str, new: &str) -> usize {
        let content = fs::read_to_string(self.join(file)).unwrap();
        let (before, _) = content.split_once(old).unwrap_or_else(|| panic!("no {old:?} in {file}"));
        self.write(file, content.replacen(old, new, 1));
        before.matches('\n').count() + 1
    }
}

impl Deref for Repository {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

/// A `PATH` on which this Helm and kubectl come first.
pub fn path_with_helm(major: u8) -> OsString {
    let tools = [tools::helm(major), tools::kubernetes("kubectl", None)].map(|tool| tool.parent().unwrap().to_owned());
    env::join_paths(tools.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap()))).unwrap()
}
