//! Slack, against a server that answers as Slack's reference says.

use std::time::Duration;

use doorstep_core::domain::{
    channel::Channel,
    outcome::{Outcome, Trouble},
};
use serde_json::json;

use super::{endpoint::*, sender::*};

const POSTED: &str = r#"{"ok":true,"channel":"C123","ts":"1503435956.000247","message":{"text":"hi"}}"#;

fn hook(slack: &Endpoint) -> Channel {
    channel("slack", json!({"url": slack.url("/services/T000/B000/HOOKSECRET")}))
}

fn bot(slack: &Endpoint) -> Channel {
    channel("slack", json!({"base_url": slack.url("/api/"), "token": "xoxb-BOTSECRET", "channel": "C123"}))
}

#[tokio::test]
async fn text_stays_text() {
    let slack = Endpoint::always(reply(200, "ok")).await;
    let activity = json!({"text": "<!channel> @here *a* &lt; <https://x.test|b>", "channel": "C9", "blocks": [{}]});
    assert_eq!(Sender::new().send_activity(&hook(&slack), &activity.to_string()).await.outcome, SENT);
    let text = "&lt;!channel&gt; @here *a* &amp;lt; &lt;https://x.test|b&gt;";
    assert_eq!(slack.last().json(), json!({"text": text, "mrkdwn": false, "link_names": false}));
}

#[tokio::test]
async fn a_channel_can_ask_for_markup_and_blocks() {
    let slack = Endpoint::always(reply(200, "ok")).await;
    let mut channel = hook(&slack);
    channel.config.insert("markup".into(), true.into());
    Sender::new().send_activity(&channel, r#"{"text":"<!here>","blocks":[{"type":"divider"}]}"#).await;
    let posted = json!({"text": "<!here>", "blocks": [{"type": "divider"}], "mrkdwn": true, "link_names": false});
    assert_eq!(slack.last().json(), posted);
}

#[tokio::test]
async fn a_bot_posts_with_its_token() {
    let slack = Endpoint::always(reply(200, POSTED)).await;
    let answer = Sender::new().send(&bot(&slack)).await;
    assert_eq!((answer.outcome, answer.excerpt), (SENT, None));
    let request = slack.last();
    assert_eq!((request.path.as_str(), &request.json()["channel"]), ("/api/chat.postMessage", &json!("C123")));
    assert_eq!(request.header("authorization"), "Bearer xoxb-BOTSECRET");
    assert_eq!(request.header("content-type"), "application/json; charset=utf-8");
}

#[tokio::test]
async fn the_web_api_can_fail_with_a_200() {
    let error = |code: &str| json!({"ok": false, "error": code}).to_string();
    let (why, retry_after) = ("Slack: ratelimited".into(), Some(Duration::from_secs(30)));
    for (answer, outcome) in [
        (reply(200, &error("channel_not_found")), rejected("Slack: channel_not_found")),
        (reply(200, &error("invalid_auth")), rejected("Slack: invalid_auth")),
        (reply(200, &error("is_archived")), Outcome::Gone("Slack: is_archived".into())),
        (reply(200, &error("fatal_error")), retried("Slack: fatal_error")),
        (reply(200, &error("rate_limited")), Outcome::unavailable("Slack: rate_limited", Trouble::Throttled)),
        (
            reply_with(429, "retry-after: 30", &error("ratelimited")),
            Outcome::Unavailable { why, retry_after, trouble: Trouble::Throttled },
        ),
        (reply(200, r#"{"ok":false,"error":"No xoxb-BOTSECRET"}"#), rejected("Slack: not ok")),
        (reply(502, "<html>"), retried("HTTP 502")),
    ] {
        let answer = Sender::new().send(&bot(&Endpoint::always(answer).await)).await;
        assert_eq!(answer.outcome, outcome);
        assert!(!format!("{answer:?}").contains("BOTSECRET"));
    }
}

#[tokio::test]
async fn an_incoming_webhook_fails_with_a_status_and_a_word() {
    for (status, word, outcome) in [
        (400, "invalid_payload", rejected("Slack: invalid_payload")),
        (403, "action_prohibited", rejected("Slack: action_prohibited")),
        (404, "no_service", rejected("Slack: no_service")),
        (410, "channel_is_archived", Outcome::Gone("Slack: channel_is_archived".into())),
        (500, "rollup_error", retried("Slack: rollup_error")),
        (200, r#"{"ok":false,"error":"invalid_token"}"#, rejected("Slack: invalid_token")),
    ] {
        assert_eq!(Sender::new().send(&hook(&Endpoint::always(reply(status, word)).await)).await.outcome, outcome);
    }
}

#[tokio::test]
async fn any_other_2xx_is_sent() {
    for body in [r#"{"success":true}"#, "OK", "", "accepted", "<html>", r#"{"error":null}"#] {
        let server = Endpoint::always(reply(200, body)).await;
        for channel in [hook(&server), bot(&server)] {
            assert_eq!(Sender::new().send(&channel).await.outcome, SENT, "{body}");
        }
    }
}

#[tokio::test]
async fn an_activity_without_text_is_rejected_unsent() {
    let slack = Endpoint::always(reply(200, "ok")).await;
    for activity in ["{}", r#"{"text":" "}"#, r#"{"text":5}"#] {
        let outcome = Sender::new().send_activity(&hook(&slack), activity).await.outcome;
        assert!(matches!(&outcome, Outcome::Rejected(why) if why.contains("`text`")), "{outcome:?}");
    }
    assert_eq!(slack.connections(), 0);
}

#[test]
fn a_config_names_one_way_to_post() {
    for (config, start) in [
        (json!({}), "config: needs an incoming webhook's url, or a token"),
        (json!({"token": "a"}), "config.channel: is required"),
        (json!({"url": "https://a.test", "channel": "b"}), "config.channel: is for chat.postMessage"),
        (json!({"token": "a", "channel": "b", "base_url": "https://a.test?x"}), "config.base_url: cannot hold"),
        (json!({"url": "https://a.test", "markup": "maybe"}), "config.markup: must be true or false"),
    ] {
        let refusal = Sender::new().refusal(&channel("slack", config));
        assert!(refusal.starts_with(start), "{refusal}");
    }
}
