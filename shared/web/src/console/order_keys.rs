//! The order keys that wait longest. Each row leads to its head, whose page has the button that frees the key.

use doorstep_core::admin::status::Overview;
use maud::{Markup, html};

use super::{badges, links};
use crate::html::{Visitor, counted, relative};

pub fn card(visitor: &Visitor, status: &Overview) -> Markup {
    html! {
        @if !status.waiting_keys.is_empty() {
            section.card #keys {
                header { h2 { "Order keys that wait longest" } }
                table.rows aria-label="Order keys" {
                    thead { tr {
                        th { "Key" } th { "Channel" } th.number { "Length" } th { "Head's error" } th { "To free it" } th.number { "Since" }
                    } }
                    tbody {
                        @for key in &status.waiting_keys {
                            tr {
                                td.lead {
                                    a.row.name href=(links::delivery(&key.head)) { (key.order_key) }
                                    @if key.blocked { " " span.badge.bad { "blocked" } }
                                }
                                td { (badges::channel_name(visitor, &key.channel.tenant, &key.channel.channel, false)) }
                                td.number data-before="length" { (counted(key.length, key.length < status.counted_up_to)) }
                                td.grow.below { span.error { (key.error.as_deref().unwrap_or_default()) } }
                                td.below { (key.action) }
                                td.number.quiet.corner { (relative(key.since, visitor.now)) }
                            }
                        }
                    }
                }
                @if !status.all_keys_seen { p.footnote { "So many keys wait that only some were looked at." } }
            }
        }
    }
}
