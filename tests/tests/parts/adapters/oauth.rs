//! OAuth 2 client credentials, against a token endpoint that answers as RFC 6749 says.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use doorstep_core::domain::{
    channel::Channel,
    outcome::{Outcome, Trouble},
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{endpoint::*, sender::*};

const REFUSED: &str = "HTTP 401: the OAuth token was refused, so the next attempt has a new one";

/// Issues `access-1`, `access-2` and so on.
pub async fn issuer(expires_in: Value) -> Endpoint {
    let issued = AtomicUsize::new(0);
    Endpoint::answering(move |_| {
        let token = format!("access-{}", issued.fetch_add(1, SeqCst) + 1);
        reply(200, &json!({"access_token": token, "token_type": "bearer", "expires_in": expires_in}).to_string())
    })
    .await
}

pub fn protected(endpoint: &Endpoint, issuer: &Endpoint) -> Channel {
    let oauth2 = json!({"token_url": issuer.url("/t"), "client_id": "my:shop", "client_secret": "s3cret +é"});
    channel("webhook", json!({"url": endpoint.url("/in"), "oauth2": oauth2}))
}

#[tokio::test]
async fn the_client_logs_in_by_header_or_in_the_body() {
    let (endpoint, issuer, sender) = (Endpoint::always(reply(200, "")).await, issuer(json!(60)).await, Sender::new());
    let mut channel = protected(&endpoint, &issuer);
    channel.config["oauth2"]["scope"] = json!(["read", "write"]);
    assert_eq!(sender.send(&channel).await.outcome, SENT);
    let asked = issuer.last();
    assert_eq!(asked.header("authorization"), format!("Basic {}", STANDARD.encode("my%3Ashop:s3cret+%2B%C3%A9")));
    assert_eq!(asked.header("content-type"), "application/x-www-form-urlencoded");
    assert_eq!(asked.body, "grant_type=client_credentials&scope=read+write");
    assert_eq!(endpoint.last().header("authorization"), "Bearer access-1");

    let mut channel = protected(&endpoint, &issuer);
    channel.config["oauth2"]["client_auth"] = json!("body");
    channel.config["oauth2"]["audience"] = json!("api");
    sender.send(&channel).await;
    let body = "grant_type=client_credentials&audience=api&client_id=my%3Ashop&client_secret=s3cret+%2B%C3%A9";
    assert_eq!((issuer.last().header("authorization"), issuer.last().body.as_str()), ("", body));
}

#[tokio::test]
async fn one_token_serves_concurrent_requests_until_it_nears_its_end() {
    for expires_in in [json!(600), json!("600")] {
        let (endpoint, issuer) = (Endpoint::always(reply(200, "")).await, issuer(expires_in).await);
        let (mut sender, channel) = (Sender::new(), protected(&endpoint, &issuer));
        for (seconds_later, fetches) in [(0, 1), (500, 1), (50, 2)] {
            sender.now = sender.now + Duration::from_secs(seconds_later);
            assert!(join_all((0..20).map(|_| sender.send(&channel))).await.iter().all(|answer| answer.outcome == SENT));
            assert_eq!(issuer.requests().len(), fetches);
        }
    }
}

#[tokio::test]
async fn a_token_is_not_lent_to_a_channel_with_another_secret() {
    let (endpoint, issuer, sender) = (Endpoint::always(reply(200, "")).await, issuer(json!(60)).await, Sender::new());
    let mut channel = protected(&endpoint, &issuer);
    sender.send(&channel).await;
    channel.config["oauth2"]["client_secret"] = json!("a guess");
    sender.send(&channel).await;
    assert_eq!(endpoint.last().header("authorization"), "Bearer access-2");
}

#[tokio::test]
async fn a_revoked_token_is_renewed_once_for_everyone() {
    let revoking =
        |request: &Received| reply(if request.header("authorization").ends_with("-1") { 401 } else { 200 }, "");
    let (endpoint, issuer, sender) = (Endpoint::answering(revoking).await, issuer(Value::Null).await, Sender::new());
    let channel = protected(&endpoint, &issuer);
    for outcome in [stale(REFUSED), SENT] {
        assert!(join_all((0..20).map(|_| sender.send(&channel))).await.iter().all(|answer| answer.outcome == outcome));
    }
    assert_eq!((issuer.requests().len(), endpoint.requests().len()), (2, 40));
}

#[tokio::test]
async fn a_second_401_is_final_and_shows_no_token() {
    let endpoint = Endpoint::answering(|request| reply(401, &format!("bad {}", request.header("authorization")))).await;
    let (issuer, mut sender) = (issuer(json!(60)).await, Sender::new());
    sender.about.last_error = sender.send(&protected(&endpoint, &issuer)).await.outcome.error();
    let answer = sender.send(&protected(&endpoint, &issuer)).await;
    assert_eq!((answer.outcome, answer.excerpt.unwrap().as_str()), (rejected("HTTP 401"), "bad Bearer ***"));
    assert_eq!((issuer.requests().len(), endpoint.requests().len()), (2, 2));
}

