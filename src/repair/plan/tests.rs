use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::api::{EDIT_ANNOTATION, Reason};
use crate::check::{Checked, Gap, Ignore, Observation, Refusal};
use crate::model::{AcceptedLoss, Definition, Method, Obstacle};
use crate::repair::step::permitted;
use crate::survey::testing::*;

const ALL: RepairOptions = RepairOptions { may_edit_crds: true, backs_up: true, repairs_references: true };
const VERSIONS: [&str; 3] = ["v1alpha1", "v1beta1", "v1"];

/// One CRD and its one object in a model of a cluster, and the release's CRD.
#[derive(Clone, Debug)]
struct Model {
    crd: Value,
    object: Value,
    next: Value,
}

/// For each version: whether it is there, and whether it has `spec.legacy`. Then the storage version.
fn crds(plural: &'static str) -> impl Strategy<Value = TestCrd> {
    (prop::array::uniform3((any::<bool>(), prop::bool::weighted(0.75))), 0..3usize).prop_map(
        move |(versions, storage)| {
            let present = || (0..3).filter(|index| versions[*index].0 || *index == storage);
            let words =
                present().map(|index| format!("{}{}", VERSIONS[index], if index == storage { "*" } else { "" }));
            let crd = widgets(&words.collect::<Vec<_>>().join(" ")).named(plural, &plural.to_uppercase());
            present().filter(|index| !versions[*index].1).fold(crd, |crd, index| crd.without_legacy(VERSIONS[index]))
        },
    )
}

fn models(plural: &'static str) -> impl Strategy<Value = Model> {
    (crds(plural), crds(plural), any::<prop::sample::Index>(), prop::bool::weighted(0.1)).prop_map(
        move |(now, next, written, is_refused)| {
            let crd = Definition::from_value(&now.0).unwrap();
            let (storage, written) = (&crd.crd.storage_version, &written.get(&crd.crd.versions).name);
            let mut object = stored_widget(written, "w", json!({"size": 1, "legacy": "kept"}));
            crd.schema(written).prune(&mut object);
            object["kind"] = plural.to_uppercase().into();
            let stored = if written == storage { written.clone() } else { format!("{written} {storage}") };
            let next = if is_refused { next.set("/spec", "scope", json!("Cluster")) } else { next };
            Model { crd: now.storing(&stored).0, object, next: next.0 }
        },
    )
}

impl Model {
    fn holds_legacy(&self) -> bool {
        self.object["spec"]["legacy"].is_string()
    }

    fn take(&mut self, action: &Action) {
        let mut record = self.definition().crd.edit_record();
        match action {
            Action::Edit { edit, .. } => {
                for operation in edit.operations(&self.definition().crd.version_names()) {
                    match operation["path"].as_str().unwrap() {
                        "/spec/versions/-" => {
                            self.crd["spec"]["versions"].as_array_mut().unwrap().push(operation["value"].clone())
                        }
                        path => *self.crd.pointer_mut(path).unwrap() = operation["value"].clone(),
                    }
                }
                let storage = json!(self.definition().crd.storage_version);
                let stored = self.crd["status"]["storedVersions"].as_array_mut().unwrap();
                stored.extend((!stored.contains(&storage)).then_some(storage));
                record.note(edit);
                self.crd["metadata"]["annotations"] = json!({EDIT_ANNOTATION: json!(record).to_string()});
            }
            Action::Migrate { .. } => {
                let definition = self.definition();
                let kind = self.object["kind"].take();
                self.object = stored_widget(&definition.crd.storage_version, "w", self.object["spec"].take());
                self.object["kind"] = kind;
                definition.storage_schema().prune(&mut self.object);
                self.crd["status"]["storedVersions"] = json!([definition.crd.storage_version]);
            }
            Action::HandBack { .. } => self.crd["metadata"]["annotations"] = json!({}),
            _ => {}
        }
    }

    fn definition(&self) -> crate::model::crd::Definition {
        Definition::from_value(&self.crd).unwrap()
    }
}

