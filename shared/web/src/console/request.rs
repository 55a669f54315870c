//! A request as it was sent.

use doorstep_core::{admin::deliveries, domain::ids::DeliveryId, store::request::SentRequest};
use maud::{Markup, html};

use super::{layout, links};
use crate::{
    html::{Rendered, Visitor, json},
    input::{Segments, delivery_id},
    problem::{Problem, Result},
};

/// `entry` is the attempt's place in the history, from 1.
pub fn url(id: &DeliveryId, entry: usize) -> String {
    format!("{}/request?entry={entry}", links::delivery(id))
}

fn entry(visitor: &Visitor) -> Result<usize> {
    let entry = visitor.query.get("entry").and_then(|entry| entry.parse().ok());
    entry.ok_or_else(|| Problem::bad_request("entry: must be the place of an attempt, from 1"))
}

pub fn card(id: &DeliveryId, entry: usize, title: &str, request: &SentRequest) -> Markup {
    html! {
        section.card #request {
            header { h2 { (title) } a.aside href=(url(id, entry).replace('?', "/body?")) { "Exact body" } }
            @if let (Some(method), Some(url)) = (&request.method, &request.url) {
                dl.facts {
                    dt { code { (method) } } dd { code { (url) } }
                    @for (name, value) in &request.headers { dt { code { (name) } } dd { code { (value) } } }
                }
            }
            (json::text_block(&request.body, "Request body"))
        }
    }
}

pub async fn page(visitor: Visitor, Segments(id): Segments<String>) -> Result<Rendered> {
    let (id, entry) = (delivery_id(&id)?, entry(&visitor)?);
    let request = deliveries::sent_request(&visitor.who, &visitor.instance, &id, Some(entry)).await?;
    let body = html! {
        div.heading { h1 { "Request " (entry) " of " a.name href=(links::delivery(&id)) { (id) } } }
        (card(&id, entry, "As it was sent", &request))
    };
    Ok(layout::page(&visitor, links::DELIVERIES, "Request", body))
}

pub async fn body(visitor: Visitor, Segments(id): Segments<String>) -> Result<String> {
    Ok(deliveries::sent_request(&visitor.who, &visitor.instance, &delivery_id(&id)?, Some(entry(&visitor)?))
        .await?
        .body)
}
