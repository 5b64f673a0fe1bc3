//! What the chart renders for its values.

use e2e::*;

use crate::release::{chart, render, template};
use crate::{find, read};

fn arguments(objects: &[Value]) -> Vec<&str> {
    let container = &find(objects, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    items(&container["args"]).iter().map(text).collect()
}

#[test]
fn both_helms_lint_the_chart() {
    for major in [3, 4] {
        Cmd::new(tools::helm(major)).words("lint --strict").arg(chart()).run().success();
    }
}

#[test]
fn an_unset_value_passes_no_flag() {
    assert_eq!(
        arguments(&render(&json!({"apiGroups": [], "leaderElection": false, "guard": {"mode": "off"}}))),
        [
            "controller",
            "--api-groups=",
            "--listen=0.0.0.0:8080",
            "--log-format=text",
            "--save-namespace=storage-migrator-saved"
        ]
    );
}

#[test]
fn every_setting_becomes_a_flag_that_the_binary_takes() {
    let objects = render(&json!({"apiGroups": ["a.io", "b.io"], "auto": false, "include": ["*.a.io", "*.b.io"],
        "exclude": ["x.a.io"], "soak": "1h30m", "settle": "0s", "recheck": "2m", "extraArgs": ["--retry-for=90s"],
        "qps": 0, "concurrency": 8,
        "apiServers": ["https://127.0.0.1:1"], "logFormat": "json", "listen": {"address": "[::1]", "port": 9090}}));
    let arguments = arguments(&objects);
    assert_eq!(
        arguments.join(" "),
        "controller --api-groups=a.io,b.io --listen=[::1]:9090 --log-format=json \
         --save-namespace=storage-migrator-saved --leader-elect \
         --lease-name=sm-storage-migrator --guard=deny --guard-listen=[::1]:9443 --guard-config=sm-storage-migrator \
         --no-auto --include=*.a.io --include=*.b.io --exclude=x.a.io \
         --api-server=https://127.0.0.1:1 --soak=1h30m --settle=0s --recheck=2m --concurrency=8 --qps=0 \
         --retry-for=90s"
    );
    // Past its arguments, it stops at the missing kubeconfig.
    Cmd::migrator("").args(arguments).run().exits(2).says("kubeconfig").never_says("--help");
}

#[test]
fn text_stays_one_argument() {
    let glob = "a\"\n- --no-auto # {{ .Chart }} $(POD_NAMESPACE)";
    let objects = render(&json!({"include": [glob], "qps": 1_000_000}));
    let expected = format!("--include={}", glob.replace('$', "$$"));
    assert_eq!(arguments(&objects)[11..], [&expected, "--qps=1000000"]);
}

#[test]
fn groups_are_spelled_for_rbac_and_for_the_flag() {
    for (given, rbac, flag) in [
        (json!(["core", "a.io"]), json!(["", "a.io"]), "--api-groups=core,a.io"),
        (json!(["", "core"]), json!([""]), "--api-groups=core"),
        (json!(["core", "custom"]), json!([""]), "--api-groups=custom,core"),
        (json!(["custom", "*"]), json!(["*"]), "--api-groups=*"),
        (json!(["a.io", "*"]), json!(["*"]), "--api-groups=*"),
    ] {
        let objects = render(&json!({"apiGroups": given}));
        let role = objects.iter().find(|object| {
            object["kind"] == "ClusterRole" && object["metadata"]["name"] == "sm-storage-migrator-groups"
        });
        assert_eq!(role.unwrap()["rules"][0]["apiGroups"], rbac);
        assert_eq!(arguments(&objects)[1], flag);
    }
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (values, name) in [
        (json!({"apiGroup": ["a.io"]}), "apiGroup"),
        (json!({"apiGroups": "a.io"}), "apiGroups"),
        (json!({"apiGroups": ["*.a.io"]}), "apiGroups"),
        (json!({"apiGroups": ["a.io,core"]}), "apiGroups"),
        (json!({"soak": "10"}), "soak"),
        (json!({"recheck": "often"}), "recheck"),
        (json!({"extraArgs": "--qps=1"}), "extraArgs"),
        (json!({"commonLabels": {"team": 7}}), "commonLabels"),
        (json!({"prometheusRule": {"docsUrl": "https://example.com/{{ $value }}"}}), "docsUrl"),
        (json!({"guard": {"mode": true}}), "mode"),
        (json!({"guard": {"url": "https://example.com"}}), "url"),
        (json!({"guard": {"port": 8080}}), "must differ"),
        (json!({"concurrency": 0}), "concurrency"),
        (json!({"image": {"tags": "1"}}), "tags"),
        (json!({"replicas": 2, "leaderElection": false}), "leaderElection=true"),
    ] {
        for major in [3, 4] {
            template(major, "1.34.0", &values).exits(1).says(name);
        }
    }
}

#[test]
fn apis_follow_the_servers_version_whatever_its_suffix() {
    let values = json!({"flowSchema": {"enabled": true}});
    for (version, has_policy, flow_control) in [
        ("v1.22.9-eks-a64ea69", false, "v1beta1"),
        ("v1.26.0-gke.1", false, "v1beta3"),
        ("v1.29.15+k3s1", false, "v1"),
        ("v1.30.0-eks-036c24b", true, "v1"),
    ] {
        for major in [3, 4] {
            let rendered = template(major, version, &values).success();
            assert_eq!(rendered.mentions("kind: ValidatingAdmissionPolicy\n"), has_policy, "{version}");
            rendered.says(&format!("flowcontrol.apiserver.k8s.io/{flow_control}\n"));
        }
    }
}

#[test]
fn pod_settings_reach_the_pod_and_leave_its_selector_alone() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let scheduling = json!({"priorityClassName": "low", "tolerations": [{"operator": "Exists"}],
        "affinity": {"nodeAffinity": {}}, "topologySpreadConstraints": [{"maxSkew": 1}],
        "imagePullSecrets": [{"name": "pull"}], "nodeSelector": {"kubernetes.io/os": "linux", "pool": "ops"}});
    let mut values = scheduling.clone();
    values["image"] = json!({"repository": "example.com/sm", "tag": "7", "digest": digest});
    values["podLabels"] = json!({"team": "ops", "app.kubernetes.io/name": "other"});
    let objects = render(&values);
    let pod = &find(&objects, "Deployment")["spec"]["template"];
    for (key, value) in scheduling.as_object().unwrap() {
        assert_eq!(&pod["spec"][key], value);
    }
    assert_eq!(pod["spec"]["containers"][0]["image"], format!("example.com/sm:7@{digest}"));
    assert_eq!(pod["metadata"]["labels"]["team"], "ops");
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/name"], "storage-migrator");
}

