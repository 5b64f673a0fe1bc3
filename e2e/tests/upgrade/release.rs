//! A release on disk, what the product finds in it, and the real tools that install it.

use std::io::Read;
use std::path::{Path, PathBuf};

use e2e::*;

pub const ALLOW: &str = "--allow-crd-changes";

pub struct Release {
    pub path: PathBuf,
    pub kubeconfig: Kubeconfig,
    files: Scratch,
}

impl Release {
    /// A file that is also the only template of a chart.
    pub fn new(plane: &Plane, content: impl AsRef<[u8]>) -> Self {
        Self::in_chart(plane, "templates/release.yaml", content)
    }

    pub fn in_chart(plane: &Plane, file: &str, content: impl AsRef<[u8]>) -> Self {
        let files = Scratch::new();
        files.write("Chart.yaml", "apiVersion: v2\nname: operator\nversion: 1.0.0\n");
        Self { path: files.write(file, content), kubeconfig: plane.kubeconfig().clone(), files }
    }

    /// Adds a file to the chart.
    pub fn with(self, file: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.write(file, content);
        self
    }

    /// The product, with this release as its `--chart`.
    pub fn as_chart(&self, major: u8, words: &str) -> Cmd {
        self.kubeconfig.migrator(words).arg("--chart").arg(self.chart()).env("PATH", path_with_helm(major))
    }

    pub fn chart(&self) -> &Path {
        self.files.path()
    }

    /// The product, with this release as its `-f`.
    pub fn migrator(&self, words: &str) -> Cmd {
        self.kubeconfig.migrator(words).arg("-f").arg(&self.path)
    }

    #[track_caller]
    pub fn check(&self, flags: &str) -> Findings {
        Findings::of(self.migrator(&format!("check -o json --qps 0 {flags}")))
    }

    #[track_caller]
    pub fn prepare(&self, flags: &str) -> Findings {
        Findings::of(self.migrator(&format!("prepare -o json {FAST} {flags}")))
    }

    pub fn kubectl(&self, words: &str) -> Output {
        self.kubeconfig.kubectl(words).arg("-f").arg(&self.path).run()
    }

    /// Runs Helm with this release as its chart.
    pub fn helm(&self, major: u8, words: &str) -> Output {
        self.kubeconfig.helm(major, words).arg(self.chart()).run()
    }
}

/// The JSON report of `check` or `prepare`. The assertions return it, so that they chain.
pub struct Findings {
    pub output: Output,
    pub all: Vec<Value>,
}

impl Findings {
    /// Runs a command, and asserts that each finding says what will break and what to do.
    #[track_caller]
    pub fn of(command: Cmd) -> Self {
        let output = command.run();
        let all = output.json()["findings"].as_array().unwrap_or_else(|| panic!("no findings in {output}")).clone();
        for finding in &all {
            for field in ["code", "resource", "severity", "message", "fix"] {
                assert!(!text(&finding[field]).is_empty(), "a finding has no {field} in {output}");
            }
        }
        Self { output, all }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        Self { output: self.output.exits(code), ..self }
    }

    /// Asserts exit code 0, and no blocker.
    #[track_caller]
    pub fn passes(self) -> Self {
        assert!(self.codes("blocker").is_empty(), "expected no blocker from {}", self.output);
        self.exits(0)
    }

    /// Asserts exit code 1, and blockers of exactly these codes.
    #[track_caller]
    pub fn blocked_by(self, codes: &[&str]) -> Self {
        let mut expected = codes.to_vec();
        expected.sort_unstable();
        assert!(self.codes("blocker") == expected, "expected the blockers {codes:?} from {}", self.output);
        self.exits(1)
    }

    /// Asserts a finding whose message and fix hold all of `words` between them.
    #[track_caller]
    pub fn has(self, severity: &str, code: &str, words: &[&str]) -> Self {
        let found = self.all.iter().any(|finding| {
            let said = format!("{}\n{}", text(&finding["message"]), text(&finding["fix"]));
            finding["severity"] == severity && finding["code"] == code && words.iter().all(|word| said.contains(word))
        });
        assert!(found, "expected the {severity} {code} with {words:?} from {}", self.output);
        self
    }

    #[track_caller]
    pub fn lacks(self, code: &str) -> Self {
        assert!(self.all.iter().all(|finding| finding["code"] != code), "expected no {code} from {}", self.output);
        self
    }

