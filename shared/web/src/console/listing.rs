//! The lists of deliveries and of dead letters. A filter lives in the URL, so a list can be linked to.

use axum::{
    Extension,
    extract::{RawQuery, State},
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use doorstep_core::{
    admin::{self, Page, TypedFilter, View},
    delivery::{Reason, Status, Summary},
};
use maud::{Markup, html};

use super::{
    Console, Shared, layout, links,
    visitor::{Fields, SignedIn, Visitor},
    widgets::{self, counted, relative},
};
use crate::{
    dead::Survey,
    problem::{Problem, Result},
};

const PER_PAGE: usize = 50;
/// Every view of the list counts, so it stops sooner than the count before a bulk replay does.
const COUNTED: usize = 1000;

pub async fn deliveries(State(console): Shared, Extension(visitor): SignedIn, query: RawQuery) -> Result<Response> {
    list(&console, &visitor, View::Deliveries, query).await
}

pub async fn dead_letters(State(console): Shared, Extension(visitor): SignedIn, query: RawQuery) -> Result<Response> {
    list(&console, &visitor, View::DeadLetters, query).await
}

struct List<'a> {
    visitor: &'a Visitor,
    view: View,
    path: &'static str,
    typed: TypedFilter,
    cursor: Option<&'a str>,
}

async fn list(console: &Console, visitor: &Visitor, view: View, RawQuery(query): RawQuery) -> Result<Response> {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    // What an endpoint's owner knows of a delivery is its `webhook-id`.
    if let Some(Ok(id)) = fields.get("message_id").map(str::parse) {
        return Ok(Redirect::to(&links::delivery(&id)).into_response());
    }
    let (path, title) = match view {
        View::Deliveries => (links::DELIVERIES, "Deliveries"),
        View::DeadLetters => (links::DEAD_LETTERS, "Dead letters"),
    };
    let list = List { visitor, view, path, typed: links::read_filter(&fields), cursor: fields.get("cursor") };
    let (status, count, results) = match list.read(console).await {
        Ok((page, count)) => (StatusCode::OK, count.clone(), list.results(&page, count.as_deref())),
        // The form stays, with what was typed, so that it can be put right.
        Err(problem) if problem.status == StatusCode::BAD_REQUEST => {
            (StatusCode::BAD_REQUEST, None, html! { p.notice.bad role="alert" { (problem.detail) } })
        }
        Err(problem) => return Err(problem),
    };
    let body = html! {
        div.heading { h1 { (title) @if let Some(count) = count { " " span.count { (count) } } } }
        (list.filters())
        (results)
    };
    Ok((status, layout::page(visitor, path, title, body)).into_response())
}

