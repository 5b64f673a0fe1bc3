//! What differs between the versions of Kubernetes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerVersion {
    /// Kubernetes `1.minor`.
    Minor(u32),
    /// There is no cluster. It counts as any version that is still maintained.
    Unknown,
}

impl ServerVersion {
    /// One that cannot be read counts as older than any other.
    pub fn parse(git_version: &str) -> Self {
        let minor = git_version.trim_start_matches('v').strip_prefix("1.");
        let digits = minor.and_then(|minor| minor.split(|c: char| !c.is_ascii_digit()).next());
        Self::Minor(digits.and_then(|digits| digits.parse().ok()).unwrap_or(0))
    }

    /// Whether it keeps the times in `managedFields` true.
    pub fn dates_changes(self) -> bool {
        self.is_at_least(25) != Some(false)
    }

    /// Whether it overlooks a broken rule when an edit leaves the offending value alone.
    pub fn ratchets(self) -> bool {
        self.is_at_least(30) != Some(false)
    }

    /// Whether it does that for a write to the status subresource too.
    pub fn ratchets_status(self) -> bool {
        self.is_at_least(33) != Some(false)
    }

    /// Whether it still tracks the field owners of an object that has duplicate keys in a list.
    pub fn tracks_duplicates(self) -> bool {
        self.is_at_least(30) != Some(false)
    }

    /// `None` without a cluster.
    pub fn is_at_least(self, wanted: u32) -> Option<bool> {
        match self {
            Self::Minor(minor) => Some(minor >= wanted),
            Self::Unknown => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_versions_that_managed_clusters_report() {
        for (version, minor) in [
            ("v1.29.9-eks-a64ea69", 29),
            ("v1.30.0", 30),
            ("v1.34.3+k3s1", 34),
            ("1.22+", 22),
            ("v0.0.0-master", 0),
            ("", 0),
        ] {
            assert_eq!(ServerVersion::parse(version), ServerVersion::Minor(minor), "{version}");
        }
    }
}
