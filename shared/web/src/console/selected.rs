//! Replaying or discarding the dead letters that a form names. A discard cannot be undone, so it asks first.

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use doorstep_core::admin::{Chosen, Remedy};
use maud::html;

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

pub fn remedy(visitor: &Visitor, action: &str) -> Result<Remedy> {
    visitor.caller.may_write()?;
    match action {
        "replay" => Ok(visitor.caller.replay()),
        "discard" => Ok(Remedy::Discard),
        _ => Err(Problem::not_found("dead letters can be replayed or discarded")),
    }
}

pub async fn apply(State(console): Shared, Posted(visitor, fields): Posted) -> Result<Response> {
    let remedy = remedy(&visitor, fields.get("action").unwrap_or_default())?;
    let (ids, back): (Vec<String>, _) =
        (fields.all("id").map(Into::into).collect(), links::within_console(fields.get("back")));
    if ids.is_empty() {
        return Ok(Redirect::to(&Notice::NothingSelected.at(back)).into_response());
    }
    if remedy == Remedy::Discard && fields.get("confirmed").is_none() {
        return Ok(confirm_discard(&visitor, &ids, back));
    }
    let chosen = ids.iter().map(|id| delivery_id(id).map(Chosen::from)).collect::<Result<Vec<_>>>()?;
    let results = dead::act_on_each(&console.engine, &visitor.caller, &chosen, &(&remedy).into()).await?;
    let (done, refused): (Vec<_>, Vec<_>) = results.into_iter().partition(|result| result.done);
    let notice = if remedy == Remedy::Discard { Notice::Discarded(done.len()) } else { Notice::Replayed(done.len()) };
    Ok(if refused.is_empty() {
        Redirect::to(&notice.at(back)).into_response()
    } else {
        refusals(&visitor, notice, &refused, back)
    })
}

fn confirm_discard(visitor: &Visitor, ids: &[String], back: &str) -> Response {
    let title = format!("Discard {}?", plural(ids.len(), "dead letter", "dead letters"));
    let body = html! {
        form.card.dialog.stack method="post" action=(links::SELECTED) {
            (visitor.token_field())
            (hidden(&[("action", "discard"), ("confirmed", "yes"), ("back", back)]))
            @for id in ids { (hidden(&[("id", id)])) }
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
