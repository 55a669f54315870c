//! Replaying, sending again or discarding the deliveries that a form names. A discard cannot be undone, so it asks first.

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use doorstep_core::{
    admin::{Chosen, Intent},
    ids::DeliveryId,
    time::Time,
};
use maud::{Markup, html};

use super::{
    Shared, layout, links,
    notice::Notice,
    visitor::{Posted, Visitor},
    widgets::{hidden, plural},
};
use crate::{
    dead::{self, Remedied},
    input::delivery_id,
    problem::{Problem, Result},
};

/// Says which state of a delivery a form showed, so that an old page or a second click changes nothing.
pub fn seen_field(id: &DeliveryId, updated_at: Time) -> Markup {
    hidden(&[(&format!("seen.{id}"), &updated_at.to_string())])
}

pub async fn apply(State(console): Shared, Posted(visitor, fields): Posted) -> Result<Response> {
    visitor.caller.may_write()?;
    let by = visitor.caller.name.clone();
    let (intent, notice): (_, fn(usize) -> Notice) = match fields.get("action").unwrap_or_default() {
        "replay" => (Intent::Replay { by }, Notice::Replayed),
        "send-again" => (Intent::SendAgain { by }, Notice::SentAgain),
        "discard" => (Intent::Discard, Notice::Discarded),
        _ => return Err(Problem::not_found("deliveries can be replayed, sent again or discarded")),
    };
    let choose = |id: &str| {
        let seen = fields.get(&format!("seen.{id}")).map(|at| Time::try_from(at.to_string())).transpose();
        Ok(Chosen { id: delivery_id(id)?, seen: seen.map_err(|_| Problem::bad_request("seen: this is not a time"))? })
    };
    let (chosen, back) =
        (fields.all("id").map(choose).collect::<Result<Vec<_>>>()?, links::within_console(fields.get("back")));
    if chosen.is_empty() {
        return Ok(Redirect::to(&Notice::NothingSelected.at(back)).into_response());
    }
    if intent == Intent::Discard && fields.get("confirmed").is_none() {
        return Ok(confirm_discard(&visitor, &chosen, back));
    }
    let results = dead::act_on_each(&console.engine, &visitor.caller, &chosen, &intent).await?;
    let (done, refused): (Vec<_>, Vec<_>) = results.into_iter().partition(|result| result.done);
    let notice = notice(done.len());
    Ok(if refused.is_empty() {
        Redirect::to(&notice.at(back)).into_response()
    } else {
        refusals(&visitor, notice, &refused, back)
    })
}

fn confirm_discard(visitor: &Visitor, chosen: &[Chosen], back: &str) -> Response {
    let title = format!("Discard {}?", plural(chosen.len(), "dead letter", "dead letters"));
    let body = html! {
        form.card.dialog.stack method="post" action=(links::SELECTED) {
            (visitor.token_field())
            (hidden(&[("action", "discard"), ("confirmed", "yes"), ("back", back)]))
            @for Chosen { id, seen } in chosen {
                (hidden(&[("id", &id.0)]))
                @if let Some(at) = seen { (seen_field(id, *at)) }
            }
            h1 { (title) }
            p { "What is discarded is never sent, and cannot be brought back." }
            div.actions { button.danger { "Discard" } a.button href=(back) { "Cancel" } }
        }
    };
    layout::page(visitor, links::DEAD_LETTERS, &title, body).into_response()
}

fn refusals(visitor: &Visitor, notice: Notice, refused: &[Remedied], back: &str) -> Response {
    let title = format!("{} left as before", plural(refused.len(), "delivery was", "deliveries were"));
    let body = html! {
        section.card.dialog.stack {
            h1 { (title) }
            p { (notice) }
            ul { @for result in refused { li { a href=(links::delivery(&result.id)) { (result.error.as_deref().unwrap_or_default()) } } } }
            div.actions { a.button href=(back) { "Go back" } }
        }
    };
    (StatusCode::CONFLICT, layout::page(visitor, links::DEAD_LETTERS, &title, body)).into_response()
}
