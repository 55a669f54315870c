//! What a company's backend does for its customers: the catalog, subscriptions, keys, finding, health and the audit log.

use serde_json::{Value, json};

use crate::site::{Client, Site, items, text};

async fn acme(site: &Site) -> Client {
    site.admin.post("/v1/tenants", json!({"id": "acme"})).await.expect(201);
    let made = site.admin.post("/v1/keys", json!({"tenant": "acme", "name": "backend"})).await.expect(201);
    site.anonymous().bearing(&text(&made["key"]))
}

fn subscribed(site: &Site, id: &str, pattern: &str) -> Value {
    json!({"id": id, "config": {"url": site.endpoint}, "event_types": [pattern], "tracking": "full"})
}

async fn publish(client: &Client, id: &str, event_type: &str, tags: &[&str]) {
    let message = json!({"id": id, "event_type": event_type, "tags": tags, "activity": {"of": id}});
    client.post("/v1/messages", message).await.expect(202);
}

async fn found(client: &Client, query: &str) -> Vec<String> {
    let page = client.get(&format!("/v1/deliveries?{query}")).await.expect(200);
    let name = |item: &Value| format!("{} {}", text(&item["message_id"]), text(&item["channel"]));
    let mut names = Vec::from_iter(items(&page).iter().map(name));
    names.sort();
    names
}

async fn await_sent(client: &Client, count: usize) {
    client.until("/v1/deliveries?status=sent&limit=1000", |page| items(page).len() == count).await;
}

