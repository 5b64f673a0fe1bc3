//! What the guard makes of a change. Nothing here does I/O.

use std::collections::BTreeSet;

use kube::CustomResourceExt;

use super::review::Review;
use crate::api::{PRODUCT, Reason, StorageMigration};
use crate::check::compare::IncomingChange;
use crate::check::{Checked, Code, CrdFacts, Evidence, Finding, Gap, Losses, Objects, Observation, PruneTime};
use crate::model::{Crd, EditState, Obstacle};

/// A change of the live CRD.
pub enum GuardedChange {
    Delete(Box<Crd>),
    Update(Box<IncomingChange>),
    /// An update with a schema that cannot be parsed, as when it is nested too deeply.
    Unparsed(Box<Crd>),
}

/// A change with no objection is allowed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GuardVerdict {
    pub objections: Vec<Objection>,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    HasObjects(Objects),
    Loss {
        harm: Harm,
        to_accept: BTreeSet<String>,
    },
    /// Values may be lost that only this unserved version could show.
    UnseenLoss {
        version: String,
        to_accept: BTreeSet<String>,
    },
    /// These versions go, and no pass of ours has shown that nothing is stored at them.
    Stranded(BTreeSet<String>),
    /// A pass over this many objects, if that is known, may remove the other objections.
    NeedsMigration {
        objects: u64,
    },
    Unchecked(Reason),
    NotSaved,
}

/// What a change does to objects.
#[derive(Clone, Debug, PartialEq)]
pub struct Harm {
    pub objects: Objects,
    pub lost: BTreeSet<String>,
    /// The paths of values that stay, but no longer fit their type.
    pub misfits: BTreeSet<String>,
    /// The version that kubectl will prefer, if only a write through that one does the harm.
    pub preferred: Option<String>,
}

impl Harm {
    fn of(crd: &CrdFacts, finding: &Finding) -> Self {
        let (mut misfits, mut preferred) = (BTreeSet::new(), Vec::new());
        for pruning in &crd.objects.prunings {
            let Observation::Objects(Losses { refused, accepted, .. }) = &pruning.seen else { continue };
            misfits.extend(refused.misfits.keys().chain(accepted.misfits.keys()).cloned());
            if !(&refused.all_paths() | &accepted.all_paths()).is_disjoint(&finding.paths) {
                preferred.push(pruning.preferred.clone());
            }
        }
        Self {
            objects: finding.objects.clone().unwrap_or_default(),
            lost: &finding.paths - &misfits,
            misfits: &finding.paths & &misfits,
            preferred: preferred.into_iter().min().flatten(),
        }
    }
}

/// What the sender is warned of.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    StopsServing(BTreeSet<String>),
    /// What the incoming CRD's webhook loses cannot be known yet.
    ConversionUnchecked,
    WebhookDropped,
    /// Nothing could be checked, for a cause that is no reason to refuse.
    Unchecked(Reason),
    /// A loss that is accepted, or that is within `status`.
    Removes {
        harm: Harm,
        is_accepted: bool,
    },
    Saved {
        restore: String,
    },
    NotSaved,
}

/// Whether a request passes with no more than the CRDs' summaries. `watched` is the CRD as our watch has it.
pub fn passes_at_once(review: &Review, watched: Option<&Crd>) -> bool {
    let Some(old) = &review.old else { return true };
    // An upgrade or a removal of the guard itself must always be possible.
    if old.crd.name == StorageMigration::crd_name() {
        return true;
    }
    review.new.as_ref().is_some_and(|new| {
        let is_alike = |other: &Crd| other.encoding == new.crd.encoding;
        // `prepare` and `rescue` have judged their own edits, and have saved what those put at risk.
        let is_our_edit = review.header.field_manager == PRODUCT && matches!(new.crd.edit, EditState::Unfinished(_));
        is_our_edit || (is_alike(&old.crd) && watched.is_some_and(is_alike))
    })
}

