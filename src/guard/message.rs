//! The guard's words. Anyone who reaches its port can read them, so they hold paths and counts, and no name or value.

use super::verdict::{GuardedChange, Harm, Notice, Objection, is_unreadable};
use crate::api::{ALLOW_DATA_LOSS_ANNOTATION, ALLOW_DELETION_ANNOTATION, GUARD_ANNOTATION, PRODUCT, Reason};
use crate::model::text::{count, list, printable, shell_word};
use crate::model::{AcceptedLoss, Crd, MOST_PATHS, remedy};

/// A cautious figure for a pass, from which a refusal tells when to try again.
const OBJECTS_A_MINUTE: u64 = 3000;

pub struct Wording<'a> {
    pub crd: &'a Crd,
    change: &'a GuardedChange,
    is_deletion: bool,
    /// Whether the controller migrates this CRD unasked.
    pub migrates: bool,
}

impl<'a> Wording<'a> {
    pub fn of(change: &'a GuardedChange, migrates: bool) -> Self {
        Self { crd: change.live(), change, is_deletion: matches!(change, GuardedChange::Delete(_)), migrates }
    }

    /// What follows "refuses" or "would refuse". It has no command that overrides.
    pub fn objections(&self, objections: &[Objection]) -> String {
        let sentences: Vec<_> = objections.iter().map(|objection| self.objection(objection)).collect();
        let verb = if self.is_deletion { "delete" } else { "change" };
        printable(&format!("to {verb} {}. {}", self.crd.name, sentences.join(" ")))
    }

    fn objection(&self, objection: &Objection) -> String {
        let name = shell_word(&self.crd.name);
        match objection {
            Objection::HasObjects(objects) => format!(
                "That would delete its {}, and nothing is saved. To export them first, run `kubectl get {} -A -o yaml > {name}.yaml`.",
                count(objects.count, "object"),
                shell_word(&self.at_storage_version())
            ),
            Objection::Loss { harm, .. } => format!("{}. `{PRODUCT} check` on the release names the objects.", effect(harm, "would")),
            Objection::UnseenLoss { version, to_accept } => format!(
                "Objects may lose {}, which can be neither checked nor saved while {version} is not served. Set served: true on it \
                 first.",
                list(to_accept, MOST_PATHS)
            ),
            Objection::Stranded(versions) => format!(
                "It drops {}, at which objects may still be stored, and those would become unreadable{}.",
                list(versions, 10),
                self.crd.unverified_trim().map(|doubt| format!(": {doubt}")).unwrap_or_default()
            ),
            Objection::NeedsMigration { objects } if self.migrates && self.crd.unverified_trim().is_some() => format!(
                "The controller migrates the objects as soon as it refuses this, other than in a dry run. Try again in {}, or \
                 when `kubectl get storagemigrations` shows that it is done.",
                count(1 + objects / OBJECTS_A_MINUTE, "minute")
            ),
            Objection::NeedsMigration { .. } if self.migrates => {
                "The objects are not migrated yet. Try again when `kubectl get storagemigrations` shows that they are.".into()
            }
            Objection::NeedsMigration { .. } => {
                format!("Migrate the objects with `{PRODUCT} migrate {name}`, then try again.")
            }
            Objection::Unchecked(Reason::TimedOut) => {
                "The look at its objects is not finished. It goes on, so try again in a minute.".into()
            }
            Objection::Unchecked(Reason::BadInput) => {
                "A schema cannot be read, perhaps as it is nested over 128 levels deep, so nothing could be checked.".into()
            }
            Objection::Unchecked(Reason::NoServedVersion) => {
                "It serves no version, so its objects cannot be counted. Set served: true on one, then try again.".into()
            }
            Objection::Unchecked(reason) if is_unreadable(*reason) => {
                format!("It has objects that cannot be read ({reason}). `{PRODUCT} status {name}` tells how to get them back.")
            }
            Objection::Unchecked(reason) => format!(
                "Its objects could not be checked ({reason}), and the controller's log has the cause. The look goes on, so try \
                 again in a minute."
            ),
            Objection::NotSaved => {
                "The values whose loss is accepted could not be saved. The controller's log has the cause: remove it, then try again."
                    .into()
            }
        }
    }

