//! What stays the company's, whatever a tenant's key or the Svix routes ask.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::site::{Site, items, text};

const ENDPOINTS: &str = "/api/v1/app/acme/endpoint";

fn subscribed(id: &str, url: &str) -> Value {
    json!({"id": id, "config": {"url": url}, "event_types": ["*"]})
}

#[tokio::test]
async fn an_internal_channel_and_its_deliveries_exist_only_for_an_operator_on_v1() {
    let site = Site::start().await;
    let (api, acme) = (&site.admin, site.tenant("acme").await);
    let audit = json!({"id": "audit", "internal": true, "config": {"url": format!("{}/fail", site.endpoint)}});
    acme.post("/v1/channels", &audit).await.refuses(403, "internal");
    assert_eq!(api.post("/v1/channels?tenant=acme", audit).await.expect(201)["internal"], true);
    let message = json!({"tenant": "acme", "channel": "audit", "activity": {}});
    acme.post("/v1/messages", &message).await.refuses(404, "no channel");
    let id = text(&api.post("/v1/messages", message).await.expect(202)["deliveries"][0]);
    api.until_status(&id, "failed").await;

    for list in ["channels", "deliveries", "dead-letters", "causes", "status", "audit"] {
        assert!(!acme.get(&format!("/v1/{list}")).await.expect(200).to_string().contains("\"audit\""), "{list}");
    }
    acme.get(&format!("/v1/deliveries/{id}")).await.refuses(404, "no delivery");
    acme.call("DELETE", "/v1/channels/audit", "").await.refuses(404, "no channel");
    assert_eq!(acme.post("/v1/dead-letters/discard", json!({"filter": {}})).await.expect(202)["expected"], 0);
    assert_eq!(api.get(ENDPOINTS).await.expect(200)["data"], json!([]));
    api.get(&format!("{ENDPOINTS}/audit/secret")).await.expect(404);

    api.call("PATCH", "/v1/channels/audit?tenant=acme", json!({"internal": null})).await.expect(200);
    acme.get(&format!("/v1/deliveries/{id}")).await.expect(200);
}

#[tokio::test]
async fn only_an_operator_ends_an_operators_pause() {
    let site = Site::start().await;
    let (api, acme) = (&site.admin, site.tenant("acme").await);
    acme.post("/v1/channels", subscribed("shop", &site.endpoint)).await.expect(201);
    let put = async || api.call("PUT", &format!("{ENDPOINTS}/shop"), json!({"url": site.endpoint})).await.expect(200);
    acme.post("/v1/channels/shop/pause", "").await.expect(200);
    assert_eq!(put().await["disabled"], false);

    api.post("/v1/channels/shop/pause?tenant=acme", "").await.expect(200);
    acme.post("/v1/channels/shop/pause", "").await.expect(200);
    assert_eq!(put().await["disabled"], true);
    acme.post("/v1/channels/shop/resume", "").await.refuses(403, "operator");
    acme.call("DELETE", "/v1/channels/shop", "").await.refuses(403, "operator");
    assert_eq!(api.post("/v1/channels/shop/resume?tenant=acme", "").await.expect(200)["state"], "active");
}

#[tokio::test]
async fn a_tenant_that_moves_a_channel_gives_its_credentials_again_or_drops_them() {
    let site = Site::start().await;
    let (acme, old) = (site.tenant("acme").await, json!({"url": site.endpoint, "headers": {"Authorization": "ours"}}));
    site.admin.post("/v1/channels?tenant=acme", json!({"id": "orders", "config": old})).await.expect(201);
    let moved = site.endpoint.replace("127.0.0.1", "localhost");
    let patch = async |config| acme.call("PATCH", "/v1/channels/orders", json!({"config": config})).await;
    patch(json!({"url": format!("{}/other", site.endpoint)})).await.expect(200);
    patch(json!({"url": moved})).await.refuses(422, "config.headers.Authorization");
    let refusal = acme.call("PUT", &format!("{ENDPOINTS}/orders"), json!({"url": moved})).await;
    assert_eq!(refusal.expect(422)["detail"][0]["loc"], json!(["body", "headers"]));
    assert_eq!(patch(json!({"url": moved, "headers": null})).await.expect(200)["config"]["headers"], Value::Null);
}

