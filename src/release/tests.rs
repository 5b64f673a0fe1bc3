//! Files as people have them, files that are broken, and files past the limits.

use std::fs;

use serde_json::{Value, json};

use super::*;

const WIDGET: &str = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\nspec:\n  colour: \"red\"\n";

fn widget() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"colour": "red"}})
}

#[track_caller]
fn documents(text: impl AsRef<[u8]>) -> Vec<Document> {
    parse(text.as_ref(), "a.yaml").unwrap()
}

#[track_caller]
fn values(text: impl AsRef<[u8]>) -> Vec<Value> {
    documents(text).iter().map(|document| document.value()).collect()
}

#[track_caller]
fn refusal(text: impl AsRef<[u8]>) -> String {
    parse(text.as_ref(), "a.yaml").map(|found| found.len()).unwrap_err().to_string()
}

#[test]
fn two_objects_are_the_same_however_they_were_saved() {
    let (yaml, json) = (WIDGET, widget());
    let pair = format!("{yaml}---\n{yaml}");
    let utf16 = format!("\u{feff}{pair}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    assert_eq!(values(utf16), [widget(), widget()]);
    for text in [
        format!("# licence\n---\n---\n# nothing\n--- # more\n{yaml}...\n---\nnull\n---\n{yaml}---\n"),
        format!("\u{feff}{pair}").replace('\n', "\r\n"),
        format!("\u{feff}---\n{yaml}\u{feff}---\n{yaml}"),
        format!("\u{feff}{yaml}---\n\u{feff}{yaml}"),
        format!("\u{feff}{yaml}\u{feff}# second\n---\n{yaml}"),
        pair.replace("\"red\"", "\"red\"# c").replace('}', "}# c"),
        pair.replace("\"red\"", "'red'#c"),
        pair.replace("spec:\n", "spec:\n  colour: blue\n"),
        format!("{json}{json}"),
        format!("\u{feff}{json:#}\n\u{feff}{json:#}\n").replace("  ", "\t"),
        format!("\u{feff}{json}\u{feff}{json}"),
        format!("{json}\n---\n{yaml}"),
        json!([json, json]).to_string(),
        json!({"kind": "List", "items": [json, {"kind": "List", "items": [json]}]}).to_string(),
        format!("kind: List\nitems:\n- &first {json}\n- *first\n"),
        format!("kind: List\nall: &all [{json}, {json}]\nitems: *all\n"),
    ] {
        assert_eq!(values(&text), [widget(), widget()], "{text}");
    }
}

#[test]
fn items_of_a_typed_list_take_its_kind() {
    let items = "items: [{metadata: {name: a}, spec: {colour: red}}]\n";
    let head = "apiVersion: example.com/v1\nkind: WidgetList\n";
    assert_eq!(values(format!("{head}{items}---\n{items}{head}")), [widget(), widget()]);
}

#[test]
fn an_object_with_items_of_its_own_stays_whole() {
    let basket = json!({"apiVersion": "example.com/v1", "kind": "Basket", "items": [widget()]});
    assert_eq!(values(basket.to_string()), [basket]);
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    for (yaml, expected) in [
        ("[yes, No, on, y, 'yes', !!str true, ~]", json!([true, false, true, true, "yes", "true", null])),
        ("[0644, 0x1F, 1_000, -7, 1.0, 1e3, .5, 089]", json!([420, 31, 1000, -7, 1, 1000, 0.5, 89])),
        (
            "[1.2.3, 12:30, 2024-01-02, 1Gi, +inf, a\"#b]",
            json!(["1.2.3", "12:30", "2024-01-02", "1Gi", "+inf", "a\"#b"]),
        ),
        ("[9223372036854775807, !!binary aGk=, !!int '3']", json!([i64::MAX, "hi", 3])),
        ("{80: http, on: 1}", json!({"80": "http", "true": 1})),
        ("[&a {p: 1, q: 1}, {<<: [*a, {p: 2}], q: 3}]", json!([{"p": 1, "q": 1}, {"p": 1, "q": 3}])),
    ] {
        assert_eq!(values(format!("{WIDGET}  value: {yaml}\n"))[0]["spec"]["value"], expected, "{yaml}");
    }
}

#[test]
fn each_object_has_the_line_of_its_first_key() {
    for (text, expected) in [
        ("# note\n---\n---\nkind: A\n---\nitems: 3\n---\nwords\n---\nitems:\n- kind: B\nkind: List\n", [4, 11]),
        ("{\n\"kind\": \"A\"\n}\n\n{\n\"kind\": \"B\"}", [2, 6]),
    ] {
        let lines: Vec<_> = documents(text).iter().filter_map(|document| document.place.line).collect();
        assert_eq!(lines, expected, "{text}");
    }
}

#[test]
fn helm_output_tells_sources_and_hooks() {
    let text = "---\n# Source: c/crds/all.yaml\n---\nkind: A\n---\nkind: B\n---\n# Source: c/templates/job.yaml\n\
                kind: C\nmetadata: {annotations: {helm.sh/hook: pre-upgrade}}\n---\nkind: D\n";
    let found = documents(text);
    let marks: Vec<_> = found.iter().map(|document| (document.helm_source.as_deref(), document.is_helm_hook)).collect();
    let crds = (Some("c/crds/all.yaml"), false);
    assert_eq!(marks, [crds, crds, (Some("c/templates/job.yaml"), true), (None, false)]);
}

#[test]
fn a_workload_is_not_kept() {
    let pod = &documents("apiVersion: v1\nkind: Pod\nmetadata: {name: s, namespace: ns}\nspec: {a: b}\n")[0];
    assert_eq!((&*pod.name, pod.namespace.as_deref(), &pod.json), ("s", Some("ns"), &None));
}

#[test]
fn broken_input_is_refused_with_its_line_and_none_of_its_values() {
    for (text, expected) in [
        ("kind: Secret\npassword: hunter2\nbad: a: hunter2\n", "line 3: it is not valid YAML"),
        ("alert: |\n  {{ .Labels }}\nbad: a: hunter2\n", "line 3: it is not valid YAML"),
        ("{\"kind\": \"A\"}\n{\"kind\": \"hunter2", "line 2: it is not valid YAML"),
        ("kind: A\nmetadata: {}\nkind: B\n", "line 3: one document has two kinds"),
        ("apiVersion: v1\nKind: Secret\nmetadata: {name: a}\n", "line 1: this object has no kind"),
        ("kind: A\nmetadata: {name: {{ .Values.name }}}\n", "line 2: this is a Helm template"),
        ("a: &a [*a]\n", "line 1: an alias stands inside its own anchor"),
        ("# CRDs\n{{- if .Values.crds }}\nkind: A\n{{- end }}\n", "line 2: this is a Helm template"),
        ("kind: A\nmetadata:\n  name: {{ .Values.name }}\n", "line 3: this is a Helm template"),
    ] {
        let said = refusal(text);
        assert!(said.starts_with(&format!("a.yaml, {expected}")) && !said.contains("hunter2"), "{said}");
    }
    assert!(refusal(b"kind: \xff\xfe\n").contains("UTF-8"));
}

#[test]
fn nesting_is_limited_to_what_can_be_read_again() {
    let nested = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(values(format!("{WIDGET}deep: {}", nested(119, ""))).len(), 1);
    for text in [
        format!("deep: {}", nested(120, "")),
        format!("deep: {}", nested(1_000_000, "")),
        format!("a: &a {}\nb: {}", nested(100, ""), nested(100, "*a")),
    ] {
        assert!(refusal(text).contains("deeper than the limit of 120"));
    }
}

#[test]
fn aliases_are_limited_in_the_input_as_a_whole() {
    let laughs = (1..12).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))
    });
    assert!(refusal(laughs).contains("aliases expand"));

    let heavy = format!("kind: A\na: &a {}\nb: [{}]\n---\n", "x".repeat(10_000), "*a,".repeat(1000));
    assert_eq!(documents(heavy.repeat(3)).len(), 3);
    assert!(refusal(heavy.repeat(4)).contains("aliases expand"));
}