fn check(models: &[Model], accepts: bool) -> Checked {
    let cluster: Vec<_> = models.iter().flat_map(|model| [model.crd.clone(), model.object.clone()]).collect();
    let next = release(&Vec::from_iter(models.iter().map(|model| model.next.clone())));
    live(
        &cluster,
        &next,
        &CheckOptions { accepted: AcceptedLoss::new(accepts.then_some("*")), ..Default::default() },
        |_| {},
    )
}

fn planned(checked: &Checked, options: RepairOptions) -> Result<Vec<Step>, NoPlan> {
    plan(&checked.facts, &checked.findings, options)
}

/// A backup and a trial leave the cluster as it was, so nothing tells a later run that they were taken.
fn writes(steps: &[Step]) -> Vec<&Step> {
    steps.iter().filter(|step| !matches!(step.stage(), Stage::Backups | Stage::Trials)).collect()
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_step_comes_before_the_backup_that_it_needs(models in [models("a"), models("b")]) {
        let Ok(steps) = planned(&check(&models, true), ALL) else { return Ok(()) };
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.precedes_migration()) {
            let model = models.iter().find(|model| model.crd["metadata"]["name"] == *step.crd).unwrap();
            let shows_all = |version: &String| !model.holds_legacy() || model.definition().schema(version).field("spec").unwrap().field("legacy").is_some();
            let is_backup = |earlier: &Step| earlier.crd == step.crd && matches!(&earlier.action, Action::BackUp { versions } if versions.iter().any(shows_all));
            prop_assert!(steps[..index].iter().any(is_backup), "{steps:#?}");
        }
    }

    #[test]
    fn a_blocker_that_no_step_removes_gives_no_step(models in [models("a"), models("b")], accepts in any::<bool>()) {
        let (mut models, checked) = (models.clone(), check(&models, accepts));
        let is_refused = models.iter().any(|model| model.next["spec"]["scope"] == "Cluster");
        let loses = checked.findings.iter().any(|finding| finding.is_blocker() && finding.code == Code::DataLoss);
        let plan = planned(&checked, ALL);
        prop_assert_eq!(plan.is_err(), is_refused || loses);

        let held: Vec<_> = models.iter().map(Model::holds_legacy).collect();
        for step in plan.iter().flatten() {
            models.iter_mut().find(|model| model.crd["metadata"]["name"] == *step.crd).unwrap().take(&step.action);
        }
        prop_assert!(plan.is_err() || check(&models, accepts).findings.iter().all(|finding| !finding.is_blocker()));
        prop_assert!(accepts || Vec::from_iter(models.iter().map(Model::holds_legacy)) == held);
    }

    #[test]
    fn planning_again_after_any_prefix_gives_the_rest(mut models in [models("a"), models("b")], accepts in any::<bool>()) {
        let Ok(steps) = planned(&check(&models, accepts), ALL) else { return Ok(()) };
        for (index, step) in steps.iter().enumerate() {
            models.iter_mut().find(|model| model.crd["metadata"]["name"] == *step.crd).unwrap().take(&step.action);
            let again = planned(&check(&models, accepts), ALL).unwrap();
            prop_assert_eq!(writes(&again), writes(&steps[index + 1..]));
        }
    }
}

fn lossy_move(options: CheckOptions, observe: impl FnOnce(&mut Facts)) -> Checked {
    let now = widgets("v1alpha1* v1").storing("v1alpha1").without_legacy("v1");
    let cluster = [now.0, widget("v1alpha1", "w", json!({"legacy": "kept"}))];
    live(&cluster, &release(&[widgets("v1*").without_legacy("v1").0]), &options, observe)
}

fn accepting() -> CheckOptions {
    CheckOptions { accepted: AcceptedLoss::new(["spec.legacy"]), ..CheckOptions::default() }
}

#[test]
fn the_order_of_a_move() {
    let steps = planned(&lossy_move(accepting(), |_| {}), ALL).unwrap();

    let stages: Vec<_> = steps.iter().map(Step::stage).collect();
    let saves = [Stage::Backups; 2];
    assert_eq!(stages, [&saves[..], &[Stage::Moves, Stage::Trials, Stage::Migrations, Stage::HandingBack]].concat());
    assert_eq!(permitted(&steps, false), steps[..2]);
}

