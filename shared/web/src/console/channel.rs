//! One channel: its state, its settings, its retry schedule spelled out, and pause, resume and a test send.

use std::time::Duration;

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use doorstep_core::{
    activity::Activity,
    admin::{self, ChannelTest, ChannelView},
    channel::Tracking,
    gate::ChannelState,
    time::Span,
};
use maud::{Markup, html};
use serde_json::json;

use super::{
    Shared, json,
    layout::{self, Rendered},
    links,
    notice::Notice,
    visitor::{Posted, SignedIn, Visitor},
    widgets::{self, moment, plural},
};
use crate::{
    input::Segments,
    problem::{Problem, Result},
};

const SAMPLE: &str = r#"{"type": "doorstep.test", "text": "This is a test from Doorstep."}"#;

/// It comes back in the page, escaped.
const SAMPLE_BYTES: usize = 64 * 1024;

type Named = Segments<(String, String)>;

pub async fn page(
    State(console): Shared,
    Extension(visitor): SignedIn,
    Segments((tenant, id)): Named,
) -> Result<Rendered> {
    let channel =
        admin::channel(&console.engine, visitor.caller.sees(), &visitor.caller.channel(Some(&tenant), &id)?).await?;
    Ok(render(&visitor, &channel, SAMPLE, html! {}))
}

pub async fn act(
    State(console): Shared,
    Segments((tenant, id)): Named,
    Posted(visitor, fields): Posted,
) -> Result<Response> {
    let (engine, caller) = (&console.engine, &visitor.caller);
    caller.may_write()?;
    let key = caller.channel(Some(&tenant), &id)?;
    let notice = match fields.get("action") {
        Some("pause") => {
            admin::pause_channel(engine, visitor.caller.sees(), &key, &format!("paused by {}", caller.name))
                .await
                .map(|_| Notice::Paused)?
        }
        Some("resume") => {
            admin::resume_channel(engine, visitor.caller.sees(), &key, &format!("resumed by {}", caller.name))
                .await
                .map(|_| Notice::Resumed)?
        }
        Some("test") => {
            let sample = fields.get("activity").unwrap_or(SAMPLE);
            let outcome = match Activity::parse(sample) {
                _ if sample.len() > SAMPLE_BYTES => return Err(Problem::invalid("a test activity can be 64 KiB here")),
                Ok(activity) => {
                    test_result(&admin::test_channel(engine, visitor.caller.sees(), &key, Some(activity)).await?)
                }
                Err(why) => html! { p.notice.bad role="alert" { "Nothing was sent: " (why) } },
            };
            return Ok(render(&visitor, &admin::channel(engine, visitor.caller.sees(), &key).await?, sample, outcome)
                .into_response());
        }
        _ => return Err(Problem::bad_request("the action must be pause, resume or test")),
    };
    Ok(Redirect::to(&notice.at(&links::channel(&tenant, &id).unwrap_or_default())).into_response())
}

fn render(visitor: &Visitor, channel: &ChannelView, sample: &str, outcome: Markup) -> Rendered {
    let (health, own) = (&channel.health, links::of_channel(&channel.tenant, &channel.id));
    let here = links::channel(&channel.tenant, &channel.id).unwrap_or_default();
    let body = html! {
        div.heading {
            h1 { span.name { (channel.name) } " " (widgets::channel_state(health.state)) }
            form.actions method="post" action=(here) {
                (visitor.token_field())
                a.button href=(links::filtered(links::DELIVERIES, &own)) { "Deliveries" }
                a.button href=(links::filtered(links::DEAD_LETTERS, &own)) { "Dead letters" }
                @if visitor.may_write() {
                    @if health.state != ChannelState::Paused { button name="action" value="pause" { "Pause" } }
                    @if health.state != ChannelState::Active { button.primary name="action" value="resume" { "Resume" } }
                }
            }
        }
        @if let Some(why) = &health.why {
            div.notice.warn {
                p { b { "Deliveries are held: " } span.error { (why) } }
                @if let Some(since) = health.since { p { "Since " (moment(since, visitor.now)) } }
                @if let Some(until) = health.until { p { "Next try: " (moment(until, visitor.now)) } }
            }
        }
        div.columns {
            div {
                section.card { header { h2 { "Settings" } } (settings(visitor, channel)) }
                section.card {
                    header { h2 { "Transformations " span.count { (channel.transformations.len()) } } }
                    @if channel.transformations.is_empty() { p.padded.quiet { "None. Activities go out byte for byte." } }
                    @else { (json::block(&json!(channel.transformations).to_string(), "Transformations")) }
                }
            }
            div {
                section.card { header { h2 { "Retry schedule" } } (schedule(channel)) }
                @if visitor.may_write() {
                    section.card #test {
                        header { h2 { "Test send" } }
                        form.stack.padded method="post" action={ (here) "#test" } {
                            (visitor.token_field())
                            label { "Activity" textarea name="activity" rows="3" spellcheck="false" { (sample) } }
                            div.actions {
                                button name="action" value="test" { "Send test" }
                                span.quiet { "A real request, past any pause. It is not recorded." }
                            }
                        }
                        (outcome)
                    }
                }
            }
        }
    };
    layout::page(visitor, links::CHANNELS, &channel.name, body)
}