#[test]
fn common_labels_reach_every_object_and_yield_to_more_particular_ones() {
    let on = json!({"enabled": true});
    let objects = render(&json!({"apiGroups": ["a.io"], "flowSchema": on, "serviceMonitor": on, "prometheusRule": on,
        "grafanaDashboard": on, "podLabels": {"tier": "pod"},
        "commonLabels": {"team": "a", "tier": "007", "app.kubernetes.io/name": "other"}}));
    let pod = &find(&objects, "Deployment")["spec"]["template"];
    for (object, tier) in objects.iter().map(|object| (object, "007")).chain([(pod, "pod")]) {
        let labels = ["team", "tier", "app.kubernetes.io/name"].map(|key| text(&object["metadata"]["labels"][key]));
        assert_eq!(labels, ["a", tier, "storage-migrator"], "{}", object["kind"]);
    }
    assert_eq!(find(&objects, "Deployment")["spec"]["selector"]["matchLabels"]["team"], Value::Null);
}

#[test]
fn the_service_monitor_leads_to_the_containers_port() {
    let objects = render(&json!({"serviceMonitor": {"enabled": true, "labels": {"release": "kps"}}}));
    let (monitor, service) = (find(&objects, "ServiceMonitor"), find(&objects, "Service"));
    let pod = &find(&objects, "Deployment")["spec"]["template"];
    for (selector, target) in
        [(&monitor["spec"]["selector"]["matchLabels"], service), (&service["spec"]["selector"], pod)]
    {
        for (key, value) in selector.as_object().unwrap() {
            assert_eq!(&target["metadata"]["labels"][key], value);
        }
    }
    let port = &service["spec"]["ports"][0];
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], port["name"]);
    assert_eq!(port["targetPort"], pod["spec"]["containers"][0]["ports"][0]["name"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "kps");
}

#[test]
fn the_readme_lists_every_value() {
    let readme = read("charts/storage-migrator/README.md");
    let is_listed = |name: &str| readme.contains(&format!("`{name}`"));
    let values = yaml_documents(&read("charts/storage-migrator/values.yaml"));
    for (name, value) in values[0].as_object().unwrap() {
        let parts_are_listed = value
            .as_object()
            .is_some_and(|parts| !parts.is_empty() && parts.keys().all(|part| is_listed(&format!("{name}.{part}"))));
        assert!(is_listed(name) || parts_are_listed, "{name}");
    }
}
