//! Endpoints that curl gets on with, and a strict client does not.

use std::io::Write;

use flate2::{
    Compression,
    write::{DeflateEncoder, GzEncoder, ZlibEncoder},
};
use serde_json::json;

use super::{endpoint::*, sender::*};

#[tokio::test]
async fn an_untidy_200_is_sent_once() {
    let many = format!("HTTP/1.1 200 OK\r\n{}\r\n", "set-cookie: a=b\r\n".repeat(300));
    for answer in [
        &b"HTTP/1.1 200 OK\r\nx-long: one\r\n two\r\n\tthree\r\ncontent-length: 0\r\n\r\n"[..],
        b"HTTP/1.1 200 OK\r\nContent-Length : 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nno colon here\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX Powered By: PHP\r\n: empty\r\nx-\xe9: \xe9\x01\r\n\r\n",
        b"HTTP/1.1 200\r\n\r\n",
        b"HTTP/1.1 200 \xc9xito\ncontent-length: 0\n\n",
        b"\r\nHTTP/1.1 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\ncontent-length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\nnot gzip",
        b"http/1.1 200 ok\r\n\r\n",
        b"HTTP/2 200\r\ncontent-length: 2\r\n\r\nok",
        many.as_bytes(),
    ] {
        let (endpoint, shown) = (Endpoint::once(answer).await, String::from_utf8_lossy(answer));
        assert_eq!(Sender::new().send(&webhook(endpoint.url("/"))).await.outcome, SENT, "{shown:.80}");
        assert_eq!(endpoint.requests().len(), 1);
    }
}

fn packed<W: Write>(mut encoder: W, plain: &[u8], finish: fn(W) -> std::io::Result<Vec<u8>>) -> Vec<u8> {
    encoder.write_all(plain).unwrap();
    finish(encoder).unwrap()
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    packed(GzEncoder::new(Vec::new(), Compression::best()), plain, GzEncoder::finish)
}

async fn excerpt(header: &str, body: &[u8]) -> String {
    let endpoint = Endpoint::once([format!("HTTP/1.1 400 X\r\n{header}\r\n\r\n").as_bytes(), body].concat()).await;
    Sender::new().send(&webhook(endpoint.url("/HOOKSECRET"))).await.excerpt.unwrap()
}

#[tokio::test]
async fn an_encoded_answer_is_shown_as_its_text() {
    let (text, fast) = ("refusé: /HOOKSECRET", Compression::fast());
    let (plain, length) = (text.as_bytes(), text.len() as u8);
    // One block that is stored as it is, by RFC 7932 and RFC 8878.
    let brotli = [&[(length - 1) << 4, (length - 1) >> 4, 0x10], plain, &[0x03]].concat();
    let zstd = [&[0x28, 0xb5, 0x2f, 0xfd, 0x20, length, length << 3 | 1, 0, 0], plain].concat();
    let utf16: Vec<_> = format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (header, body) in [
        ("Content-Encoding: GZIP", gzip(plain)),
        ("content-encoding: gzip, x-gzip", gzip(&gzip(plain))),
        ("content-encoding: deflate", packed(ZlibEncoder::new(Vec::new(), fast), plain, ZlibEncoder::finish)),
        ("content-encoding: deflate", packed(DeflateEncoder::new(Vec::new(), fast), plain, DeflateEncoder::finish)),
        ("content-encoding: br", brotli),
        ("content-encoding: zstd", zstd),
        ("content-encoding: gzip", plain.into()),
        ("content-type: text/html; charset=ISO-8859-1", b"refus\xe9: /HOOKSECRET".into()),
        ("content-type: text/plain", utf16),
    ] {
        assert_eq!(excerpt(header, &body).await, "refusé: ***", "{header}");
    }
    let long = excerpt("content-encoding: gzip", &gzip(&vec![b'a'; 1_000_000])).await;
    assert!(long.starts_with("aaa") && long.len() <= doorstep_core::domain::limits::EXCERPT_BYTES);
}

#[tokio::test]
async fn a_request_accepts_anything_unless_its_channel_says_otherwise() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    sender.send(&webhook(endpoint.url("/"))).await;
    assert_eq!(endpoint.last().header("accept"), "*/*");
    sender.send(&channel("webhook", json!({"url": endpoint.url("/"), "headers": {"Accept": "text/xml"}}))).await;
    assert_eq!(Vec::from_iter(endpoint.last().headers.get_all("accept")), ["text/xml"]);
}

#[tokio::test]
async fn header_names_are_in_title_case_only_on_request() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    for (case, line) in [(None, "\nx-api-key: k\r"), (Some("Title"), "\nX-Api-Key: k\r"), (None, "\nwebhook-id: ")] {
        let config = json!({"url": endpoint.url("/"), "headers": {"X-Api-Key": "k"}, "header_case": case});
        sender.send(&channel("webhook", config)).await;
        assert!(endpoint.last().head.contains(line), "{}", endpoint.last().head);
    }
}

#[tokio::test]
async fn a_request_names_its_message_its_attempt_and_its_trace() {
    let (endpoint, mut sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    (sender.about.message_id, sender.about.attempt) = (Some("/shop é\r\n100%".into()), 3);
    sender.about.traceparent = Some(TRACE.into());
    assert_eq!(sender.send(&webhook(endpoint.url("/"))).await.outcome, SENT);
    let request = endpoint.last();
    let said = ["doorstep-message-id", "doorstep-attempt", "traceparent"].map(|name| request.header(name));
    assert_eq!(said, ["/shop%20%C3%A9%0D%0A100%25", "3", TRACE]);
}

#[tokio::test]
async fn a_host_that_no_request_can_name_is_rejected() {
    let outcome = Sender::new().send(&webhook("http://{shop}.test/")).await.outcome;
    assert_eq!(outcome, rejected("the URL's host has a character that a request cannot hold"));
}
