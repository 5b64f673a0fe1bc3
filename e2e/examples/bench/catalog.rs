//! A cluster with very many CRDs of real size, none of which needs a migration.

use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use e2e::{
    Api, Crd, Guard, NEW, OLD, Plane, Port, Proxy, Request, Scratch, Value, items, json, wait_until, wait_within,
    yaml_documents,
};

use crate::account::Account;
use crate::contenders::{Usage, measure};
use crate::fleet::Fleet;
use crate::report::{Figure, Target};
use crate::settings::Settings;
use crate::{fleet, system};

const CRDS: usize = 1000;

/// Filling it takes minutes, so it is kept for the next case.
struct Catalog {
    plane: Plane,
    crds: Vec<Crd>,
}

impl Catalog {
    fn with(count: usize) -> MutexGuard<'static, Self> {
        static CATALOG: LazyLock<Mutex<Catalog>> = LazyLock::new(|| {
            Mutex::new(Catalog { plane: Plane::options().like_production().start(), crds: Vec::new() })
        });
        let mut catalog = CATALOG.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let added: Vec<_> = (catalog.crds.len()..count).map(real_crd).collect();
        fleet::install(catalog.plane.api(), &added);
        catalog.crds.extend(added);
        catalog
    }
}

pub fn survey(settings: &Settings) -> Vec<Figure> {
    let mut figures = vec![Figure::new("one CRD as JSON", real_crd(0).0.to_string().len() as f64 / 1024.0, "KiB")];
    let (mut statuses, mut checks) = (Vec::new(), Vec::new());
    for count in [CRDS / 4, CRDS / 2, CRDS].map(|count| settings.scaled(count)) {
        let catalog = Catalog::with(count);
        let account = Account::ordinary(&catalog.plane);
        fleet::warm_up(&catalog.plane, &catalog.crds);
        statuses.push((count, status(&account, count, settings.rounds)));
        checks.push((count, check(&account, &catalog.crds)));
    }
    figures.extend(growth("status", &statuses));
    figures.extend(growth("check --method server", &checks));
    figures
}

fn status(account: &Account, count: usize, rounds: usize) -> Usage {
    let run = |_| {
        let (usage, report) = measure(account, "status --exit-code -o json --qps 0");
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!(items(&report["resources"]).len(), count, "CRDs in the report");
        usage
    };
    Usage::median(&Vec::from_iter((0..rounds).map(run)))
}

/// Checks one YAML bundle that drops the old version of every CRD. Once, as each dry run is costly for the server.
fn check(account: &Account, crds: &[Crd]) -> Usage {
    let document = |crd: &Crd| format!("---\n{}", serde_saphyr::to_string(&crd.clone().remove(OLD).0).unwrap());
    let files = Scratch::new();
    let release = files.write("release.yaml", crds.iter().map(document).collect::<String>());
    measure(account, &format!("check -f {} --method server --qps 0", release.display())).0
}

fn growth(command: &str, runs: &[(usize, Usage)]) -> Vec<Figure> {
    let mut figures = Vec::new();
    for (count, usage) in runs {
        let figure = |name, value, unit| Figure::new(format!("{command}, {count} CRDs: {name}"), value, unit);
        figures.extend([
            figure("time", usage.seconds, "s"),
            figure("CPU", usage.cpu_seconds, "s"),
            figure("peak RSS", usage.peak_mib, "MiB").target(Target::Under(64.0)),
        ]);
    }
    // 1 if time is linear in their number, and 4 if it is quadratic.
    let each = |(count, usage): &(usize, Usage)| usage.seconds / *count as f64;
    let ratio = each(&runs[runs.len() - 1]) / each(&runs[0]);
    let name = format!("{command}: time a CRD, most against fewest");
    figures.push(Figure::new(name, ratio, "times").target(Target::AtMost(1.25)));
    figures
}

