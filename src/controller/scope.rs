//! Where the controller may work, and where it does so unasked.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::model::Crd;

pub enum Groups {
    All,
    Only(BTreeSet<String>),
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
        }
    }

    /// Why the CRD is not to be migrated unasked, if it is not.
    pub fn objection(&self, crd: &Crd) -> Option<&'static str> {
        let matches = |globs: &[WildMatch]| globs.iter().any(|glob| glob.matches(&crd.name));
        if !self.automatic {
            Some("automatic migration is off (--no-auto)")
        } else if !self.reaches(&crd.group) {
            Some("the CRD is outside the controller's API groups")
        } else if crd.opted_out {
            Some("the CRD has the annotation storage-migrator.io/skip")
        } else if matches(&self.exclude) || !(self.include.is_empty() || matches(&self.include)) {
            Some("--include or --exclude leaves the CRD out")
        } else {
            None
        }
    }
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
