//! Which resources a name, a glob or a selector means.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::crd::{Crd, Names};
use super::text;
use crate::api::Report;

/// A resource that the API server itself defines.
#[derive(Clone, Debug, PartialEq)]
pub struct BuiltIn {
    pub group: String,
    pub version: String,
    pub names: Names,
}

impl BuiltIn {
    pub fn name(&self) -> String {
        qualified(&self.names.plural, &self.group)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Custom(Arc<Crd>),
    BuiltIn(BuiltIn),
}

impl Target {
    pub fn name(&self) -> String {
        match self {
            Self::Custom(crd) => crd.name.clone(),
            Self::BuiltIn(resource) => resource.name(),
        }
    }

    pub fn crd(&self) -> Option<&Crd> {
        match self {
            Self::Custom(crd) => Some(crd),
            Self::BuiltIn(_) => None,
        }
    }

    pub fn group_and_kind(&self) -> (&str, &str) {
        match self {
            Self::Custom(crd) => (&crd.group, &crd.names.kind),
            Self::BuiltIn(resource) => (&resource.group, &resource.names.kind),
        }
    }

    pub fn report(&self) -> Report {
        self.crd().map_or_else(|| Report { name: self.name(), ..Report::default() }, Crd::report)
    }

    /// Every way to write it but a glob, in lower case.
    fn aliases(&self) -> impl Iterator<Item = String> {
        let (group, names) = match self {
            Self::Custom(crd) => (&crd.group, &crd.names),
            Self::BuiltIn(resource) => (&resource.group, &resource.names),
        };
        let words = [&names.plural, &names.singular, &names.kind].into_iter().chain(&names.short_names);
        words
            .filter(|word| !word.is_empty())
            .map(|word| word.to_lowercase())
            .flat_map(move |word| [qualified(&word, group), word])
    }
}

fn qualified(word: &str, group: &str) -> String {
    if group.is_empty() { word.to_owned() } else { format!("{word}.{group}") }
}

/// The API group in a full name. That of `secrets` is the empty one.
pub fn group_of(name: &str) -> &str {
    name.split_once('.').map_or("", |(_, group)| group)
}

pub fn is_glob(word: &str) -> bool {
    word.contains(['*', '?'])
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TargetError {
    #[error("nothing matches {word:?}{}", nearest.as_ref().map_or_else(|| ". `kubectl get crds` lists the CRDs".to_owned(), |name| format!(". Did you mean {name}?")))]
    NoMatch { word: String, nearest: Option<String> },
    #[error("{word:?} could mean any of {}. Give the full name", text::list(names, 10))]
    Ambiguous { word: String, names: Vec<String> },
}

/// The resources among `known` that `word` means.
pub fn resolve<'a>(word: &str, known: &'a [Target]) -> Result<Vec<&'a Target>, TargetError> {
    let lower = word.to_lowercase();
    let found: Vec<&Target> = if is_glob(word) {
        let glob = WildMatch::new(&lower);
        known.iter().filter(|target| target.crd().is_some_and(|crd| glob.matches(&crd.name))).collect()
    } else if let Some(exact) = known.iter().find(|target| target.name() == lower) {
        vec![exact]
    } else {
        known.iter().filter(|target| target.aliases().any(|alias| alias == lower)).collect()
    };
    match found.len() {
        0 => Err(TargetError::NoMatch { word: word.to_owned(), nearest: nearest(&lower, known) }),
        2.. if !is_glob(word) => Err(TargetError::Ambiguous {
            word: word.to_owned(),
            names: found.iter().map(|target| target.name()).collect(),
        }),
        _ => Ok(found),
    }
}

fn nearest(word: &str, known: &[Target]) -> Option<String> {
    let likeness = |target: &Target| {
        target.aliases().map(|alias| strsim::normalized_damerau_levenshtein(word, &alias)).fold(0.0, f64::max)
    };
    let scored = known.iter().map(|target| (likeness(target), target));
    scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, target)| target.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known() -> Vec<Target> {
        let names = |kind: &str, short: &str| Names {
            plural: format!("{}s", kind.to_lowercase()),
            kind: kind.into(),
            short_names: vec![short.into()],
            ..Names::default()
        };
        let crd = |group: &str, names: Names| {
            Target::Custom(
                Crd { name: qualified(&names.plural, group), group: group.into(), names, ..Crd::default() }.into(),
            )
        };
        vec![
            crd("a.example.com", names("Widget", "wd")),
            crd("b.example.com", names("Service", "ksvc")),
            Target::BuiltIn(BuiltIn { group: String::new(), version: "v1".into(), names: names("Service", "svc") }),
        ]
    }

    fn names(word: &str) -> Result<Vec<String>, TargetError> {
        resolve(word, &known()).map(|found| found.iter().map(|target| target.name()).collect())
    }

    #[test]
    fn names_kinds_and_short_names_work_in_any_case() {
        for word in ["widgets.a.example.com", "Widget", "WD", "widget.a.example.com", "w*"] {
            assert_eq!(names(word).unwrap(), ["widgets.a.example.com"], "{word}");
        }
    }

    #[test]
    fn a_glob_never_reaches_a_built_in_and_a_shared_kind_is_not_guessed() {
        assert_eq!(names("serv*").unwrap(), ["services.b.example.com"]);
        assert_eq!(names("services").unwrap(), ["services"]);
        assert!(matches!(names("Service"), Err(TargetError::Ambiguous { .. })));
    }

    #[test]
    fn a_typo_gets_the_nearest_name() {
        assert_eq!(
            names("wigdets").unwrap_err().to_string(),
            "nothing matches \"wigdets\". Did you mean widgets.a.example.com?"
        );
    }
}
