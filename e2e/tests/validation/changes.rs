//! Makes random changes to schemas, and holds what `check` foretells against what the API server then does.

use std::collections::BTreeMap;
use std::sync::Mutex;

use e2e::{Crd, Dice, OLD, Plane, Reply, Value, Widgets, items, json, parallel, text, unique, wait_until};

use crate::random::{Change, pointers};
use crate::setting;

/// How many CRDs change at once.
const CRDS: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Harm {
    Nothing,
    /// It deserves a warning.
    Some,
    /// It deserves a blocker.
    Certain,
}

#[test]
fn what_breaks_was_foretold_and_what_blocks_does_break() {
    let (seed, count) = (setting("VALIDATION_SEED", 1), setting("VALIDATION_CHANGES", 100) as usize);
    let (plane, mut dice) = (Plane::start(), Dice::new(seed));
    let all = in_parallel(|_| Widgets::install(&plane));
    let (mut tally, mut unknowns, mut differences) = (BTreeMap::new(), 0, Vec::new());
    for _ in 0..count.div_ceil(CRDS) {
        let dice = Vec::from_iter((0..CRDS).map(|_| Mutex::new(dice.fork())));
        let trials = in_parallel(|index| Trial::start(&all[index], &mut dice[index].lock().unwrap()));
        let release = Vec::from_iter(trials.iter().map(|trial| trial.next.0.to_string())).join("\n---\n");
        let report = plane.migrator("check -f - -o json --qps 0").stdin(release).run().json();

        for (trial, effects) in trials.iter().zip(in_parallel(|index| trials[index].finish())) {
            let findings =
                Vec::from_iter(items(&report["findings"]).iter().filter(|it| it["resource"] == trial.widgets.name));
            let foretold = findings.iter().map(|finding| harm_of(finding)).max().unwrap_or(Harm::Nothing);
            let actual = effects.iter().map(|(harm, _)| *harm).max().unwrap_or(Harm::Nothing);
            unknowns += findings.iter().filter(|finding| finding["severity"] == "unknown").count();
            *tally.entry(actual).or_insert(0) += 1;
            // Whether another way to merge does harm depends on the next manifest, so only that warning is no certainty.
            let is_caution = (foretold, actual) == (Harm::Some, Harm::Nothing) && trial.change.may_change_merging();
            let is_open = findings.iter().any(|finding| finding["severity"] == "unknown") && foretold < actual;
            if foretold != actual && !is_caution && !is_open {
                let messages = Value::from_iter(findings.iter().map(|finding| finding["message"].clone()));
                differences.push(format!("{trial}\n  check: {foretold:?} {messages}\n  server: {effects:?}"));
            }
        }
    }
    println!("{tally:?}, {unknowns} with a rule that was not evaluated, and {} differences", differences.len());
    assert!(differences.is_empty(), "with VALIDATION_SEED={seed}:\n{}", differences.join("\n"));
    assert!(unknowns <= count / 50, "{unknowns} were left to the server");
    assert!(tally.len() == 3 && tally.values().all(|changes| *changes > count / 20), "one-sided: {tally:?}");
}

fn harm_of(finding: &Value) -> Harm {
    if finding["severity"] == "blocker" { Harm::Certain } else { Harm::Some }
}

fn in_parallel<T: Send>(make: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let made = Mutex::new(BTreeMap::new());
    parallel(CRDS, |index| {
        let one = make(index);
        made.lock().unwrap().insert(index, one);
    });
    made.into_inner().unwrap().into_values().collect()
}

/// One Widget, stored under the schema from before a change.
struct Trial<'a> {
    widgets: &'a Widgets,
    change: Change,
    next: Crd,
    stored: Value,
    /// The spec that the apply of the smaller one gave before the change, if that was taken.
    shrunk: Option<Value>,
}

impl<'a> Trial<'a> {
    fn start(widgets: &'a Widgets, dice: &mut Dice) -> Self {
        loop {
            if let Some(trial) = Self::try_start(widgets, Change::new(dice)) {
                return trial;
            }
        }
    }

