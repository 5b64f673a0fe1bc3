//! The product's rate beside its yardsticks.

use std::time::Duration;

use e2e::{NEW, Plane, PlaneOptions, Webhook, json};

use crate::account::Account;
use crate::contenders::{
    self, BARE_LOOP, BARE_RECIPE, KUBERNETES, Loop, MIGRATOR_API, MIGRATOR_GATES, Migration, PRODUCT,
};
use crate::fleet::{self, Fleet, KIB};
use crate::report::{Figure, RATE, Target, median};
use crate::settings::Settings;

const OBJECTS: usize = 2000;

struct Goals {
    kubernetes: Kubernetes,
    of_bare_loop: f64,
    requests_each: Option<f64>,
}

/// The part that Kubernetes' own migrator has in a race.
#[derive(Clone, Copy, PartialEq)]
enum Kubernetes {
    Absent,
    Measured,
    /// The product is to be this many times as fast.
    Outrun(f64),
}

fn plane_with_migrator(options: PlaneOptions) -> Plane {
    options.like_production().flags(MIGRATOR_GATES).flags(MIGRATOR_API).start()
}

pub fn loopback(settings: &Settings) -> Vec<Figure> {
    against_kubernetes(settings, Plane::options(), 2.0)
}

pub fn delayed(settings: &Settings) -> Vec<Figure> {
    against_kubernetes(settings, Plane::options().etcd_delay(Duration::from_millis(10)), 8.0)
}

fn against_kubernetes(settings: &Settings, options: PlaneOptions, times: f64) -> Vec<Figure> {
    let fleet = Fleet::install(plane_with_migrator(options), vec![fleet::crd(0)], settings.scaled(OBJECTS), KIB);
    let goals = Goals { kubernetes: Kubernetes::Outrun(times), of_bare_loop: 0.9, requests_each: Some(1.05) };
    Race::run(settings, &fleet, goals).figures()
}

pub fn webhook(settings: &Settings) -> Vec<Figure> {
    let (webhook, mut crd) = (Webhook::renaming("color", "paint"), fleet::crd(0));
    crd.without_field(NEW, "color").field(NEW, "paint", json!({"type": "string"})).convert_with(&webhook);
    let fleet = Fleet::install(plane_with_migrator(Plane::options()), vec![crd], settings.scaled(OBJECTS), KIB);
    let goals = Goals { kubernetes: Kubernetes::Measured, of_bare_loop: 0.45, requests_each: Some(2.1) };
    Race::run(settings, &fleet, goals).figures()
}

/// The webhook changes only `apiVersion`, so the two versions' lists show that nothing is lost.
pub fn webhook_in_place(settings: &Settings) -> Vec<Figure> {
    let (webhook, mut crd) = (Webhook::conversion(|_, _| Ok(())), fleet::crd(0));
    crd.convert_with(&webhook);
    let fleet = Fleet::install(plane_with_migrator(Plane::options()), vec![crd], settings.scaled(1000), KIB);
    let goals = Goals { kubernetes: Kubernetes::Measured, of_bare_loop: 0.45, requests_each: Some(1.1) };
    Race::run(settings, &fleet, goals).figures()
}

/// Unlike the bare loop, the recipe lists and trims too, which is much of the work where CRDs are small.
pub fn recipe(settings: &Settings) -> Vec<Figure> {
    let crds = (0..settings.scaled(100)).map(fleet::crd).collect();
    let fleet = Fleet::install(Plane::options().like_production().start(), crds, 5, KIB);
    let account = Account::ordinary(&fleet.plane);
    let product = || contenders::product(&fleet, &account, &settings.flags(0));
    let recipe = || contenders::bare_recipe(&fleet, &account.api);
    // The first writes to a CRD cost the server more, which neither should pay for.
    recipe();
    let round = |number: usize| {
        if number.is_multiple_of(2) {
            (product(), recipe())
        } else {
            let theirs = recipe();
            (product(), theirs)
        }
    };
    let tell = |(ours, theirs): &(Migration, Loop)| {
        eprintln!("  {PRODUCT} {:.0}, {BARE_RECIPE} {:.0} {RATE}", ours.rate, theirs.rate)
    };
    let rounds: Vec<_> = (0..settings.rounds).map(round).inspect(tell).collect();
    let middle = |pick: fn(&(Migration, Loop)) -> f64| median(rounds.iter().map(pick));
    vec![
        Figure::count("CRDs of 5 objects, ten to an API group", fleet.crds.len() as f64),
        Figure::new(PRODUCT, middle(|(ours, _)| ours.rate), RATE),
        Figure::new(BARE_RECIPE, middle(|(_, theirs)| theirs.rate), RATE),
        Figure::new("against the bare recipe", middle(|(ours, theirs)| ours.rate / theirs.rate), "times")
            .target(Target::AtLeast(1.0)),
        Figure::new("requests an object", middle(|(ours, _)| ours.requests_each), "requests"),
        Figure::new("peak RSS", middle(|(ours, _)| ours.usage.peak_mib), "MiB"),
        Figure::new("CPU", middle(|(ours, _)| ours.usage.cpu_seconds), "s"),
        Figure::new("API server's CPU an object", middle(|(ours, _)| ours.server_cpu_ms_each), "ms"),
        Figure::new("API server's CPU an object, bare recipe", middle(|(_, theirs)| theirs.server_cpu_ms_each), "ms"),
    ]
}

