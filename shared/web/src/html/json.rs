//! JSON laid out for reading. It moves only white space, so every digit, escape and key stays as it was written.

use maud::{Markup, html};

use super::widgets::number;

/// Escapes and markup can make a page some twenty times its text, and Lambda answers with at most 6 MB.
const SHOWN_BYTES: usize = 64 * 1024;

/// `json` must be valid.
pub fn block(json: &str, label: &str) -> Markup {
    let (pieces, rest) = lay_out(json);
    html! {
        pre.code tabindex="0" role="region" aria-label=(label) {
            @for (class, text) in &pieces {
                @if let Some(class) = class { span.(class) { (text) } } @else { (text) }
            }
        }
        @if rest > 0 { p.footnote { "Cut off here: " (number(rest)) " more bytes follow." } }
    }
}

/// Text that need not be JSON.
pub fn text_block(text: &str, label: &str) -> Markup {
    let (shown, rest) = text.split_at(text.floor_char_boundary(SHOWN_BYTES));
    html! {
        // A parser drops the first line break in a `pre`.
        pre.code tabindex="0" role="region" aria-label=(label) { "\n" (shown) }
        @if !rest.is_empty() { p.footnote { "Cut off here: " (number(rest.len())) " more bytes follow." } }
    }
}

/// The pieces to show, each with its class, and how many bytes were left out.
fn lay_out(json: &str) -> (Vec<(Option<&'static str>, String)>, usize) {
    let (mut pieces, mut rest, mut depth, mut room) = (Vec::new(), json.trim(), 0usize, SHOWN_BYTES);
    let line = |depth| format!("\n{}", "  ".repeat(depth));
    while !rest.is_empty() && room > 0 {
        let (token, after) = rest.split_at(token_length(rest));
        if token.len() > room {
            let (start, left) = rest.split_at(rest.floor_char_boundary(room));
            pieces.push((Some("string"), start.into()));
            return (pieces, left.len());
        }
        rest = after.trim_start();
        let (class, text) = match token {
            "{" | "[" if rest.starts_with(['}', ']']) => {
                let (close, after) = rest.split_at(1);
                rest = after.trim_start();
                (None, format!("{token}{close}"))
            }
            "{" | "[" => {
                depth += 1;
                (None, format!("{token}{}", line(depth)))
            }
            "}" | "]" => {
                depth = depth.saturating_sub(1);
                (None, line(depth) + token)
            }
            "," => (None, format!(",{}", line(depth))),
            ":" => (None, ": ".into()),
            _ if rest.starts_with(':') => (Some("key"), token.into()),
            _ if token.starts_with('"') => (Some("string"), token.into()),
            _ => (Some("literal"), token.into()),
        };
        room = room.saturating_sub(text.len());
        pieces.push((class, text));
    }
    (pieces, rest.len())
}

fn token_length(json: &str) -> usize {
    if !json.starts_with('"') {
        return json.find(|c: char| "{}[],:".contains(c) || c.is_ascii_whitespace()).unwrap_or(json.len()).max(1);
    }
    let mut escaped = false;
    let closes = |byte: u8| {
        let closing = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closing
    };
    json.bytes().skip(1).position(closes).map_or(json.len(), |at| at + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(json: &str) -> (String, usize) {
        let (pieces, rest) = lay_out(json);
        (pieces.into_iter().map(|(_, text)| text).collect(), rest)
    }

    #[test]
    fn only_white_space_moves() {
        let json = r#"{"z" :1.10, "a\\":["\u00e9\",{" ,123456789012345678901234567890,{ },[]]}"#;
        let expected = r#"{
  "z": 1.10,
  "a\\": [
    "\u00e9\",{",
    123456789012345678901234567890,
    {},
    []
  ]
}"#;
        assert_eq!(shown(json), (expected.into(), 0));
    }

    #[test]
    fn a_long_string_or_a_deep_list_is_cut_off() {
        let long = format!(r#"{{"a":"{}"}}"#, "é".repeat(500_000));
        let deep = format!("{}{}1{}", "[".repeat(99), "1,".repeat(400_000), "]".repeat(99));
        for json in [long, deep] {
            let (text, rest) = shown(&json);
            assert!((SHOWN_BYTES - 4..SHOWN_BYTES + 256).contains(&text.len()), "{}", text.len());
            assert!(rest > 700_000);
        }
    }
}
