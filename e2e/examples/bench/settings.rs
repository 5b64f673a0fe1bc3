//! What the environment asks of a run.

use std::path::PathBuf;
use std::{env, fmt};

use e2e::tools;

pub struct Settings {
    /// `BENCH_ROUNDS`, default 3.
    pub rounds: usize,
    /// `BENCH_SCALE`, default 1: multiplies every count. A small one tries the benchmark itself.
    scale: f64,
    /// `BENCH_FLAGS`: more flags for `migrate`, such as `--concurrency 32`.
    extra_flags: String,
    /// `BENCH_CRDS`: YAML files of real CRDs, separated as in `PATH`. By default, those that the corpus tests read.
    pub crd_files: Vec<PathBuf>,
    /// `BENCH_OUTPUT`, default `target/bench/results.json`. The chart goes beside it.
    pub output: PathBuf,
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let variable = |name, default: &str| env::var(name).unwrap_or_else(|_| default.to_owned());
        let rounds = variable("BENCH_ROUNDS", "3").parse().ok().filter(|rounds| *rounds > 0);
        let scale = variable("BENCH_SCALE", "1").parse().ok().filter(|scale: &f64| scale.is_finite() && *scale > 0.0);
        let corpus = ["aso", "datadog", "flux", "gateway-api", "knative", "pulumi"]
            .map(|operator| format!("../shared/corpus/{operator}/2-both.yaml"));
        let crd_files = variable("BENCH_CRDS", &corpus.join(":"));
        Ok(Self {
            crd_files: env::split_paths(&crd_files).map(|path| tools::repository().join(path)).collect(),
            rounds: rounds.ok_or("BENCH_ROUNDS must be a whole number above 0")?,
            scale: scale.ok_or("BENCH_SCALE must be a number above 0, such as 0.05")?,
            extra_flags: variable("BENCH_FLAGS", ""),
            output: tools::repository().join(variable("BENCH_OUTPUT", "target/bench/results.json")),
        })
    }

    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale).round() as usize).max(1)
    }

    /// The flags of a migration at full speed.
    pub fn flags(&self, settle_seconds: usize) -> String {
        let uncapped = if self.extra_flags.contains("--qps") { "" } else { "--qps 0" };
        format!("--settle {settle_seconds}s {uncapped} {}", self.extra_flags).trim_end().to_owned()
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rounds: {}, scale: {}, flags: {}", self.rounds, self.scale, self.flags(0))
    }
}