#[test]
fn values_are_saved_ahead_only_where_a_migration_would_come_too_late() {
    let (old, narrow) = (|| widgets("v1alpha1* v1").storing("v1alpha1"), || widgets("v1*").without_legacy("v1"));
    let moved = || widgets("v1alpha1 v1*").storing("v1alpha1 v1");
    let cases = [
        ("a move prunes", old().without_legacy("v1"), narrow(), json!({"legacy": "x"}), vec!["pruned v1alpha1"]),
        ("no object holds the field", old().without_legacy("v1"), narrow(), json!({}), vec![]),
        ("storage has moved already", moved().without_legacy("v1"), narrow(), json!({"legacy": "x"}), vec![]),
        ("the install prunes", widgets("v1*").storing("v1"), narrow(), json!({"legacy": "x"}), vec!["pruned v1"]),
        ("a webhook converts", old().with_webhook(), widgets("v1*"), json!({}), vec!["converted to v1"]),
    ];
    for (case, now, next, spec, expected) in cases {
        let object = widget(now.0["spec"]["versions"][0]["name"].as_str().unwrap(), "w", spec);
        let checked = live(&[now.0, object], &release(&[next.0]), &accepting(), |_| {});
        let steps = planned(&checked, RepairOptions { backs_up: false, ..ALL }).unwrap();
        let at_stake = steps.iter().flat_map(|step| match &step.action {
            Action::SaveValues { at_stake } => &at_stake[..],
            _ => &[],
        });
        let described = at_stake.map(|stake| match stake {
            ValuesAtRisk::Pruned { version, .. } => format!("pruned {version}"),
            ValuesAtRisk::Converted { to } => format!("converted to {to}"),
            ValuesAtRisk::Everything { version } => format!("all of {version}"),
        });
        assert_eq!(Vec::from_iter(described), expected, "{case}");
    }
}

#[test]
fn storage_never_moves_while_values_may_be_lost_unseen() {
    let resource = || "widgets.example.com".to_owned();
    let see = |seen: fn() -> Observation<_>| {
        move |facts: &mut Facts| facts.crds[0].objects.prunings.iter_mut().for_each(|pruning| pruning.seen = seen())
    };
    let ignoring =
        CheckOptions { ignored: vec![Ignore { code: Code::DataLoss, resource: None }], ..CheckOptions::default() };
    let unknown = || Observation::Unknown(Gap::Failed(Obstacle::new(Reason::Forbidden, "a right is missing")));
    let cases = [
        (lossy_move(CheckOptions::default(), |_| {}), NoPlan::Blocked { code: Code::DataLoss, resource: resource() }),
        (lossy_move(ignoring, |_| {}), NoPlan::MayLose { resource: resource() }),
        (lossy_move(accepting(), see(unknown)), NoPlan::MayLose { resource: resource() }),
        (
            lossy_move(accepting(), see(|| Observation::Unserved)),
            NoPlan::CannotBackUp { resource: resource(), version: "v1alpha1".into() },
        ),
    ];
    for (checked, expected) in cases {
        assert_eq!(planned(&checked, ALL), Err(expected));
    }
}

#[test]
fn a_webhook_goes_only_after_the_migration_even_if_that_is_ignored() {
    let ignored = vec![Ignore { code: Code::StoredVersionDropped, resource: None }];
    let options = CheckOptions { ignored, method: Some(Method::Client), ..CheckOptions::default() };
    let cluster = [widgets("v1alpha1 v1*").storing("v1alpha1 v1").with_webhook().0];
    let leftover = |facts: &mut Facts| facts.crds[0].applies[0].refusals.found.push(Refusal::LeftoverWebhook);

    let steps = planned(&live(&cluster, &release(&[widgets("v1*").0]), &options, leftover), ALL).unwrap();

    assert_eq!(
        Vec::from_iter(steps.iter().map(Step::stage)),
        [Stage::Migrations, Stage::EditsForInstall, Stage::HandingBack]
    );
}
