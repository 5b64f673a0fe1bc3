//! What the guard adds to a change of a CRD.

use std::thread;
use std::time::{Duration, Instant};

use e2e::{Crd, Guard, NEW, Plane, Proxy, Reply, json, wait_until};

use crate::fleet::{self, Fleet, KIB};
use crate::report::{Figure, Target, median};
use crate::settings::Settings;
use crate::{check, system};

/// The CRDs of the corpus's releases.
const CRDS: usize = 9;
const APPLIES_A_ROUND: usize = 10;

fn timed(request: impl FnOnce() -> Reply) -> (f64, Reply) {
    let start = Instant::now();
    let reply = request();
    (start.elapsed().as_secs_f64(), reply)
}

/// Each CRD is installed twice, and the guard covers one of the two.
pub fn reapply(settings: &Settings) -> Vec<Figure> {
    let plane = Plane::options().like_production().start();
    let (proxy, crds) = (Proxy::start(&plane), check::published_crds(settings, 2 * CRDS));
    let guard = Guard::start_with(&plane, proxy.kubeconfig(), 10, "--no-auto");
    fleet::install(plane.api(), &crds);
    let (bare, guarded) = crds.split_at(CRDS);
    guarded.iter().for_each(|crd| guard.cover(crd));
    // The label that covers a CRD brings a second field manager, which has a cost of its own in an apply.
    let label = json!({"metadata": {"labels": {"guarded-by": "nobody"}}});
    bare.iter().for_each(|crd| drop(plane.api().merge_patch(&crd.path(), &label).ok()));
    // New CRDs set off sweeps, which are no part of an apply.
    let sent = || proxy.count(|request| !request.is_watch());
    wait_until("the sweeps to end", || {
        let before = sent();
        thread::sleep(Duration::from_secs(10));
        sent() == before
    });
    system::let_calm_down(&plane);

    let apply = |crd: &Crd| {
        let body = crd.0.to_string();
        let (path, headers) =
            (format!("{}?fieldManager=installer", crd.path()), [("content-type", "application/apply-patch+yaml")]);
        let (seconds, reply) = timed(|| plane.api().send("PATCH", &path, &headers, body.as_bytes()));
        assert!(reply.is_ok(), "{}", reply.text());
        seconds
    };
    let (requests, allowed) = (sent(), guard.decisions("allowed"));
    let mut rounds = Vec::new();
    for round in 0..settings.rounds * APPLIES_A_ROUND {
        let mut seconds = [0.0; 2];
        for pair in bare.iter().zip(guarded).map(<[_; 2]>::from) {
            [round % 2, 1 - round % 2].into_iter().for_each(|side| seconds[side] += apply(pair[side]));
        }
        rounds.push(seconds);
    }
    let total = |side: usize| rounds.iter().map(|seconds| seconds[side]).sum::<f64>();
    let each = |side| 1000.0 * total(side) / (rounds.len() * CRDS) as f64;
    vec![
        Figure::new("an apply with no guard", each(0), "ms"),
        Figure::new("with the guard", each(1), "ms"),
        Figure::new("time against no guard", total(1) / total(0), "times").target(Target::AtMost(1.15)),
        Figure::count("applies that it was asked about", (guard.decisions("allowed") - allowed) as f64),
        Figure::count("requests that it sent", (sent() - requests) as f64).target(Target::AtMost(0.0)),
    ]
}

pub fn refusal(settings: &Settings) -> Vec<Figure> {
    let fleet = Fleet::settled(Plane::options().like_production().start(), settings.scaled(10_000), KIB);
    let (api, crd, guard) = (fleet.plane.api(), &fleet.crds[0], Guard::start(&fleet.plane, "--no-auto"));
    guard.cover(crd);
    let narrower = crd.clone().without_field(NEW, "color").clone();
    let refused = |(seconds, reply): (f64, Reply)| {
        assert!(reply.text().contains(&format!("{} objects", fleet.objects())), "{}", reply.text());
        seconds
    };
    let (mut updates, mut lists, mut deletes) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..settings.rounds {
        system::let_calm_down(&fleet.plane);
        updates.push(refused(timed(|| narrower.apply(api))));
        system::let_calm_down(&fleet.plane);
        lists.push(check::bare_list(api, &fleet));
        deletes.push(refused(timed(|| api.delete(&crd.path()))));
    }
    let ratio = median(updates.iter().zip(&lists).map(|(update, list)| update / list));
    vec![
        Figure::count("objects", fleet.objects() as f64),
        Figure::new("a lossy update", median(updates.into_iter()), "s"),
        Figure::new("a bare LIST", median(lists.into_iter()), "s"),
        Figure::new("time against the bare LIST's", ratio, "times").target(Target::AtMost(1.5)),
        Figure::new("a delete", 1000.0 * median(deletes.into_iter()), "ms"),
        Figure::new("peak RSS", system::peak_rss_mib(guard.process.pid()), "MiB"),
    ]
}