impl GuardedChange {
    pub fn live(&self) -> &Crd {
        match self {
            Self::Delete(crd) | Self::Unparsed(crd) => crd,
            Self::Update(change) => change.now(),
        }
    }

    pub fn needs_objects(&self) -> bool {
        match self {
            Self::Delete(crd) => crd.is_established() && !crd.is_terminating && !crd.overrides.allows_deletion,
            Self::Update(change) => change.now().is_established() && change.needs_objects(),
            Self::Unparsed(_) => true,
        }
    }

    /// The paths that an object could lose, going by the schemas.
    pub fn at_risk(&self) -> BTreeSet<String> {
        let Self::Update(change) = self else { return BTreeSet::new() };
        change.narrowings.iter().flat_map(|narrowing| narrowing.at_risk()).collect()
    }

    /// The warnings that follow from the two CRDs alone.
    pub fn notices(&self) -> Vec<Notice> {
        let Self::Update(change) = self else { return Vec::new() };
        let (now, next) = (change.now(), change.next());
        let unserved: BTreeSet<_> =
            now.served().map(|version| version.name.clone()).filter(|name| !next.serves(name)).collect();
        let moves_storage = now.storage_version != next.storage_version;
        let conversion = match (&now.webhook, &next.webhook) {
            (None, Some(_)) => Some(Notice::ConversionUnchecked),
            (Some(_), Some(_)) if moves_storage => Some(Notice::ConversionUnchecked),
            (Some(_), None) if moves_storage || now.needs_migration() => Some(Notice::WebhookDropped),
            _ => None,
        };
        (!unserved.is_empty()).then_some(Notice::StopsServing(unserved)).into_iter().chain(conversion).collect()
    }

    /// The verdict if the objects could not be read, for this reason.
    pub fn unchecked(&self, reason: Reason) -> GuardVerdict {
        let is_excused = match self {
            _ if reason == Reason::OutOfScope => true,
            Self::Delete(_) | Self::Unparsed(_) => false,
            // The update may be what makes the objects readable again.
            Self::Update(change) => is_unreadable(reason) || !change.may_block(),
        };
        if is_excused {
            GuardVerdict { objections: Vec::new(), notices: vec![Notice::Unchecked(reason)] }
        } else {
            GuardVerdict::refusing(Objection::Unchecked(reason))
        }
    }

    pub fn judge_deletion(&self, objects: Result<Objects, Obstacle>) -> GuardVerdict {
        match objects {
            Ok(objects) if objects.count == 0 => GuardVerdict::default(),
            Ok(objects) => GuardVerdict::refusing(Objection::HasObjects(objects)),
            Err(cause) => self.unchecked(cause.reason),
        }
    }

    pub fn judge_update(&self, Checked { facts, findings, .. }: &Checked) -> GuardVerdict {
        let mut verdict = GuardVerdict::default();
        let Some(crd) = facts.crds.first() else { return verdict };
        for finding in findings {
            let found = match finding.code {
                Code::DataLoss => self.of_loss(crd, finding),
                Code::StoredVersionDropped => self.of_stored_versions(crd, finding),
                _ => continue,
            };
            verdict.add(found);
        }
        let is_cured_by_pass = |objection: &Objection| match objection {
            Objection::Stranded(_) => true,
            Objection::Loss { .. } | Objection::UnseenLoss { .. } => {
                crd.objects.prunings.iter().all(|pruning| pruning.when == PruneTime::Unmigrated || !pruning.may_lose())
            }
            _ => false,
        };
        if verdict.objections.iter().any(is_cured_by_pass) {
            let objects = crd.objects.metadata.as_ref().map_or(0, |metadata| metadata.count);
            verdict.objections.push(Objection::NeedsMigration { objects });
        }
        verdict
    }

