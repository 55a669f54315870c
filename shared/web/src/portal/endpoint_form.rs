//! Adding an endpoint, and changing one.

use doorstep_core::{
    Error,
    admin::{
        Right,
        endpoints::{self, Endpoint, Urls},
        event_types,
    },
    domain::text::one_line,
};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{frame, words};
use crate::{
    html::{Draft, Notice, Outcome, Rendered, Visitor},
    input::Segments,
    problem::Result,
};

const FIELDS: [&str; 5] = ["url", "description", "event_types", "other_types", "drop"];
const MOVED: &str =
    "this endpoint's headers and credentials were given for its present address, so remove them to move it";

pub async fn new(guest: Visitor) -> Result<Rendered> {
    let form = form(&guest, None, &(frame::home(&guest) + "/new")).await?;
    Ok(frame::page(&guest, "Add an endpoint", form))
}

pub async fn edit(guest: Visitor, Segments((_, id)): Segments<(String, String)>) -> Result<Rendered> {
    let endpoint = endpoints::get(&guest.who, &guest.instance, &id, Urls::Whole).await?;
    let here = frame::endpoint_url(&guest, &endpoint.id);
    let body = html! {
        (form(&guest, Some(&endpoint), &format!("{here}/edit")).await?)
        (frame::form(&guest, &here, "card dialog stack", html! {
            input type="hidden" name="action" value="delete";
            label.choice { input type="checkbox" name="sure" required; span { "I want this endpoint deleted, and no more events sent to it" } }
            div.actions { button.danger { "Delete endpoint" } }
        }))
    };
    Ok(frame::page(&guest, "Edit the endpoint", body))
}

fn as_typed(endpoint: &Endpoint, offered: &[&str]) -> Draft {
    let patterns = endpoint.event_types.iter().flatten().filter(|pattern| *pattern != "*");
    let (ticked, others): (Vec<_>, Vec<_>) = patterns.cloned().partition(|pattern| offered.contains(&pattern.as_str()));
    let texts = [
        ("url", words::url(endpoint).into()),
        ("description", endpoint.name.clone().unwrap_or_default()),
        ("other_types", others.join(", ")),
    ];
    let typed = texts.into_iter().chain(ticked.into_iter().map(|name| ("event_types", name)));
    Draft { typed: typed.map(|(field, text)| (field.into(), text)).collect(), fault: None }
}

async fn form(guest: &Visitor, old: Option<&Endpoint>, action: &str) -> Result<Markup> {
    guest.who.require(Right::ChangeEndpoints)?;
    let mut catalog = event_types::list(&guest.who, &guest.instance).await?;
    catalog.sort_by(|a, b| a.group.cmp(&b.group));
    let offered = Vec::from_iter(catalog.iter().map(|entry| entry.name.as_str()));
    let refused = guest.notice.as_ref().and_then(|notice| notice.draft.clone());
    let draft = refused.or(old.map(|old| as_typed(old, &offered))).unwrap_or_default();
    let text = |name: &str, label: &str, hint: &str| {
        html! {
            div.field {
                label for=(name) { (label) }
                input id=(name) name=(name) value=[draft.all(name).next()] placeholder=(hint) required[name == "url"] autocapitalize="off"
                    inputmode=[(name == "url").then_some("url")] aria-describedby=[draft.error_id(name)] aria-invalid=[draft.error_id(name).map(|_| "true")]
                    autofocus[draft.error_id(name).is_some()];
                (draft.error_at(name))
            }
        }
    };
    let fields = html! {
        h1 { @if old.is_some() { "Edit the endpoint" } @else { "Add an endpoint" } }
        (text("url", "URL", "https://example.com/webhooks"))
        @if let Some(old) = old.filter(|old| !old.credentials.is_empty()) {
            div.field {
                label.choice {
                    input type="checkbox" name="drop" checked[draft.all("drop").next().is_some()] aria-describedby=[draft.error_id("drop")];
                    span { "Remove its headers and credentials" }
                    span.hint { "They are not sent to another address. It has: " (old.credentials.join(", ")) }
                }
                (draft.error_at("drop"))
            }
        }
        (text("description", "Description", "Optional"))
        @if old.is_none_or(|old| old.event_types.is_some()) {
            fieldset {
                legend { "Event types" }
                p.hint { "Choose none to get all of them." }
                @for group in catalog.chunk_by(|a, b| a.group == b.group) {
                    @if let Some(name) = &group[0].group { p.group { (name) } }
                    @for entry in group {
                        label.choice {
                            input type="checkbox" name="event_types" value=(entry.name) checked[draft.all("event_types").any(|name| name == entry.name)];
                            code { (entry.name) }
                            span.hint { @if entry.deprecated { "Deprecated. " } (one_line(&entry.description, 300)) }
                        }
                    }
                }
            }
            (text("other_types", if catalog.is_empty() { "Names, with commas between them" } else { "Or patterns, with commas between them" }, "order.*"))
        }
        div.actions {
            button.primary { @if old.is_some() { "Save" } @else { "Add endpoint" } }
            a.button href=(old.map_or(frame::home(guest), |old| frame::endpoint_url(guest, &old.id))) { "Go back" }
        }
    };
    Ok(frame::form(guest, action, "card dialog stack", fields))
}