impl List<'_> {
    async fn read(&self, console: &Console) -> Result<(Page, Option<String>)> {
        let engine = &console.engine;
        let filter = self.visitor.caller.filter(engine, &self.typed)?;
        let page = admin::list(engine, self.visitor.caller.sees(), self.view, &filter, self.cursor)
            .await
            .map_err(Problem::in_query)?
            .page(PER_PAGE)
            .await?;
        let count = match self.view {
            View::Deliveries => None,
            _ if self.cursor.is_none() && page.next_cursor.is_none() => Some(counted(page.items.len(), true)),
            _ => Survey::take(engine, &self.visitor.caller, &filter, COUNTED)
                .await
                .map(|all| Some(counted(all.dead.len(), all.complete)))?,
        };
        Ok((page, count))
    }

    fn url(&self, cursor: Option<&str>) -> String {
        links::with(self.path, links::pairs(&self.typed).into_iter().chain(cursor.map(|cursor| ("cursor", cursor))))
    }

    fn filters(&self) -> Markup {
        let (typed, set) = (&self.typed, links::pairs(&self.typed).len());
        let text = |label: &str, name: &str, value: &Option<String>, hint: &str| {
            html! {
                label.(name) { (label) input name=(name) value=[value] placeholder=(hint) autocapitalize="off" data-search[name == "error"]; }
            }
        };
        let choice = |label: &str, name: &str, value: &Option<String>, words: Vec<&str>| {
            html! {
                label { (label) select name=(name) aria-label=(label) {
                    option value="" { "any" }
                    @for word in words { option selected[value.as_deref() == Some(word)] { (word) } }
                } }
            }
        };
        html! {
            details.card.filters open {
                summary { "Filters" @if set > 0 { " " span.count { (set) } } }
                form role="search" action=(self.path) {
                    (text("Error contains", "error", &typed.error, ""))
                    (text("Message or delivery id", "message_id", &typed.message_id, ""))
                    @if self.visitor.caller.tenant.is_none() { (text("Tenant", "tenant", &typed.tenant, "any")) }
                    (text("Channel", "channel", &typed.channel, "any"))
                    @if self.view == View::Deliveries {
                        (choice("Status", "status", &typed.status, Status::ALL.iter().map(|word| word.as_str()).collect()))
                    } @else {
                        (choice("Reason", "reason", &typed.reason, Reason::ALL.iter().map(|word| word.as_str()).collect()))
                    }
                    (text("Since", "since", &typed.since, "2h, or a date"))
                    (text("Until", "until", &typed.until, "now"))
                    div.actions { button { "Filter" } @if set > 0 { a href=(self.path) { "Clear" } } }
                }
            }
        }
    }

    fn results(&self, page: &Page, count: Option<&str>) -> Markup {
        let selectable = self.view == View::DeadLetters && self.visitor.may_write();
        let all = |action| links::filtered(&format!("{}/all/{action}", links::DEAD_LETTERS), &self.typed);
        html! {
            @if page.items.is_empty() { section.card { (self.nothing(page)) } } @else {
                form.card method="post" action=(links::SELECTED) {
                    @if selectable {
                        (self.visitor.token_field())
                        (widgets::hidden(&[("back", &self.url(self.cursor))]))
                        header.toolbar {
                            label.tick.scripted { input type="checkbox" data-tick-all aria-label="Select this page"; span data-ticked { "Select" } }
                            button name="action" value="replay" data-needs-ticks { "Replay selected" }
                            button name="action" value="discard" data-needs-ticks { "Discard selected" }
                            div.actions.aside {
                                a.button href=(all("discard")) { "Discard all…" }
                                a.button.primary href=(all("replay")) { "Replay all " (count.unwrap_or_default()) " that match…" }
                            }
                        }
                    }
                    table.rows.ticked[selectable] {
                        thead { tr {
                            @if selectable { th { span.unseen { "Selected" } } }
                            th { "Message" } th { "Channel" }
                            th { @if self.view == View::Deliveries { "Status" } @else { "Reason" } }
                            th { "Last error" } th.number { "Attempts" }
                            th.number { @if self.view == View::Deliveries { "Created" } @else { "Failed" } }
                        } }
                        tbody { @for item in &page.items { (self.row(item, selectable)) } }
                    }
                }
            }
            nav.pager aria-label="Pages" {
                @if self.cursor.is_some() { a.button href=(self.url(None)) { "Newest" } }
                @if let Some(next) = &page.next_cursor { a.button href=(self.url(Some(next))) rel="next" { "Older" } }
            }
        }
    }

    fn row(&self, item: &Summary, selectable: bool) -> Markup {
        let (dead, now) = (self.view == View::DeadLetters, self.visitor.now);
        html! {
            tr {
                @if selectable {
                    td.box {
                        input type="checkbox" name="id" value=(item.id) aria-label={ "Select " (item.message_id) };
                        (super::selected::seen_field(&item.id, item.updated_at))
                    }
                }
                td.lead { a.row.name href=(links::delivery(&item.id)) title=(item.message_id) { (item.message_id) } }
                td { (widgets::channel_name(self.visitor, &item.tenant, &item.channel)) }
                td {
                    @match item.reason.filter(|_| dead) {
                        Some(reason) => (widgets::reason(reason)),
                        None => (widgets::status(item.status)),
                    }
                }
                td.grow.below {
                    @if let Some(error) = &item.last_error { span.error.short title=(error) { (error) } }
                    @if let Some(at) = item.next_attempt_at { span.quiet { "next attempt " (relative(at.max(now), now)) } }
                }
                td.number data-label=(if item.attempts == 1 { "attempt" } else { "attempts" }) { (item.attempts) }
                td.number.quiet.corner { (relative(item.failed_at.filter(|_| dead).unwrap_or(item.created_at), now)) }
            }
        }
    }

    fn nothing(&self, page: &Page) -> Markup {
        let (title, advice) = match self.view {
            _ if page.next_cursor.is_some() => {
                ("No match so far", html! { "Only so many records are looked at for one page. Go on to older ones." })
            }
            _ if self.cursor.is_some() => ("That was all", html! { "Nothing older matches." }),
            _ if !links::pairs(&self.typed).is_empty() => {
                ("Nothing matches", html! { "Loosen the filters, or " a href=(self.path) { "clear them" } "." })
            }
            View::DeadLetters => (
                "No dead letters",
                html! {
                    "Nothing has been given up on. What is still being retried is under "
                    a href={ (links::DELIVERIES) "?status=pending" } { "pending deliveries" } "."
                },
            ),
            View::Deliveries => (
                "No deliveries yet",
                html! {
                    "Send a message with " code { "doorstep publish" } " or " code { "POST /v1/messages" } ". A channel with "
                    code { "tracking: failures" } " lists only what did not go out at once."
                },
            ),
        };
        widgets::empty(title, advice)
    }
}
