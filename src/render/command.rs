//! Suggested commands. Each gets the flags that chose the user's cluster here, and nowhere else.

use std::collections::BTreeSet;

use crate::api::PRODUCT;
use crate::check::{Finding, Fix, FixCommand, Repair};
use crate::model::text::shell_word;
use crate::model::{AcceptedLoss, path};

#[derive(Clone, Debug, Default)]
pub struct ClusterFlags {
    pub kubeconfig: Option<String>,
    pub contexts: Vec<String>,
}

impl ClusterFlags {
    /// `arguments` are quoted for a shell already.
    pub fn ours(&self, arguments: &str) -> String {
        format!("{PRODUCT} {arguments}{}", self.flags("--context"))
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        format!("kubectl {arguments}{}", self.flags("--context"))
    }

    pub fn helm(&self, arguments: &str) -> String {
        format!("helm {arguments}{}", self.flags("--kube-context"))
    }

    /// The same, for one cluster of a fleet.
    pub fn narrowed(&self, context: Option<&str>) -> Self {
        let contexts = context.map_or_else(|| self.contexts.clone(), |context| vec![context.to_owned()]);
        Self { kubeconfig: self.kubeconfig.clone(), contexts }
    }

    fn flags(&self, context_flag: &str) -> String {
        let kubeconfig = self.kubeconfig.iter().map(|file| ("--kubeconfig", file));
        let contexts = self.contexts.iter().map(|context| (context_flag, context));
        kubeconfig.chain(contexts).map(|(flag, value)| format!(" {flag} {}", shell_word(value))).collect()
    }
}

/// What the user typed, as far as a suggested command must repeat it.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    pub cluster: ClusterFlags,
    /// The arguments that name the release and say how to judge it, unquoted.
    pub release: Vec<String>,
    /// The paths that stand for the cluster, if there is none.
    pub former: Vec<String>,
    /// The Git ref that does.
    pub former_ref: Option<String>,
    pub reads_stdin: bool,
    pub accepted: AcceptedLoss,
    pub store: Option<StoreFlag>,
    pub is_installed: bool,
}

/// Where the user has asked for values to be saved.
#[derive(Clone, Debug)]
pub enum StoreFlag {
    Backup(String),
    SaveNamespace(String),
}

impl Invocation {
    pub fn is_offline(&self) -> bool {
        !self.former.is_empty() || self.former_ref.is_some()
    }

    pub fn on(&self, context: Option<&str>) -> Self {
        Self { cluster: self.cluster.narrowed(context), ..self.clone() }
    }

    /// `check` or `prepare`, on the same release.
    pub(super) fn again(&self, command: &str, flags: &[String]) -> String {
        let words = self.release.iter().map(|word| shell_word(word));
        let accepted = path::acceptance_flags(self.accepted.paths());
        let all: Vec<_> =
            [command.to_owned()].into_iter().chain(words).chain([accepted]).chain(flags.to_vec()).collect();
        self.cluster.ours(&all.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "))
    }

    /// What follows a flag of the release, quoted for a shell.
    fn value_of(&self, flag: &str) -> Option<String> {
        self.release.iter().skip_while(|word| *word != flag).nth(1).map(|word| shell_word(word))
    }

    pub(super) fn store_flag(&self) -> String {
        match &self.store {
            Some(StoreFlag::Backup(file)) => format!("--backup {}", shell_word(file)),
            Some(StoreFlag::SaveNamespace(namespace)) => format!("--save-namespace {}", shell_word(namespace)),
            None => String::new(),
        }
    }
}

/// A [`Fix`] with its command spelled out.
pub type Suggestion = Fix<String>;

impl std::fmt::Display for Suggestion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.advice.as_str(), &self.command) {
            (advice, None) => f.write_str(advice),
            ("", Some(command)) => f.write_str(command),
            (advice, Some(command)) => write!(f, "{advice}: {command}"),
        }
    }
}

