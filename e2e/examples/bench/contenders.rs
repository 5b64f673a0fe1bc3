//! The product and its yardsticks, each timed on a stale fleet.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use e2e::{Api, Crd, NEW, Plane, Scratch, Value, items, json, parallel, text, tools, unique, wait_for};

use crate::account::Account;
use crate::fleet::{self, ALL_CRDS, Fleet};
use crate::report::median;
use crate::system;

pub const PRODUCT: &str = "storage-migrator";
pub const BARE_LOOP: &str = "bare loop";
pub const BARE_RECIPE: &str = "bare recipe";
pub const KUBERNETES: &str = "Kubernetes' migrator";

/// What an API server needs for Kubernetes' migrator. The controller manager needs the gates too.
pub const MIGRATOR_GATES: &str = "--feature-gates=StorageVersionMigrator=true,InformerResourceVersion=true";
pub const MIGRATOR_API: &str = "--runtime-config=storagemigration.k8s.io/v1alpha1=true";

pub const LONGEST_RUN: Duration = Duration::from_secs(3600);

/// What one command of the product cost.
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

impl Usage {
    pub fn median(runs: &[Self]) -> Self {
        let middle = |pick: fn(&Self) -> f64| median(runs.iter().map(pick));
        Self {
            seconds: middle(|run| run.seconds),
            cpu_seconds: middle(|run| run.cpu_seconds),
            peak_mib: middle(|run| run.peak_mib),
        }
    }
}

/// Runs the product to a successful end, and returns its stdout too.
///
/// GNU time stands in between because a child's peak RSS starts from its parent's, and the benchmark's is large.
pub fn measure(account: &Account, words: &str) -> (Usage, String) {
    let files = Scratch::new();
    let timed = account.kubeconfig.command("time", "--format").arg("%U %S %M").arg("--output").arg(files.join("usage"));
    let command = timed.arg(tools::migrator()).words(words);
    let start = Instant::now();
    let output = command.spawn().wait_within(LONGEST_RUN).success();
    let seconds = start.elapsed().as_secs_f64();
    let usage = fs::read_to_string(files.join("usage")).unwrap();
    let numbers: Vec<f64> = usage.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let [user, kernel, peak_kib] = numbers[..] else { panic!("`time` is not GNU time: it wrote {usage:?}") };
    (Usage { seconds, cpu_seconds: user + kernel, peak_mib: peak_kib / system::KIB_PER_MIB }, output.stdout)
}

pub fn migrate_words(flags: &str) -> String {
    format!("migrate {ALL_CRDS} {flags}")
}

pub struct Migration {
    pub usage: Usage,
    pub stdout: String,
    pub rate: f64,
    pub requests_each: f64,
    pub server_cpu_ms_each: f64,
}

pub fn product(fleet: &Fleet, account: &Account, flags: &str) -> Migration {
    fleet.make_stale();
    let (objects, server) = (fleet.objects() as f64, fleet.plane.server_pid());
    let (requests_before, cpu_before) = (account.dispatched(), system::cpu_seconds(server));
    let (usage, stdout) = measure(account, &migrate_words(flags));
    let server_cpu_ms_each = (system::cpu_seconds(server) - cpu_before) * 1000.0 / objects;
    let requests_each = (account.dispatched() - requests_before) / objects;
    assert!(requests_each >= 1.0, "the FlowSchema has missed some requests");
    fleet.assert_reencoded();
    fleet.assert_trimmed();
    Migration { rate: objects / usage.seconds, usage, stdout, requests_each, server_cpu_ms_each }
}

pub struct Loop {
    pub rate: f64,
    pub server_cpu_ms_each: f64,
}

pub fn bare_loop(fleet: &Fleet, api: &Api, concurrency: usize) -> Loop {
    fleet.make_stale();
    let server = fleet.plane.server_pid();
    let cpu_before = system::cpu_seconds(server);
    let rate = patch_all(fleet, api, 0..fleet.objects(), concurrency);
    let server_cpu_ms_each = (system::cpu_seconds(server) - cpu_before) * 1000.0 / fleet.objects() as f64;
    fleet.assert_reencoded();
    Loop { rate, server_cpu_ms_each }
}

/// What a script would do, with no check at all, for 16 CRDs at a time.
pub fn bare_recipe(fleet: &Fleet, api: &Api) -> Loop {
    fleet.make_stale();
    let server = fleet.plane.server_pid();
    let (cpu_before, start) = (system::cpu_seconds(server), Instant::now());
    parallel(fleet.crds.len(), |index| {
        let crd = &fleet.crds[index];
        for object in api.list(&fleet::collection(crd)) {
            let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
            api.merge_patch(&fleet::object_path(crd, namespace, name), &json!({})).ok();
        }
        api.merge_patch(&format!("{}/status", crd.path()), &json!({"status": {"storedVersions": [NEW]}})).ok();
    });
    let rate = fleet.objects() as f64 / start.elapsed().as_secs_f64();
    let server_cpu_ms_each = (system::cpu_seconds(server) - cpu_before) * 1000.0 / fleet.objects() as f64;
    fleet.assert_reencoded();
    fleet.assert_trimmed();
    Loop { rate, server_cpu_ms_each }
}

