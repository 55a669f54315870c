//! How deep JSON text nests, where its members are, and whether it has spacing. Every byte of every activity comes
//! through here, so it reads eight at a time.

/// One flag for each byte of a word, in that byte's lowest bit.
type Flags = u64;
const ALL: Flags = u64::from_le_bytes([1; 8]);
/// The bit by which `[` and `]` differ from `{` and `}`.
const CURLY: u64 = ALL * 0x20;

/// `json` must be valid.
pub(crate) fn nests_deeper(json: &str, limit: usize) -> bool {
    first_part(json, limit).is_none()
}

/// The keys and values of a valid object, each as JSON.
pub(crate) fn members(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut rest = object;
    let mut part = move || {
        // Each follows the opening brace, a colon or a comma.
        rest = rest.get(1..)?;
        let part = first_part(rest, usize::MAX)?;
        rest = &rest[part.len()..];
        Some(part)
    };
    std::iter::from_fn(move || Some((part()?, part().filter(|value| !value.is_empty())?)))
}

/// The key or value with which valid JSON goes on. `None` if it nests deeper than the limit.
fn first_part(json: &str, limit: usize) -> Option<&str> {
    let (mut rest, mut depth, mut in_string) = (json.as_bytes(), 0, false);
    loop {
        // A word goes whole unless it has an escape, or the part could end or pass the limit inside it.
        while let Some((word, after)) = rest.split_first_chunk()
            && let word = u64::from_le_bytes(*word)
            && depth + 8 <= limit
            && equal(word, b'\\') == 0
            && let quoted = quoted(word, in_string)
            && let [opened, closed] = [b'{', b'}'].map(|curly| count(equal(word | CURLY, curly) & !quoted))
            && (closed < depth || quoted == ALL)
        {
            (rest, depth, in_string) = (after, depth + opened - closed, quoted >> 56 == 1);
        }
        match rest.split_off_first() {
            None => return Some(json),
            Some(b'\\') => drop(rest.split_off_first()),
            Some(b'"') => in_string = !in_string,
            _ if in_string => {}
            Some(b':' | b',' | b'}' | b']') if depth == 0 => return Some(&json[..json.len() - rest.len() - 1]),
            Some(b'{' | b'[') => depth += 1,
            Some(b'}' | b']') => depth -= 1,
            Some(_) => {}
        }
        if depth > limit {
            return None;
        }
    }
}

/// Whether there is white space outside the strings. The text need not be valid.
pub(crate) fn has_spacing(json: &str) -> bool {
    let (mut rest, mut in_string) = (json.as_bytes(), false);
    loop {
        // A tab and the two line ends are all 0x0f once their lowest three bits are set.
        while let Some((word, after)) = rest.split_first_chunk()
            && let word = u64::from_le_bytes(*word)
            && let quoted = quoted(word, in_string)
            && equal(word, b'\\') | ((equal(word, b' ') | equal(word | (ALL * 7), 0x0f)) & !quoted) == 0
        {
            (rest, in_string) = (after, quoted >> 56 == 1);
        }
        match rest.split_off_first() {
            None => return false,
            Some(b'\\') => drop(rest.split_off_first()),
            Some(b'"') => in_string = !in_string,
            Some(b' ' | b'\t' | b'\n' | b'\r') if !in_string => return true,
            Some(_) => {}
        }
    }
}

/// The bytes of a word without escapes that are in a string.
fn quoted(word: u64, in_string: bool) -> Flags {
    // The product holds, in each byte, the number of quotes up to there.
    (equal(word, b'"').wrapping_mul(ALL) ^ (ALL * u64::from(in_string))) & ALL
}

fn equal(word: u64, byte: u8) -> Flags {
    let (difference, low) = (word ^ (ALL * u64::from(byte)), ALL * 0x7f);
    // The sum sets a byte's top bit if any of its lower bits is set, and never carries into the next byte.
    !((((difference & low) + low) | difference) >> 7) & ALL
}

fn count(flags: Flags) -> usize {
    (flags.wrapping_mul(ALL) >> 56) as usize
}
