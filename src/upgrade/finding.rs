use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Code {
    StoredVersionDropped,
    StorageVersionDropped,
    NoCommonVersion,
    StaleFieldOwners,
    DataLoss,
    ConversionUnavailable,
    ApplyRejected,
    ManifestUsesDroppedVersion,
    CrdMissing,
    VersionInUse,
    StaleOwnerReferences,
    HelmReleaseStale,
    CompetingInstallers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    /// It could not be checked.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub code: Code,
    pub resource: String,
    pub severity: Severity,
    /// What will break.
    pub message: String,
    pub fix: String,
}

impl Finding {
    pub fn new(
        code: Code,
        severity: Severity,
        resource: &str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self { code, resource: resource.to_owned(), severity, message: message.into(), fix: fix.into() }
    }

    /// `what` could not be checked.
    pub fn unknown(code: Code, resource: &str, what: &str, cause: &crate::model::remedy::Blocker) -> Self {
        let fix = "remove that cause, then check again";
        Self::new(code, Severity::Unknown, resource, format!("{what} could not be checked: {cause}"), fix)
    }

    pub fn is_blocker(&self) -> bool {
        self.severity == Severity::Blocker
    }
}