/// Tries each concurrency on a share of the fleet. One share goes first, to open connections and warm the server up.
pub fn best_concurrency(fleet: &Fleet, api: &Api) -> usize {
    const CANDIDATES: [usize; 4] = [8, 16, 32, 64];
    fleet.make_stale();
    let shares = CANDIDATES.len() + 1;
    let share = |number: usize| fleet.objects() * number / shares..fleet.objects() * (number + 1) / shares;
    patch_all(fleet, api, share(0), CANDIDATES[CANDIDATES.len() - 1]);
    let probe = |(concurrency, number)| (concurrency, patch_all(fleet, api, share(number), concurrency));
    let rates: Vec<_> = CANDIDATES.into_iter().zip(1..).map(probe).collect();
    fleet.assert_reencoded();
    eprintln!("  probe (concurrency, objects/s): {rates:.0?}");
    rates.iter().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
}

/// Returns the objects a second.
fn patch_all(fleet: &Fleet, api: &Api, indexes: Range<usize>, concurrency: usize) -> f64 {
    let paths: Vec<_> = indexes.map(|index| fleet.path(index)).collect();
    let (next, start) = (AtomicUsize::new(0), Instant::now());
    thread::scope(|scope| {
        for _ in 0..concurrency {
            scope.spawn(|| {
                while let Some(path) = paths.get(next.fetch_add(1, Ordering::Relaxed)) {
                    let reply = api.send("PATCH", path, &[("content-type", "application/merge-patch+json")], b"{}");
                    assert!(reply.is_ok(), "HTTP {}: {}", reply.code, reply.text());
                }
            });
        }
    });
    paths.len() as f64 / start.elapsed().as_secs_f64()
}

/// Returns the objects a second, from its first write to its last.
///
/// The controller manager lives for one run only, as its garbage collector's watches would slow the others down.
pub fn kubernetes(fleet: &Fleet) -> f64 {
    let (plane, crd) = (&fleet.plane, &fleet.crds[0]);
    fleet.make_stale();
    let _manager = plane.controller_manager(
        "garbage-collector-controller,storage-version-migrator-controller",
        &format!("{MIGRATOR_GATES} --kube-api-qps=10000 --kube-api-burst=10000"),
    );
    system::let_calm_down(plane);
    let timeline = revisions_until_success(plane, &request_migration(plane.api(), crd));
    fleet.assert_reencoded();

    let written: Vec<_> = plane.etcd().records(&crd.etcd_prefix()).iter().map(|record| record.mod_revision).collect();
    let (first, last) = (written.iter().min().unwrap(), written.iter().max().unwrap());
    let (first_seen, began) = timeline.iter().find(|(revision, _)| revision >= first).unwrap();
    let (_, ended) = timeline.iter().find(|(revision, _)| revision >= last).unwrap();
    let in_between = written.iter().filter(|revision| *revision > first_seen).count();
    assert!(in_between > 0, "too few objects to time {KUBERNETES}: raise BENCH_SCALE");
    in_between as f64 / (*ended - *began).as_secs_f64()
}

/// Returns the path of the request.
fn request_migration(api: &Api, crd: &Crd) -> String {
    const REQUESTS: &str = "/apis/storagemigration.k8s.io/v1alpha1/storageversionmigrations";
    let name = unique("run");
    let resource = json!({"group": crd.group(), "version": NEW, "resource": crd.plural()});
    api.post(REQUESTS, &json!({"metadata": {"name": name}, "spec": {"resource": resource}})).ok();
    let path = format!("{REQUESTS}/{name}");
    wait_for("the migrator to choose a resourceVersion", || {
        let status = api.get(&path).ok()["status"].take();
        status["resourceVersion"].is_string().then_some(()).ok_or_else(|| status.to_string())
    });
    // It waits for its cache to pass that version, which on a quiet resource takes a write.
    let collection = format!("/apis/{}/{NEW}/namespaces/default/{}", crd.group(), crd.plural());
    let api_version = format!("{}/{NEW}", crd.group());
    api.post(&collection, &json!({"apiVersion": api_version, "kind": crd.kind(), "metadata": {"name": name}})).ok();
    api.delete(&format!("{collection}/{name}")).ok();
    path
}

/// When etcd was at which revision. That dates each write, with no watch to burden the API server.
fn revisions_until_success(plane: &Plane, request: &str) -> Vec<(u64, Instant)> {
    let (mut timeline, start) = (Vec::new(), Instant::now());
    loop {
        let status = plane.api().get(request).ok()["status"].take();
        let is = |state: &str| {
            let holds = |condition: &Value| condition["type"] == state && condition["status"] == "True";
            items(&status["conditions"]).iter().any(holds)
        };
        assert!(!is("Failed") && start.elapsed() < LONGEST_RUN, "{KUBERNETES} did not finish: {status}");
        for _ in 0..20 {
            timeline.push((plane.etcd().revision(), Instant::now()));
            thread::sleep(Duration::from_millis(25));
        }
        if is("Succeeded") {
            return timeline;
        }
    }
}
