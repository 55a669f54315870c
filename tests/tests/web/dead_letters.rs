//! Finding, replaying and discarding dead letters.

use std::collections::BTreeSet;

use serde_json::json;

use crate::site::{Site, items, text};

#[tokio::test]
async fn a_query_is_decoded_once_and_our_cursors_lead_through_every_match() {
    let site = Site::start().await;
    let api = &site.admin;
    // An unknown channel's name is part of its error.
    for channel in ["a b\"c", "a%20b%22c"] {
        api.post("/v1/messages", json!(vec![json!({"channel": channel, "activity": {}}); 5])).await.expect(202);
    }
    api.until("/v1/dead-letters", |page| items(page).len() == 10).await;
    for (query, channel) in [("a%20b%22c", "a b\"c"), ("a%2520b%2522c", "a%20b%22c")] {
        for path in ["/v1/dead-letters?error", "/v1/dead-letters?channel", "/v1/deliveries?channel"] {
            let (mut seen, mut cursor) = (Vec::new(), Some(String::new()));
            while let Some(at) = cursor {
                let page = api.get(&format!("{path}={query}&limit=2&cursor={at}")).await.expect(200);
                assert!(items(&page).len() <= 2 && items(&page).iter().all(|item| item["channel"] == channel));
                seen.extend(items(&page).iter().map(|item| text(&item["id"])));
                cursor = page["next_cursor"].as_str().map(Into::into);
            }
            assert_eq!((seen.len(), BTreeSet::from_iter(&seen).len()), (5, 5), "{path}={query}");
        }
    }
    let wrong = [
        ("cursor=nonsense", "cursor"),
        ("cursor=bm8.00000000", "cursor"),
        ("limit=0", "1 to 1000"),
        ("limit=many", "limit"),
        ("reason=bad-luck", "exhausted"),
        ("since=soon", "not a time"),
        ("since=1h&until=2h", "after until"),
        ("chanel=orders", "chanel"),
        ("channel=a&channel=b", "duplicate"),
    ];
    for (query, words) in wrong {
        api.get(&format!("/v1/dead-letters?{query}")).await.refuses(400, words);
    }
}

#[tokio::test]
async fn dead_letters_are_replayed_and_discarded_one_by_one_and_by_list() {
    let site = Site::start().await;
    let (api, dead) = (&site.admin, site.dead_letters(&site.admin, 4).await);
    site.mend(api).await;
    api.post(&format!("/v1/dead-letters/{}/replay", dead[0]), "").await.expect(202);
    let sent = api.until_status(&dead[0], "sent").await;
    assert!(text(&sent["history"][1]["replayed_by"]).starts_with("admin (key_"));
    api.post(&format!("/v1/dead-letters/{}/discard", dead[0]), "").await.refuses(409, "not a dead letter");

    let results = api.post("/v1/dead-letters/discard", json!({"ids": [dead[0], dead[1], dead[1]]})).await.expect(200);
    assert_eq!(items(&results).iter().map(|item| item["done"] == true).collect::<Vec<_>>(), [false, true]);
    api.get(&format!("/v1/deliveries/{}", dead[1])).await.refuses(404, "no delivery");

    // None of these may be taken for "all".
    for body in [json!({}), json!({"ids": []}), json!({"filter": {"chanel": "x"}}), json!({"ids": dead, "filter": {}})]
    {
        api.post("/v1/dead-letters/discard", body).await.refuses(422, "");
    }
    let causes = api.get("/v1/causes").await.expect(200);
    assert_eq!((&causes["items"][0]["count"], &causes["items"][0]["error_start"]), (&json!(2), &json!("HTTP 400")));
}

