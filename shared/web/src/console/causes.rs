//! Dead letters by cause. Each row leads to exactly its own.

use doorstep_core::{admin::deliveries::Cause, domain::status::Reason, store::filter::TypedFilter};
use maud::{Markup, html};

use super::{badges, links};
use crate::html::{Visitor, number, relative};

/// `within` is the filter that found them.
pub fn table(visitor: &Visitor, causes: &[Cause], within: &TypedFilter) -> Markup {
    let matching = |cause: &Cause| {
        let TypedFilter { tenant, channel, .. } = links::of_channel(&cause.tenant, &cause.channel);
        let (reason, error) = (cause.reason.map(|reason| reason.to_string()), cause.error_filter.clone());
        TypedFilter { tenant, channel, reason, error, ..within.clone() }
    };
    html! {
        table.rows aria-label="Causes" {
            thead { tr {
                th.number { "Count" } th { "Cause" } th { "Reason" } th { "Channel" } th.number { "Began" } th.number { "Latest" }
            } }
            tbody {
                @for cause in causes {
                    tr {
                        td.number { b { (number(cause.count)) } }
                        td.lead.grow { a.row.error href=(links::filtered(links::DEAD_LETTERS, &matching(cause))) { (cause.error) } }
                        td { @if let Some(reason) = cause.reason { (badges::reason(reason)) } }
                        td { (badges::channel_name(visitor, &cause.tenant, &cause.channel, cause.reason == Some(Reason::UnknownChannel))) }
                        td.number.quiet data-before="began" { (relative(cause.first_at, visitor.now)) }
                        td.number.quiet.corner { (relative(cause.last_at, visitor.now)) }
                    }
                }
            }
        }
    }
}