#[tokio::test]
async fn the_catalog_names_the_nearest_type_checks_a_schema_and_gives_a_test_its_example() {
    let site = Site::start().await;
    let acme = acme(&site).await;
    let entry = json!({"example": {"total": 1200}, "schema": {"type": "object", "required": ["total"]}});
    site.admin.call("PUT", "/v1/event-types/order.paid", entry).await.expect(200);
    let outside = json!({"schema": {"$ref": "other.json"}});
    site.admin.call("PUT", "/v1/event-types/order.odd", outside).await.refuses(422, "schema");

    acme.post("/v1/channels", subscribed(&site, "shop", "order.payed")).await.refuses(422, "order.paid");
    acme.post("/v1/channels", subscribed(&site, "shop", "order.*")).await.expect(201);
    let explained = acme.post("/v1/messages/explain", json!({"event_type": "order.paid", "activity": {}})).await;
    let explained = explained.expect(200);
    assert_eq!(
        (&explained["subscriptions"][0]["matched"], &explained["schema"]["fits"]),
        (&json!(true), &json!(false))
    );
    assert!(explained["schema"].to_string().contains("total"), "{explained}");
    acme.post("/v1/channels/shop/test?event_type=order.paid", "").await.expect(200);
    assert_eq!(site.bodies(), [r#"{"total":1200}"#]);
}

#[tokio::test]
async fn a_subscription_holds_for_the_very_next_message() {
    let site = Site::start().await;
    let (acme, mut expected) = (acme(&site).await, Vec::new());
    // Past the channels that get a partition of their own.
    for n in 0..12 {
        acme.post("/v1/channels", subscribed(&site, &format!("c{n}"), &format!("t{n}"))).await.expect(201);
        publish(&acme, &format!("m{n}"), &format!("t{n}"), &[]).await;
        await_sent(&acme, n + 1).await;
        expected.push(format!("m{n} c{n}"));
    }
    acme.call("PATCH", "/v1/channels/c0", json!({"event_types": ["t11"]})).await.expect(200);
    publish(&acme, "unwanted", "t0", &[]).await;
    publish(&acme, "twice", "t11", &[]).await;
    await_sent(&acme, 14).await;
    expected.extend(["twice c0".into(), "twice c11".into()]);
    expected.sort();
    assert_eq!(found(&acme, "").await, expected);
    assert_eq!(found(&acme, "channel=c11").await, ["m11 c11", "twice c11"]);
}

#[tokio::test]
async fn what_matches_nothing_is_kept_if_the_tenant_says_so_and_can_be_replayed() {
    let site = Site::start().await;
    let acme = acme(&site).await;
    site.admin.call("PATCH", "/v1/tenants/acme", json!({"unmatched": "dead_letter"})).await.expect(200);
    publish(&acme, "early", "order.paid", &["user:7"]).await;
    let dead = acme.until("/v1/dead-letters", |page| items(page).len() == 1).await["items"][0].clone();
    assert_eq!((&dead["reason"], &dead["event_type"]), (&json!("unmatched"), &json!("order.paid")));

    acme.post("/v1/channels", subscribed(&site, "shop", "order.*")).await.expect(201);
    acme.post(&format!("/v1/dead-letters/{}/replay", text(&dead["id"])), "").await.expect(202);
    await_sent(&acme, 1).await;
    assert_eq!(found(&acme, "tag=user:7&status=sent").await, ["early shop"]);
}

#[tokio::test]
async fn deliveries_are_found_by_tag_type_and_message_and_are_counted() {
    let site = Site::start().await;
    let acme = acme(&site).await;
    for (id, pattern) in [("all", "*"), ("orders", "order.*")] {
        acme.post("/v1/channels", subscribed(&site, id, pattern)).await.expect(201);
    }
    publish(&acme, "a", "order.paid", &["order:1041", "user:7"]).await;
    publish(&acme, "b", "order.sent", &["order:1042"]).await;
    publish(&acme, "c", "user.left", &["user:7"]).await;
    await_sent(&acme, 5).await;

    for client in [&acme, &site.admin] {
        assert_eq!(found(client, "tag=user:7").await, ["a all", "a orders", "c all"]);
        assert_eq!(found(client, "tag=order:1042&channel=all").await, ["b all"]);
        assert_eq!(found(client, "tag=order").await, [""; 0]);
        assert_eq!(found(client, "event_type=user.left").await, ["c all"]);
        assert_eq!(found(client, "event_type=order.*&channel=orders").await, ["a orders", "b orders"]);
        assert_eq!(found(client, "message_id=b").await, ["b all", "b orders"]);
    }
    let export = acme.get("/v1/deliveries/export?message_id=c").await.text;
    assert!(export.contains("event_type") && export.contains("user.left"), "{export}");
    let stats = acme.get("/v1/channels/orders/stats").await.expect(200);
    for period in [&stats["day"], &stats["week"]] {
        let counts = [&period["sent"], &period["failed"], &period["waiting"], &period["response_ms"]["attempts"]];
        assert_eq!(counts, [2, 0, 0, 2]);
    }
}

#[tokio::test]
async fn a_key_ends_at_its_time_and_with_its_tenant() {
    let site = Site::start().await;
    let acme = acme(&site).await;
    let past = json!({"tenant": "acme", "expires_at": "2020-01-01T00:00:00Z"});
    site.admin.post("/v1/keys", past).await.refuses(422, "expires_at");
    site.admin.post("/v1/keys", "{}").await.refuses(422, "tenant");
    let ends = site.instance.now() + doorstep_core::domain::time::DAY;
    let made = site.admin.post("/v1/keys", json!({"tenant": "acme", "expires_at": ends})).await.expect(201);
    site.anonymous().bearing(&text(&made["key"])).get("/v1/status").await.expect(200);
    let clock = std::sync::Arc::new(doorstep_tests::stand_ins::StoppedClock::at(ends));
    let later = site.instance(|ports| ports.clock = clock);
    later.bearing(&text(&made["key"])).get("/v1/status").await.refuses(401, "expired");

    acme.get("/v1/status").await.expect(200);
    site.admin.call("DELETE", "/v1/tenants/acme", "").await.expect(204);
    acme.get("/v1/status").await.refuses(401, "revoked");
}

#[tokio::test]
async fn the_audit_log_says_who_did_what_and_holds_no_secret() {
    let site = Site::start().await;
    let acme = acme(&site).await;
    let dead = site.dead_letters(&acme, 2).await;
    let first = acme.get("/v1/channels/orders/secret").await.expect(200);
    let second = acme.post("/v1/channels/orders/rotate-secret", "").await.expect(200);
    let patch = json!({"config": {"url": format!("{}/?token=hunter2", site.endpoint)}});
    acme.call("PATCH", "/v1/channels/orders", patch).await.expect(200);
    acme.post(&format!("/v1/dead-letters/{}/replay", dead[0]), "").await.expect(202);
    acme.post(&format!("/v1/dead-letters/{}/discard", dead[1]), "").await.expect(200);
    site.admin.post("/v1/tenants/acme/erase", json!({"message_id": "evt-0"})).await.expect(202);

    let log = acme.get("/v1/audit").await.expect(200);
    let told = |entry: &Value| format!("{} {}", text(&entry["by"]).split(' ').next().unwrap(), text(&entry["action"]));
    let mut told = Vec::from_iter(items(&log).iter().map(told));
    told.sort();
    let expected = [
        "admin deliveries.erased",
        "admin key.created",
        "admin tenant.created",
        "backend channel.changed",
        "backend channel.created",
        "backend delivery.discarded",
        "backend delivery.replayed",
        "backend secret.revealed",
        "backend secret.rotated",
    ];
    assert_eq!(told, expected);
    for secret in [text(&first["secret"]), text(&second["secret"]), "hunter2".into(), "dsk_".into()] {
        assert!(!log.to_string().contains(&secret), "{log}");
    }
}
