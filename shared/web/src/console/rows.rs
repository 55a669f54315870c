//! Deliveries as the rows of a table.

use doorstep_core::{
    admin::deliveries,
    domain::status::Reason,
    store::{delivery::Summary, listing::View},
};
use maud::{Markup, html};

use super::{badges, links};
use crate::{
    html::{Visitor, hidden, relative},
    problem::Result,
};

/// Says which state of a delivery a form showed, so that an old page changes nothing.
pub fn seen_field(shown: &Summary) -> Markup {
    hidden(&[(format!("seen.{}", shown.id), shown.updated_at.to_string())])
}

/// With `selectable`, each row has a box to tick.
pub async fn table(visitor: &Visitor, view: View, items: &[Summary], selectable: bool) -> Result<Markup> {
    let (attempts, dead) =
        (deliveries::attempts_in_all(&visitor.who, &visitor.instance, items).await?, view == View::DeadLetters);
    Ok(html! {
        table.rows.ticked[selectable] aria-label=(if dead { "Dead letters" } else { "Deliveries" }) {
            thead { tr {
                @if selectable { th { span.unseen { "Selected" } } }
                th { "Message" } th { "Event type" } th { "Channel" } th { @if dead { "Reason" } @else { "Status" } }
                th { "Last error" } th.number { "Attempts" } th.number { @if dead { "Failed" } @else { "Created" } }
            } }
            tbody { @for (item, attempts) in items.iter().zip(attempts) { (row(visitor, item, attempts, dead, selectable)) } }
        }
    })
}

fn row(visitor: &Visitor, item: &Summary, attempts: u32, dead: bool, selectable: bool) -> Markup {
    let now = visitor.now;
    html! {
        tr {
            @if selectable {
                td.box {
                    input type="checkbox" name="id" value=(item.id) aria-label={ "Select " (item.message_id) };
                    (seen_field(item))
                }
            }
            td.lead { a.row.name href=(links::delivery(&item.id)) { (item.message_id) } }
            td { @if let Some(name) = &item.event_type { span.name.quiet { (name) } } }
            td { (badges::channel_name(visitor, &item.tenant, &item.channel, item.reason == Some(Reason::UnknownChannel))) }
            td {
                @match item.reason.filter(|_| dead) {
                    Some(reason) => (badges::reason(reason)),
                    None => (badges::status(item.status)),
                }
            }
            td.grow.below {
                @if let Some(error) = &item.last_error { span.error.short title=(error) { (error) } }
                @if let Some(at) = item.next_attempt_at { span.quiet { "next attempt " (relative(at.max(now), now)) } }
            }
            td.number data-label=(if attempts == 1 { "attempt" } else { "attempts" }) { (attempts) }
            td.number.quiet.corner { (relative(item.failed_at.filter(|_| dead).unwrap_or(item.created_at), now)) }
        }
    }
}
