//! Replaying or discarding all that match: the count, the go-ahead, and the progress of the job.

use std::time::Duration;

use axum::{
    Extension,
    extract::{RawQuery, State},
    response::Redirect,
};
use doorstep_core::admin::{self, Filter, Remedy, TypedFilter};
use maud::{Markup, html};

use super::{
    Shared,
    layout::{self, Rendered},
    links,
    visitor::{Fields, Posted, SignedIn, Visitor},
    widgets::{self, counted, hidden, moment, number},
};
use crate::{
    dead::{self, COUNTED, Survey},
    input::Segments,
    problem::{Problem, Result},
};

pub async fn confirm(
    State(console): Shared,
    Extension(visitor): SignedIn,
    Segments(action): Segments<String>,
    RawQuery(query): RawQuery,
) -> Result<Rendered> {
    let (engine, discards) = (&console.engine, remedy(&visitor, &action)? == Remedy::Discard);
    let typed = links::read_filter(&Fields::parse(query.unwrap_or_default().as_bytes()));
    // The form carries fixed times, so what fails while this page is open is not swept up with what was counted.
    let filter = visitor.caller.filter(engine, &typed)?.as_of(engine.now());
    let survey = Survey::take(engine, &visitor.caller, &filter, COUNTED).await?;
    let (count, back) = (survey.dead.len(), links::filtered(links::DEAD_LETTERS, &typed));
    let noun = if count == 1 && survey.complete { "dead letter" } else { "dead letters" };
    let what = format!("{} {} {noun}", if discards { "Discard" } else { "Replay" }, counted(count, survey.complete));
    let body = html! {
        @if count == 0 && survey.complete {
            section.card { (widgets::empty("Nothing matches any more", html! { a href=(back) { "Back to the list" } })) }
        } @else {
            form.card.dialog.stack method="post" action={ (links::DEAD_LETTERS) "/all/" (action) } {
                (visitor.token_field())
                (hidden(&links::pairs(&links::pinned(&filter))))
                h1 { (what) "?" }
                (criteria(&filter))
                @if !survey.complete {
                    p.notice.warn { "Counting stopped after " (number(COUNTED)) " records. All that match will be taken." }
                }
                @if discards { p { "What is discarded is never sent, and cannot be brought back." } } @else {
                    p { "Each starts again from attempt 1, under its channel's current settings, with the same " code { "webhook-id" } "." }
                    label { "At most this many a second" input type="number" name="rate" min="1" placeholder="no limit"; }
                }
                div.actions { button.(if discards { "danger" } else { "primary" }) { (what) } a.button href=(back) { "Cancel" } }
            }
        }
    };
    Ok(layout::page(&visitor, links::DEAD_LETTERS, &what, body))
}

pub async fn start(
    State(console): Shared,
    Segments(action): Segments<String>,
    Posted(visitor, fields): Posted,
) -> Result<Redirect> {
    let (engine, remedy) = (&console.engine, remedy(&visitor, &action)?);
    let rate = fields.get("rate").map(str::parse).transpose();
    let rate = rate.map_err(|_| Problem::invalid("the rate must be a whole number, of 1 or more"))?;
    let filter = visitor.caller.filter(engine, &links::read_filter(&fields))?;
    Ok(Redirect::to(&format!(
        "/console/jobs/{}",
        dead::start_job(engine, &visitor.caller, remedy, &filter, rate).await?.id
    )))
}

pub async fn progress(
    State(console): Shared,
    Extension(visitor): SignedIn,
    Segments(id): Segments<String>,
) -> Result<Rendered> {
    let job = admin::job(&console.engine, visitor.caller.sees(), &id).await?;
    let (tally, discards) = (&job.tally, job.remedy == Remedy::Discard);
    let (doing, done) = if discards { ("Discarding", "Discarded") } else { ("Replaying", "Replayed") };
    let title = if job.finished {
        format!("{done} {}", widgets::plural(tally.done as usize, "dead letter", "dead letters"))
    } else {
        format!("{doing} dead letters")
    };
    let total = if job.finished { Some(tally.seen()) } else { job.expected.map(|expected| expected.max(tally.seen())) };
    let Filter { tenant, channel, .. } = job.filter.clone();
    let whose = TypedFilter { tenant, channel, ..TypedFilter::default() };
    let body = html! {
        section.card.dialog.stack {
            h1 { (title) }
            progress aria-label="Progress" max=[total.map(|total| total.max(1))]
                value=[total.map(|total| if total == 0 { 1 } else { tally.seen() })] {}
            p {
                b { (number(tally.seen())) @if let Some(total) = total { " of " (number(total)) } } " · "
                @if !job.finished { "It goes on if you leave this page." }
                @else if discards { "Finished." }
                @else { "Finished. They are on their way; any that fail again will be dead letters again." }
            }
            dl.facts {
                dt { (done) } dd { (number(tally.done)) }
                @if tally.taken > 0 { dt { "Taken by others" } dd { (number(tally.taken)) } }
                @if let Some(first) = &tally.first_refusal {
                    dt { "Left as before" } dd { (number(tally.refused)) ", such as: " span.error { (first) } }
                }
                @if let Some(rate) = job.rate { dt { "Rate" } dd { "at most " (number(rate)) " a second" } }
                dt { "Started" } dd { (moment(job.created_at, visitor.now)) }
            }
            (criteria(&job.filter))
            div.actions {
                @if !discards { a.button #deliveries href=(links::filtered(links::DELIVERIES, &whose)) { "See the deliveries" } }
                a.button #dead href=(links::filtered(links::DEAD_LETTERS, &whose)) { "See what is left" }
            }
        }
    };
    Ok(layout::live_page(
        &visitor,
        links::DEAD_LETTERS,
        &title,
        (!job.finished).then_some(Duration::from_secs(1)),
        body,
    ))
}

fn criteria(filter: &Filter) -> Markup {
    let in_words = |at| format!("{} UTC", widgets::utc(at));
    let pinned =
        TypedFilter { since: filter.since.map(in_words), until: filter.until.map(in_words), ..links::pinned(filter) };
    html! {
        p.criteria {
            @if filter.tenant.is_none() { span.badge { "all tenants" } }
            @if filter.channel.is_none() { span.badge { "all channels" } }
            @for (key, value) in links::pairs(&pinned) { span.badge { (key) ": " (value) } }
        }
    }
}

fn remedy(visitor: &Visitor, action: &str) -> Result<Remedy> {
    visitor.caller.may_write()?;
    match action {
        "replay" => Ok(visitor.caller.replay()),
        "discard" => Ok(Remedy::Discard),
        _ => Err(Problem::not_found("dead letters can be replayed or discarded")),
    }
}
