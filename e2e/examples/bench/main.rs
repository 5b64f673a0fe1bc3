//! The benchmark: `make bench`, or `make bench CASES="loopback delayed"`. It needs Linux and GNU time.
//!
//! `CASES=chart` only draws the chart again. [`Settings`] lists the variables that it reads.

mod account;
mod catalog;
mod chart;
mod check;
mod contenders;
mod fleet;
mod gitops;
mod guard;
mod memory;
mod neighbour;
mod report;
mod saving;
mod settings;
mod speed;
mod system;

use std::panic;
use std::process::ExitCode;
use std::time::Instant;

use report::{Figure, Results};
use settings::Settings;

struct Case {
    name: &'static str,
    title: &'static str,
    run: fn(&Settings) -> Vec<Figure>,
}

/// In the order of a run. The last three share a control plane, which `survey` fills step by step.
const CASES: [Case; 19] = [
    Case { name: "loopback", title: "etcd on loopback", run: speed::loopback },
    Case { name: "delayed", title: "etcd's replies delayed 10 ms", run: speed::delayed },
    Case { name: "webhook", title: "With a webhook that moves a value", run: speed::webhook },
    Case { name: "webhook-in-place", title: "With a webhook that moves nothing", run: speed::webhook_in_place },
    Case { name: "saving", title: "When every object loses a value", run: saving::saving },
    Case { name: "recipe", title: "Small CRDs, beside the bare recipe", run: speed::recipe },
    Case { name: "many-crds", title: "Many CRDs of 5 objects each", run: speed::many_crds },
    Case { name: "large", title: "Objects of 1 MiB", run: memory::large },
    Case { name: "scale", title: "Ten times the objects", run: memory::scale },
    Case { name: "neighbour", title: "Another client's latency", run: neighbour::latency },
    Case { name: "throttled", title: "Under a small priority level", run: neighbour::throttled },
    Case { name: "unchanged", title: "check on a release that changes nothing", run: check::unchanged },
    Case { name: "validation", title: "check on a release that adds rules", run: check::validation },
    Case { name: "bump", title: "check on a one-line bump in a GitOps repository", run: gitops::bump },
    Case { name: "reapply", title: "A re-apply of unchanged CRDs under the guard", run: guard::reapply },
    Case { name: "refusal", title: "The guard's refusal of a lossy update and of a delete", run: guard::refusal },
    Case { name: "survey", title: "status and check over CRDs of real size", run: catalog::survey },
    Case { name: "idle", title: "The idle controller with CRDs of real size", run: catalog::idle },
    Case { name: "crowd", title: "The guard with those CRDs and 16 requests at once", run: catalog::crowd },
];

const METHOD: &str = "\
Before each run, fresh objects are put straight into etcd, as the API server stores them at the old version,
managedFields included. After it, etcd must hold them all at the new version. etcd syncs to disk.
storage-migrator is timed from start to exit; its requests are those that its own FlowSchema counted.
Kubernetes' migrator is timed from its first write to its last, with its client's rate limit raised to 10,000 a second.
The bare loop sends empty merge patches over kept connections, at the concurrency that a short probe found best.
The bare recipe takes CRDs on 16 threads: one LIST, an empty merge patch for each object, and a trim.
A rate is the median of the rounds, and a ratio the median of each round's ratio.";

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = CASES.map(|case| case.name);
    if let Some(unknown) = wanted.iter().find(|name| *name != "chart" && !names.contains(&name.as_str())) {
        eprintln!("no case is called {unknown:?}: choose from {}, or chart", names.join(", "));
        return ExitCode::from(2);
    }
    let loaded = Settings::from_env().and_then(|settings| Ok((Results::load(&settings.output)?, settings)));
    let (mut results, settings) = match loaded {
        Ok(loaded) => loaded,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::from(2);
        }
    };

    let hardware = system::hardware();
    println!("{hardware}\n{settings}\n\n{METHOD}");
    let mut exit = ExitCode::SUCCESS;
    for case in CASES.iter().filter(|case| wanted.is_empty() || wanted.iter().any(|name| name == case.name)) {
        println!("\n{}: {}", case.name, case.title);
        let start = Instant::now();
        // One broken case must not cost the figures of the others.
        if let Ok(figures) = panic::catch_unwind(|| (case.run)(&settings)) {
            figures.iter().for_each(|figure| println!("{figure}"));
            results.record(case.name, case.title, &hardware, &settings, &figures);
        } else {
            println!("  FAILED");
            results.forget(case.name);
            exit = ExitCode::FAILURE;
        }
        results.save();
        eprintln!("  (took {:.0?})", start.elapsed());
    }

    let chart = settings.output.with_extension("svg");
    results.save();
    std::fs::write(&chart, chart::draw(&names.map(|name| results.case(name)))).expect("the chart can be written");
    println!("\nWrote {} and {}", settings.output.display(), chart.display());
    exit
}
