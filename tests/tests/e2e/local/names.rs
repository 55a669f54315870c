//! There is one namespace: a `uid` works wherever an id does, and an `eventId` wherever a message id does.

use serde_json::{Value, json};

use crate::{
    rig::{Client, Endpoint, Served, channel, message, text, until},
    scenarios::{assert_has, assert_says, each},
};

/// The application `acme-uid`, which has been sent the `eventId` `evt-1`. Answers that delivery.
fn sent() -> (Served, Endpoint, String) {
    let endpoint = Endpoint::healthy();
    let served = Served::svix(&endpoint).0;
    let id = served.send_as_svix("evt-1");
    (served, endpoint, id)
}

fn ids(page: Value) -> Vec<Value> {
    each(page["items"].as_array().unwrap(), "id")
}

fn is_erased_by(command: impl Fn(&Served) -> String) {
    let (served, _, id) = sent();
    assert_has(&served.operator.one(&command(&served))["erased"], json!({"deliveries": 1}));
    assert_eq!(served.show(&id)["activity"], Value::Null);
    let message = served.admin.get(&served.app("/msg/evt-1"));
    assert!(!message.body.contains(r#""text""#), "{message:?}");
}

#[test]
fn erasing_by_a_uid_erases_the_applications_messages() {
    is_erased_by(|_| "--tenant acme-uid erase --all --yes".into());
}

#[test]
fn erasing_by_an_event_id_erases_the_message() {
    is_erased_by(|served| format!("--tenant {} erase --message-id evt-1 --yes", served.tenant));
}

#[test]
fn the_api_erases_by_a_uid_and_an_event_id() {
    let (served, _, id) = sent();
    let job = served.admin.post("/v1/tenants/acme-uid/erase", json!({"message_id": "evt-1"})).is(202);
    let look = || served.admin.get(&format!("/v1/jobs/{}", text(&job["id"]))).is(200);
    until("the erasure to finish", look, |job| job["finished"] == true);
    assert_eq!(served.show(&id)["activity"], Value::Null);
}

#[test]
fn a_uid_and_an_event_id_find_what_the_ids_do() {
    let (served, _, id) = sent();
    let (app, mut blind) = (served.tenant.as_str(), Vec::new());
    for (tenant, key, name) in
        [("acme-uid", "status", "sent"), (app, "message_id", "evt-1"), (app, "channel", "shop-uid")]
    {
        let command = format!("--tenant {tenant} deliveries list --{} {name}", key.replace('_', "-"));
        let path = format!("/v1/deliveries?tenant={tenant}&{key}={name}");
        let found = [each(&served.operator.json(&command), "id"), ids(served.admin.get(&path).is(200))];
        blind.extend([command, path].into_iter().zip(found).filter(|(_, found)| *found != [id.as_str()]));
    }
    assert!(blind.is_empty(), "{blind:#?}");
    assert_eq!(served.admin.get("/v1/tenants/acme-uid").is(200)["id"], app);
    assert_eq!(served.admin.get("/v1/channels/shop-uid?tenant=acme-uid").is(200)["uid"], "shop-uid");
}

#[test]
fn a_message_on_the_queue_can_name_its_tenant_and_channel_by_uid() {
    let endpoint = Endpoint::healthy();
    let served = Served::svix(&endpoint).0;
    let front = served.operator.start("--json dev --listen 127.0.0.1:0 --sqs 127.0.0.1:0");
    front.url();
    let output = front.output();
    let ready: Value = serde_json::from_str(output.lines().find(|line| line.contains("queue_url")).unwrap()).unwrap();
    let sqs = Client::at(&text(&ready["sqs_endpoint"])).with("x-amz-target", "AmazonSQS.SendMessage");
    for message in [
        json!({"tenant": "acme-uid", "event_type": "order.paid", "activity": {"text": "by type"}}),
        json!({"tenant": "acme-uid", "channel": "shop-uid", "activity": {"text": "by name"}}),
    ] {
        sqs.post("/", json!({"QueueUrl": ready["queue_url"], "MessageBody": message.to_string()})).is(200);
    }
    let look = || served.operator.json("deliveries list --status sent,failed");
    for delivery in until("both to end", look, |ended| ended.len() == 2) {
        assert_has(&delivery, json!({"status": "sent", "tenant": served.tenant}));
    }
    assert_eq!(endpoint.accepted_texts(), ["by name", "by type"]);
}

#[test]
fn reading_or_erasing_a_tenant_that_does_not_exist_names_the_nearest() {
    let served = Served::start();
    served.admin.post("/v1/tenants", json!({"id": "acme-corp"})).is(201);
    for command in ["erase --all --yes", "deliveries list", "dead list"] {
        served.operator.run(&format!("--tenant acme-crop {command}")).fails_with(&["acme-corp"]);
    }
    let erasure = served.admin.post("/v1/tenants/acme-crop/erase", json!({"all": true}));
    for answer in [erasure, served.admin.get("/v1/deliveries?tenant=acme-crop")] {
        answer.is(404);
        assert_says(&answer.body, "acme-corp");
    }
}

#[test]
fn no_new_id_or_uid_may_equal_anothers() {
    let (served, ..) = sent();
    served.admin.post("/v1/tenants", json!({"id": "acme-uid"})).is(409);
    served.admin.post("/v1/tenants", json!({"id": "globex"})).is(201);
    served.admin.post("/api/v1/app", json!({"name": "Other", "uid": "globex"})).is(409);
}

#[test]
fn a_file_that_names_a_uid_makes_no_tenant_that_takes_the_applications_messages() {
    let (served, endpoint, _) = sent();
    let other = channel("other", &Endpoint::healthy(), json!({"tenant": "acme-uid", "event_types": ["*"]}));
    // It may be refused, or be taken to mean the application.
    served.operator.feed("apply -", &json!({"tenants": [{"id": "acme-uid"}], "channels": [other]}).to_string());

    assert_eq!(served.admin.get("/api/v1/app/acme-uid").is(200)["id"], served.tenant);
    let message = json!({"eventType": "order.paid", "payload": {"text": "later"}});
    served.admin.post("/api/v1/app/acme-uid/msg", message).is(202);
    assert_eq!(endpoint.await_requests(2)[1].json()["text"], "later");
    assert!(!each(&served.operator.json("tenants list"), "id").contains(&json!("acme-uid")));
}

#[test]
fn a_tenant_outlives_its_last_channel_until_it_is_deleted() {
    let served = Served::start();
    served.add_channel("shop", &Endpoint::healthy(), json!({"tracking": "full"}));
    let (key, id) = (served.tenants_key(), served.send("evt-1", "shop", json!({})));
    served.await_status(&id, "sent");
    key.call("DELETE", "/v1/channels/shop", "").is(204);

    key.get(&format!("/v1/deliveries/{id}")).is(200);
    assert_eq!(each(&served.operator.json("tenants list"), "id"), [served.tenant.as_str()]);
    assert_eq!(ids(served.admin.get("/v1/tenants").is(200)), [served.tenant.as_str()]);
    served.operator.run(&format!("tenants delete {} --yes", served.tenant)).ok();
    key.get(&format!("/v1/deliveries/{id}")).is(401);
}

#[test]
fn the_commands_that_change_things_take_uids_too() {
    let (served, endpoint, _) = sent();
    let by_uid = served.operator.with("--tenant acme-uid");
    by_uid.feed("apply -", &json!({"channels": [channel("other", &endpoint, json!({}))]}).to_string()).ok();
    assert_eq!(served.cli.json("channels list").len(), 2);
    assert_eq!(by_uid.one("keys create")["tenant"], served.tenant);
    assert_eq!(by_uid.one("channels pause shop-uid")["state"], "paused");
    let published = by_uid.feed("--json publish", &message("evt-2", "shop-uid", "hello")).lines();
    served.await_status(&text(&published[0]["deliveries"][0]), "paused");
    assert_eq!(by_uid.one("deliveries cancel --all --channel shop-uid --yes")["cancelled"], 1);
}
