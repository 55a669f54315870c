//! Comparing JSON documents.

use indexmap::IndexMap;
use serde_json::Value;

use crate::domain::{MASK, one_line};

/// A document as it is, and as it may be shown.
pub(super) struct Masked {
    pub real: Value,
    pub shown: Value,
}

/// One line for each key that differs. The real values decide, and the masked ones are printed.
pub(super) fn lines(old: &Masked, new: &Masked) -> Vec<String> {
    let [old_real, old_shown, new_real, new_shown] = [&old.real, &old.shown, &new.real, &new.shown].map(|value| {
        let mut leaves = IndexMap::new();
        flatten(String::new(), value, &mut leaves);
        leaves
    });
    let show = |leaves: &IndexMap<String, &Value>, path| {
        leaves.get(path).map_or(MASK.into(), |v| one_line(&v.to_string(), 120))
    };
    let paths = new_real.keys().chain(old_real.keys().filter(|path| !new_real.contains_key(*path)));
    let describe = |path| match (old_real.get(path), new_real.get(path)) {
        (before, after) if before == after => None,
        (None, _) => Some(format!("+ {path}: {}", show(&new_shown, path))),
        (_, None) => Some(format!("- {path}: {}", show(&old_shown, path))),
        _ => Some(format!("~ {path}: {} -> {}", show(&old_shown, path), show(&new_shown, path))),
    };
    paths.filter_map(describe).collect()
}

fn flatten<'a>(path: String, value: &'a Value, leaves: &mut IndexMap<String, &'a Value>) {
    match value {
        Value::Null => {}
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