#[tokio::test]
async fn a_bulk_replay_goes_on_after_its_request_and_sends_each_once() {
    let site = Site::start().await;
    let api = site.tenant("acme").await;
    site.dead_letters(&api, 12).await;
    site.mend(&api).await;
    let started = api.post("/v1/dead-letters/replay", json!({"filter": {"reason": "rejected"}, "rate": 5})).await;
    let job = started.expect(202);
    assert_eq!((&job["expected"], &job["done"], &job["finished"]), (&json!(12), &json!(0), &json!(false)));
    assert_eq!(api.until(started.header("location"), |job| job["finished"] == true).await["done"], 12);
    api.until("/v1/deliveries?status=sent", |page| items(page).len() == 12).await;
    assert_eq!(site.bodies().len(), 24);
}

/// A dead letter of a channel with `tracking: full`, whose endpoint has been mended.
async fn replayable(site: &Site) -> String {
    let dead = site.dead_letters(&site.admin, 1).await.remove(0);
    site.admin.call("PATCH", "/v1/channels/orders", json!({"tracking": "full"})).await.expect(200);
    site.mend(&site.admin).await;
    dead
}

#[tokio::test]
async fn a_second_replay_from_one_page_is_refused_and_sending_again_is_its_own_action() {
    let site = Site::start().await;
    let (dead, operator) = (replayable(&site).await, site.anonymous().signed_in(&site.key(None, false).await).await);
    let form = async |page: &str, action: &str| {
        let (page, field) = (operator.get(page).await.text, format!("seen.{dead}"));
        let seen = page.split_once(&format!(r#"name="{field}" value=""#)).unwrap().1.split_once('"').unwrap().0;
        format!("action={action}&id={dead}&{field}={seen}&{}", operator.form_token().await)
    };
    let (own_page, selected) = (format!("/console/deliveries/{dead}"), "/console/dead-letters/selected");
    let (replay, from_the_list) = (form(&own_page, "replay").await, form("/console/dead-letters", "replay").await);
    assert_eq!(operator.post(selected, &replay).await.status, 303);
    site.admin.until_status(&dead, "sent").await;
    for older in [replay, from_the_list] {
        operator.post(selected, older).await.shows(409, "has changed since it was shown, and is sent now");
    }
    operator.post(selected, form(&own_page, "replay").await).await.shows(409, "is sent, not a dead letter");
    assert_eq!(site.bodies().len(), 2);

    let again = form(&own_page, "send-again").await;
    assert_eq!(operator.post(selected, &again).await.status, 303);
    site.admin.until_status(&dead, "sent").await;
    operator.post(selected, again).await.shows(409, "has changed since it was shown");
    assert_eq!(site.bodies().len(), 3);
}

#[tokio::test]
async fn a_request_that_says_what_it_saw_acts_once_and_only_send_again_takes_a_sent_one() {
    let site = Site::start().await;
    let (dead, api) = (replayable(&site).await, &site.admin);
    let seen = text(&api.until_status(&dead, "failed").await["updated_at"]);
    let (replay, again) = (format!("/v1/dead-letters/{dead}/replay"), format!("/v1/deliveries/{dead}/send-again"));
    api.post(&again, "").await.refuses(409, "only what was sent can be sent again");
    api.post(&format!("{replay}?seen=yesterday"), "").await.refuses(400, "seen");
    api.post(&format!("{replay}?seen={seen}"), "").await.expect(202);
    api.until_status(&dead, "sent").await;
    api.post(&format!("{replay}?seen={seen}"), "").await.refuses(409, "has changed since it was shown");
    let listed = api.post("/v1/dead-letters/replay", json!({"ids": [dead], "seen": {&dead: seen}})).await.expect(200);
    assert_eq!((&listed["items"][0]["done"], site.bodies().len()), (&json!(false), 2));
    api.post("/v1/dead-letters/replay", json!({"filter": {}, "seen": {&dead: seen}})).await.refuses(422, "seen");
    api.post(&replay, "").await.refuses(409, "is sent, not a dead letter");
    api.post(&again, "").await.expect(202);
    api.until_status(&dead, "sent").await;
    assert_eq!(site.bodies().len(), 3);
}
