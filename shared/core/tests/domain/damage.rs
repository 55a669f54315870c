//! Sound input, spoilt at random.

use proptest::{collection::vec, prelude::*};

/// `sound` with a few stretches cut out or written over.
pub fn damaged(sound: &'static str) -> impl Strategy<Value = String> {
    let edit = (0..sound.len(), 0..8usize, r#"[\[\]{}:,"'\\&*!|>#$<\n\t é0-9a-]{0,3}|null|1e999"#);
    vec(edit, 1..4).prop_map(|edits| {
        let mut text = sound.to_string();
        for (at, length, with) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), &with);
        }
        text
    })
}