    fn try_start(widgets: &'a Widgets, change: Change) -> Option<Self> {
        let (api, path) = (widgets.api(), widgets.path(OLD, 0));
        let [now, next] = [&change.before, &change.after].map(|version| crd_with(widgets, version));
        let is_valid = |crd: &Crd| api.apply(&format!("{}?dryRun=All", crd.path()), "installer", &crd.0).is_ok();
        if change.before == change.after || !is_valid(&now) || !is_valid(&next) {
            return None;
        }
        api.delete(&path);
        install(widgets, &now);
        accepted(widgets.apply(OLD, 0, change.spec.clone()))?;
        let stored = accepted(write_status(widgets, &change.before, "", &change.status))?;
        let mut trial = Self { widgets, change, next, stored, shrunk: None };
        trial.shrunk = accepted(trial.apply(0, &trial.change.smaller_spec)).map(|object| object["spec"].clone());
        // A schema can refuse every update by itself, and then the change is not to blame.
        trial.writes(&trial.change.before).is_empty().then_some(trial)
    }

    /// Makes the change, and says what it does to the Widget.
    fn finish(&self) -> Vec<(Harm, String)> {
        install(self.widgets, &self.next);
        let shown = self.widgets.get(OLD, 0);
        let mut effects = self.writes(&self.change.after);
        for (section, harm) in [("spec", Harm::Certain), ("status", Harm::Some)] {
            let schema = &self.change.before["schema"]["openAPIV3Schema"]["properties"][section];
            let lost = missing_values(&self.stored[section], &shown[section], schema).into_iter();
            effects.extend(lost.map(|at| (harm, format!("a read lacks {section}{at}"))));
        }
        let [was_set, is_set] = [&self.stored, &shown]
            .map(|object| |at: &String| object["spec"].pointer(at).is_some_and(|it| !it.is_null()));
        if pointers(&shown["spec"], "").iter().any(|at| is_set(at) && !was_set(at)) {
            effects.push((Harm::Some, "a read has a new value".to_owned()));
        }
        effects.extend(self.invalid(&shown).map(|why| (Harm::Some, why)));
        effects.extend(self.shrinks_otherwise().map(|why| (Harm::Some, why)));
        effects
    }

    /// What goes wrong with the writes that leave the spec as it is.
    fn writes(&self, version: &Value) -> Vec<(Harm, String)> {
        let (api, path) = (self.widgets.api(), format!("{}?dryRun=All", self.widgets.path(OLD, 0)));
        let label =
            json!({"apiVersion": self.stored["apiVersion"], "kind": "Widget", "metadata": {"labels": {"a": "b"}}});
        let writes = [
            (Harm::Certain, "a patch of a label", api.merge_patch(&path, &label)),
            (Harm::Certain, "an apply of a label", api.apply(&path, "labeller", &label)),
            (
                Harm::Certain,
                "a write of status",
                write_status(self.widgets, version, "&dryRun=All", &json!({"phase": "Done"})),
            ),
            (Harm::Some, "the owner's apply", self.apply(0, &self.change.spec)),
        ];
        let effect = |(harm, write, reply): (Harm, &str, Reply)| match reply.json() {
            // A field can be taken out of a manifest with no loss, but a duplicate cannot.
            _ if reply.code == 500 && reply.text().contains("duplicate entries") => Some((Harm::Certain, reply.text())),
            refusal if !reply.is_ok() => Some((harm, format!("{write} gets {}: {}", reply.code, refusal["message"]))),
            object if !object["metadata"]["managedFields"].is_array() => {
                Some((harm, format!("{write} wipes the owners")))
            }
            _ => None,
        };
        writes.into_iter().filter_map(effect).collect()
    }

    /// Whether the apply of the smaller spec now gives neither what it gave, nor what it gives a new object.
    fn shrinks_otherwise(&self) -> Option<String> {
        let shrunk = self.shrunk.as_ref()?;
        // A smaller spec that breaks a new rule by itself is its author's concern.
        let [as_new, _] = [accepted(self.apply(1, &self.change.smaller_spec))?, accepted(self.apply(1, shrunk))?];
        let reply = self.apply(0, &self.change.smaller_spec);
        let is_expected =
            [shrunk, &as_new["spec"]].contains(&&reply.json()["spec"]) || reply.text().contains("oldSelf");
        (!is_expected).then(|| format!("the apply of the smaller spec gives {}", reply.text()))
    }

