//! The `discord` adapter: the activity's text, through a channel's webhook.

use doorstep_core::{
    Fault,
    domain::{activity::Activity, outcome::Outcome},
};
use serde_json::json;

use crate::{
    config::Keys,
    content,
    http::EndpointUrl,
    provider::{Address, Heard, Provider},
};

const CHARACTERS: usize = 2000;
const UNKNOWN_WEBHOOK: u64 = 10015;

pub struct Discord {
    username: Option<String>,
    markup: bool,
}

impl Provider for Discord {
    const KEYS: &[&str] = &["url", "username", "markup"];
    const SHOWN: &[&str] = &["username", "markup"];

    fn read(keys: Keys) -> Result<(Self, Address), Fault> {
        let given = keys.url("url")?;
        let (mut url, others) = (given.url().clone(), given.url().query_pairs().filter(|(key, _)| key != "wait"));
        // Without `wait`, Discord answers before it has saved the message, and reports no failure to.
        url.query_pairs_mut().clear().extend_pairs(others).append_pair("wait", "true");
        let target = EndpointUrl::parse(url.as_str()).map_err(|cause| Fault::new("url", cause))?;
        let discord = Self { username: keys.text("username")?.map(Into::into), markup: keys.switch("markup")? };
        Ok((discord, Address { target, authorization: None }))
    }

    fn body(&self, activity: &Activity) -> Result<String, String> {
        let text = content::text(activity, "Discord")?;
        let text = if self.markup { text } else { text.split_inclusive('\n').map(escaped).collect() };
        let mut message = json!({"content": content::at_most(text, CHARACTERS, "Discord")?});
        if !self.markup {
            message["allowed_mentions"] = json!({"parse": []});
        }
        if let Some(username) = &self.username {
            message["username"] = json!(username);
        }
        Ok(message.to_string())
    }

    fn outcome(&self, heard: &Heard) -> Option<Outcome> {
        let words = heard.json["message"].as_str().filter(|_| !heard.reply.is_success())?;
        let code = heard.json["code"].as_u64().filter(|code| *code != 0);
        let why = heard.why(code.map_or("Discord".into(), |code| format!("Discord error {code}")), Some(words));
        Some(match code {
            _ if heard.reply.status == 429 => heard.throttled(why, heard.json["retry_after"].as_f64()),
            // Discord bans senders that go on calling a deleted webhook.
            Some(UNKNOWN_WEBHOOK) if !heard.is_retried() => Outcome::Gone(why),
            _ => heard.by_status(why),
        })
    }
}

/// Discord has no plain mode, but a backslash takes the meaning from any punctuation mark.
fn escaped(line: &str) -> String {
    // Quotes, headings and lists count only at the start of a line.
    let leader = line.len() - line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let is_list = line[leader..].starts_with(". ");
    let leads = line[leader..].starts_with(['>', '#', '-']) && line[..leader].trim().is_empty();
    let mut plain = if is_list || leads { format!("{}\\", &line[..leader]) } else { line[..leader].into() };
    for word in line[leader..].split_inclusive(char::is_whitespace) {
        // Nothing in a link is markup, and a backslash would become part of it.
        let is_link = (word.starts_with("https://") || word.starts_with("http://")) && !word.contains('<');
        for character in word.chars() {
            plain.extend((!is_link && "\\*_~`|[<".contains(character)).then_some('\\'));
            plain.push(character);
        }
    }
    plain
}
