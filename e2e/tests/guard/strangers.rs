//! Requests that do not come from the API server.

use e2e::*;

use crate::{drop_color, events, guarded};

fn client(guard: &Guard, widgets: &Widgets) -> Api {
    let config = widgets.api().get(&guard.config_path()).ok();
    Api::trusting(
        &format!("https://{}", guard.port.address()),
        text(&config["webhooks"][0]["clientConfig"]["caBundle"]),
    )
}

fn ask(client: &Api, old: &Value, new: &Value) -> Value {
    let request = json!({"uid": "1", "operation": "UPDATE", "oldObject": old, "object": new});
    client.post("/validate", &json!({"request": request})).ok()["response"].take()
}

#[test]
fn the_live_crd_counts_and_a_flood_writes_few_events() {
    let (guard, widgets) = guarded("");
    let client = client(&guard, &widgets);
    let narrower = drop_color(&mut widgets.crd()).0.clone();
    let mut forged = Crd(widgets.live_crd());
    drop_color(&mut forged).annotate("storage-migrator.io/guard", "warn");
    for _ in 0..30 {
        assert_contains(text(&ask(&client, &forged.0, &narrower)["status"]["message"]), "would lose spec.color");
    }
    wait_until("the events", || events(&widgets).len() >= 10);
    holds_for(std::time::Duration::from_millis(500), "the limit", || events(&widgets).len() <= 11);

    forged.set("/metadata", "name", json!("absent.example.com"));
    assert_eq!(ask(&client, &forged.0, &narrower)["allowed"], true);
}

#[test]
fn a_reply_tells_no_value_and_no_key_of_a_map() {
    let (guard, widgets) = guarded("");
    widgets
        .edit(|crd| crd.field(OLD, "tenants", json!({"type": "object", "additionalProperties": {"type": "string"}})));
    wait_until("the map to be stored", || {
        widgets.apply(OLD, 0, json!({"color": "blue", "tenants": {"acme": "gold"}})).json()["spec"]["tenants"]
            .is_object()
    });
    let (client, live) = (client(&guard, &widgets), widgets.live_crd());
    let reply = ask(&client, &live, &widgets.crd().without_field(OLD, "tenants").0).to_string();
    assert!(
        reply.contains("would lose spec.tenants.*") && !reply.contains("acme") && !reply.contains("gold"),
        "{reply}"
    );

    let guess = |color: &str| {
        let rules = json!([{"rule": format!("self == '{color}'")}]);
        let schema = json!({"type": "string", "enum": [color], "x-kubernetes-validations": rules});
        ask(&client, &live, &widgets.crd().field(OLD, "color", schema).without_field(OLD, "note").0)
    };
    assert_eq!(guess("blue"), guess("red"));
}

#[test]
fn what_is_no_review_gets_an_error() {
    let (guard, widgets) = guarded("");
    let client = client(&guard, &widgets);
    assert_eq!((client.get("/validate").code, client.post("/", &json!({})).code), (405, 404));
    for body in [json!([]), json!({"request": {"uid": "1", "operation": "DELETE", "oldObject": {"kind": "Pod"}}})] {
        assert_eq!(client.post("/validate", &body).code, 400);
    }
    let too_long = client.send("POST", "/validate", &[("expect", "100-continue")], &vec![b' '; 9 << 20]);
    assert_eq!(too_long.code, 413, "{}", too_long.text());
}
