//! How deep JSON text nests, where its members are, and whether it has spacing. Every byte of every activity comes
//! through here, so it reads eight at a time, and learns all three in one pass.

/// One flag for each byte of a word, in that byte's lowest bit.
type Flags = u64;
const ALL: Flags = u64::from_le_bytes([1; 8]);
/// The bit by which `[` and `]` differ from `{` and `}`.
const CURLY: u64 = ALL * 0x20;

/// Shows each key and value of a valid object, as JSON. Answers whether there is white space between its tokens, or
/// `None` if it nests deeper than the limit, which is at least 1.
pub(crate) fn members<'a>(object: &'a str, limit: usize, mut show: impl FnMut(&'a str, &'a str)) -> Option<bool> {
    let (mut rest, mut key, mut spaced) = (object, None, false);
    // Each part follows the opening brace, a colon or a comma.
    while let Some(after) = rest.get(1..).filter(|after| !after.is_empty()) {
        let part;
        (part, rest) = after.split_at(part_length(after.as_bytes(), limit - 1, &mut spaced)?);
        match key.take() {
            Some(key) => show(key, part),
            None => key = Some(part),
        }
    }
    Some(spaced)
}

/// Of the key or value with which valid JSON goes on. `None` if it nests deeper than the limit.
fn part_length(json: &[u8], limit: usize, spaced: &mut bool) -> Option<usize> {
    let (mut rest, mut depth, mut in_string, mut blanks) = (json, 0, false, 0);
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
            blanks |= below(word, b'!') & !quoted;
            (rest, depth, in_string) = (after, depth + opened - closed, quoted >> 56 == 1);
        }
        match rest.split_off_first() {
            None => return Some(json.len()),
            Some(b'\\') => drop(rest.split_off_first()),
            Some(b'"') => in_string = !in_string,
            _ if in_string => {}
            Some(b':' | b',' | b'}' | b']') if depth == 0 => {
                *spaced |= blanks != 0;
                return Some(json.len() - rest.len() - 1);
            }
            Some(b'{' | b'[') => depth += 1,
            Some(b'}' | b']') => depth -= 1,
            Some(byte) => blanks |= Flags::from(*byte < b'!'),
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
    below(word ^ (ALL * u64::from(byte)), 1)
}

/// `bound` is from 1 to 128.
fn below(word: u64, bound: u8) -> Flags {
    // The sum sets a byte's top bit if its lower bits reach the bound, and never carries into the next byte.
    !((((word & (ALL * 0x7f)) + ALL * u64::from(0x80 - bound)) | word) >> 7) & ALL
}

fn count(flags: Flags) -> usize {
    (flags.wrapping_mul(ALL) >> 56) as usize
}