    /// The version that kubectl prefers may not show every value.
    fn at_storage_version(&self) -> String {
        let Crd { names, group, storage_version, .. } = self.crd;
        format!(
            "{}.{}.{group}",
            names.plural,
            self.crd.served().next().map_or(storage_version, |version| &version.name)
        )
    }

    /// How a refusal ends: with the narrowest annotation that lets the change through.
    pub fn way_through(&self, objections: &[Objection]) -> String {
        let to_accept = objections.iter().flat_map(|objection| match objection {
            Objection::Loss { to_accept, .. } | Objection::UnseenLoss { to_accept, .. } => Vec::from_iter(to_accept),
            _ => Vec::new(),
        });
        // The annotation has no way to say "any key", so it names the whole map.
        let lost = AcceptedLoss::new(to_accept.map(|at| at.split_once(".*").map_or(at.as_str(), |(map, _)| map)));
        let is_saved = objections.iter().any(|it| matches!(it, Objection::Loss { harm, .. } if !harm.lost.is_empty()));
        let (purpose, key, value) = if self.is_deletion {
            ("To delete the CRD with all its objects", ALLOW_DELETION_ANNOTATION, "true".to_owned())
        } else if lost.is_empty() || lost.paths().any(|at| at.starts_with('*')) {
            (
                "Only if nothing else helps, switch the guard off for this CRD, whatever a change destroys. For that",
                GUARD_ANNOTATION,
                "warn".to_owned(),
            )
        } else {
            let purpose = if is_saved { "To have the values saved and accept their loss" } else { "To accept that" };
            (purpose, ALLOW_DATA_LOSS_ANNOTATION, lost.union(&self.crd.overrides.accepted).to_annotation())
        };
        format!("{purpose}, run: kubectl {}", remedy::annotate(&self.crd.name, key, &value))
    }

    pub fn notice(&self, notice: &Notice) -> String {
        let name = &self.crd.name;
        let sentence = match notice {
            Notice::StopsServing(versions) => format!(
                "{name} stops serving {}. To find what still uses it, run `{PRODUCT} check` on the release",
                list(versions, 10)
            ),
            Notice::ConversionUnchecked => format!(
                "what the conversion webhook of {name} loses could not be checked. The migration checks each object before it \
                 rewrites it"
            ),
            Notice::WebhookDropped => format!(
                "{name} loses its conversion webhook, so objects that are stored at an old version are read unconverted"
            ),
            Notice::Unchecked(Reason::OutOfScope) => format!(
                "could not look at the objects of {name}, so this change is not guarded. Add {} to the chart's value apiGroups \
                 (the flag --api-groups)",
                self.crd.group
            ),
            Notice::Unchecked(reason) => {
                let at_risk = self.change.at_risk();
                let what = if at_risk.is_empty() { "values".to_owned() } else { list(at_risk, MOST_PATHS) };
                format!(
                    "the objects of {name} could not be checked ({reason}). They may lose {what}, with no copy saved"
                )
            }
            Notice::Removes { harm, is_accepted: true } => format!("{name}: as accepted, {}", effect(harm, "will")),
            Notice::Removes { harm, is_accepted: false } => format!("{name}: {}", effect(harm, "will")),
            Notice::Saved { restore } => format!("the values are saved. To put them back, run: {restore}"),
            Notice::NotSaved => {
                format!("the values that {name} loses could not be saved. The controller's log has the cause")
            }
        };
        printable(&format!("{PRODUCT}: {sentence}"))
    }
}

fn effect(Harm { objects, lost, misfits, preferred }: &Harm, verb: &str) -> String {
    let effects = [
        (!lost.is_empty()).then(|| format!("lose {}", list(lost, MOST_PATHS))),
        (!misfits.is_empty())
            .then(|| format!("lose their field owners, as {} no longer fits its type", list(misfits, MOST_PATHS))),
    ];
    let when = preferred.as_ref().map(|version| format!(" at any write through {version}, which kubectl prefers"));
    let effects = effects.into_iter().flatten().collect::<Vec<_>>().join(", and ");
    format!("{} {verb} {effects}{}", count(objects.count, "object"), when.unwrap_or_default())
}