#[tokio::test]
async fn svix_shows_a_whole_url_only_to_a_writer_and_notes_that() {
    let site = Site::start().await;
    let (acme, url) = (site.tenant("acme").await, format!("{}/?token=hush", site.endpoint));
    let path = format!("{ENDPOINTS}/{}", text(&acme.post(ENDPOINTS, json!({"url": url})).await.expect(201)["id"]));
    let reveals = async || acme.get("/v1/audit").await.text.matches("secret.revealed").count();
    let reader = site.anonymous().bearing(&site.key(None, true).await);
    assert!(!reader.get(&path).await.expect(200).to_string().contains("hush"));
    assert_eq!(reveals().await, 0);
    assert_eq!(acme.get(&path).await.expect(200)["url"], url);
    assert_eq!(reveals().await, 1);
}

#[tokio::test]
async fn max_endpoints_binds_a_tenant_and_svix_however_many_ask_at_once() {
    let site = Site::start().await;
    site.admin.post("/v1/tenants", json!({"id": "acme", "max_endpoints": 2})).await.expect(201);
    let acme = site.tenant("acme").await;
    let asked = (0..6).map(|n| acme.post("/v1/channels", subscribed(&format!("c{n}"), &site.endpoint)));
    let mut statuses = Vec::from_iter(join_all(asked).await.iter().map(|answer| answer.status));
    statuses.sort();
    assert_eq!(statuses, [201, 201, 409, 409, 409, 409]);
    site.admin.post(ENDPOINTS, json!({"url": site.endpoint})).await.expect(409);
    site.admin.post("/v1/channels?tenant=acme", subscribed("ours", &site.endpoint)).await.expect(201);
}

#[tokio::test]
async fn either_api_ends_all_of_a_tenants_portal_links_and_no_others() {
    let site = Site::start().await;
    let link = async |tenant: &str| {
        site.tenant(tenant).await;
        let url = text(&site.admin.post(&format!("/v1/tenants/{tenant}/portal"), "").await.expect(200)["url"]);
        url[url.find("/portal/").unwrap()..].to_string()
    };
    let (opens, others) = (async |path: &str| site.anonymous().get(path).await.status == 200, link("other").await);
    let expire_all = "/api/v1/auth/app/acme/expire-all";
    for (method, path) in [("DELETE", "/v1/tenants/acme/portal"), ("POST", expire_all)] {
        let links = [link("acme").await, link("acme").await];
        site.tenant("acme").await.call(method, path, "").await.expect(403);
        assert!(opens(&links[0]).await);
        site.admin.call(method, path, "").await.expect(204);
        assert!(!opens(&links[0]).await && !opens(&links[1]).await && opens(&others).await);
    }
    for unoffered in [json!({"expiry": 60}), json!({"sessionIds": ["one"]})] {
        site.admin.post(expire_all, unoffered).await.expect(422);
    }
}

#[tokio::test]
async fn a_subscribed_channel_gets_the_standard_preset_unless_it_has_a_policy() {
    let site = Site::start().await;
    let (api, mut own) = (&site.admin, subscribed("own", &site.endpoint));
    own["retry_policy"] = json!({"max_attempts": 2});
    api.post("/v1/channels", own).await.expect(201);
    api.post("/v1/channels", subscribed("quiet", &site.endpoint)).await.expect(201);
    site.channel(api, "routed", "/ok").await;
    let page = api.get("/v1/channels").await.expect(200);
    let scheduled = items(&page).iter().filter(|channel| channel["retry_policy"]["schedule"].is_array());
    assert_eq!(Vec::from_iter(scheduled.map(|channel| text(&channel["id"]))), ["quiet"]);
    let patched = api.call("PATCH", "/v1/channels/quiet", json!({"retry_policy": {"max_attempts": 2}})).await;
    assert_eq!(patched.expect(200)["retry_waits"].as_array().unwrap().len(), 1);
}