#[tokio::test]
async fn a_last_attempt_takes_no_old_token() {
    let (endpoint, issuer, mut sender) =
        (Endpoint::always(reply(200, "")).await, issuer(json!(600)).await, Sender::new());
    let channel = protected(&endpoint, &issuer);
    for (attempt, seconds_later, token) in
        [(1, 0, "access-1"), (4, 60, "access-1"), (5, 0, "access-2"), (5, 1, "access-2")]
    {
        (sender.about.attempt, sender.now) = (attempt, sender.now + Duration::from_secs(seconds_later));
        sender.send(&channel).await;
        assert_eq!(endpoint.last().header("authorization"), format!("Bearer {token}"));
    }
}

#[tokio::test]
async fn a_token_is_found_in_what_providers_really_answer() {
    let endpoint = Endpoint::always(reply(200, "")).await;
    for body in [
        r#"{"access_token":"t0k","token_type":"BearerToken","expires_in":"1799"}"#,
        r#"{"access_token":"t0k","token_type":"JWT","expires_in":3599.0,"scope":["a"]}"#,
        r#"{"accessToken":"t0k","tokenType":"Bearer","expiresIn":0}"#,
        r#"{"token":"Bearer t0k","token_type":null,"name":"\ud83d"}"#,
        "\u{FEFF}{\"access_token\":\"t0k\"}\r\n",
        "access_token=t0k&scope=repo&token_type=bearer",
    ] {
        let (issuer, sender) = (Endpoint::always(reply(200, body)).await, Sender::new());
        for _ in 0..2 {
            assert_eq!(sender.send(&protected(&endpoint, &issuer)).await.outcome, SENT, "{body}");
        }
        assert_eq!((endpoint.last().header("authorization"), issuer.requests().len()), ("Bearer t0k", 1), "{body}");
    }
}

#[tokio::test]
async fn a_failed_fetch_is_shared_but_not_remembered() {
    let (endpoint, no_token) =
        (Endpoint::always(reply(200, "")).await, "OAuth token: the answer holds no bearer token");
    for (answer, outcome) in [
        (reply(401, r#"{"error":"invalid_client","got":"s3cret +é"}"#), rejected("OAuth token: HTTP 401")),
        (reply(410, ""), rejected("OAuth token: HTTP 410")),
        (reply(503, ""), retried("OAuth token: HTTP 503")),
        (reply(200, "<p>s3cret</p>"), retried(no_token)),
        (reply(200, r#"{"access_token":"s3cret\r\nx: y"}"#), retried(no_token)),
        (reply(200, r#"{"access_token":"s3cret","token_type":"mac"}"#), retried(no_token)),
    ] {
        let (issuer, sender) = (Endpoint::always(answer).await, Sender::new());
        let channel = protected(&endpoint, &issuer);
        for fetches in [1, 2] {
            for answer in join_all((0..10).map(|_| sender.send(&channel))).await {
                assert_eq!(answer.outcome, outcome);
                assert!(!format!("{answer:?}").contains("s3cret"), "{answer:?}");
            }
            assert_eq!(issuer.requests().len(), fetches);
        }
    }
    assert_eq!(endpoint.connections(), 0);
}

#[tokio::test]
async fn the_fetch_is_within_each_requests_own_timeout() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    let silent = Endpoint::scripted(async |_peer| std::future::pending().await).await;
    let [patient, hasty] =
        [30_000, 100].map(|ms| with_policy(protected(&endpoint, &silent), json!({"timeout_ms": ms})));
    let timed_out = Outcome::unavailable("OAuth token: timed out after 100ms", Trouble::TimedOut);
    assert_eq!(sender.send(&hasty).await.outcome, timed_out);
    tokio::select! {
        biased;
        _ = sender.send(&patient) => panic!("the hasty request waited for the patient one's fetch"),
        answer = sender.send(&hasty) => assert_eq!(answer.outcome, timed_out),
    }
}

#[test]
fn bad_settings_are_refused() {
    let refusal =
        |oauth2| Sender::new().refusal(&channel("webhook", json!({"url": "https://a.test", "oauth2": oauth2})));
    assert_eq!(
        refusal(json!({"token_url": "https://b.test", "client_id": 1})),
        "config.oauth2.client_secret: is required"
    );
    assert!(refusal(json!({"scopes": "a"})).starts_with("config.oauth2.scopes: unknown key"));
}
