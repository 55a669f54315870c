//! Cancelling and hurrying deliveries that wait, and seeing what they wait for.

use serde_json::json;

use crate::site::{Client, Site, items, text};

async fn publish(api: &Client, messages: serde_json::Value) -> Vec<String> {
    let published = api.post("/v1/messages", messages).await.expect(202);
    items(&published).iter().map(|item| text(&item["deliveries"][0])).collect()
}

#[tokio::test]
async fn what_waits_is_cancelled_or_sent_now_by_id_and_by_filter_and_only_by_its_owner() {
    let site = Site::start().await;
    let (api, other) = (&site.tenant("acme").await, site.tenant("other").await);
    site.channel(api, "orders", "/ok").await;
    let ids = publish(api, json!(vec![json!({"channel": "orders", "delay": "2h", "activity": {}}); 5])).await;
    api.until("/v1/deliveries?status=pending", |page| items(page).len() == 5).await;
    for action in ["cancel", "send-now"] {
        other.post(&format!("/v1/deliveries/{}/{action}", ids[0]), "").await.refuses(404, "no delivery");
        assert_eq!(
            other.post(&format!("/v1/deliveries/{action}"), json!({"filter": {}})).await.expect(202)["expected"],
            0
        );
    }
    api.post(&format!("/v1/deliveries/{}/send-now", ids[0]), "").await.expect(202);
    api.until_status(&ids[0], "sent").await;
    api.post(&format!("/v1/deliveries/{}/cancel", ids[0]), "").await.refuses(409, "is sent already");
    let results = api.post("/v1/deliveries/cancel", json!({"ids": ids[..2]})).await.expect(200);
    assert!(items(&results).iter().map(|item| item["done"] == true).eq([false, true]));
    api.post("/v1/deliveries/cancel", json!({"filter": {"status": "sent"}})).await.refuses(422, "never what is sent");

    let job = api.post("/v1/deliveries/cancel", json!({"filter": {"channel": "orders"}})).await.expect(202);
    assert_eq!((&job["action"], &job["expected"]), (&json!("cancel"), &json!(3)));
    api.until("/v1/dead-letters?reason=cancelled", |page| items(page).len() == 4).await;
    let replayed = api.post(&format!("/v1/dead-letters/{}/replay", ids[1]), "").await.expect(202);
    assert!(text(&replayed["note"]).starts_with("It waits for its time"));
    assert_eq!(site.bodies().len(), 1);
}

#[tokio::test]
async fn the_console_lists_a_blocked_key_as_text_and_leads_to_its_head() {
    let site = Site::start().await;
    let api = &site.admin;
    site.channel(api, "orders", "/fail").await;
    api.call("PATCH", "/v1/channels/orders", json!({"on_dead_letter": "block"})).await.expect(200);
    let ids = publish(api, json!(vec![json!({"channel": "orders", "order_key": "<b>", "activity": {}}); 2])).await;
    api.until("/v1/status", |status| status["waiting_keys"][0]["length"] == 2).await;
    let browser = site.anonymous().signed_in(&site.key(None, false).await).await;
    browser.get("/console").await.shows(200, &format!(r#"{}">&lt;b&gt;</a>"#, ids[0]));
    browser.get(&format!("/console/deliveries/{}", ids[0])).await.shows(200, "Its order key waits until");
    browser
        .get(&format!("/console/deliveries/{}", ids[1]))
        .await
        .shows(200, &format!(r#"href="/console/deliveries/{}""#, ids[0]));
}
