//! Publishing: bytes, ids and limits.

use doorstep_core::{domain::limits::MESSAGE_BYTES, store::ports::Queue};
use serde_json::{Value, json};

use crate::site::{Site, items, text};

const AWKWARD: &str = r#"{"z":1, "a":"\u00e9<&>","n":1.10,"big":123456789012345678901234567890,"e":1e999}"#;

#[tokio::test]
async fn an_activity_keeps_its_bytes_on_every_way_in_and_out() {
    let site = Site::start().await;
    let api = &site.admin;
    site.channel(api, "orders", "/fail").await;
    let message = format!(r#"{{"channel":"orders","activity":{AWKWARD}}}"#);
    let one = text(&api.post("/v1/messages", &message).await.expect(202)["deliveries"][0]);
    let listed =
        text(&api.post("/v1/messages", format!(" [ {message} ]")).await.expect(202)["items"][0]["deliveries"][0]);
    api.until("/v1/dead-letters", |page| items(page).len() == 2).await;
    let answers = [
        api.get(&format!("/v1/deliveries/{one}")).await,
        api.get(&format!("/v1/deliveries/{listed}/preview")).await,
        api.post("/v1/messages/explain", &message).await,
        api.post("/v1/channels/orders/test", AWKWARD).await,
    ];
    for answer in answers {
        assert!(answer.text.contains(&format!(r#""activity":{AWKWARD}"#)), "{answer:?}");
    }
    let console = site.anonymous().signed_in(&site.key(None, true).await).await;
    assert_eq!(console.get(&format!("/console/deliveries/{one}/activity")).await.text, AWKWARD);
    assert_eq!(site.bodies(), [AWKWARD; 3]);
}

#[tokio::test]
async fn the_idempotency_key_is_the_id_and_the_keys_tenant_the_default() {
    let site = Site::start().await;
    let api = site.tenant("acme").await.with("idempotency-key", "k1");
    site.channel(&api, "orders", "/ok").await;
    let message = json!({"channel": "orders", "activity": {}});
    let list = json!([message, {"id": 7, "channel": "orders", "activity": {}}, message]);
    for _ in 0..2 {
        let one = api.post("/v1/messages", &message).await.expect(202);
        assert_eq!((&one["id"], &one["tenant"]), (&json!("k1"), &json!("acme")));
        let many = api.post("/v1/messages", &list).await.expect(202);
        assert_eq!(items(&many).iter().map(|item| text(&item["id"])).collect::<Vec<_>>(), ["k1:0", "7", "k1:2"]);
    }
    let drained = json!({"queue": "intake", "ready": 0, "in_flight": 0, "delayed": 0});
    site.admin.until("/v1/status", |status| status["queues"][0] == drained).await;
    assert_eq!(items(&api.get("/v1/deliveries?status=sent").await.expect(200)).len(), 4);
    assert_eq!(site.bodies().len(), 4);
}

#[tokio::test]
async fn a_wrong_request_is_refused_whole_with_its_cause() {
    let site = Site::start().await;
    let good = json!({"channel": "orders", "activity": {}});
    let large = |bytes| json!({"activity": {"text": "x".repeat(bytes)}}).to_string();
    let cases = [
        (String::new(), 400, "not JSON"),
        ("{\"activity\":".into(), 400, "not JSON"),
        ("7".into(), 422, "JSON object"),
        ("[]".into(), 422, "1 to 500"),
        (Value::from(vec![good.clone(); 501]).to_string(), 422, "not 501"),
        (json!({"text": "no envelope"}).to_string(), 422, "no `activity`"),
        (json!([good, {"chanel": "orders", "activity": {}}]).to_string(), 422, "position 1: unknown key `chanel`"),
        (format!(r#"{{"activity":{{"a":{}{}}}}}"#, "[".repeat(50_000), "]".repeat(50_000)), 422, "nests deeper"),
        (large(MESSAGE_BYTES), 413, "1 MiB"),
        (large(4 * MESSAGE_BYTES), 413, "4 MiB"),
    ];
    for (body, status, words) in cases {
        site.admin.post("/v1/messages", body).await.refuses(status, words);
    }
    site.admin.with("idempotency-key", "").post("/v1/messages", &good).await.refuses(400, "Idempotency-Key");
    site.admin.with("idempotency-key", &"k".repeat(257)).post("/v1/messages", &good).await.refuses(422, "256 bytes");
    // Anything that had been queued would be on the queue still, or have a record by now.
    assert_eq!(site.instance.ports.queues.depth(Queue::Intake).await.unwrap(), Default::default());
    assert!(items(&site.admin.get("/v1/deliveries").await.expect(200)).is_empty());
}

#[tokio::test]
async fn a_rule_from_the_api_routes_messages() {
    let site = Site::start().await;
    let api = site.tenant("acme").await;
    let rule = json!({"when": {"field": "type", "op": "eq", "value": "paid"}, "channels": ["orders"]});
    api.call("PUT", "/v1/rules/paid", &rule).await.refuses(422, "no channel `orders`");
    site.channel(&api, "orders", "/ok").await;
    api.call("PUT", "/v1/rules/paid", json!({"id": "other", "channels": ["orders"]})).await.refuses(422, "URL");
    let stored = api.call("PUT", "/v1/rules/paid", &rule).await.expect(200);
    assert_eq!(api.get("/v1/rules").await.expect(200), json!({"items": [stored]}));
    let message = json!({"activity": {"type": "paid"}});
    assert_eq!(api.post("/v1/messages/explain", &message).await.expect(200)["deliveries"][0]["rule"], "paid");
    api.post("/v1/messages", &message).await.expect(202);
    api.until("/v1/deliveries?status=sent", |page| items(page).len() == 1).await;
    api.call("DELETE", "/v1/rules/paid", "").await.expect(204);
    api.get("/v1/rules/paid").await.refuses(404, "no such rule");
}

#[tokio::test]
async fn a_requests_trace_goes_out_with_its_messages() {
    let (site, trace) = (Site::start().await, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    site.channel(&site.admin, "orders", "/ok").await;
    let body = format!("\u{FEFF}{}", json!({"channel": "orders", "activity": {}}));
    let published = site.admin.with("traceparent", trace).post("/v1/messages", body).await.expect(202);
    site.admin.until_status(&text(&published["deliveries"][0]), "sent").await;
    assert_eq!(site.received.lock().unwrap()[0].0["traceparent"], trace);
}
