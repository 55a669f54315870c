//! `${NAME}` and `${NAME:-default}` in the file's text.

use crate::domain::settings::Variables;

/// A key or a variable with one of these in its name holds a credential.
const CREDENTIALS: [&str; 10] =
    ["auth", "cookie", "credential", "key", "pass", "pwd", "secret", "session", "signature", "token"];

pub(super) struct Expanded {
    pub text: String,
    pub warnings: Vec<String>,
}

/// `path` is where the text stands. `$${` is a literal `${`.
pub(super) fn expand(text: &str, path: &str, variables: Variables) -> Result<Expanded, String> {
    let (mut done, mut rest, mut warnings) = (String::new(), text, Vec::new());
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            done += before;
            done += "${";
            rest = after;
            continue;
        }
        let (name, default, after) =
            reference(after).ok_or("write a variable as ${NAME} or ${NAME:-default}, and a literal ${ as $${")?;
        let value = match (variables(name), default) {
            (Some(value), _) if !value.trim().is_empty() => value,
            (_, Some(default)) => default.into(),
            (blank, None) => blank.ok_or_else(|| format!("the environment variable {name} is not set"))?,
        };
        done += before;
        if value.trim().is_empty() && is_credential(path, name, &done, after) {
            return Err(format!("the environment variable {name} is empty, and a credential cannot be"));
        }
        if value.is_empty() && default.is_none() {
            warnings.push(format!("the environment variable {name} is empty; write ${{{name}:-}} if that is meant"));
        }
        done += &value;
        rest = after;
    }
    Ok(Expanded { text: done + rest, warnings })
}

/// The name, the default, and what follows the closing brace.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (inside, after) = text.split_once('}')?;
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
    let is_name = !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    (is_name && !inside.contains("${")).then_some((name, default, after))
}

fn is_credential(path: &str, variable: &str, before: &str, after: &str) -> bool {
    let key = path.rsplit('.').next().unwrap_or(path);
    // In a URL, the name of a query's parameter says as much as a key does.
    let parameter = before.strip_suffix('=').and_then(|query| query.rsplit(['?', '&']).next()).unwrap_or_default();
    let names = format!("{key} {variable} {parameter}").to_ascii_lowercase();
    let in_login = after.split('/').next().is_some_and(|authority| authority.contains('@')) && before.contains("://");
    (key == "secret" || path.contains(".config.")) && (in_login || CREDENTIALS.iter().any(|word| names.contains(word)))
}
