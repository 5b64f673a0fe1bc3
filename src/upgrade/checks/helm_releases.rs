//! `HelmReleaseStale`.

use super::Leaving;
use crate::model::remedy::Blocker;
use crate::model::text::shell_word;
use crate::upgrade::finding::{Code, Finding, Severity};
use crate::upgrade::helm::Releases;

pub fn check(releases: &Result<Releases, Blocker>, leaving: &[Leaving]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for leaving in leaving {
        let (crd, version) = (&leaving.crd, &leaving.version);
        let unknown = |cause| {
            Finding::unknown(
                Code::HelmReleaseStale,
                &crd.name,
                &format!("whether a Helm release names {version}"),
                cause,
            )
        };
        let kind = (leaving.api_version(), crd.names.kind.clone());
        findings.extend(releases.as_ref().err().map(unknown));
        for ((namespace, name), release) in releases.iter().flatten() {
            match release {
                Err(cause) => findings.push(unknown(cause)),
                Ok(release) if release.kinds.contains(&kind) => {
                    let message = format!(
                        "the stored Helm release {namespace}/{name} has a {} at {version}, and cannot be upgraded once that is not served",
                        crd.names.kind
                    );
                    let fix = format!(
                        "first run `helm upgrade {} CHART -n {}` with a chart that uses a newer version. Afterwards, the stored release has to be edited",
                        shell_word(name),
                        shell_word(namespace)
                    );
                    findings.push(Finding::new(Code::HelmReleaseStale, Severity::Warning, &crd.name, message, fix));
                }
                Ok(_) => {}
            }
        }
    }
    findings
}