pub fn many_crds(settings: &Settings) -> Vec<Figure> {
    const SETTLE_SECONDS: usize = 15;
    let crds = (0..settings.scaled(300)).map(fleet::crd).collect();
    let fleet = Fleet::install(Plane::options().like_production().start(), crds, 5, KIB);
    let race =
        Race::run(settings, &fleet, Goals { kubernetes: Kubernetes::Absent, of_bare_loop: 0.5, requests_each: None });

    // With no owner to date its last change, each CRD is owed the whole settle time.
    for crd in &fleet.crds {
        fleet.plane.api().merge_patch(&crd.path(), &json!({"metadata": {"managedFields": [{}]}})).ok();
    }
    let settled = contenders::product(&fleet, &Account::ordinary(&fleet.plane), &settings.flags(SETTLE_SECONDS));
    let (with, without) = (settled.usage.seconds, median(race.product.iter().map(|run| run.usage.seconds)));
    let waits = (with - without) / SETTLE_SECONDS as f64;

    let mut figures = vec![Figure::count("CRDs, ten to an API group", fleet.crds.len() as f64)];
    figures.extend(race.figures());
    figures.extend([
        Figure::new("time with no settle time", without, "s"),
        Figure::new(format!("time with --settle {SETTLE_SECONDS}s"), with, "s"),
        Figure::new("the difference, in settle times", waits, "waits").target(Target::Between(0.5, 1.5)),
    ]);
    figures
}

/// One entry a round for each contender that took part.
struct Race {
    goals: Goals,
    objects: usize,
    concurrency: usize,
    product: Vec<Migration>,
    bare_loop: Vec<Loop>,
    kubernetes: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Contender {
    Product,
    BareLoop,
    Kubernetes,
}

impl Race {
    fn run(settings: &Settings, fleet: &Fleet, goals: Goals) -> Self {
        let account = Account::ordinary(&fleet.plane);
        let concurrency = contenders::best_concurrency(fleet, &account.api);
        let mut order = vec![Contender::Product, Contender::BareLoop];
        if goals.kubernetes != Kubernetes::Absent {
            order.push(Contender::Kubernetes);
        }
        let (mut product, mut bare_loop, mut kubernetes) = (Vec::new(), Vec::new(), Vec::new());
        for round in 0..settings.rounds {
            for contender in &order {
                match contender {
                    Contender::Product => product.push(contenders::product(fleet, &account, &settings.flags(0))),
                    Contender::BareLoop => bare_loop.push(contenders::bare_loop(fleet, &account.api, concurrency)),
                    Contender::Kubernetes => kubernetes.push(contenders::kubernetes(fleet)),
                }
            }
            let theirs = kubernetes.last().map(|rate| format!(", {KUBERNETES} {rate:.0}")).unwrap_or_default();
            let (ours, bare) = (product[round].rate, bare_loop[round].rate);
            eprintln!("  round {}: {PRODUCT} {ours:.0}, {BARE_LOOP} {bare:.0}{theirs} {RATE}", round + 1);
            // So that none always gains or suffers from going first.
            order.rotate_left(1);
        }
        Self { goals, objects: fleet.objects(), concurrency, product, bare_loop, kubernetes }
    }

    fn figures(&self) -> Vec<Figure> {
        let ours = |pick: fn(&Migration) -> f64| median(self.product.iter().map(pick));
        let ratio_to = |rates: &[f64]| median(self.product.iter().zip(rates).map(|(run, rate)| run.rate / rate));
        let bare_rates: Vec<_> = self.bare_loop.iter().map(|run| run.rate).collect();
        let bare_cpu = median(self.bare_loop.iter().map(|run| run.server_cpu_ms_each));

        let mut figures = vec![
            Figure::count("objects of 1 KiB", self.objects as f64),
            Figure::new(PRODUCT, ours(|run| run.rate), RATE),
            Figure::new(BARE_LOOP, median(bare_rates.iter().copied()), RATE),
        ];
        if self.goals.kubernetes != Kubernetes::Absent {
            let target = match self.goals.kubernetes {
                Kubernetes::Outrun(times) => Some(Target::AtLeast(times)),
                Kubernetes::Absent | Kubernetes::Measured => None,
            };
            figures.extend([
                Figure::new(KUBERNETES, median(self.kubernetes.iter().copied()), RATE),
                Figure::new(format!("against {KUBERNETES}"), ratio_to(&self.kubernetes), "times").target(target),
            ]);
        }
        figures.extend([
            Figure::new("against the bare loop", ratio_to(&bare_rates), "times")
                .target(Target::AtLeast(self.goals.of_bare_loop)),
            Figure::new("requests an object", ours(|run| run.requests_each), "requests")
                .target(self.goals.requests_each.map(Target::AtMost)),
            Figure::new("peak RSS", ours(|run| run.usage.peak_mib), "MiB"),
            Figure::new("CPU", ours(|run| run.usage.cpu_seconds), "s"),
            Figure::new("API server's CPU an object", ours(|run| run.server_cpu_ms_each), "ms"),
            Figure::new("API server's CPU an object, bare loop", bare_cpu, "ms"),
            Figure::count("concurrency of the bare loop", self.concurrency as f64),
        ]);
        figures
    }
}