/// `prepare` works on the whole release, so one command, with the flags that any finding needs, serves them all.
#[derive(Clone)]
pub struct Commands<'a> {
    pub invocation: &'a Invocation,
    /// For another program's command, which takes one cluster at a time.
    pub cluster: ClusterFlags,
    edits_crds: bool,
    repoints: bool,
    refused: BTreeSet<&'a str>,
}

impl<'a> Commands<'a> {
    pub fn new(invocation: &'a Invocation, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let cluster = invocation.cluster.clone();
        let mut commands = Self { invocation, cluster, edits_crds: false, repoints: false, refused: BTreeSet::new() };
        for finding in findings.filter(|finding| !finding.is_ignored) {
            commands.edits_crds |= finding.is_blocker() && finding.repair.as_ref().is_some_and(Repair::edits_crd);
            commands.repoints |= finding.repair.as_ref().is_some_and(Repair::repoints);
            commands.refused.extend(finding.paths_to_accept());
        }
        commands
    }

    pub fn fix(&self, finding: &Finding) -> Suggestion {
        let Fix { advice, command } = &finding.fix;
        let command = match command {
            None => return Suggestion::by_hand(advice),
            Some(FixCommand::Prepare) => {
                // A warning's own command has the flags that it needs, even if no blocker needs them.
                let edits_crds = self.edits_crds || finding.repair.as_ref().is_some_and(Repair::edits_crd);
                let repoints = self.repoints || finding.repair.as_ref().is_some_and(Repair::repoints);
                return Self { edits_crds, repoints, ..self.clone() }.prepare(advice, &[]);
            }
            Some(FixCommand::AcceptLoss { show_values: None }) => return self.accept(advice, finding),
            Some(FixCommand::AcceptLoss { show_values: Some(show) }) => {
                return self.accept(&format!("`{}` shows the values. {advice}", self.cluster.kubectl(show)), finding);
            }
            Some(FixCommand::Ours(arguments)) => self.cluster.ours(arguments),
            Some(FixCommand::Kubectl(arguments)) => self.cluster.kubectl(arguments),
            Some(FixCommand::Helm(arguments)) => self.cluster.helm(arguments),
            Some(FixCommand::ApplyChartCrds) => {
                let version = self.invocation.value_of("--version").map(|version| format!(" --version {version}"));
                let apply = self.cluster.kubectl("apply --server-side --force-conflicts -f -");
                let Some(chart) = self.invocation.value_of("--chart") else {
                    return Suggestion::by_hand(format!(
                        "{advice}. Pipe `helm show crds` of that chart into `{apply}`"
                    ));
                };
                format!("helm show crds {chart}{} | {apply}", version.unwrap_or_default())
            }
        };
        Suggestion::run(advice, command)
    }

    pub fn accept(&self, advice: &str, finding: &Finding) -> Suggestion {
        // Only so many flags are printed, and this finding's own must be among them.
        let own: BTreeSet<_> = finding.paths_to_accept().collect();
        let all: BTreeSet<_> = own.iter().chain(&self.refused).copied().collect();
        let paths = if all.len() > path::MOST_PATHS { own } else { all };
        self.prepare(advice, &[path::acceptance_flags(paths)])
    }

    pub fn prepare(&self, advice: &str, more: &[String]) -> Suggestion {
        let wanted = [("--allow-crd-changes", self.edits_crds), ("--repair-references", self.repoints)];
        let flags = wanted.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned());
        let flags: Vec<_> = flags.chain([self.invocation.store_flag()]).chain(more.to_vec()).collect();
        let advice = if advice.is_empty() && self.invocation.is_offline() { "on each cluster" } else { advice };
        self.with_same_input(advice, self.invocation.again("prepare", &flags))
    }

    pub fn check(&self, advice: &str, flags: &[String]) -> Suggestion {
        self.with_same_input(advice, self.invocation.again("check", flags))
    }

    fn with_same_input(&self, advice: &str, command: String) -> Suggestion {
        match (self.invocation.reads_stdin, advice) {
            (false, _) => Suggestion::run(advice, command),
            (true, "") => Suggestion::run("with the same input piped in", command),
            (true, _) => Suggestion::run(format!("{advice}, with the same input piped in"), command),
        }
    }
}
