//! An endpoint's answer, with the start of its body as text.

use std::{io::Read, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use flate2::read::{DeflateDecoder, GzDecoder, ZlibDecoder};
use reqwest::{
    Response, Version,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap},
};
use tokio::time::{Instant, timeout_at};

/// Beyond this, a new connection is cheaper than reading on. It also bounds what a body may decompress to.
const BODY_BYTES: usize = 64 * 1024;
/// How long an excerpt is waited for once the status is known.
const EXCERPT_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub enum Reading {
    /// The status decides, so the body is waited for only briefly.
    Excerpt,
    /// The body holds the verdict, so it is waited for until the deadline.
    Whole,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
    /// Whether `body` is all of it.
    pub whole: bool,
}

impl Reply {
    /// `None` if the answer is not HTTP.
    pub(super) async fn read(mut response: Response, reading: Reading, deadline: Instant) -> Option<Self> {
        let unparsed = response.version() == Version::HTTP_09;
        let until = match reading {
            Reading::Whole if !unparsed => deadline,
            _ => deadline.min(Instant::now() + EXCERPT_WAIT),
        };
        let mut bytes = Vec::new();
        let mut whole = timeout_at(until, read_some(&mut response, &mut bytes)).await.unwrap_or(false);
        let headers = std::mem::take(response.headers_mut());
        let codings = headers.get_all(CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        // The last coding was applied last. No server stacks more than two.
        for coding in codings.flat_map(|list| list.split(',')).rev().take(2) {
            if let Some(plain) = decompressed(&coding.trim().to_ascii_lowercase(), &bytes) {
                (whole, bytes) = (whole && plain.len() < BODY_BYTES, plain);
            }
        }
        let body =
            if bytes.is_empty() { String::new() } else { charset(&headers).unwrap_or(UTF_8).decode(&bytes).0.into() };
        let (status, body) = if unparsed { with_odd_version(&body)? } else { (response.status().as_u16(), body) };
        Some(Self { status, headers, body, whole })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

/// hyper hands over as a bare body what starts with `http/1.1` or `HTTP/2`, which curl reads as a status line.
fn with_odd_version(answer: &str) -> Option<(u16, String)> {
    let mut words = answer.split_ascii_whitespace();
    words.next().filter(|version| version.to_ascii_uppercase().starts_with("HTTP/"))?;
    let status = words.next()?.parse().ok().filter(|status| (200..600).contains(status))?;
    Some((status, answer.split_once("\r\n\r\n").unwrap_or_default().1.into()))
}

/// True if the body was read to its end.
async fn read_some(response: &mut Response, bytes: &mut Vec<u8>) -> bool {
    while bytes.len() <= BODY_BYTES {
        match response.chunk().await {
            Ok(Some(chunk)) => bytes.extend_from_slice(&chunk[..chunk.len().min(BODY_BYTES + 1 - bytes.len())]),
            end => return end.is_ok(),
        }
    }
    false
}

/// This is done here rather than by reqwest, so that only one answer at a time holds a decoder's window of up to 16 MiB.
fn decompressed(coding: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    let decoder: Box<dyn Read> = match coding {
        "gzip" | "x-gzip" => Box::new(GzDecoder::new(bytes)),
        // Some servers leave out the zlib header, whose first byte names method 8.
        "deflate" if bytes.first()? & 0x0f == 8 => Box::new(ZlibDecoder::new(bytes)),
        "deflate" => Box::new(DeflateDecoder::new(bytes)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(bytes, 4096)),
        "zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(bytes).ok()?),
        _ => return None,
    };
    let mut plain = Vec::new();
    // A body that was cut short still gives its start.
    (decoder.take(BODY_BYTES as u64).read_to_end(&mut plain).is_ok() || !plain.is_empty()).then_some(plain)
}

fn charset(headers: &HeaderMap) -> Option<&'static Encoding> {
    let kind: mime::Mime = headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
    Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes())
}
