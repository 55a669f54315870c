//! Channels: secrets, what a tenant may not make, and pausing.

use serde_json::json;
use standardwebhooks::Webhook;

use crate::site::{Site, items, text};

#[tokio::test]
async fn a_secret_is_shown_on_create_and_rotate_and_nowhere_else() {
    let site = Site::start().await;
    let api = &site.admin;
    let config =
        json!({"url": format!("{}/TOKEN123?key=KEY456", site.endpoint), "headers": {"Authorization": "s3cret"}});
    let first = text(&api.post("/v1/channels", json!({"id": "orders", "config": config})).await.expect(201)["secret"]);
    api.post("/v1/channels", json!({"id": "orders", "config": config})).await.refuses(409, "already has");
    let second = text(&api.post("/v1/channels/orders/rotate-secret", "").await.expect(200)["secret"]);
    assert_ne!(first, second);
    let console = site.anonymous().signed_in(&site.key(None, false).await).await;
    let answers = [
        api.get("/v1/channels").await,
        api.get("/v1/channels/orders").await,
        api.call("PATCH", "/v1/channels/orders", json!({"name": "Orders"})).await,
        api.post("/v1/channels/orders/pause", "").await,
        api.post("/v1/channels/orders/test", "").await,
        console.get("/console").await,
        console.get("/console/channels/default/orders").await,
    ];
    for answer in answers {
        assert_eq!(answer.status, 200);
        for secret in [&first, &second, "TOKEN123", "KEY456", "s3cret"] {
            assert!(!answer.text.contains(secret), "{answer:?}");
        }
    }
    let (headers, body) = site.received.lock().unwrap()[0].clone();
    assert_eq!(headers["authorization"], "s3cret");
    for secret in [first, second] {
        Webhook::new(&secret).unwrap().verify(body.as_bytes(), &headers).unwrap();
    }
    let shown = api.get("/v1/channels/orders").await.expect(200);
    api.call("PATCH", "/v1/channels/orders", json!({"config": shown["config"]})).await.refuses(422, "mask");
}

#[tokio::test]
async fn a_tenant_cannot_make_or_aim_a_channel_that_sends_to_aws() {
    let site = Site::start().await;
    let api = site.tenant("acme").await;
    let config = json!({"queue_url": format!("{}/000000000000/private", site.endpoint)});
    site.channel(&api, "orders", "/ok").await;
    for kind in ["sqs", "sns", "eventbridge", "email"] {
        api.post("/v1/channels", json!({"id": "queue", "type": kind, "config": config})).await.refuses(403, kind);
        api.call("PATCH", "/v1/channels/orders", json!({"type": kind, "config": config})).await.refuses(403, kind);
    }
    api.call("PATCH", "/v1/channels/orders", json!({"tenant": "other"})).await.refuses(422, "cannot change");
    api.call("PATCH", "/v1/channels/orders", "[]").await.refuses(422, "JSON object");

    site.admin
        .post("/v1/channels?tenant=acme", json!({"id": "queue", "type": "sqs", "config": config}))
        .await
        .expect(201);
    api.call("PATCH", "/v1/channels/queue", json!({"config": config})).await.refuses(403, "sqs");
}

#[tokio::test]
async fn a_variable_in_a_channel_stays_text() {
    let site = Site::start().await;
    let api = site.tenant("acme").await;
    let channel = json!({"id": "orders", "config": {"url": site.endpoint, "headers": {"x-path": "${PATH}"}}});
    api.post("/v1/channels", channel).await.expect(201);
    let patch = json!({"transformations": [{"type": "add_prefix", "prefix": "${PATH}"}]});
    api.call("PATCH", "/v1/channels/orders", patch).await.expect(200);
    assert_eq!(api.post("/v1/channels/orders/test", "{}").await.expect(200)["sent"], true);
    let (headers, body) = site.received.lock().unwrap()[0].clone();
    assert_eq!((headers["x-path"].to_str().unwrap(), body.as_str()), ("${PATH}", r#"{"text":"${PATH}"}"#));
}

#[tokio::test]
async fn a_pause_holds_deliveries_until_the_resume() {
    let site = Site::start().await;
    let api = &site.admin;
    site.channel(api, "orders", "/ok").await;
    assert_eq!(api.post("/v1/channels/orders/pause", "").await.expect(200)["state"], "paused");
    let id = text(
        &api.post("/v1/messages", json!({"channel": "orders", "activity": {}})).await.expect(202)["deliveries"][0],
    );
    api.until_status(&id, "paused").await;
    assert!(site.bodies().is_empty());
    assert_eq!(api.post("/v1/channels/orders/resume", "").await.expect(200)["state"], "active");
    api.until_status(&id, "sent").await;
}

#[tokio::test]
async fn channels_come_in_pages() {
    let site = Site::start().await;
    for id in ["a", "a.b", "c"] {
        site.channel(&site.admin, id, "/ok").await;
    }
    let first = site.admin.get("/v1/channels?limit=2").await.expect(200);
    let rest =
        site.admin.get(&format!("/v1/channels?limit=2&cursor={}", text(&first["next_cursor"]))).await.expect(200);
    let ids: Vec<_> = items(&first).iter().chain(items(&rest)).map(|channel| text(&channel["id"])).collect();
    assert_eq!(ids, ["a", "a.b", "c"]);
    assert!(rest["next_cursor"].is_null());
}

#[tokio::test]
async fn deleting_a_channel_says_what_still_names_it_or_refuses_if_asked_to() {
    let site = Site::start().await;
    let api = &site.admin;
    site.channel(api, "orders", "/").await;
    api.call("PUT", "/v1/rules/all", json!({"channels": ["orders"]})).await.expect(200);
    api.call("DELETE", "/v1/channels/orders?if_unused=true", "").await.refuses(409, "the rule `all`");
    let deleted = api.call("DELETE", "/v1/channels/orders", "").await;
    assert_eq!((deleted.status, deleted.header("doorstep-still-named-by")), (204, "the rule `all`"));
}

#[tokio::test]
async fn a_channel_can_move_to_a_key_pair_and_shows_its_public_key() {
    let site = Site::start().await;
    let api = &site.admin;
    site.channel(api, "orders", "/ok").await;
    let first = api.post("/v1/channels/orders/rotate-secret?scheme=ed25519", "").await.expect(200);
    let second = api.post("/v1/channels/orders/rotate-secret", "").await.expect(200);
    assert!(text(&second["secret"]).starts_with("whsk_") && first["public_key"] != second["public_key"]);
    assert_eq!(api.get("/v1/channels/orders").await.expect(200)["public_key"], second["public_key"]);
    let console = site.anonymous().signed_in(&site.key(None, true).await).await;
    console.get("/console/channels/default/orders").await.shows(200, &text(&second["public_key"]));
}
