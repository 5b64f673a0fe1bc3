//! Each way in which a kubeconfig can say who and where.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::*;

/// Asserts that the command which `command` makes of the arguments migrates a CRD.
#[track_caller]
fn migrates(command: impl FnOnce(&str) -> Cmd) {
    let widgets = Widgets::stale(Plane::shared(), 2);
    command(&widgets.migrate_words("")).run().success();
    widgets.assert_migrated(2);
}

fn admin() -> &'static Kubeconfig {
    Plane::shared().kubeconfig()
}

/// A user whose exec plugin adds a line to `runs` and prints `status`. On its first run, it prints `first` instead.
fn plugin(runs: &Path, first: &Value, status: &Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let credential = |status| json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
    let script = r#"if [ -e "$0" ]; then printf %s "$LATER"; else printf %s "$FIRST"; fi; echo >>"$0""#;
    json!({"exec": {"apiVersion": version, "interactiveMode": "Never", "command": "sh", "args": ["-c", script, runs],
        "env": [{"name": "FIRST", "value": credential(first)}, {"name": "LATER", "value": credential(status)}]}})
}

fn count_lines(path: &Path) -> usize {
    fs::read_to_string(path).unwrap().lines().count()
}

#[test]
fn a_client_certificate_of_either_version_works() {
    for user in [client_certificate, version_1_client_certificate].map(|issue| issue("someone", "system:masters")) {
        migrates(|words| admin().with_user(user).migrator(words));
    }
}

#[test]
fn a_client_certificate_with_a_p521_key_works() {
    let kubeconfig = admin().with_user(p521_client_certificate("someone", "system:masters"));
    kubeconfig.kubectl("get namespace default").run().success();
    migrates(|words| kubeconfig.migrator(words));
}

#[test]
fn a_key_that_is_not_the_certificates_is_refused() {
    let mut user = client_certificate("someone", "system:masters");
    user["client-key-data"] = client_certificate("other", "system:masters")["client-key-data"].take();
    admin().with_user(user).migrator("status").run().exits(3);
}

#[test]
fn a_token_file_that_ends_in_a_newline_works_and_wins_over_an_inline_token() {
    let files = Scratch::new();
    let token = files.write("token", format!("{}\r\n", Plane::shared().api().token()));
    migrates(|words| admin().with_user(json!({"tokenFile": token, "token": "outdated"})).migrator(words));
}

