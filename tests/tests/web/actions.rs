//! What an action takes and what it leaves: scheduled and withdrawn deliveries, other tenants, and keys of other actions.

use doorstep_core::domain::time::DAY;
use serde_json::{Value, json};

use crate::site::{Client, Site, text};

/// A delivery to `orders` whose time has not come.
async fn reminder(api: &Client, id: &str) -> String {
    let message = json!({"id": id, "channel": "orders", "delay": "30d", "activity": {"of": id}});
    let id = text(&api.post("/v1/messages", message).await.expect(202)["deliveries"][0]);
    api.until_status(&id, "pending").await;
    id
}

/// How many the job has acted on, once it has ended.
async fn run(api: &Client, path: &str, body: Value) -> Value {
    let started = api.post(path, body).await;
    started.expect(202);
    api.until(started.header("location"), |job| job["finished"] == true).await["done"].clone()
}

#[tokio::test]
async fn send_now_takes_what_is_scheduled_and_a_name_of_several_tenants_only_when_told_to() {
    let (site, mut ids) = (Site::start().await, Vec::new());
    for tenant in ["acme", "other"] {
        let own = site.tenant(tenant).await;
        site.channel(&own, "orders", "/ok").await;
        ids.push(reminder(&own, tenant).await);
    }
    let (api, path, filter) = (&site.admin, "/v1/deliveries/send-now", json!({"channel": "orders"}));
    api.post(path, json!({"filter": filter, "scheduled": true})).await.refuses(422, "all_tenants");
    api.post(path, json!({"ids": ids, "scheduled": true})).await.refuses(422, "either");
    api.post("/v1/deliveries/cancel", json!({"filter": {}, "scheduled": true})).await.refuses(422, "send-now");
    assert_eq!(run(api, path, json!({"filter": filter, "all_tenants": true})).await, 0);

    assert_eq!(run(api, &format!("{path}?tenant=acme"), json!({"filter": filter, "scheduled": true})).await, 1);
    api.until_status(&ids[0], "sent").await;
    assert_eq!(site.bodies(), [r#"{"of":"acme"}"#]);
    assert_eq!(run(api, path, json!({"filter": filter, "scheduled": true, "all_tenants": true})).await, 1);
    api.until_status(&ids[1], "sent").await;
}

#[tokio::test]
async fn recover_replays_what_failed_and_leaves_what_is_cancelled_or_scheduled() {
    let site = Site::start().await;
    let api = &site.tenant("acme").await;
    let dead = site.dead_letters(api, 2).await;
    let (cancelled, later) = (reminder(api, "cancelled").await, reminder(api, "later").await);
    api.post(&format!("/v1/deliveries/{cancelled}/cancel"), "").await.expect(200);
    site.mend(api).await;
    let path = "/v1/channels/orders/recover";
    api.post(path, "{}").await.refuses(422, "since");
    api.post(path, json!({"since": ""})).await.refuses(422, "since");
    api.post(path, json!({"since": "1h", "to": "orders"})).await.refuses(422, "only with backfill");
    api.post("/v1/channels/none/recover", json!({"since": "1h"})).await.refuses(404, "no channel");

    assert_eq!(run(api, path, json!({"since": "1h"})).await, 2);
    for (id, status) in [(&dead[0], "sent"), (&dead[1], "sent"), (&cancelled, "failed"), (&later, "pending")] {
        api.until_status(id, status).await;
    }
    assert_eq!(site.bodies().len(), 4);
}

#[tokio::test]
async fn reschedule_moves_a_scheduled_or_cancelled_delivery_but_not_one_that_an_operator_cancelled() {
    let site = Site::start().await;
    let api = &site.tenant("acme").await;
    site.channel(api, "orders", "/ok").await;
    let (id, at) = (reminder(api, "renewal").await, site.instance.now() + DAY);
    let (path, cancel) = (format!("/v1/deliveries/{id}/reschedule"), format!("/v1/deliveries/{id}/cancel"));
    api.post(&path, "").await.refuses(422, "deliver_at: is required");
    api.post(&path, json!({"deliver_at": at + DAY * 400})).await.refuses(422, "a year");
    api.post(&cancel, json!({"deliver_at": at})).await.refuses(422, "only with reschedule");
    api.post(&cancel, "").await.expect(200);
    api.post(&path, json!({"deliver_at": at})).await.expect(202);
    assert_eq!(api.until_status(&id, "pending").await["deliver_at"], json!(at));

    site.admin.post(&cancel, "").await.expect(200);
    api.post(&path, json!({"deliver_at": at})).await.refuses(403, "operator");
    site.admin.post(&path, json!({"deliver_at": site.instance.now()})).await.expect(202);
    api.until_status(&id, "sent").await;
}

#[test]
fn each_action_keeps_its_operation_id() {
    let document = json!(doorstep_web::openapi());
    for (path, id) in [
        ("dead-letters/{id}/replay", "replay_dead_letter"),
        ("dead-letters/{id}/discard", "discard_dead_letter"),
        ("dead-letters/replay", "replay_dead_letters"),
        ("dead-letters/discard", "discard_dead_letters"),
        ("deliveries/{id}/send-again", "send_again"),
        ("deliveries/{id}/send-now", "send_delivery_now"),
        ("deliveries/{id}/cancel", "cancel_delivery"),
        ("deliveries/{id}/reschedule", "reschedule"),
        ("deliveries/send-now", "send_deliveries_now"),
        ("deliveries/cancel", "cancel_deliveries"),
        ("channels/{id}/backfill", "backfill_channel"),
        ("channels/{id}/recover", "recover_channel"),
    ] {
        assert_eq!(document["paths"][format!("/v1/{path}")]["post"]["operationId"], id);
    }
}
