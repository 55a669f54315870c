//! Ids, uids and event ids are one namespace, in both APIs.

use serde_json::json;

use crate::site::{Site, items, text};

/// The ids of the application `shop` and of its endpoint `main`.
async fn shop(site: &Site) -> (String, String) {
    let app = site.admin.post("/api/v1/app", json!({"name": "Shop", "uid": "shop"})).await.expect(201);
    let endpoint = site.admin.post("/api/v1/app/shop/endpoint", json!({"url": site.endpoint, "uid": "main"})).await;
    (text(&app["id"]), text(&endpoint.expect(201)["id"]))
}

#[tokio::test]
async fn a_uid_and_an_event_id_work_wherever_an_id_does() {
    let site = Site::start().await;
    let (api, (app, endpoint)) = (&site.admin, shop(&site).await);
    assert_eq!(api.get("/v1/tenants/shop").await.expect(200)["id"], app);
    assert_eq!(api.get("/v1/channels/main?tenant=shop").await.expect(200)["id"], endpoint);
    api.post(&format!("/v1/channels/main/resume?tenant={app}"), json!({"tenant": "shop"})).await.expect(200);
    api.post("/v1/channels/main/resume?tenant=shop", json!({"tenant": "other"})).await.refuses(422, "differs");
    let rule = json!({"tenant": "shop", "channels": ["main"], "when": {"field": "a", "op": "eq", "value": 1}});
    assert_eq!(api.call("PUT", "/v1/rules/one", rule).await.expect(200)["channels"], json!([endpoint]));
    assert_eq!(api.post("/v1/keys", json!({"tenant": "shop"})).await.expect(201)["tenant"], app);

    let queued = api.post("/v1/messages", json!({"tenant": "shop", "channel": "main", "activity": {}})).await;
    assert_eq!(api.until_status(&text(&queued.expect(202)["deliveries"][0]), "sent").await["channel"], endpoint);
    let message = json!({"eventType": "order.paid", "eventId": "evt-1", "payload": {"card": 4242}});
    api.post("/api/v1/app/shop/msg", message).await.expect(202);
    let query = "/v1/deliveries?tenant=shop&channel=main&message_id=evt-1&status=sent";
    let id = text(&api.until(query, |page| items(page).len() == 1).await["items"][0]["id"]);
    let job = api.post("/v1/tenants/shop/erase", json!({"message_id": "evt-1"})).await;
    api.until(job.header("location"), |job| job["finished"] == true).await;
    for path in [&format!("/v1/deliveries/{id}"), "/api/v1/app/shop/msg/evt-1"] {
        assert!(!api.get(path).await.text.contains("card"), "{path}");
    }
}

#[tokio::test]
async fn no_new_id_or_uid_equals_anothers() {
    let site = Site::start().await;
    let (api, (app, endpoint)) = (&site.admin, shop(&site).await);
    api.post("/v1/tenants", json!({"id": "shop"})).await.refuses(409, "in use");
    api.post("/v1/tenants", json!({"id": "other", "uid": app})).await.refuses(409, "in use");
    for (id, uid) in [("main", None), ("second", Some(endpoint))] {
        let channel = json!({"id": id, "uid": uid, "config": {"url": site.endpoint}});
        api.post("/v1/channels?tenant=shop", channel).await.refuses(409, "in use");
    }
    let nameless = json!({"id": "stray", "tenant": ["shop"], "config": {"url": site.endpoint}});
    api.post("/v1/channels", nameless).await.refuses(422, "tenant");
    assert_eq!(items(&api.get("/v1/tenants").await.expect(200)).len(), 1);
}

#[tokio::test]
async fn a_tenant_lasts_until_it_is_deleted_and_a_missing_one_names_the_nearest() {
    let site = Site::start().await;
    let (api, channel) = (&site.admin, json!({"id": "orders", "config": {"url": site.endpoint}}));
    api.post("/v1/channels?tenant=acme", channel).await.expect(201);
    api.call("DELETE", "/v1/channels/orders?tenant=acme", "").await.expect(204);
    assert_eq!(api.get("/v1/tenants").await.expect(200)["items"][0]["id"], "acme");
    api.get("/v1/dead-letters?tenant=acne").await.refuses(404, "the nearest is `acme`");
    api.post("/v1/tenants/acne/erase", json!({"all": true})).await.refuses(404, "the nearest is `acme`");
    api.call("DELETE", "/v1/tenants/acme", "").await.expect(204);
    api.get("/v1/tenants/acme").await.refuses(404, "no tenant");
}
