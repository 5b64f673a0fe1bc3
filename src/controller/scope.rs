//! Where the controller may work, and where it does so unasked.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::api::Reason;
use crate::model::{Crd, Obstacle, group};

pub enum Groups {
    All,
    Only(BTreeSet<String>),
    /// Every custom group, and these.
    CustomAnd(BTreeSet<String>),
}

pub struct Scope {
    pub groups: Groups,
    pub automatic: bool,
    pub include: Vec<WildMatch>,
    pub exclude: Vec<WildMatch>,
}

impl Scope {
    pub fn reaches(&self, group: &str) -> bool {
        match &self.groups {
            Groups::All => true,
            Groups::Only(groups) => groups.contains(group),
            Groups::CustomAnd(groups) => group::is_custom(group) || groups.contains(group),
        }
    }

    /// Whether it has no group at all, and so only observes.
    pub fn is_empty(&self) -> bool {
        matches!(&self.groups, Groups::Only(groups) if groups.is_empty())
    }

    /// Why the CRD is not to be migrated unasked, if it is not.
    pub fn objection(&self, crd: &Crd) -> Option<&'static str> {
        self.exclusion(crd).or((!self.reaches(&crd.group)).then_some("the CRD is outside the controller's API groups"))
    }

    /// Whether nothing but its group keeps the CRD from a migration that it needs.
    pub fn misses(&self, crd: &Crd) -> bool {
        !self.reaches(&crd.group) && self.exclusion(crd).is_none() && crd.needs_migration()
    }

    fn exclusion(&self, crd: &Crd) -> Option<&'static str> {
        let matches = |globs: &[WildMatch]| globs.iter().any(|glob| glob.matches(&crd.name));
        if !self.automatic {
            Some("automatic migration is off (--no-auto)")
        } else if crd.opted_out {
            Some("the CRD has the annotation storage-migrator.io/skip")
        } else if matches(&self.exclude) || !(self.include.is_empty() || matches(&self.include)) {
            Some("--include or --exclude leaves the CRD out")
        } else {
            None
        }
    }
}

pub fn out_of_scope(group: &str) -> Obstacle {
    let group = if group.is_empty() { "core" } else { group };
    let message = format!(
        "the controller is confined to other API groups. Add {group} to the chart's value apiGroups (the flag --api-groups)"
    );
    Obstacle::new(Reason::OutOfScope, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_is_migrated_unasked_only_if_nothing_objects() {
        let crd = Crd { name: "widgets.a.io".into(), group: "a.io".into(), ..Crd::default() };
        let all = || Scope { groups: Groups::All, automatic: true, include: Vec::new(), exclude: Vec::new() };
        let globs = |glob| vec![WildMatch::new(glob)];
        let scopes = [
            Scope { include: globs("*.a.io"), ..all() },
            Scope { include: globs("*.b.io"), ..all() },
            Scope { include: globs("*"), exclude: globs("widgets.*"), ..all() },
            Scope { automatic: false, ..all() },
            Scope { groups: Groups::Only([].into()), ..all() },
        ];
        assert_eq!(scopes.map(|scope| scope.objection(&crd).is_none()), [true, false, false, false, false]);
    }
}
