//! Keeps a request's secrets out of what its endpoint answers. Error pages often echo the path or a header, and an
//! excerpt is read by people who may not see the channel's credentials.

use std::collections::BTreeSet;

use doorstep_core::domain::channel::MASK;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;

/// Anything shorter is masked only where it stands as a word, or a header value of `1` would riddle every excerpt.
const DISTINCTIVE_BYTES: usize = 6;
/// The least that is looked for of a secret's parts.
const PART_BYTES: usize = 4;

/// Texts to mask, in lower case.
#[derive(Default)]
pub struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Adds a secret as it was sent, its common escapings, and its parts: an echo may hold only a token of a header,
    /// or one segment of a path, and an escaping not known here still leaves the runs of letters and digits.
    pub fn add(&mut self, secret: &str) {
        self.keep(secret);
        if secret.bytes().all(|b| b.is_ascii_alphanumeric()) {
            return;
        }
        let decoded = percent_decode_str(secret).decode_utf8_lossy();
        let is_part = |part: &&str| part.len() >= PART_BYTES;
        for whole in [secret, &decoded].into_iter().chain(secret.split_whitespace().filter(is_part)) {
            self.keep(whole);
            self.keep(&whole.replace('\\', "\\\\").replace('"', "\\\"").replace('/', "\\/"));
            self.keep(&url::form_urlencoded::byte_serialize(whole.as_bytes()).collect::<String>());
        }
        let words = decoded.split([' ', '/', '?', '&', '=', ';', ',']);
        let runs = [secret, &decoded].into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
        for part in words.chain(runs).filter(is_part) {
            self.keep(part);
        }
    }

    pub fn add_header(&mut self, value: &HeaderValue) {
        let value = String::from_utf8_lossy(value.as_bytes());
        // The scheme is no secret, and errors such as "invalid bearer token" should stay readable.
        self.add(["Bearer ", "Basic "].iter().find_map(|scheme| value.strip_prefix(scheme)).unwrap_or(&value));
    }

    fn keep(&mut self, text: &str) {
        if !text.is_empty() {
            self.0.insert(text.to_ascii_lowercase());
        }
    }

    /// `text` with each secret masked. If `text` was `cut` short, so is the start of a secret at its end.
    pub fn scrub(&self, text: &str, cut: bool) -> String {
        let lower = text.to_ascii_lowercase();
        let bytes = lower.as_bytes();
        let in_word = |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(u8::is_ascii_alphanumeric);
        let mut hidden = vec![false; bytes.len()];
        for secret in &self.0 {
            for (start, _) in lower.match_indices(secret.as_str()) {
                let end = start + secret.len();
                if secret.len() >= DISTINCTIVE_BYTES || !(in_word(start.checked_sub(1)) || in_word(Some(end))) {
                    hidden[start..end].fill(true);
                }
            }
            let mut tail = bytes.len().saturating_sub(secret.len())..bytes.len();
            if cut && let Some(start) = tail.find(|&start| secret.as_bytes().starts_with(&bytes[start..])) {
                hidden[start..].fill(true);
            }
        }
        let mut scrubbed = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            if !hidden[at] {
                scrubbed.push(character);
            } else if at == 0 || !hidden[at - 1] {
                scrubbed.push_str(MASK);
            }
        }
        scrubbed
    }
}
