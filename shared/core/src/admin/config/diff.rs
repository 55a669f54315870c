//! Comparing JSON documents.

use indexmap::IndexMap;
use serde_json::Value;
use similar::TextDiff;

use crate::domain::MASK;

/// A document as it is, and as it may be shown.
pub(super) struct Masked {
    pub real: Value,
    pub shown: Value,
}

/// One line for each key that differs, or for text of several lines the lines that differ. The real values decide, and the masked ones are printed.
pub(super) fn lines(old: &Masked, new: &Masked) -> Vec<String> {
    let [old_real, old_shown, new_real, new_shown] = [&old.real, &old.shown, &new.real, &new.shown].map(|value| {
        let mut leaves = IndexMap::new();
        flatten(String::new(), value, &mut leaves);
        leaves
    });
    let show = |leaves: &IndexMap<String, &Value>, path: &String| {
        leaves.get(path).map_or(MASK.into(), |leaf| leaf.to_string())
    };
    let paths = new_real.keys().chain(old_real.keys().filter(|path| !new_real.contains_key(*path)));
    let describe = |path: &String| {
        let [before, after] =
            [&old_shown, &new_shown].map(|shown| shown.get(path).map_or(Some(""), |leaf| leaf.as_str()));
        let long = before.zip(after).filter(|(before, after)| before.contains('\n') || after.contains('\n'));
        match (old_real.get(path), new_real.get(path), long) {
            (before, after, _) if before == after => Vec::new(),
            (.., Some((before, after))) => by_line(path, before, after),
            (None, ..) => vec![format!("+ {path}: {}", show(&new_shown, path))],
            (_, None, _) => vec![format!("- {path}: {}", show(&old_shown, path))],
            _ => vec![format!("~ {path}: {} -> {}", show(&old_shown, path), show(&new_shown, path))],
        }
    };
    paths.flat_map(describe).collect()
}

fn by_line(path: &str, before: &str, after: &str) -> Vec<String> {
    let sign = match (before, after) {
        ("", _) => '+',
        (_, "") => '-',
        _ => '~',
    };
    // Past the time limit the diff is still true, only longer than it need be.
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(before, after);
    let hunks = diff.unified_diff().context_radius(2).to_string();
    [format!("{sign} {path}:")].into_iter().chain(hunks.lines().map(|line| format!("    {line}"))).collect()
}

fn flatten<'a>(path: String, value: &'a Value, leaves: &mut IndexMap<String, &'a Value>) {
    // In a condition or a step's options, a null or an empty value means something. Elsewhere it is a key left out.
    let counts = path.starts_with("when.") || path.contains("].");
    match value {
        Value::Null if !counts => {}
        Value::Object(map) if map.is_empty() && counts => drop(leaves.insert(path, value)),
        Value::Array(items) if items.is_empty() && counts => drop(leaves.insert(path, value)),
        Value::Object(map) => {
            let dot = if path.is_empty() { "" } else { "." };
            map.iter().for_each(|(key, inner)| flatten(format!("{path}{dot}{key}"), inner, leaves));
        }
        Value::Array(items) if items.iter().all(Value::is_object) => {
            items.iter().enumerate().for_each(|(n, item)| flatten(format!("{path}[{n}]"), item, leaves));
        }
        leaf => drop(leaves.insert(path, leaf)),
    }
}
