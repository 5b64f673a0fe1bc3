//! Random objects go through webhooks that are flaky, one-way or lossy, and etcd must still hold every value.

use std::sync::Mutex;

use e2e::*;

const OBJECTS: usize = 12;
const FIELDS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Kept,
    Renamed,
    Dropped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum WayBack {
    Works,
    Flaky,
    Fails,
}

fn renamed(field: &str) -> String {
    format!("new-{field}")
}

fn webhook(fates: [Fate; 3], way_back: WayBack, dice: Dice) -> Webhook {
    let dice = Mutex::new(dice);
    Webhook::conversion(move |object, version| {
        let is_unlucky = || way_back == WayBack::Flaky && dice.lock().unwrap().below(3) > 0;
        if version == OLD && (way_back == WayBack::Fails || is_unlucky()) {
            return Err("not this time".to_owned());
        }
        let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) else { return Ok(()) };
        for (field, fate) in FIELDS.into_iter().zip(fates).filter(|(_, fate)| *fate != Fate::Kept) {
            let (from, to) =
                if version == OLD { (renamed(field), field.into()) } else { (field.into(), renamed(field)) };
            if let Some(value) = spec.remove(&from).filter(|_| fate == Fate::Renamed) {
                spec.insert(to, value);
            }
        }
        Ok(())
    })
}

/// Returns how many objects were migrated, and how many were held back.
fn round(way_back: WayBack, dice: &mut Dice) -> (usize, usize) {
    let fates = [Fate::Renamed, dice.pick(&[Fate::Kept, Fate::Renamed, Fate::Dropped]), Fate::Dropped];
    // Few values, so that a lost one often has an equal one to hide behind.
    let mut spec = |_| {
        let values = FIELDS.map(|field| (field.to_owned(), dice.below(3)));
        Value::from_iter(values.into_iter().filter(|(_, value)| *value > 0))
    };
    let specs = Vec::from_iter((0..OBJECTS).map(&mut spec));
    let number = || json!({"type": "integer"});
    let widgets = Widgets::install_with(Plane::shared(), |crd| {
        FIELDS.iter().fold(crd, |crd, field| crd.field(OLD, field, number()))
    });
    widgets.create_with(OBJECTS, |index| specs[index].clone());
    let webhook = webhook(fates, way_back, dice.fork());
    widgets.edit(|crd| {
        let crd = crd.store(NEW).convert_with(&webhook);
        FIELDS.iter().fold(crd, |crd, field| crd.field(NEW, field, number()).field(NEW, &renamed(field), number()))
    });

    // The second run meets objects at both versions.
    let output = [(); 2].map(|()| widgets.migrate("")).into_iter().last().unwrap();

    let mut held = 0;
    for (index, spec) in specs.iter().enumerate() {
        let present = FIELDS.into_iter().zip(fates).filter(|(field, _)| !spec[field].is_null());
        let expected = if present.clone().any(|(_, fate)| fate == Fate::Dropped) {
            held += 1;
            (OLD, spec.clone())
        } else {
            let place = |field: &str, fate| if fate == Fate::Renamed { renamed(field) } else { field.to_owned() };
            (NEW, Value::from_iter(present.map(|(field, fate)| (place(field, fate), spec[field].clone()))))
        };
        let record = widgets.record(index);
        assert_eq!(
            (&*record.version(), record.json()["spec"].take()),
            expected,
            "w{index}, {fates:?}, {way_back:?}, {output}"
        );
    }
    assert_eq!(widgets.is_trimmed(), held == 0, "{output}");
    (OBJECTS - held, held)
}

#[test]
fn exactly_the_objects_that_would_lose_a_value_stay_behind() {
    let mut replay = crate::Replay { seed: crate::setting("SOAK_SEED", 1), round: 0 };
    let (mut dice, mut migrated, mut held) = (Dice::new(replay.seed), 0, 0);
    let ways_back = [WayBack::Flaky, WayBack::Fails, WayBack::Works].into_iter().cycle();
    for (number, way_back) in (1..=crate::setting("SOAK_ROUNDS", 3)).zip(ways_back) {
        replay.round = number;
        let counts = round(way_back, &mut dice);
        (migrated, held) = (migrated + counts.0, held + counts.1);
    }
    assert!(migrated > 0 && held > 0, "too little happened");
}
