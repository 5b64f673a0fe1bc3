//! The findings of one cluster or of several, in words, with the verdict. Every output format starts from this.

use std::collections::{BTreeMap, BTreeSet};

use super::command::{Commands, Invocation, Suggestion};
use crate::check::{Checked, Code, Evidence, Finding, Gap, Severity, ignore_flag};
use crate::model::text::{count, list, shell_word};
use crate::repair::plan;

pub struct AssessedFinding<'a> {
    pub finding: &'a Finding,
    /// Only in a fleet.
    pub context: Option<&'a str>,
    pub fix: Suggestion,
}

pub struct Assessment<'a> {
    pub entries: Vec<AssessedFinding<'a>>,
    pub skipped: BTreeMap<Code, &'a Gap>,
    /// The contexts of a fleet that gave no result.
    pub unchecked: Vec<&'a str>,
    pub next: Option<Suggestion>,
    crds: usize,
}

/// Findings of one code and severity.
pub struct FindingGroup<'a> {
    pub title: &'static str,
    pub code: Code,
    pub parts: Vec<SharedFix<'a>>,
}

/// Those of a group that have the same way out.
pub struct SharedFix<'a> {
    /// Each distinct message, with the resources that it is about.
    pub messages: Vec<(&'a str, Vec<String>)>,
    /// A command that stands elsewhere is only pointed to.
    pub fixes: Vec<Suggestion>,
}

impl<'a> Assessment<'a> {
    pub fn of(checked: &'a Checked, invocation: &'a Invocation) -> Self {
        Self::of_fleet(&[(None, checked)], Vec::new(), invocation)
    }

    pub fn of_fleet(
        clusters: &[(Option<&'a str>, &'a Checked)],
        unchecked: Vec<&'a str>,
        invocation: &'a Invocation,
    ) -> Self {
        let mut commands = Commands::new(invocation, clusters.iter().flat_map(|(_, checked)| &checked.findings));
        let (mut entries, mut skipped) = (Vec::new(), BTreeMap::new());
        for (context, checked) in clusters {
            commands.cluster = invocation.cluster.narrowed(*context);
            let entry = |finding| AssessedFinding { finding, context: *context, fix: commands.fix(finding) };
            entries.extend(checked.findings.iter().map(entry));
            skipped.extend(checked.skipped.iter().map(|(code, gap)| (*code, gap)));
        }
        let sizes = clusters
            .iter()
            .map(|(_, Checked { facts, .. })| facts.crds.len() + facts.new_crds.len() + facts.removed_crds.found.len());
        let mut assessment = Self { entries, skipped, unchecked, next: None, crds: sizes.max().unwrap_or(0) };
        assessment.next = assessment.next_step(&commands);
        assessment
    }

    fn standing(&self) -> impl Iterator<Item = &Finding> {
        self.entries.iter().map(|entry| entry.finding).filter(|finding| !finding.is_ignored)
    }