#[test]
fn a_token_with_only_the_documented_rights_works() {
    let widgets = Widgets::stale(Plane::shared(), 2);
    let crds = ["apiextensions.k8s.io"];
    let account = widgets.plane.limited(&json!([
        {"apiGroups": crds, "resources": ["customresourcedefinitions"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": crds, "resources": ["customresourcedefinitions/status"], "verbs": ["patch"]},
        {"apiGroups": ["admissionregistration.k8s.io"], "verbs": ["list"],
            "resources": ["mutatingwebhookconfigurations", "mutatingadmissionpolicies"]},
        {"apiGroups": [widgets.group], "resources": ["*"], "verbs": ["get", "list", "patch"]}]));

    account.migrator(&widgets.migrate_words("")).run().success();

    widgets.assert_migrated(2);
}

#[test]
fn an_exec_plugin_beside_an_empty_token_runs_once_for_a_command() {
    let pair = client_certificate("someone", "system:masters");
    let pem = |field| String::from_utf8(BASE64_STANDARD.decode(text(&pair[field])).unwrap()).unwrap();
    for status in [
        json!({"token": Plane::shared().api().token(), "expirationTimestamp": "2999-01-01T00:00:00Z"}),
        json!({"clientCertificateData": pem("client-certificate-data"), "clientKeyData": pem("client-key-data")}),
    ] {
        let files = Scratch::new();
        let mut user = plugin(&files.join("runs"), &status, &status);
        user["token"] = "".into();

        migrates(|words| admin().with_user(user).migrator(words));

        assert_eq!(count_lines(&files.join("runs")), 1);
    }
}

#[test]
fn an_exec_plugin_runs_again_when_its_token_is_refused() {
    let files = Scratch::new();
    let user =
        plugin(&files.join("runs"), &json!({"token": "revoked"}), &json!({"token": Plane::shared().api().token()}));

    migrates(|words| admin().with_user(user).migrator(words));

    assert_eq!(count_lines(&files.join("runs")), 2);
}

#[test]
fn an_exec_plugin_runs_again_when_its_token_expires() {
    let (files, widgets) = (Scratch::new(), Widgets::stale(Plane::shared(), 2));
    let script = r#"printf '{"status": {"token": "%s", "expirationTimestamp": "%s"}}' "$1" "$(date -ud '3 sec' +%FT%TZ)"
        echo >>"$0""#;
    let args = json!(["-c", script, files.join("runs"), widgets.api().token()]);
    let kubeconfig = admin().with_user(json!({"exec": {"command": "sh", "args": args}}));
    let proxy = Proxy::in_front_of(&kubeconfig);
    proxy.intercept(|request| match request.path() {
        "/version" => Action::Delay(Duration::from_secs(3)),
        _ => Action::Forward,
    });

    proxy.kubeconfig().migrator(&format!("status {}", widgets.name)).run().success();

    assert!(count_lines(&files.join("runs")) > 1);
}

#[test]
fn an_exec_plugin_that_fails_is_named_with_its_advice_and_without_its_output() {
    let run = |exec: Value| admin().with_user(json!({"exec": exec})).migrator("status").run().exits(3);
    run(json!({"command": "no-such-login", "installHint": "Get it from IT"})).says("no-such-login").says("from IT");
    let script = "echo hunter2; echo session over >&2; exit 1";
    run(json!({"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}))
        .says("session over")
        .never_says("hunter2");
}

#[test]
fn an_oidc_refresh_is_made_once_and_saved_for_kubectl() {
    let plane = Plane::shared();
    // A ServiceAccount's token is a JWT that the API server accepts.
    let id_token = plane.api().limited_token(&json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let issuer = Proxy::start(plane);
    let reply =
        json!({"token_endpoint": format!("{}/token", issuer.url()), "id_token": id_token, "refresh_token": "second"});
    issuer.intercept(move |_| Action::Reply(Reply::new(200, "application/json", reply.to_string())));
    let kubeconfig = admin().with_user(json!({"auth-provider": {"name": "oidc", "config": {
        "idp-issuer-url": issuer.url(), "idp-certificate-authority-data": ca_bundle(), "client-id": "kubectl",
        "id-token": format!("e30.{}.e30", base64(r#"{"exp":1}"#)), "refresh-token": "first"}}}));
    fs::set_permissions(kubeconfig.path(), fs::Permissions::from_mode(0o640)).unwrap();

    migrates(|words| kubeconfig.migrator(words));
    migrates(|words| kubeconfig.migrator(words));

    kubeconfig.kubectl("get namespace default").run().success();
    let grants: Vec<_> = issuer.requests().into_iter().filter(Request::is_write).map(|request| request.body).collect();
    assert_eq!(grants, [b"grant_type=refresh_token&refresh_token=first"]);
    let saved = kubeconfig.kubectl("config view --raw -o json").run().success().json();
    assert_eq!(saved["users"][0]["user"]["auth-provider"]["config"]["refresh-token"], "second");
    assert_eq!(fs::metadata(kubeconfig.path()).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_kubeconfig_of_several_files_is_merged_and_what_is_missing_or_empty_is_passed_over() {
    let (files, whole) = (Scratch::new(), admin().document());
    let part = |key: &str| files.write(key, json!({"apiVersion": "v1", "kind": "Config", key: whole[key]}).to_string());
    let mut paths = ["current-context", "contexts", "clusters", "users"].map(part).to_vec();
    migrates(|words| Cmd::migrator(words).env("KUBECONFIG", std::env::join_paths(&paths).unwrap()));

    paths.insert(1, files.join("missing"));
    paths.insert(0, files.write("unset", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nusers: null\n"));
    paths.insert(0, files.write("empty", ""));
    migrates(|words| Cmd::migrator(words).env("KUBECONFIG", std::env::join_paths(&paths).unwrap()));
}

#[test]
fn the_kubeconfig_in_the_home_folder_is_the_default() {
    let home = Scratch::new();
    home.write(".kube/config", admin().document().to_string());
    migrates(|words| Cmd::migrator(words).env("HOME", home.path()));
}

#[test]
fn the_flags_win_over_the_environment_and_the_current_context() {
    let refused = admin().with_token("wrong");
    let mut document = admin().document();
    document["users"] = json!([document["users"][0], {"name": "stranger", "user": {"token": "wrong"}}]);
    document["contexts"] =
        json!([document["contexts"][0], {"name": "other", "context": {"cluster": "e2e", "user": "stranger"}}]);
    document["current-context"] = "other".into();
    let files = Scratch::new();
    let path = files.write("config", document.to_string());

    migrates(|words| refused.migrator(words).words("--context e2e --kubeconfig").arg(path));
}