fn settings(visitor: &Visitor, channel: &ChannelView) -> Markup {
    let breaker = &channel.circuit_breaker;
    html! {
        dl.facts {
            dt { "Id" } dd { code { (channel.id) } }
            dt { "Tenant" } dd { (channel.tenant) }
            dt { "Type" } dd { (channel.kind) }
            @for (key, value) in &channel.config {
                dt { code { (key) } } dd { code { (value.as_str().map_or_else(|| value.to_string(), String::from)) } }
            }
            dt { "Secret" }
            dd {
                code { (channel.secret) }
                @if let Some(until) = channel.rotating_until { " The one before signs too, until " (moment(until, visitor.now)) }
            }
            @if let Some(key) = &channel.public_key { dt { "Public key" } dd { code { (key) } } }
            dt { "Rate limit" } dd { (channel.rate_limit.map_or("none".into(), String::from)) }
            dt { "Tracking" }
            dd {
                @match channel.tracking {
                    Tracking::Failures => "failures: a first attempt that succeeds leaves no record",
                    Tracking::Status => "status: a record of each, without the activity once it is sent",
                    Tracking::Full => "full: sent activities are kept, and can be sent again",
                }
            }
            dt { "Circuit breaker" }
            dd {
                @if breaker.enabled {
                    "opens after " (plural(breaker.failures as usize, "failure", "failures")) " in a row; probes after "
                    (breaker.probe_after) ", then up to every " (breaker.max_probe_after)
                } @else { "off" }
            }
            dt { "Longest hold" } dd { (channel.max_hold) }
        }
    }
}

fn schedule(channel: &ChannelView) -> Markup {
    let policy = &channel.retry_policy;
    let waits = channel.retry_waits.iter().scan(Duration::ZERO, |total, wait| {
        *total += wait.0;
        Some((wait, Span(*total)))
    });
    html! {
        table.plain aria-label="Retry schedule" {
            thead { tr { th { "Attempt" } th { "Wait before it" } th { "After the first" } } }
            tbody {
                tr { td { "1" } td { "none" } td {} }
                @for (n, (wait, total)) in waits.enumerate() { tr { td { (n + 2) } td { (wait) } td { (total) } } }
            }
        }
        p.footnote {
            "If attempt " (policy.max_attempts) " fails, the delivery is a dead letter. Each may take "
            (Span(policy.timeout())) ". "
            @if policy.jitter > 0.0 { "A wait can be up to " ((policy.jitter * 100.0).round()) "% longer. " }
            "Retried: transport errors, 408, 425, 429, 5xx"
            @for statuses in &policy.retry_on { ", " (json!(statuses).to_string().trim_matches('"')) }
            ". A " code { "Retry-After" } " replaces the wait."
        }
    }
}

fn test_result(test: &ChannelTest) -> Markup {
    html! {
        div.notice.bad[!test.sent] role="status" {
            p {
                b { @if test.sent { "Sent" } @else { "Failed" } }
                @if let Some(code) = test.status_code.filter(|_| test.sent) { " · HTTP " (code) }
                " · " (test.duration_ms) " ms"
            }
            @if let Some(error) = &test.error { p.error { (error) } }
            @if let Some(response) = test.response.as_ref().filter(|text| !text.is_empty()) { pre.excerpt { (response) } }
            @if !test.skipped.is_empty() { p { "Skipped, as not registered here: " (test.skipped.join(", ")) } }
        }
        @if let Some(activity) = &test.activity {
            p.footnote { "What the chain made of it" }
            (json::block(activity.get(), "After the chain"))
        }
    }
}