pub fn idle(settings: &Settings) -> Vec<Figure> {
    let catalog = Catalog::with(settings.scaled(CRDS));
    let plane = &catalog.plane;
    let ours = yaml_documents(&plane.migrator("crd").run().success().stdout).remove(0);
    Crd(ours).apply(plane.api()).ok();
    system::let_calm_down(plane);

    let (proxy, port) = (Proxy::start(plane), Port::reserve());
    let words =
        format!("controller --api-groups custom --leader-elect --lease-namespace default --listen {}", port.address());
    let controller = proxy.kubeconfig().migrator(&words).spawn();
    let probes = Api::new(&format!("http://{}", port.address()), "");
    wait_until("the controller to be ready", || probes.get("/readyz").is_ok());
    let start = Instant::now();
    wait_within(Duration::from_secs(600), "the first sweep", || {
        let known = probes.get("/metrics").text().matches("storage_migrator_version_removable{").count();
        (known >= catalog.crds.len()).then_some(()).ok_or_else(|| format!("{known} versions are known"))
    });
    let (first_sweep, first_requests) = (start.elapsed().as_secs_f64(), proxy.requests().len());
    // Between two sweeps it sends nothing, so the next one is what is measured.
    let is_sweep = |request: &Request| request.path().contains(".bench.example.com/");
    let swept = proxy.count(is_sweep);
    wait_within(Duration::from_secs(600), "the next sweep", || {
        (proxy.count(is_sweep) > swept).then_some(()).ok_or_else(String::new)
    });

    let (pid, seconds) = (controller.pid(), settings.scaled(60));
    let (earlier, cpu_before) = (proxy.requests().len(), system::cpu_seconds(pid));
    thread::sleep(Duration::from_secs(seconds as u64));
    let requests = proxy.requests().split_off(earlier);
    let is_lease = |request: &&Request| request.path().starts_with("/apis/coordination.k8s.io/");
    vec![
        Figure::count("CRDs", catalog.crds.len() as f64),
        Figure::new("peak RSS, start-up included", system::peak_rss_mib(pid), "MiB").target(Target::Under(100.0)),
        Figure::new("RSS when idle", system::rss_mib(pid), "MiB").target(Target::Under(30.0)),
        Figure::new("the first sweep", first_sweep, "s"),
        Figure::count("requests until then", first_requests as f64),
        Figure::new("CPU at start-up", cpu_before, "s"),
        Figure::new(format!("in {seconds} idle seconds: CPU"), system::cpu_seconds(pid) - cpu_before, "s"),
        Figure::count("  requests for the Lease", requests.iter().filter(is_lease).count() as f64),
        Figure::new("  all requests", requests.len() as f64 / seconds as f64, "a second").target(Target::Under(1.0)),
    ]
}

/// Sixteen installers at once each send a lossy update of a CRD with 1,000 objects.
pub fn crowd(settings: &Settings) -> Vec<Figure> {
    const REQUESTS: usize = 16;
    let catalog = Catalog::with(settings.scaled(CRDS).max(REQUESTS));
    let fleet =
        Fleet::install(catalog.plane.clone(), catalog.crds[..REQUESTS].to_vec(), settings.scaled(1000), fleet::KIB);
    fleet.store_at(NEW);
    fleet::warm_up(&fleet.plane, &fleet.crds);
    let guard = Guard::start(&fleet.plane, "--no-auto");
    fleet.crds.iter().for_each(|crd| guard.cover(crd));
    let send = |crd: &Crd| {
        let start = Instant::now();
        let reply = crd.clone().without_field(NEW, "color").apply(fleet.plane.api());
        assert!(reply.text().contains("would lose spec.color"), "{}", reply.text());
        start.elapsed().as_secs_f64()
    };
    let mut slowest: f64 = 0.0;
    for _ in 0..settings.rounds {
        thread::scope(|scope| {
            let senders: Vec<_> = fleet.crds.iter().map(|crd| scope.spawn(|| send(crd))).collect();
            senders.into_iter().for_each(|sender| slowest = slowest.max(sender.join().unwrap()));
        });
    }
    vec![
        Figure::count("CRDs", catalog.crds.len() as f64),
        Figure::new("peak RSS", system::peak_rss_mib(guard.process.pid()), "MiB").target(Target::Under(64.0)),
        Figure::new("the slowest answer", slowest, "s"),
    ]
}

/// About 50 KiB of JSON over two versions, and like a real one mostly descriptions.
fn real_crd(index: usize) -> Crd {
    let mut crd = fleet::crd(index);
    for version in [OLD, NEW] {
        for section in 0..10 {
            let fields = (0..10).map(|field| (format!("setting{field}"), setting(section, field)));
            let properties: serde_json::Map<_, _> = fields.collect();
            crd.field(version, &format!("section{section}"), json!({"type": "object", "properties": properties}));
        }
    }
    crd
}

fn setting(section: usize, field: usize) -> Value {
    let mut schema = match field % 4 {
        0 => json!({"type": "string", "maxLength": 253}),
        1 => json!({"type": "integer", "format": "int32", "minimum": 0}),
        2 => json!({"type": "array", "items": {"type": "string"}}),
        _ => json!({"type": "object", "additionalProperties": {"type": "string"}}),
    };
    let description = format!(
        "Setting {field} of section {section} tunes how the operator runs this widget. When it is left out, the \
         operator chooses a value to suit the cluster. A change takes effect at the next restart."
    );
    schema["description"] = description.into();
    schema
}
