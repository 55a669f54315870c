//! A delivery's life in order: its arrival, each attempt and replay, and what comes next.

use doorstep_core::{admin::deliveries::Shown, domain::record::Attempt, domain::status::Status, domain::time::Time};
use maud::{Markup, html};

use super::request;
use crate::html::{moment, number};

fn entry(tone: &str, title: Markup, at: Option<Time>, now: Time, more: Markup) -> Markup {
    html! { li.(tone) { p { (title) } @if let Some(at) = at { p.when { (moment(at, now)) } } (more) } }
}

fn attempt(attempt: &Attempt, request_url: &str, now: Time) -> Markup {
    let title = html! {
        b { "Attempt " (attempt.attempt) }
        @if let Some(code) = attempt.status_code { " · HTTP " (code) }
        span.quiet { " · " (number(attempt.duration_ms)) " ms" }
    };
    let said_already = attempt.status_code.map(|code| format!("HTTP {code}"));
    let more = html! {
        @if !attempt.aim.is_empty() {
            p {
                @if let Some(to) = &attempt.aim.to { "To " span.error { (to) } " " }
                @if attempt.aim.request_bytes.is_some() { a href=(request_url) { "The request as sent" } }
            }
        }
        @if let Some(error) = attempt.error.as_ref().filter(|error| Some(*error) != said_already.as_ref()) { p.error { (error) } }
        @if let Some(response) = attempt.response.as_ref().filter(|text| !text.is_empty()) {
            pre.excerpt title="How the endpoint's answer began" { (response) }
        }
    };
    entry(if attempt.error.is_some() { "bad" } else { "good" }, title, Some(attempt.at), now, more)
}

pub fn timeline(shown: &Shown, now: Time) -> Markup {
    let summary = &shown.summary;
    let step = |tone, title: &str, at| entry(tone, html! { b { (title) } }, at, now, html! {});
    let replayed =
        |by: &str, at| entry("busy", html! { b { "Replayed" } " by " span.name { (by) } }, at, now, html! {});
    let untried_replay =
        shown.last_replay.as_ref().filter(|replay| shown.history.last().is_none_or(|last| last.at < replay.at));
    html! {
        ol.timeline {
            (step("past", "Received", Some(summary.created_at)))
            @for (past, place) in shown.history.iter().zip(1..) {
                @if let Some(by) = &past.replayed_by { (replayed(by, past.replayed_at)) }
                (attempt(past, &request::url(&summary.id, place), now))
            }
            @if let Some(replay) = untried_replay { (replayed(&replay.by, Some(replay.at))) }
            @match (summary.status, summary.next_attempt_at) {
                (Status::Pending, None) if shown.timing.waiting_for.is_some() => (step("next", "In line, until its turn comes", None)),
                (Status::Pending, Some(at)) => (step("next", &format!("Attempt {} is due", summary.attempts + 1), Some(at))),
                (Status::Pending, None) => (step("next", &format!("Attempt {} is under way", summary.attempts), None)),
                (Status::Paused, _) => (step("next", "Held until its channel lets deliveries pass", None)),
                (Status::Failed, _) => (step("bad", "Became a dead letter", summary.failed_at)),
                (Status::Delivered, _) => (step("good", "Reported as delivered", Some(summary.updated_at))),
                (Status::Read, _) => (step("good", "Reported as read", Some(summary.updated_at))),
                (Status::Sent, _) => (step("good", "Sent", None)),
            }
        }
    }
}
