//! How `check` and `prepare` are told of a release, and how they tell of their findings.

use std::path::PathBuf;

use super::args::RetireArgs;
use super::exit::{Error, Exit};
use super::output::{self, Format};
use super::targets::TargetArgs;
use crate::migrate::Engine;
use crate::model::path::AcceptedLoss;
use crate::model::retire;
use crate::model::target::Target;
use crate::model::text::{self, printable, shell_word};
use crate::upgrade::{Finding, Method, Question, Release, Severity};

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The release: a file, a folder, or - for stdin; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., conflicts_with_all = ["words", "selector", "all", "retire"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    targets: TargetArgs,
    #[command(flatten)]
    retire: RetireArgs,
    /// How the release will be installed [default: all are tried, and the one that was last used decides]
    #[arg(long, value_name = "METHOD")]
    method: Option<Method>,
    /// The installer's field manager [default: the one that last wrote spec.versions by that method]
    #[arg(long, value_name = "NAME")]
    field_manager: Option<String>,
    /// Exit with 1 on a warning or an unknown too
    #[arg(long)]
    strict: bool,
}

impl ReleaseArgs {
    /// Before the cluster is asked anything, so that bad input is told at once.
    pub fn read_files(&self) -> Result<Option<Release>, Error> {
        if self.files.is_empty() && (!self.targets.is_given() || self.retire.versions().is_empty()) {
            return Err(Error::Usage(
                "give the release with -f PATH, or say what it drops with TARGET --retire VERSION".to_owned(),
            ));
        }
        Ok((!self.files.is_empty()).then(|| Release::read(&self.files)).transpose()?)
    }

    pub async fn or_live(&self, read: Option<Release>, engine: &Engine) -> Result<Release, Error> {
        if let Some(release) = read {
            return Ok(release);
        }
        let (targets, versions) = (self.targets.resolve(engine).await?, self.retire.versions());
        if let Some(built_in) = targets.iter().find(|target| target.crd().is_none()) {
            return Err(Error::Usage(format!(
                "{} is built in, and only a CRD's versions can be retired",
                built_in.name()
            )));
        }
        for warning in retire::unknown_versions(&versions, targets.iter().filter_map(Target::crd)) {
            output::note(&format!("warning: {}: {}", warning.reason, warning.message));
        }
        Ok(Release::retiring(targets.iter().filter_map(Target::crd), &versions))
    }

    pub fn question(&self, engine: &Engine, installed: bool, accepted: AcceptedLoss) -> Question {
        let mut words: Vec<String> =
            self.files.iter().flat_map(|file| ["-f".to_owned(), file.to_string_lossy().into_owned()]).collect();
        words.extend(self.targets.words());
        words.extend(self.retire.versions().into_iter().flat_map(|version| ["--retire".to_owned(), version]));
        let method = self.method.map(|method| format!("{method:?}").to_lowercase());
        let flags = [("--method", method), ("--field-manager", self.field_manager.clone())].into_iter();
        words.extend(flags.filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten());
        let arguments =
            words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ") + &engine.cluster.flags();
        let reads_stdin = self.files.iter().any(|file| file.as_os_str() == "-");
        Question {
            method: self.method,
            field_manager: self.field_manager.clone(),
            installed,
            accepted,
            arguments,
            reads_stdin,
        }
    }

    pub fn exit<'a>(&self, findings: impl IntoIterator<Item = &'a Finding>) -> Exit {
        if findings.into_iter().any(|finding| self.strict || finding.is_blocker()) { Exit::Blocked } else { Exit::Done }
    }
}

pub fn print_findings(format: Format, findings: &[Finding], crds: usize) -> std::io::Result<()> {
    match format {
        Format::Json => output::json(&serde_json::json!({"findings": findings})),
        Format::Table => output::print(&describe(findings, crds)),
    }
}

pub fn describe(findings: &[Finding], crds: usize) -> String {
    let mut lines = Vec::new();
    for Finding { code, resource, severity, message, fix } in findings {
        let severity = format!("{severity:?}").to_uppercase();
        lines.extend([
            format!("{severity}  {code:?}  {resource}"),
            format!("  {message}"),
            format!("  Fix: {fix}"),
            String::new(),
        ]);
    }
    let count = |severity| findings.iter().filter(|finding| finding.severity == severity).count() as u64;
    lines.push(format!(
        "{}: {}, {}, {} unknown.",
        text::count(crds as u64, "CRD"),
        text::count(count(Severity::Blocker), "blocker"),
        text::count(count(Severity::Warning), "warning"),
        count(Severity::Unknown)
    ));
    lines.iter().map(|line| printable(line) + "\n").collect()
}