#[test]
fn the_limit_for_an_object_is_not_one_for_a_list_or_for_other_files() {
    let half = format!("[{}]", "0,".repeat(125_000));
    assert!(refusal(format!("a: {half}\nb: {half}\nkind: A\n")).contains("line 1: this object is larger"));
    assert_eq!(documents(format!("a: {half}\nb: {half}\n")), []);
    assert_eq!(documents(format!("items:\n{}kind: List\n", format!("- {{a: {half}, kind: A}}\n").repeat(3))).len(), 3);
}

#[tokio::test]
async fn a_folder_means_the_manifests_below_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("crds")).unwrap();
    for (name, content) in [
        ("README.md", "* {{ not: [yaml"),
        (".hidden.yaml", WIDGET),
        ("values.yaml", "replicas: 1\nkind: 3\napiVersion: {}\n"),
        ("patches.yaml", "- {op: remove, path: /spec}\n"),
        ("empty.yaml", ""),
        ("Chart.yaml", "apiVersion: v2\nname: operator\n"),
        ("crds/widget.YML", WIDGET),
    ] {
        fs::write(path(name), content).unwrap();
    }
    std::os::unix::fs::symlink(folder.path(), path("crds/loop")).unwrap();

    let found = read(&[Source::Path(folder.path().into())]).await.unwrap();

    let files: Vec<_> = found.iter().map(|document| (&*document.place.file, document.is_local_file)).collect();
    assert_eq!(files, [(path("crds/widget.YML").to_str().unwrap(), true)]);
}

#[tokio::test]
async fn files_that_are_too_large_together_are_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.yaml", "b.yaml"] {
        fs::File::create(folder.path().join(name)).unwrap().set_len(129 << 20).unwrap();
    }
    let refused = read(&[Source::Path(folder.path().into())]).await;
    assert!(matches!(refused, Err(InputError::TooLarge(place)) if place.file.ends_with("b.yaml")));
}

#[test]
fn a_long_file_is_read_as_a_short_one_is() {
    let object = format!("---\nkind: A\nmetadata: {{name: a}}\ntext: {}\n", "a".repeat(100_000));
    let text = format!("---\n# Source: c/crds/all.yaml\nkind: A\n{}", object.repeat(30));
    let found = documents(&text);
    assert_eq!((found.len(), found[30].place.line), (31, Some(121)));
    assert!(found.iter().all(|document| document.helm_source.as_deref() == Some("c/crds/all.yaml")));
    let error = parse(format!("{text}---\nkind: {{{{ .a }}}}\n").as_bytes(), "a").unwrap_err();
    assert!(error.to_string().starts_with("a, line 125: this is a Helm template"), "{error}");
}
