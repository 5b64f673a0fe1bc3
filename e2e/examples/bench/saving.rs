//! What it costs to save a value of every object.

use e2e::{NEW, Plane, Scratch, json, unique};

use crate::account::Account;
use crate::contenders;
use crate::fleet::{self, Fleet, KIB};
use crate::report::{Figure, RATE, Target, median};
use crate::settings::Settings;

#[derive(Clone, Copy)]
enum Place {
    /// The objects lack the field, so they are compared just the same, and nothing is saved.
    Nowhere,
    File,
    Secrets,
    Backup,
}

const PLACES: [(Place, &str); 4] = [
    (Place::Nowhere, "nothing to save"),
    (Place::File, "saving to a file"),
    (Place::Secrets, "saving to Secrets"),
    (Place::Backup, "with --backup"),
];

pub fn saving(settings: &Settings) -> Vec<Figure> {
    let mut crd = fleet::crd(0);
    crd.schema(NEW)["properties"]["status"]["properties"] = json!({"state": {"type": "string"}});
    let mut fleet = Fleet::install(Plane::options().like_production().start(), vec![crd], settings.scaled(2000), KIB);
    let account = Account::ordinary(&fleet.plane);
    let mut rates: [Vec<f64>; 4] = Default::default();
    for round in 0..settings.rounds {
        // So that none always gains or suffers from going first.
        for index in (0..PLACES.len()).map(|turn| (turn + round) % PLACES.len()) {
            rates[index].push(rate(&mut fleet, &account, PLACES[index].0, settings));
        }
        eprintln!("  round {}: {:.0?} {RATE}", round + 1, rates.each_ref().map(|rates| rates[round]));
    }
    let mut figures = vec![Figure::count("objects of 1 KiB", fleet.objects() as f64)];
    for ((_, name), own) in PLACES.iter().zip(&rates) {
        figures.push(Figure::new(*name, median(own.iter().copied()), RATE));
    }
    for ((_, name), own) in PLACES.iter().zip(&rates).skip(1) {
        let ratio = median(own.iter().zip(&rates[0]).map(|(own, base)| own / base));
        figures.push(Figure::new(format!("{name}, against nothing"), ratio, "times").target(Target::AtLeast(0.9)));
    }
    figures
}

/// Each run gets a place of its own, as a value that is saved already costs nothing.
fn rate(fleet: &mut Fleet, account: &Account, place: Place, settings: &Settings) -> f64 {
    let (files, namespace) = (Scratch::new(), unique("saved"));
    fleet.plane.api().ensure_namespace(&namespace);
    fleet.has_status = !matches!(place, Place::Nowhere);
    let flag = match place {
        Place::Nowhere | Place::File => String::new(),
        Place::Secrets => format!("--save-namespace {namespace}"),
        Place::Backup => format!("--backup {}", files.join("backup.yaml").display()),
    };
    let migration = contenders::product(fleet, account, &format!("{} {flag}", settings.flags(0)));
    let has_saved = migration.stdout.contains(&format!("Values of {} objects are saved", fleet.objects()));
    assert_eq!(has_saved, fleet.has_status, "{}", migration.stdout);
    migration.rate
}
