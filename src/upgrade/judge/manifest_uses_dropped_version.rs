use super::{about_manifests, manifests_by};
use crate::upgrade::facts::{Facts, ManifestFault};
use crate::upgrade::finding::{Cause, Code, Finding};

pub fn judge(facts: &Facts) -> Vec<Finding> {
    if let Err(gap) = &facts.manifests {
        return vec![Finding::unchecked("", Code::ManifestUsesDroppedVersion, gap)];
    }
    let unserved = manifests_by(facts, |manifest| match &manifest.fault {
        ManifestFault::Unserved { crd, successor } => {
            Some((crd.clone(), manifest.api_version.rsplit('/').next()?.to_owned(), successor.clone()))
        }
        _ => None,
    });
    let finding = |((crd, version, successor), manifests): ((String, _, _), _)| {
        about_manifests(&crd, manifests, |manifests| Cause::ManifestsUnserved { version, successor, manifests })
    };
    unserved.into_iter().map(finding).collect()
}
