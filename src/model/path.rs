//! Paths to values, as reports name them and as users accept their loss.

use std::collections::BTreeSet;

use super::text;

/// How many paths one message names.
pub const MOST_PATHS: usize = 20;

/// `spec.size`, or `spec.config["a.b"]` for a key that would not read as one step.
pub fn field(parent: &str, key: &str) -> String {
    let plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_$/".contains(c));
    match (plain, parent.is_empty()) {
        (true, true) => key.to_owned(),
        (true, false) => format!("{parent}.{key}"),
        (false, _) => format!("{parent}[{}]", serde_json::Value::from(key)),
    }
}

/// Any item of the list at `parent`.
pub fn item(parent: &str) -> String {
    format!("{parent}[]")
}

/// The keys that [`field`] has added to a path, and `None` for each [`item`].
pub fn steps(mut rest: &str) -> impl Iterator<Item = Option<String>> {
    std::iter::from_fn(move || {
        let step;
        (step, rest) = if let Some(after) = rest.strip_prefix("[]") {
            (None, after)
        } else if let Some(quoted) = rest.strip_prefix('[') {
            let mut keys = serde_json::Deserializer::from_str(quoted).into_iter();
            (Some(keys.next()?.ok()?), quoted[keys.byte_offset()..].strip_prefix(']')?)
        } else {
            let plain = Some(rest.trim_start_matches('.')).filter(|plain| !plain.is_empty())?;
            let (key, after) = plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len()));
            (Some(key.to_owned()), after)
        };
        Some(step)
    })
}

/// Whether `path` is `ancestor`, or lies below it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The JSON pointer to a field of what `parent` points to.
pub fn pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Whether one of the two is the other, or lies below it.
pub fn overlaps(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
}

/// The flags that would accept the loss of these paths.
pub fn acceptance_flags<'a>(paths: impl IntoIterator<Item = &'a str>) -> String {
    let flags = paths.into_iter().take(MOST_PATHS).map(|path| format!("--allow-data-loss={}", text::shell_word(path)));
    flags.collect::<Vec<_>>().join(" ")
}

/// The paths whose loss a user accepts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AcceptedLoss(BTreeSet<String>);

const EVERYTHING: &str = "*";

impl AcceptedLoss {
    pub fn new<T: AsRef<str>>(paths: impl IntoIterator<Item = T>) -> Self {
        Self(paths.into_iter().map(|path| normal(path.as_ref())).filter(|path| !path.is_empty()).collect())
    }

    /// Reads paths with commas between. An annotation outlives the upgrade that it was meant for, so `*` counts for nothing.
    pub fn from_annotation(list: &str) -> Self {
        let (mut is_quoted, mut is_escaped) = (false, false);
        let is_separator = |c: char| {
            is_quoted ^= c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            c == ',' && !is_quoted
        };
        let mut accepted = Self::new(list.split(is_separator));
        accepted.0.remove(EVERYTHING);
        accepted
    }

    pub fn to_annotation(&self) -> String {
        self.paths().collect::<Vec<_>>().join(",")
    }

    pub fn is_everything(&self) -> bool {
        self.0.contains(EVERYTHING)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, path: &str) -> bool {
        let path = normal(path);
        self.is_everything() || self.0.iter().any(|accepted| is_within(&path, accepted))
    }

    /// What either accepts.
    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    /// What both accept.
    pub fn intersection(&self, other: &Self) -> Self {
        let ours = self.0.iter().filter(|path| other.covers(path));
        let theirs = other.0.iter().filter(|path| self.covers(path));
        Self(ours.chain(theirs).cloned().collect())
    }
}

/// People write a list's items as `[]`, as `[*]` or not at all, and JSONPath starts with a dot.
fn normal(path: &str) -> String {
    path.trim().trim_start_matches('.').replace("[*]", "").replace("[]", "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_accepts_what_is_below_it_and_nothing_beside_it() {
        let accepted = AcceptedLoss::new(["spec.agent", ".spec.ports[*].legacy", ""]);
        for path in ["spec.agent", "spec.agent.image", "spec.agent[\"a.b\"]", "spec.ports[].legacy"] {
            assert!(accepted.covers(path), "{path}");
        }
        for path in ["spec", "spec.agents", "spec.ports[].name", "spec[\"agent.x\"]"] {
            assert!(!accepted.covers(path), "{path}");
        }
    }

    #[test]
    fn an_annotation_lists_paths_and_never_accepts_everything() {
        for (list, expected) in [
            ("spec.a, .spec.ports[].b,\n", &["spec.a", "spec.ports.b"][..]),
            (r#"spec["a,\"b,"],spec.c"#, &["spec.c", r#"spec["a,\"b,"]"#]),
            ("*, .*,[]*", &[]),
        ] {
            let accepted = AcceptedLoss::from_annotation(list);
            assert_eq!(Vec::from_iter(accepted.paths()), expected, "{list}");
            assert_eq!(AcceptedLoss::from_annotation(&accepted.to_annotation()), accepted);
        }
    }

    #[test]
    fn the_stricter_setting_wins() {
        let wide = AcceptedLoss::new(["spec.a", "spec.b"]);
        assert_eq!(wide.intersection(&AcceptedLoss::new(["spec.a.x", "spec.c"])), AcceptedLoss::new(["spec.a.x"]));
        assert_eq!(wide.intersection(&AcceptedLoss::new(["*"])), wide);
        assert!(wide.intersection(&AcceptedLoss::default()).is_empty());
    }
}