/// A merge patch of what the form holds.
fn patch(guest: &Visitor, old: Option<&Endpoint>) -> Value {
    let text = |name| guest.posted.get(name).map(str::trim).filter(|text| !text.is_empty());
    let name = text("description").map(|name| one_line(name, 256));
    let mut patch = json!({"config": {"url": text("url").unwrap_or_default()}, "name": name});
    if old.is_none_or(|old| old.event_types.is_some()) {
        let others = text("other_types").unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty());
        let chosen = Vec::from_iter(guest.posted.all("event_types").chain(others));
        patch["event_types"] = if chosen.is_empty() { json!(["*"]) } else { json!(chosen) };
    }
    for key in old.filter(|_| text("drop").is_some()).iter().flat_map(|old| &old.credentials) {
        patch["config"][key] = Value::Null;
    }
    patch
}

fn refusal(guest: &Visitor, old: Option<&Endpoint>, error: Error) -> Result<Notice> {
    let is_credential =
        |key: &str| old.is_some_and(|old| old.credentials.iter().any(|own| key.split('.').nth(1) == Some(own)));
    let fault = match &error {
        Error::Invalid(fault) if fault.key == "config.url" => Some(("url", &*fault.cause)),
        Error::Invalid(fault) if fault.key.starts_with("event_types") => Some(("other_types", &*fault.cause)),
        Error::Invalid(fault) if is_credential(&fault.key) => Some(("drop", MOVED)),
        Error::Invalid(_) | Error::Conflict(_) | Error::Forbidden(_) => None,
        _ => return Err(error.into()),
    };
    let fault = fault.map(|(field, cause)| (field.into(), cause.into()));
    let typed = guest.posted.0.iter().filter(|(field, _)| FIELDS.contains(&field.as_str()));
    let typed = typed.map(|(field, text)| (field.clone(), one_line(text, 4096))).collect();
    let notice = if fault.is_some() { Notice::default() } else { Notice::refusal(&error.to_string()) };
    Ok(Notice { draft: Some(Draft { typed, fault }), ..notice })
}

pub async fn create(guest: Visitor) -> Result<Outcome> {
    Ok(match endpoints::create(&guest.who, &guest.instance, &[patch(&guest, None)]).await {
        Ok((made, secret)) => Notice::done("The endpoint is added. This is its signing secret:")
            .showing(secret.expose())
            .on(frame::endpoint_url(&guest, &made.id)),
        Err(error) => refusal(&guest, None, error)?.on(frame::home(&guest) + "/new"),
    })
}

pub async fn save(guest: Visitor, Segments((_, id)): Segments<(String, String)>) -> Result<Outcome> {
    let old = endpoints::get(&guest.who, &guest.instance, &id, Urls::Masked).await?;
    let here = frame::endpoint_url(&guest, &old.id);
    Ok(match endpoints::change(&guest.who, &guest.instance, &id, &[patch(&guest, Some(&old))]).await {
        Ok(_) => Notice::done("Saved.").on(here),
        Err(error) => refusal(&guest, Some(&old), error)?.on(here + "/edit"),
    })
}