    fn next_step(&self, commands: &Commands) -> Option<Suggestion> {
        let invocation = commands.invocation;
        let former = invocation.former.iter().map(|path| format!("--from {}", shell_word(path)));
        let former = former.chain(invocation.former_ref.iter().map(|name| format!("--from-ref {}", shell_word(name))));
        let same: Vec<_> = former.chain(invocation.is_installed.then(|| "--installed".to_owned())).collect();
        let codes = |is_wanted: fn(&Finding) -> bool| -> BTreeSet<String> {
            self.standing().filter(|finding| is_wanted(finding)).map(|finding| finding.code.to_string()).collect()
        };
        let by_hand = codes(|finding| finding.is_blocker() && finding.repair.is_none());
        let unknown = codes(|finding| finding.may_hide_blocker);
        let unrepaired =
            codes(|finding| matches!(finding.evidence, Evidence::PendingHelmRelease | Evidence::RepairFailed));
        let is_for_prepare = |finding: &Finding| {
            finding.repair.as_ref().is_some_and(|repair| finding.is_blocker() || !repair.edits_crd())
        };
        Some(if !by_hand.is_empty() {
            commands.check(&format!("follow the fix of {}, then check again", list(by_hand, 10)), &same)
        } else if self.standing().any(is_for_prepare) {
            let needs_repair =
                |loss: &Finding| self.standing().any(|other| other.resource == loss.resource && is_for_prepare(other));
            let mut findings = self.entries.iter().map(|entry| entry.finding);
            match findings.find(|loss| plan::loses_values(loss) && needs_repair(loss)) {
                Some(loss) => commands.accept(
                    "prepare heeds DataLoss even if it is ignored. Move the values, or accept their loss",
                    loss,
                ),
                None => commands.prepare("", &[]),
            }
        } else if !unknown.is_empty() {
            commands.check(&format!("follow the fix of {}, then check again", list(unknown, 10)), &same)
        } else if !unrepaired.is_empty() {
            commands.check(&format!("follow the fix of {}, then check again", list(unrepaired, 10)), &same)
        } else if !self.unchecked.is_empty() {
            commands.check(&format!("see to {}, then check again", list(&self.unchecked, 10)), &same)
        } else if self.crds == 0
            && self.entries.is_empty()
            && self.skipped.get(&Code::CrdRemoved) != Some(&&Gap::NoRelease)
        {
            return None;
        } else if invocation.is_offline() {
            commands.check("before the install, check each cluster", &[])
        } else if self.standing().any(Finding::needs_saving) {
            commands.prepare("save the values first", &[])
        } else if invocation.is_installed
            || (self.crds == 0 && self.skipped.get(&Code::CrdRemoved) == Some(&&Gap::NoRelease))
        {
            return None;
        } else if self.skipped.get(&Code::CrdRemoved) == Some(&&Gap::NoRelease) {
            Suggestion::by_hand("when you have the release that drops it, check that with -f or --chart")
        } else {
            commands.check("install the release, then confirm that it works", &["--installed".to_owned()])
        })
    }

    /// A finding that several clusters share counts once.
    fn count(&self, is_wanted: impl Fn(&Finding) -> bool) -> u64 {
        let wanted = self.entries.iter().filter(|entry| is_wanted(entry.finding));
        wanted.map(|entry| (&entry.finding.resource, &entry.finding.message)).collect::<BTreeSet<_>>().len() as u64
    }

    fn count_of(&self, severity: Severity) -> u64 {
        self.count(|finding| !finding.is_ignored && finding.severity == severity)
    }

