//! No credential reaches an error, an excerpt or a shown channel.

use doorstep_core::domain::channel::Channel;
use serde_json::json;

use super::{endpoint::*, sender::*};

fn secretive(endpoint: &Endpoint) -> Channel {
    let url = endpoint.url("/services/TOKEN123?key=KEY456");
    channel("webhook", json!({"url": url, "headers": {"AUTHORIZATION": "s3cret", "X-Key": "Key ab+cd/EF==", "X-V": 7}}))
}

async fn excerpt_of(body: &str) -> String {
    let endpoint = Endpoint::always(reply(400, body)).await;
    Sender::new().send(&secretive(&endpoint)).await.excerpt.unwrap()
}

#[tokio::test]
async fn a_dropped_connection_and_a_shown_channel_give_nothing_away() {
    let endpoint = Endpoint::scripted(async |mut peer| drop(peer.read().await)).await;
    let (sender, channel) = (Sender::new(), secretive(&endpoint));
    assert_eq!(sender.send(&channel).await, retried("connection closed before an answer").into());
    let headers = json!({"AUTHORIZATION": "***", "X-Key": "***", "X-V": "***"});
    assert_eq!(sender.masked(&channel), json!({"url": endpoint.url("/***"), "headers": headers}));
}

#[tokio::test]
async fn an_echo_is_scrubbed_however_it_is_written() {
    for (echo, excerpt) in [
        ("Cannot POST /services/TOKEN123?key=KEY456", "Cannot POST ***?***"),
        ("unknown token token123, bad key KEY456", "unknown token ***, bad key ***"),
        (r#"{"path":"\/services\/TOKEN123"}"#, r#"{"path":"***"}"#),
        ("next=%2Fservices%2FTOKEN123", "next=***"),
        ("<b>s3cret</b> and xs3cretx", "<b>***</b> and x***x"),
        (r"ab+cd/EF== ab+cd\/EF== ab%2Bcd%2FEF%3D%3D", "*** *** ***"),
        ("version 7 of 177", "version *** of 177"),
    ] {
        assert_eq!(excerpt_of(echo).await, excerpt);
    }
}

#[tokio::test]
async fn a_login_is_scrubbed_in_both_its_forms() {
    let endpoint =
        Endpoint::answering(|request| reply(401, &format!("{} is annie:p@ssw0rd", request.header("authorization"))))
            .await;
    let answer = Sender::new().send(&webhook(format!("http://annie:p%40ssw0rd@{}", endpoint.address))).await;
    assert_eq!(answer.excerpt.unwrap(), "Basic *** is ***:***");
}

#[tokio::test]
async fn a_secret_that_is_cut_in_two_is_scrubbed() {
    for padding in (240..260).chain(500..515) {
        // Spaces are trimmed from an excerpt, which brings what follows them into view.
        for pad in [" ", "."] {
            let excerpt = excerpt_of(&format!("{}TOKEN123 and more", pad.repeat(padding))).await;
            assert!(!excerpt.contains('T'), "{padding}: {excerpt}");
        }
    }
    let endpoint = Endpoint::scripted(async |mut peer| {
        peer.read().await;
        peer.write("HTTP/1.1 400 X\r\ncontent-length: 99\r\n\r\nbad TOKEN1").await;
    })
    .await;
    assert_eq!(Sender::new().send(&secretive(&endpoint)).await.excerpt.unwrap(), "bad ***");
}

#[tokio::test]
async fn a_redirect_to_the_same_path_does_not_show_it() {
    let endpoint =
        Endpoint::answering(|request| reply_with(301, &format!("location: https://shop.test{}", request.path), ""))
            .await;
    let why = "HTTP 301: redirects to https://shop.test/***, and redirects are not followed";
    assert_eq!(Sender::new().send(&secretive(&endpoint)).await.outcome, rejected(why));
}

#[test]
fn a_shown_channel_hides_its_credentials_and_cannot_be_saved_back() {
    let sender = Sender::new();
    let oauth2 = json!({"token_url": "https://id.test/HIDE", "client_id": "shop", "client_secret": "HIDE"});
    for (kind, config) in [
        ("webhook", json!({"url": "https://shop.test/HIDE"})),
        ("webhook", json!({"url": "https://shop.test?HIDE"})),
        ("webhook", json!({"url": "https://shop.test#HIDE"})),
        ("webhook", json!({"url": "https://HIDE:HIDE@shop.test"})),
        ("webhook", json!({"url": "https://shop.test", "headers": {"a": "HIDE"}})),
        ("webhook", json!({"url": "https://shop.test", "oauth2": oauth2})),
        ("slack", json!({"url": "https://hooks.test/services/HIDE"})),
        ("slack", json!({"token": "HIDE", "channel": "C1"})),
        (
            "whatsapp",
            json!({"phone_number_id": "1", "access_token": "HIDE", "app_secret": "HIDE", "verify_token": "HIDE"}),
        ),
    ] {
        let shown = sender.masked(&channel(kind, config));
        assert!(!shown.to_string().contains("HIDE"), "{shown}");
        assert!(sender.refusal(&channel(kind, shown)).contains("ends in ***"));
    }
    assert_eq!(sender.masked(&webhook("https://Shop.test:8443")), json!({"url": "https://shop.test:8443/"}));
}

#[test]
fn a_config_that_makes_no_sense_is_neither_shown_nor_quoted() {
    let sender = Sender::new();
    for (kind, config) in [
        ("webhook", json!({"url": "shop.test/HIDE"})),
        ("webhook", json!({"url": "https://a:HIDE@"})),
        ("webhook", json!({"url": "https://shop.test", "headers": "Authorization: HIDE"})),
        ("webhook", json!({"url": "https://shop.test", "password": "HIDE"})),
        ("future", json!({"key": "HIDE"})),
    ] {
        let channel = channel(kind, config);
        let told = format!("{} {}", sender.masked(&channel), sender.refusal(&channel));
        assert!(!told.contains("HIDE"), "{told}");
    }
}