    /// Where ratcheting lets edits through, only a new copy shows that the object breaks a rule.
    fn invalid(&self, shown: &Value) -> Option<String> {
        let (api, mut copy) = (self.widgets.api(), shown.clone());
        copy["metadata"] = json!({"name": "copy"});
        let mut reply = api.post(&self.widgets.path_of(OLD, "default", ""), &copy);
        if reply.is_ok() && self.change.after["subresources"]["status"].is_object() {
            let path = format!("{}/status", self.widgets.path_of(OLD, "default", "copy"));
            reply = api.json_patch(&path, &json!([{"op": "add", "path": "/status", "value": shown["status"]}]));
        }
        api.delete(&self.widgets.path_of(OLD, "default", "copy"));
        (!reply.is_ok()).then(|| format!("a copy is refused: {}", reply.json()["message"]))
    }

    fn apply(&self, index: usize, spec: &Value) -> Reply {
        let path = format!("{}?dryRun=All", self.widgets.path(OLD, index));
        self.widgets.api().apply(&path, e2e::OWNER, &self.widgets.object(OLD, index, spec.clone()))
    }
}

impl std::fmt::Display for Trial<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Change { before, after, smaller_spec, .. } = &self.change;
        let [spec, status] = [&self.stored["spec"], &self.stored["status"]];
        write!(f, "spec {spec}, or {smaller_spec}, and status {status}\n  before: {before}\n  after: {after}")
    }
}

fn accepted(reply: Reply) -> Option<Value> {
    reply.is_ok().then(|| reply.json())
}

fn write_status(widgets: &Widgets, version: &Value, options: &str, status: &Value) -> Reply {
    let subresource = if version["subresources"]["status"].is_object() { "/status" } else { "" };
    let path = format!("{}{subresource}?fieldManager=reconciler{options}", widgets.path(OLD, 0));
    widgets.api().merge_patch(&path, &json!({"status": status}))
}

/// The values that `after` lacks or has otherwise. An empty one counts only as a list's item, or under a key of the user's own.
fn missing_values(before: &Value, after: &Value, schema: &Value) -> Vec<String> {
    let is_value = |value: &Value| value.is_number() || value.is_boolean() || !text(value).is_empty();
    let is_users_key = |at: &str| {
        let (parent, key) = at.rsplit_once('/').unwrap();
        let node = parent.split('/').skip(1).fold(schema, |node, step| {
            node["properties"].get(step).or(node.get("items")).unwrap_or(&node["additionalProperties"])
        });
        node["properties"][key].is_null()
    };
    let is_missing = |at: &String| match (before.pointer(at).unwrap(), after.pointer(at)) {
        (value, None) => is_value(value) || is_users_key(at),
        (value, Some(now)) => is_value(value) && value != now,
    };
    pointers(before, "").into_iter().filter(is_missing).collect()
}

/// It has a printer column of its own, by which [`install`] can tell that it is in effect.
fn crd_with(widgets: &Widgets, version: &Value) -> Crd {
    let mut crd = widgets.crd();
    let entry = crd.version(OLD);
    entry.as_object_mut().unwrap().extend(version.as_object().unwrap().clone());
    entry["additionalPrinterColumns"] = json!([{"name": unique("column"), "type": "string", "jsonPath": ".kind"}]);
    crd
}

fn install(widgets: &Widgets, crd: &Crd) {
    widgets.api().apply(&crd.path(), "installer", &crd.0).ok();
    let column = &crd.0["spec"]["versions"][0]["additionalPrinterColumns"][0]["name"];
    let as_table = [("accept", "application/json;as=Table;g=meta.k8s.io;v=v1")];
    wait_until("the schema to take effect", || {
        widgets.api().send("GET", &widgets.collection(OLD), &as_table, &[]).json()["columnDefinitions"][1]["name"]
            == *column
    });
}