    #[track_caller]
    pub fn says(self, needle: &str) -> Self {
        Self { output: self.output.says(needle), ..self }
    }

    /// The distinct codes at a severity, sorted.
    pub fn codes(&self, severity: &str) -> Vec<&str> {
        let matching = self.all.iter().filter(|finding| finding["severity"] == severity);
        let codes: std::collections::BTreeSet<_> = matching.map(|finding| text(&finding["code"])).collect();
        codes.into_iter().collect()
    }

    #[track_caller]
    pub fn first(&self, code: &str) -> &Value {
        let finding = self.all.iter().find(|finding| finding["code"] == code);
        finding.unwrap_or_else(|| panic!("expected {code} from {}", self.output))
    }

    #[track_caller]
    pub fn fix(&self, code: &str) -> &str {
        text(&self.first(code)["fix"])
    }

    pub fn skipped(&self) -> Vec<String> {
        let checks = self.output.json()["checks"].take();
        let skipped = items(&checks).iter().filter(|check| check["outcome"] == "skipped");
        skipped.map(|check| text(&check["code"]).to_owned()).collect()
    }

    pub fn steps(&self) -> Vec<String> {
        items(&self.output.json()["steps"]).iter().map(|step| text(step).to_owned()).collect()
    }
}

/// Pastes the commands that the product printed into bash. Only the settle time is cut short.
#[track_caller]
pub fn paste(kubeconfig: &Kubeconfig, printed: &str) -> Output {
    let commands: Vec<_> = printed.lines().filter_map(command_in).collect();
    assert!(!commands.is_empty(), "no command in:\n{printed}");
    shell(kubeconfig, &commands.join("\n"))
}

/// A command starts a line or follows a colon, and runs to the line's end.
pub fn command_in(line: &str) -> Option<&str> {
    let starts = [0].into_iter().chain(line.match_indices(": ").map(|(index, _)| index + 1));
    starts
        .map(|start| line[start..].trim())
        .find(|rest| ["kubectl ", "helm ", "storage-migrator "].iter().any(|program| rest.starts_with(program)))
}

/// Runs a script that stops at its first failure, with `kubectl`, `helm` and `storage-migrator` at hand.
pub fn shell(kubeconfig: &Kubeconfig, script: &str) -> Output {
    let programs = r#"
        kubectl() { "$KUBECTL" "$@"; }
        helm() { "$HELM" "$@"; }
        storage-migrator() {
            case $1 in migrate | prepare | rescue) [[ $* == *--settle* ]] || set -- "$@" --settle 0s --qps 0 ;; esac
            "$MIGRATOR" "$@"
        }"#;
    let bash = kubeconfig.command("bash", "-e -c").arg(format!("{programs}\n{script}"));
    bash.env("HELM", tools::helm(4))
        .env("KUBECTL", tools::kubernetes("kubectl", None))
        .env("MIGRATOR", tools::migrator())
        .run()
}

/// A watch that is open until it is dropped.
pub fn watch(api: &Api, collection: &str) -> impl Read + use<> {
    wait_for("a watch", || {
        let path = format!("{collection}?watch=true&resourceVersion=0");
        let response = api.open("GET", &path, &[], &[]).map_err(|error| error.to_string())?;
        let status = response.status();
        status.is_success().then(|| response.into_body().into_reader()).ok_or_else(|| status.to_string())
    })
}

/// Waits until the server counts exactly this many watches of a CRD's version.
#[track_caller]
pub fn wait_for_watches(api: &Api, crd: &Crd, version: &str, count: u32) {
    let labels = [("group", crd.group()), ("resource", crd.plural()), ("version", version), ("verb", "WATCH")];
    let labels = labels.map(|(name, value)| format!("{name}=\"{value}\""));
    wait_for(&format!("{count} watches of {version}"), || {
        let metrics = api.get("/metrics").text();
        let open: u32 = (metrics.lines())
            .filter(|line| line.starts_with("apiserver_longrunning_requests{"))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
            .sum();
        (open == count).then_some(()).ok_or_else(|| format!("there are {open}"))
    });
}

/// A YAML stream of these documents.
pub fn yaml<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    let documents: Vec<_> = documents.into_iter().map(|document| serde_saphyr::to_string(document).unwrap()).collect();
    documents.join("---\n")
}
