//! Tools leave alone what must stand: what an API made, a rotation, and a delivery that was sent.

use serde_json::json;

use crate::{
    rig::{Endpoint, Served, System, channel, text},
    scenarios::{assert_has, assert_says, each},
};

const FIRST_SECRET: &str = "whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0";

#[test]
fn a_prune_without_an_owner_deletes_nothing_that_an_api_made() {
    let endpoint = Endpoint::healthy();
    let (served, url) = (Served::svix(&endpoint).0, endpoint.url("/theirs"));
    let key = served.tenants_key();
    key.post("/v1/channels", json!({"id": "by-key", "config": {"url": url}})).is(201);
    key.call("PUT", "/v1/rules/all", json!({"channels": ["by-key"]})).is(200);
    served.portal().submit("/new", &[("url", &url)]).is(200);
    served.admin.call("PUT", "/v1/event-types/order.paid", json!({})).is(200);
    let theirs = || {
        let lists = ["channels list", "rules list"].map(|list| served.cli.json(list).len());
        (lists, served.operator.json("event-types list").len(), served.admin.get("/api/v1/app/acme-uid").status)
    };
    assert_eq!(theirs(), ([3, 1], 1, 200));

    let [kept, dropped] = ["kept", "dropped"].map(|id| channel(id, &endpoint, json!({})));
    served.operator.feed("apply -", &json!({"channels": [kept, dropped]}).to_string()).ok();
    served.operator.feed("apply - --prune --yes", &json!({"channels": [kept]}).to_string()).ok();
    assert_eq!(theirs(), ([3, 1], 1, 200));
    assert_eq!(each(&served.operator.json("--tenant default channels list"), "id"), ["kept"]);
}

/// `bring_back` offers `old`, the channel's first secret, again. It answers its standard error.
#[track_caller]
fn assert_rotations_stand(served: &Served, id: &str, endpoint: &Endpoint, old: &str, bring_back: impl Fn() -> String) {
    for options in ["", "--grace 0s --revoke-older"] {
        served.cli.run(&format!("channels rotate-secret {id} {options}")).ok();
        let (current, warnings) = (served.secret(id), bring_back());
        assert_eq!(served.secret(id), current, "after `rotate-secret {options}`");
        assert_says(&warnings, "warning");
        assert_says(&warnings, "secret");
    }
    served.settle(id);
    let request = endpoint.requests().pop().unwrap();
    assert!(request.is_signed_with(&served.secret(id)) && !request.is_signed_with(old));
}

#[test]
fn apply_does_not_bring_back_a_secret_that_was_rotated_away_or_revoked() {
    let (served, endpoint) = (Served::start(), Endpoint::healthy());
    let file = json!({"channels": [channel("shop", &endpoint, json!({"secret": FIRST_SECRET}))]}).to_string();
    let apply = || {
        let ran = served.cli.feed("apply -", &file);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.err
    };
    apply();
    assert_rotations_stand(&served, "shop", &endpoint, FIRST_SECRET, apply);

    let fresh = format!("whsec_{}", "B".repeat(32));
    served.add_channel("shop", &endpoint, json!({"secret": fresh}));
    assert_eq!(served.secret("shop"), fresh);
}

#[test]
fn a_second_import_does_not_bring_back_a_secret_that_was_rotated_away_or_revoked() {
    let endpoint = Endpoint::healthy();
    let (source, shop) = Served::svix(&endpoint);
    let (served, token) = (Served::start().acting_for(&source.tenant), source.operator.one("keys create --admin"));
    let import = || {
        let ran =
            served.operator.run(&format!("import svix --url {} --token {}", source.dev.url(), text(&token["key"])));
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.err
    };
    import();
    assert_eq!(served.secret(&shop), source.secret(&shop));
    assert_rotations_stand(&served, &shop, &endpoint, &source.secret(&shop), import);
}

fn a_sent_delivery_is_only_sent_again_on_purpose(replay: impl Fn(&Served, &str)) {
    let (served, endpoint) = (Served::start(), Endpoint::healthy());
    served.add_channel("shop", &endpoint, json!({"tracking": "full"}));
    let id = served.send("once", "shop", json!({}));
    served.await_status(&id, "sent");
    replay(&served, &id);
    served.settle("shop");
    assert_has(&served.show(&id), json!({"status": "sent", "replays": 0}));
    assert_eq!(endpoint.accepted_texts(), ["marker", "once"]);

    served.cli.run(&format!("deliveries send-again {id}")).ok();
    assert_eq!(endpoint.await_requests(3)[2].id, id);
}

#[test]
fn the_command_refuses_to_replay_a_sent_delivery() {
    a_sent_delivery_is_only_sent_again_on_purpose(|served, id| {
        served.cli.run(&format!("dead replay {id}")).fails_with(&["sent"]);
    });
}

#[test]
fn the_api_refuses_to_replay_a_sent_delivery() {
    a_sent_delivery_is_only_sent_again_on_purpose(|served, id| {
        served.admin.post(&format!("/v1/dead-letters/{id}/replay"), "").is(409);
        let each = served.admin.post("/v1/dead-letters/replay", json!({"ids": [id]})).is(200);
        assert!(each["items"][0]["error"].is_string(), "{each}");
    });
}

#[test]
fn a_prune_names_and_keeps_what_has_no_known_maker_until_a_file_has_listed_it() {
    let (system, endpoint) = (System::stopped(), Endpoint::healthy());
    let [kept, old] = ["kept", "old"].map(|id| channel(id, &endpoint, json!({})));
    let [both, one] = [json!({"channels": [kept, old]}), json!({"channels": [kept]})].map(|file| file.to_string());
    system.operator.feed("apply -", &both).ok();
    system.forget_owner("default/channel/old");

    let ran = system.operator.feed("apply - --prune --yes", &one);
    assert_says(&ran.err, "--prune keeps 1 object whose maker is not known: channel old");
    assert_says(&ran.ok(), "0 deleted");
    system.operator.feed("apply -", &both).ok();
    assert_says(&system.operator.feed("apply - --prune --yes", &one).ok(), "1 deleted");
}