    pub fn verdict(&self) -> &'static str {
        if self.count_of(Severity::Blocker) > 0 {
            "Not safe"
        } else if self.standing().any(|finding| finding.may_hide_blocker) {
            "Not proven safe, as an unknown may hide a blocker"
        } else if self.count_of(Severity::Unknown) > 0 || !self.unchecked.is_empty() {
            "No blocker found, but not proven safe"
        } else if self.count_of(Severity::Warning) > 0 {
            "No blocker, but read the warnings"
        } else if self.skipped.is_empty() {
            "Safe"
        } else {
            "Safe in all that was looked at"
        }
    }

    /// `2 CRDs: 1 blocker, 0 warnings, 0 unknown`.
    pub fn counts(&self) -> String {
        let ignored = match self.count(|finding| finding.is_ignored) {
            0 => String::new(),
            ignored => format!(", {ignored} ignored"),
        };
        let (blockers, warnings) =
            (count(self.count_of(Severity::Blocker), "blocker"), count(self.count_of(Severity::Warning), "warning"));
        format!(
            "{}: {blockers}, {warnings}, {} unknown{ignored}",
            count(self.crds as u64, "CRD"),
            self.count_of(Severity::Unknown)
        )
    }

    /// One sentence for each reason why something was not looked at.
    pub fn not_looked_at(&self) -> Vec<String> {
        let mut by_reason: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (code, gap) in &self.skipped {
            let why = if gap.is_failure() { "a check failed, as told above".to_owned() } else { gap.to_string() };
            by_reason.entry(why).or_default().push(code.to_string());
        }
        let clusters = (!self.unchecked.is_empty())
            .then(|| format!("anything in {}, as the command failed there", list(&self.unchecked, 10)));
        by_reason.into_iter().map(|(why, codes)| format!("{}, as {why}", codes.join(", "))).chain(clusters).collect()
    }

    /// The worst first, and what is ignored last.
    pub fn groups(&self) -> Vec<FindingGroup<'_>> {
        let mut by_cause: BTreeMap<_, Vec<&AssessedFinding>> = BTreeMap::new();
        for entry @ AssessedFinding { finding, .. } in &self.entries {
            by_cause.entry((finding.is_ignored, finding.severity, finding.code)).or_default().push(entry);
        }
        let (mut groups, mut given) = (Vec::new(), Vec::<(Suggestion, Code)>::new());
        for ((is_ignored, severity, code), entries) in by_cause {
            let title = match severity {
                _ if is_ignored => "Ignored",
                Severity::Blocker => "Blocker",
                Severity::Warning => "Warning",
                Severity::Unknown => "Unknown",
            };
            let mut parts = parts(&entries);
            for fix in parts.iter_mut().flat_map(|part| &mut part.fixes).filter(|fix| fix.command.is_some()) {
                if self.next.as_ref() == Some(fix) {
                    *fix = Suggestion::by_hand("run the command at the end");
                } else if let Some((_, first)) = given.iter().find(|(earlier, _)| earlier == fix) {
                    *fix = Suggestion::by_hand(format!("run the command that is given for {first}"));
                } else if let Some((_, first)) = given.iter().find(|(earlier, _)| earlier.command == fix.command) {
                    let colon = if fix.advice.is_empty() { "" } else { ": " };
                    *fix =
                        Suggestion::by_hand(format!("{}{colon}run the command that is given for {first}", fix.advice));
                } else {
                    given.push((fix.clone(), code));
                }
            }
            groups.push(FindingGroup { title, code, parts });
        }
        groups
    }
}

fn parts<'a>(entries: &[&'a AssessedFinding]) -> Vec<SharedFix<'a>> {
    let mut parts: Vec<SharedFix> = Vec::new();
    for message in distinct(entries.iter().map(|entry| entry.finding.message.as_str())) {
        let standing = entries.iter().filter(|entry| entry.finding.message == message && !entry.finding.is_ignored);
        let (fixes, told) =
            (distinct(standing.map(|entry| shared_fix(entry, entries))), (message, resources(entries, message)));
        match parts.iter_mut().find(|part| part.fixes == fixes) {
            Some(part) => part.messages.push(told),
            None => parts.push(SharedFix { messages: vec![told], fixes }),
        }
    }
    parts
}

/// Advice that differs only in the resource to ignore is given once, with the flags for all of them.
fn shared_fix(entry: &AssessedFinding, group: &[&AssessedFinding]) -> Suggestion {
    let flag = |entry: &AssessedFinding| ignore_flag(entry.finding.code, &entry.finding.resource);
    let Some(around) = entry.fix.advice.split_once(&flag(entry)) else { return entry.fix.clone() };
    let alike = group.iter().filter(|other| other.fix.advice.split_once(&flag(other)) == Some(around));
    let flags = Vec::from_iter(BTreeSet::from_iter(alike.map(|other| flag(other)))).join(" ");
    Suggestion { advice: format!("{}{flags}{}", around.0, around.1), command: entry.fix.command.clone() }
}

/// `widgets.example.com`, or in a fleet `widgets.example.com [a, b]`.
fn resources(entries: &[&AssessedFinding], message: &str) -> Vec<String> {
    let mut contexts: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for entry in entries.iter().filter(|entry| entry.finding.message == message) {
        contexts.entry(&entry.finding.resource).or_default().extend(entry.context);
    }
    let label = |(resource, contexts): (&str, Vec<&str>)| {
        if contexts.is_empty() { resource.to_owned() } else { format!("{resource} [{}]", contexts.join(", ")) }
    };
    contexts.into_iter().map(label).collect()
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
