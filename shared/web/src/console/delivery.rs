//! One delivery: where it stands and why, its attempts, its activity, and what the chain makes of that now.

use std::time::Duration;

use axum::{Extension, extract::State};
use doorstep_core::{
    admin::{self, Preview, Shown},
    delivery::{Reason, Status, Summary},
};
use maud::{Markup, html};
use serde_json::value::RawValue;

use super::{
    Shared, json,
    layout::{self, Rendered},
    links,
    selected::seen_field,
    timeline::timeline,
    visitor::{SignedIn, Visitor},
    widgets::{self, hidden, moment},
};
use crate::{
    input::{Segments, delivery_id},
    problem::{Problem, Result},
};

pub async fn page(
    State(console): Shared,
    Extension(visitor): SignedIn,
    Segments(id): Segments<String>,
) -> Result<Rendered> {
    let (engine, id) = (&console.engine, delivery_id(&id)?);
    let (shown, preview) = (
        admin::show(engine, visitor.caller.sees(), &id).await?,
        admin::preview(engine, visitor.caller.sees(), &id).await?,
    );
    let (summary, now) = (&shown.summary, visitor.now);
    let body = html! {
        div.heading {
            h1 { span.name { (summary.message_id) } " " (widgets::status(summary.status)) }
            @if visitor.may_write() { (actions(&visitor, &shown)) }
        }
        @if let Some(reason) = summary.reason {
            div.notice.bad #why {
                p { b { (reason) ": " } (advice(reason)) }
                @if let Some(error) = &summary.last_error { p.error { (error) } }
            }
        }
        div.columns {
            div {
                section.card { header { h2 { "Timeline" } } (timeline(&shown, now)) }
                section.card {
                    header { h2 { "Record" } }
                    dl.facts {
                        dt { "Delivery id" } dd { code { (summary.id) } }
                        dt { "Message id" }
                        dd { a #siblings href=(siblings(summary)) title="All deliveries of this message" { (summary.message_id) } }
                        dt { "Tenant" } dd { @if summary.tenant.is_empty() { span.quiet { "none could be read" } } (summary.tenant) }
                        dt { "Channel" } dd { (widgets::channel_name(&visitor, &summary.tenant, &summary.channel)) }
                        @if let Some(rule) = &shown.rule { dt { "Routed by" } dd { "the rule " code { (rule) } } }
                        @if let Some(id) = &shown.provider_id { dt { "Provider's id" } dd { code { (id) } } }
                        @for (name, value) in &shown.attributes.0 { dt { "Attribute " code { (name) } } dd { code { (value.to_string()) } } }
                        dt { "Attempts" } dd { (summary.attempts) }
                        dt { "Replays" } dd { (summary.replays) }
                        @if let Some(at) = summary.expires_at { dt { "Kept until" } dd { (moment(at, now)) } }
                    }
                }
            }
            div { (activity_cards(&shown, &preview)) }
        }
    };
    let due = summary.next_attempt_at.map_or(Duration::ZERO, |at| at.since(now));
    let refresh =
        (summary.status == Status::Pending).then(|| due.clamp(Duration::from_secs(1), Duration::from_secs(30)));
    let section = if summary.status == Status::Failed { links::DEAD_LETTERS } else { links::DELIVERIES };
    Ok(layout::live_page(&visitor, section, &summary.message_id, refresh, body))
}

/// The bytes as published, as plain text.
pub async fn activity(
    State(console): Shared,
    Extension(visitor): SignedIn,
    Segments(id): Segments<String>,
) -> Result<String> {
    let shown = admin::show(&console.engine, visitor.caller.sees(), &delivery_id(&id)?).await?;
    let raw = shown.activity.ok_or_else(|| Problem::not_found("this delivery's activity was not kept"))?;
    Ok(malformed_body(&raw).unwrap_or_else(|| raw.get().into()))
}

/// An activity is an object, so a string stands for a body that was none.
fn malformed_body(raw: &RawValue) -> Option<String> {
    serde_json::from_str(raw.get()).ok()
}

fn siblings(summary: &Summary) -> String {
    links::with(links::DELIVERIES, [("tenant", summary.tenant.as_str()), ("message_id", &summary.message_id)])
}

fn actions(visitor: &Visitor, shown: &Shown) -> Markup {
    let summary = &shown.summary;
    let (dead, waits) = (summary.status == Status::Failed, [Status::Pending, Status::Paused].contains(&summary.status));
    let form = |action: &str, back: &str, button: Markup| {
        html! {
            form method="post" action=(links::SELECTED) {
                (visitor.token_field()) (hidden(&[("id", &summary.id.0), ("action", action), ("back", back)]))
                (seen_field(&summary.id, summary.updated_at)) (button)
            }
        }
    };
    // A message that found no channel is replayed as new deliveries, and its own record goes.
    let after_replay = if summary.channel.is_empty() { siblings(summary) } else { links::delivery(&summary.id) };
    html! {
        div.actions {
            @if dead { (form("discard", links::DEAD_LETTERS, html! { button { "Discard…" } })) }
            @if !waits && shown.activity.is_some() && summary.reason != Some(Reason::Malformed) {
                @let (action, label) = if dead { ("replay", "Replay") } else { ("send-again", "Send again") };
                (form(action, &after_replay, html! { button.primary[dead] { (label) } }))
            }
        }
    }
}

fn activity_cards(shown: &Shown, preview: &Preview) -> Markup {
    let body = shown.activity.as_deref().and_then(malformed_body);
    html! {
        section.card #activity {
            header {
                h2 { @if body.is_some() { "Body" } @else { "Activity" } }
                @if shown.activity.is_some() { a.aside #raw href={ (links::delivery(&shown.summary.id)) "/activity" } { "Exact bytes" } }
            }
            @match (&shown.activity, &body) {
                (_, Some(body)) => (json::text_block(body, "Body")),
                (Some(activity), _) => (json::block(activity.get(), "Activity")),
                (None, _) => { p.padded.quiet { "Not kept. A channel with " code { "tracking: full" } " keeps what it has sent." } }
            }
        }
        @if let (Some(published), None) = (&shown.activity, &body) {
            section.card #preview {
                header { h2 { "What the chain makes of it now" } }
                @match &preview.activity {
                    Some(made) if made.get() == published.get() => { p.padded.quiet { "The same, byte for byte." } }
                    Some(made) => (json::block(made.get(), "After the chain")),
                    None => { p.padded { "Nothing: " span.error { (preview.error.as_deref().unwrap_or_default()) } } }
                }
                @if !preview.skipped.is_empty() {
                    p.footnote { "Skipped, as not registered here: " (preview.skipped.join(", ")) }
                }
            }
        }
    }
}

fn advice(reason: Reason) -> &'static str {
    match reason {
        Reason::Halted => "a transformation stopped it. Change the chain, check what it makes of it now, and replay.",
        Reason::Rejected => "it was refused in a way that a retry would not change. Mend the cause, then replay.",
        Reason::Exhausted => "every attempt failed. Replay it once the endpoint is back.",
        Reason::Malformed => "the body is not a message, and cannot be replayed. Mend it and publish it again.",
        Reason::UnknownChannel => "it had no channel to go to. Create the channel or a rule for it, then replay.",
        Reason::IdConflict => "its id had been used for a different activity. A replay sends this one as well.",
        Reason::Expired => "it was held longer than the channel allows. Resume the channel, then replay.",
        Reason::Stranded => "the queue gave up on its message before it was finished. It can be replayed.",
        Reason::Undelivered => "the provider took it, and later reported that it failed.",
    }
}
