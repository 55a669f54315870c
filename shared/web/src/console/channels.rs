//! The channels side by side, those in trouble first.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use axum::{
    Extension,
    extract::{RawQuery, State},
};
use doorstep_core::{
    Engine,
    admin::{self, ChannelView, Overview, Trouble, TypedFilter},
    gate::ChannelState,
    ids::ChannelKey,
};
use maud::{Markup, html};

use super::{
    Shared,
    layout::{self, Rendered},
    links,
    visitor::{Fields, SignedIn, Visitor},
    widgets::{self, counted, number},
};
use crate::problem::Result;

const PER_PAGE: usize = 100;

pub struct Roster {
    pub status: Overview,
    pub channels: Vec<(ChannelView, Trouble)>,
}

impl Roster {
    pub async fn read(engine: &Engine, visitor: &Visitor) -> Result<Self> {
        let status = visitor.caller.status(engine, None).await?;
        let troubles: BTreeMap<_, _> = status.channels.iter().map(|trouble| (trouble.key.clone(), trouble)).collect();
        let paired = admin::channels(engine, visitor.caller.sees()).await?.into_iter().map(|channel| {
            let trouble = troubles.get(&ChannelKey::new(&channel.tenant, &channel.id));
            (channel, trouble.copied().cloned().unwrap_or_default())
        });
        let mut channels: Vec<_> = paired.collect();
        channels.sort_by_key(|(channel, trouble)| {
            (channel.health.state == ChannelState::Active, Reverse(trouble.held + trouble.recent_dead_letters))
        });
        Ok(Self { status, channels })
    }

    pub fn table(&self, visitor: &Visitor, rows: Range<usize>) -> Markup {
        if self.channels.is_empty() {
            return widgets::empty(
                "No channels yet",
                html! {
                    "A channel is one place that activities go to. Describe one in a file and run "
                    code { "doorstep apply FILE" } ", or send it to " code { "POST /v1/channels" } "."
                },
            );
        }
        let most = self.status.counted_up_to;
        let all_dead_counted =
            self.status.channels.iter().map(|trouble| trouble.recent_dead_letters).sum::<usize>() < most;
        let figure = |count, complete, path, filter| {
            html! {
                @if count == 0 && complete { span.quiet { "0" } }
                @else { a href=(links::filtered(path, &filter)) { (counted(count, complete)) } }
            }
        };
        html! {
            table.rows aria-label="Channels" {
                thead { tr {
                    th { "Channel" } th { "State" } th { "Destination" } th.number { "Held" } th.number { "Dead, last hour" }
                } }
                tbody {
                    @for (channel, trouble) in self.channels.iter().skip(rows.start).take(rows.len()) {
                        @let own = links::of_channel(&channel.tenant, &channel.id);
                        tr {
                            td.lead { (widgets::channel_name(visitor, &channel.tenant, &channel.id)) }
                            td { (widgets::channel_state(channel.health.state)) }
                            td.grow.below {
                                span.quiet { (channel.kind) " " }
                                span.error { (channel.config.get("url").and_then(|url| url.as_str()).unwrap_or_default()) }
                                @if let Some(why) = &channel.health.why { br; span.quiet.error { (why) } }
                            }
                            td.number data-label="held" {
                                (figure(trouble.held, trouble.held < most, links::DELIVERIES,
                                    TypedFilter { status: Some("paused".into()), ..own.clone() }))
                            }
                            td.number data-label="dead, last hour" {
                                (figure(trouble.recent_dead_letters, all_dead_counted, links::DEAD_LETTERS,
                                    TypedFilter { since: Some("1h".into()), ..own }))
                            }
                        }
                    }
                }
            }
            @if !all_dead_counted || self.status.channels.iter().any(|trouble| trouble.held >= most) {
                p.footnote { "A plus marks a count that is cut off: at " (number(most))
                    " held for each channel, and at as many dead letters in all." }
            }
        }
    }
}

pub async fn page(State(console): Shared, Extension(visitor): SignedIn, RawQuery(query): RawQuery) -> Result<Rendered> {
    let fields = Fields::parse(query.unwrap_or_default().as_bytes());
    let mut roster = Roster::read(&console.engine, &visitor).await?;
    let (any, search) = (!roster.channels.is_empty(), fields.get("search").unwrap_or_default());
    let wanted = search.trim().to_lowercase();
    roster.channels.retain(|(c, _)| format!("{}/{} {}", c.tenant, c.id, c.name).to_lowercase().contains(&wanted));
    let count = roster.channels.len();
    let from = fields.get("from").and_then(|from| from.parse().ok()).filter(|from| *from < count).unwrap_or(0);
    let at = |from: usize| links::with(links::CHANNELS, [("search", search), ("from", &from.to_string())]);
    let body = html! {
        div.heading {
            h1 { "Channels " span.count { (number(count)) } }
            @if any {
                form.actions role="search" {
                    input type="search" name="search" value=(search) placeholder="Name or tenant" aria-label="Name or tenant" data-search;
                    button { "Find" }
                }
            }
        }
        section.card {
            @if any && count == 0 {
                (widgets::empty("No channel has such a name", html! { a href=(links::CHANNELS) { "Show all channels" } }))
            } @else { (roster.table(&visitor, from..from + PER_PAGE)) }
        }
        nav.pager aria-label="Pages" {
            @if from > 0 { a.button href=(at(from.saturating_sub(PER_PAGE))) { "Previous" } }
            @if from + PER_PAGE < count { a.button href=(at(from + PER_PAGE)) rel="next" { "Next" } }
        }
    };
    Ok(layout::page(&visitor, links::CHANNELS, "Channels", body))
}
