//! `CrdMissing`.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Checker, Subject};
use crate::manifest::input::STDIN;
use crate::model::crd::Definition;
use crate::model::text;
use crate::upgrade::finding::{Code, Finding, Severity};
use crate::upgrade::release::ReleaseCrd;

const NO_MATCHES: &str = "the operator fails with \"no matches for kind\"";

pub fn check(checker: &Checker, entry: &ReleaseCrd, next: &Definition, live: Option<&Subject>) -> Option<Finding> {
    let ReleaseCrd::Document { place, .. } = entry else { return None };
    let (lacks, effect) = match live {
        None => ("this CRD".to_owned(), NO_MATCHES),
        Some(subject) => outdated(checker, subject)?,
    };
    let (severity, message) = match checker.question.installed {
        true => (Severity::Blocker, format!("the cluster lacks {lacks}, so {effect}")),
        false => (
            Severity::Warning,
            format!("the cluster lacks {lacks}. Without it {effect}, and `helm upgrade` skips a chart's crds/"),
        ),
    };
    let apply = format!("kubectl apply --server-side --force-conflicts{} -f", checker.engine.cluster.flags());
    // Applying a whole rendered chart would install the operator behind its installer's back.
    let has_only_crds =
        place.file != Path::new(STDIN) && checker.release.objects.iter().all(|(other, _)| other.file != place.file);
    let fix = match has_only_crds {
        true => {
            format!(
                "once nothing blocks it, and unless the installer brings it, run: {apply} {}",
                text::shell_word(&place.file.to_string_lossy())
            )
        }
        false => format!(
            "once nothing blocks it, and unless the installer brings it, apply only the CRD at {place}. For a chart's crds/, that is `helm show crds CHART | {apply} -`"
        ),
    };
    Some(Finding::new(Code::CrdMissing, severity, &next.crd.name, message, fix))
}

/// What the live CRD lacks, and what comes of that.
fn outdated(checker: &Checker, subject: &Subject) -> Option<(String, &'static str)> {
    let (now, next) = (&subject.now, &subject.next);
    let served = || next.crd.served().map(|version| &version.name);
    let versions: Vec<_> = served().filter(|name| !now.crd.version(name).is_some_and(|live| live.served)).collect();
    if !versions.is_empty() {
        return Some((format!("its version {}", text::list(versions, 10)), NO_MATCHES));
    }
    // New fields are what any upgrade brings. They are news only if the release should be there.
    let missing = served().filter(|_| checker.question.installed);
    let fields: BTreeSet<_> = missing.flat_map(|name| next.schema(name).paths_missing_in(now.schema(name))).collect();
    fields.first()?;
    Some((format!("its fields {}", text::list(&fields, 10)), "what the operator writes there is pruned"))
}