    fn of_loss(&self, crd: &CrdFacts, finding: &Finding) -> GuardVerdict {
        let harm = Harm::of(crd, finding);
        let notice = match finding.evidence.clone() {
            Evidence::Loss { to_accept } => {
                return GuardVerdict::refusing(Objection::Loss { harm, to_accept });
            }
            Evidence::UnseenLoss { version, to_accept, .. } if !to_accept.is_empty() => {
                return GuardVerdict::refusing(Objection::UnseenLoss { version, to_accept });
            }
            Evidence::Unchecked(Gap::Failed(cause)) => return self.unchecked(cause.reason),
            Evidence::UnseenLoss { .. } => Some(Notice::Unchecked(Reason::NoServedVersion)),
            Evidence::AcceptedLoss { .. } => Some(Notice::Removes { harm, is_accepted: true }),
            Evidence::StatusLoss => Some(Notice::Removes { harm, is_accepted: false }),
            _ => None,
        };
        GuardVerdict { objections: Vec::new(), notices: Vec::from_iter(notice) }
    }

    /// This judge also blocks a dropped webhook by the schemas alone. The guard goes by what the objects lose.
    fn of_stored_versions(&self, crd: &CrdFacts, finding: &Finding) -> GuardVerdict {
        let versions: BTreeSet<_> = crd.old_versions().into_iter().filter(|version| crd.drops(version)).collect();
        match &crd.objects.metadata {
            _ if versions.is_empty() || !finding.is_blocker() || crd.objects.are_none() => GuardVerdict::default(),
            // No pass can run before such an object is repaired. A webhook that is down only delays one.
            Err(Gap::Failed(cause)) if matches!(cause.reason, Reason::VersionGone | Reason::CorruptObject) => {
                self.unchecked(cause.reason)
            }
            _ => GuardVerdict::refusing(Objection::Stranded(versions)),
        }
    }
}

impl GuardVerdict {
    pub fn refusing(objection: Objection) -> Self {
        Self { objections: vec![objection], notices: Vec::new() }
    }

    fn add(&mut self, other: Self) {
        for objection in other.objections {
            if !self.objections.contains(&objection) {
                self.objections.push(objection);
            }
        }
        for notice in other.notices {
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
    }

    /// Takes in how the saving of the removed values went. `restore` is the command that puts them back, if they are saved.
    pub fn add_saving(&mut self, restore: Option<String>) {
        let has_accepted_loss = self.notices.iter().any(|it| matches!(it, Notice::Removes { is_accepted: true, .. }));
        // Defaults and empty values are saved with no word.
        let is_notable =
            !self.objections.is_empty() || self.notices.iter().any(|it| matches!(it, Notice::Removes { .. }));
        match restore {
            None if has_accepted_loss => self.objections.push(Objection::NotSaved),
            None => self.notices.push(Notice::NotSaved),
            Some(restore) if is_notable => self.notices.push(Notice::Saved { restore }),
            Some(_) => {}
        }
    }

    /// Whether another look may well come out otherwise.
    pub fn is_provisional(&self) -> bool {
        self.objections.iter().any(|objection| match objection {
            Objection::Unchecked(reason) => !is_unreadable(*reason),
            other => *other == Objection::NotSaved,
        })
    }

    pub fn needs_migration(&self) -> bool {
        self.objections.iter().any(|objection| matches!(objection, Objection::NeedsMigration { .. }))
    }

    /// The objects that the first objection is about.
    pub fn objects(&self) -> Option<&Objects> {
        self.objections.iter().find_map(|objection| match objection {
            Objection::HasObjects(objects) | Objection::Loss { harm: Harm { objects, .. }, .. } => Some(objects),
            _ => None,
        })
    }
}

pub fn is_unreadable(reason: Reason) -> bool {
    use Reason::{ConversionUnavailable, CorruptObject, CrdNotServed, NoServedVersion, VersionGone};
    matches!(reason, ConversionUnavailable | CorruptObject | CrdNotServed | NoServedVersion | VersionGone)
}
