//! `--backup`, and the way back from it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use e2e::*;

use crate::fixtures::*;

const FILE: &str = "backup.yaml";

fn flag(folder: &Scratch) -> String {
    format!("--backup {}", folder.join(FILE).display())
}

fn saved(folder: &Scratch) -> Vec<Value> {
    yaml_documents(&fs::read_to_string(folder.join(FILE)).unwrap())
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// Runs the shell block under a heading of docs/guides/upgrade.md, against these Widgets.
#[track_caller]
fn follow(heading: &str, widgets: &Widgets, folder: &Scratch) -> Output {
    let page = include_str!("../../../docs/guides/upgrade.md");
    let (_, section) = page.split_once(&format!("# {heading}\n")).expect("the heading exists");
    let block = section.split("```sh\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let kubectl = tools::kubernetes("kubectl", None);
    let path = format!("{}:{}", kubectl.parent().unwrap().display(), env::var("PATH").unwrap());
    let shell = widgets.plane.kubeconfig().command("sh", "-eu -c").arg(block.replace("example.com", &widgets.group));
    shell.env("PATH", path).current_dir(folder.path()).run().success()
}

#[test]
fn each_object_is_saved_at_the_old_version_before_its_first_write() {
    let (widgets, folder) = (narrowed(), Scratch::new());
    let mut originals = widgets.list(OLD);
    for object in &mut originals {
        for field in ["uid", "resourceVersion", "managedFields"] {
            take(&mut object["metadata"], field).unwrap();
        }
    }
    let (proxy, file, fixture) = (Proxy::start(&widgets.plane), folder.join(FILE), widgets.clone());
    proxy.intercept(move |request| {
        let name = request.path().rsplit('/').next().unwrap();
        let is_saved = || {
            yaml_documents(&fs::read_to_string(&file).unwrap()).iter().any(|object| object["metadata"]["name"] == name)
        };
        match fixture.is_written_by(request) && !is_saved() {
            true => Action::Reply(Reply::status(400, "BadRequest", "written before it was saved")),
            false => Action::Forward,
        }
    });

    let words = widgets.migrate_words(&format!("--allow-data-loss {}", flag(&folder)));
    proxy.kubeconfig().migrator(&words).run().success();

    widgets.assert_migrated(3);
    let mut documents = saved(&folder);
    documents.sort_by_key(|object| text(&object["metadata"]["name"]).to_owned());
    assert_eq!(documents, originals);
    assert_eq!(mode(&folder.join(FILE)), 0o600);
}

#[test]
fn a_rerun_appends_and_makes_the_file_private() {
    let (widgets, folder) = (Widgets::stale(Plane::shared(), 2), Scratch::new());
    widgets.migrate(&flag(&folder)).success();
    let (file, first) = (folder.join(FILE), fs::read(folder.join(FILE)).unwrap());
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();

    widgets.migrate(&format!("--force {}", flag(&folder))).success();

    assert!(fs::read(&file).unwrap().starts_with(&first));
    assert_eq!((saved(&folder).len(), mode(&file)), (4, 0o600));
}

#[test]
fn where_the_old_version_cannot_be_read_and_nothing_is_at_stake_another_is_saved() {
    let (widgets, folder) = (upgraded(|crd| crd, &[Widgets::spec(0)], |crd| crd.unserve(OLD)), Scratch::new());

    widgets.migrate(&flag(&folder)).success();

    let [object] = saved(&folder).try_into().unwrap();
    assert_eq!(object["apiVersion"], format!("{}/{NEW}", widgets.group));
    assert_eq!(object["spec"], Widgets::spec(0));
}

#[test]
fn a_backup_that_would_lack_the_values_at_stake_is_refused() {
    let (widgets, folder) = (narrowed(), Scratch::new());
    widgets.edit(|crd| crd.unserve(OLD));

    let report = migrate_all_but(&widgets, &format!("--allow-data-loss {}", flag(&folder)), &[0, 1, 2]);

    assert_eq!(report["reason"], "BackupFailed");
    assert_contains(text(&report["message"]), &format!("served: true on {OLD}"));
    assert!(saved(&folder).is_empty());
    widgets.migrate(&format!("--dry-run --allow-data-loss {}", flag(&folder))).exits(1).says("BackupFailed");
}

#[test]
fn a_fifo_is_refused_as_a_backup() {
    let (widgets, folder) = (Widgets::stale(Plane::shared(), 1), Scratch::new());
    Cmd::new("mkfifo").arg(folder.join(FILE)).run().success();

    widgets.migrate(&flag(&folder)).exits(2).says("not a regular file");

    assert_eq!(widgets.encoded_at(OLD), 1);
}

#[test]
fn no_object_is_rewritten_once_the_backup_cannot_grow() {
    let (widgets, folder) = (Widgets::stale(Plane::shared(), 60), Scratch::new());
    let limited =
        widgets.plane.kubeconfig().command("sh", "-c").arg(r#"trap '' XFSZ; ulimit -f 16; exec "$@""#).arg("sh");

    let output = limited.arg(tools::migrator()).words(&widgets.migrate_words(&flag(&folder))).run();

    let names: Vec<_> = saved(&folder).iter().map(|object| object["metadata"]["name"].clone()).collect();
    assert!((1..60).contains(&names.len()), "{output}");
    for record in widgets.records().iter().filter(|record| record.version() == NEW) {
        assert!(names.contains(&record.json()["metadata"]["name"]), "{} was not saved", record.key);
    }
    assert_eq!(output.exits(1).resource()["reason"], "BackupFailed");
    assert!(!widgets.is_trimmed());
}

/// Text that YAML likes to read as something else, as values and as keys, and some numbers that it likes to round.
fn awkward() -> Value {
    let long = "word ".repeat(60);
    let texts = [
        "no",
        "y",
        "on",
        "~",
        "null",
        "true",
        "1e3",
        "0o7",
        "010",
        "0x1F",
        "1_000",
        "1:30",
        ".inf",
        ".5",
        "2024-01-01",
        "",
        " ",
        " padded ",
        "<<",
        "=",
        "-",
        "?",
        "a: b",
        "a #b",
        "#",
        "&a",
        "*a",
        "!tag",
        "%",
        "@",
        "|",
        ">",
        "[",
        "{}",
        "'",
        "\"",
        "\\n",
        "---",
        "...",
        "two\nlines",
        "ends\n",
        "ends twice\n\n",
        "\nbegins",
        "  indented\nfirst",
        "a\n---\nb",
        "a \n b",
        "cr\r\nlf",
        "\t",
        "\u{1b}[0m",
        "\u{7f}",
        "\u{85}",
        "\u{a0}",
        "\u{2028}",
        "\u{feff}",
        "ü🙂",
        "$(id) `id`",
        &long,
    ];
    let keys: serde_json::Map<_, _> = texts.iter().map(|key| ((*key).to_owned(), json!(key))).collect();
    json!({"values": texts.as_slice(), "keys": keys, "numbers": [0, -1, 0.1, 1.5e300, 1e-7, 9_007_199_254_740_993_i64],
        "empty": [{}, [], [[]], false]})
}

/// `w1` of these Widgets has lost `spec.legacy`, and a second run has appended a copy without it to the backup.
fn after_a_loss(folder: &Scratch) -> Widgets {
    let free = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let widgets = upgraded(|crd| crd.field(OLD, "legacy", free), &[Widgets::spec(0)], |crd| crd.store(OLD));
    // Not an apply: the server would read that as YAML.
    let object = widgets.object(OLD, 1, json!({"size": 2, "legacy": awkward()}));
    widgets.api().post(widgets.path(OLD, 1).trim_end_matches("/w1"), &object).ok();
    assert_eq!(stored_spec(&widgets, 1)["legacy"], awkward());
    widgets.store(NEW);
    for flags in ["--allow-data-loss=spec.legacy", "--force"] {
        widgets.migrate(&format!("{flags} {}", flag(folder))).success();
    }
    assert_eq!((stored_spec(&widgets, 1), saved(folder).len()), (json!({"size": 2}), 4));
    widgets
}

fn restore(widgets: &Widgets, folder: &Scratch) -> Output {
    widgets.plane.migrator(&format!("restore {} --from", widgets.name)).arg(folder.join(FILE)).run()
}

#[test]
fn after_the_documented_rollback_a_lost_value_is_restored_exactly() {
    let folder = Scratch::new();
    let widgets = after_a_loss(&folder);
    let bystander = widgets.record(0);

    restore(&widgets, &folder).exits(1).says("NoPlace");
    follow("Give it a place", &widgets, &folder);
    restore(&widgets, &folder).success();

    assert_eq!(stored_spec(&widgets, 1), json!({"size": 2, "legacy": awkward()}));
    assert_eq!(widgets.record(0), bystander);
}

#[test]
fn kubectl_reads_the_backup_exactly_after_the_old_version_is_gone() {
    let folder = Scratch::new();
    let widgets = after_a_loss(&folder);
    widgets.remove(OLD);

    let read = widgets.plane.kubectl("patch --local --type merge -p {} -f").arg(folder.join(FILE));
    let values = read.arg("--output=jsonpath={.spec.legacy}").run().success().stdout;

    assert_eq!(serde_json::from_str::<Value>(&values).unwrap(), awkward());
}
