//! Ed25519 and `config.hmac`. `tests/vendors` checks them with other people's libraries.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use doorstep_adapters::signing;
use doorstep_core::{
    domain::{
        channel::{Channel, Secret},
        time::Time,
    },
    store::ports::Destinations,
};
use serde_json::{Value, json};

use super::{endpoint::*, sender::*};

fn keyed(url: &str, key: &[u8]) -> Channel {
    Channel { secret: Some(Secret::new(format!("whsk_{}", STANDARD.encode(key)))), ..webhook(url) }
}

#[tokio::test]
async fn only_its_own_public_key_verifies_a_request() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    let [ours, theirs] = [7, 8].map(|byte| sender.adapters.public_key(&keyed("http://a.test", &[byte; 32])).unwrap());
    let public = STANDARD.decode(ours.strip_prefix("whpk_").unwrap()).unwrap();
    for key in [vec![7; 32], [&[7; 32][..], &public].concat()] {
        sender.send(&keyed(&endpoint.url("/"), &key)).await;
        let request = endpoint.last();
        let (timestamp, signature) = (request.header("webhook-timestamp"), request.header("webhook-signature"));
        let verifies =
            |key: &str, body: &str| signing::verify(key, ID, timestamp, body.as_bytes(), signature, sender.now).is_ok();
        assert_eq!(
            [verifies(&ours, &request.body), verifies(&ours, "{}"), verifies(&theirs, &request.body)],
            [true, false, false]
        );
    }
    assert_eq!(sender.adapters.public_key(&webhook("http://a.test")), None);
    for key in [&[7; 24][..], &[7; 64]] {
        assert!(sender.refusal(&keyed("http://a.test", key)).starts_with("secret: must be whsk_"));
    }
}

fn signing_with(url: &str, hmac: Value) -> Channel {
    channel("webhook", json!({"url": url, "hmac": hmac, "headers": {"x-team": "a"}}))
}

#[tokio::test]
async fn a_teams_own_scheme_can_be_spelled_out() {
    let (endpoint, sender) = (
        Endpoint::always(reply(400, "not old-s3cret")).await,
        Sender { now: Time(1_700_000_000_000), ..Sender::new() },
    );
    let hmac = json!({"secret": "old-s3cret", "header": "X-Sig", "algorithm": "SHA1", "encoding": "base64",
        "content": "v0:{timestamp}:{body}:{id}", "value": "{timestamp}/{signature}"});
    let channel = signing_with(&endpoint.url("/"), hmac);
    assert_eq!(sender.send(&channel).await.excerpt.unwrap(), "not ***");
    // From Python's `hmac`.
    assert_eq!(endpoint.last().header("x-sig"), "1700000000/zbqAuhnUga4raq7IlQDRvCjNBZE=");
    assert!(endpoint.last().header("webhook-signature").starts_with("v1,"));
    assert_eq!(
        [&sender.masked(&channel)["hmac"]["secret"], &sender.masked(&channel)["hmac"]["header"]],
        ["***", "X-Sig"]
    );
}

#[test]
fn a_scheme_that_could_not_sign_is_refused() {
    for (hmac, start) in [
        (json!({"preset": "github"}), "secret: is required"),
        (json!({"secret": "s"}), "header: is required"),
        (json!({"secret": "s", "preset": "paypal"}), "preset: must be github, shopify or stripe"),
        (json!({"secret": "s", "header": "Webhook-Id"}), "header: is not the name"),
        (json!({"secret": "s", "header": "X-Team"}), "header: is a header that the channel sets"),
        (
            json!({"secret": "s", "header": "x", "content": "{timestamp}"}),
            "content: must be one line that holds {body}",
        ),
        (json!({"secret": "s", "header": "x", "value": "{signature}{time}"}), "value: must be one line"),
    ] {
        let refusal = Sender::new().refusal(&signing_with("https://a.test", hmac));
        assert!(refusal.starts_with(&format!("config.hmac.{start}")), "{refusal}");
    }
}
