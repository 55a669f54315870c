//! Dead letters over time, as bars stacked by reason.

use std::{collections::BTreeMap, time::Duration};

use doorstep_core::{
    domain::status::Reason,
    domain::time::Time,
    store::{filter::TypedFilter, listing::Page},
};
use maud::{Markup, html};

use super::{badges, links};
use crate::html::{
    chart::{ceiling, figure, percent, piece},
    number, plural, utc,
};

#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub key: &'static str,
    pub words: &'static str,
    bar: Duration,
    bars: usize,
}

pub const RANGES: [Range; 4] = [
    Range { key: "1h", words: "hour", bar: Duration::from_mins(1), bars: 60 },
    Range { key: "24h", words: "24 hours", bar: Duration::from_mins(30), bars: 48 },
    Range { key: "7d", words: "7 days", bar: Duration::from_hours(3), bars: 56 },
    Range { key: "30d", words: "30 days", bar: Duration::from_hours(12), bars: 60 },
];

impl Range {
    /// Where the first bar begins. Bars begin on round times, and the last holds `now`.
    pub fn start(self, now: Time) -> Time {
        let bar_ms = self.bar.as_millis() as i64;
        Time((now.0 / bar_ms + 1 - self.bars as i64) * bar_ms)
    }
}

/// A bar links to its dead letters, under `filter`.
pub fn chart(dead: &Page, range: Range, now: Time, filter: &TypedFilter) -> Markup {
    let start = range.start(now);
    let bar_of = |at: Time| ((at.since(start).as_millis() / range.bar.as_millis()) as usize).min(range.bars - 1);
    let edge = |bar: usize| start + range.bar * bar as u32;
    let (mut bars, mut totals) = (vec![BTreeMap::<Reason, usize>::new(); range.bars], BTreeMap::<Reason, usize>::new());
    for (reason, at) in dead.items.iter().filter_map(|dead| dead.reason.zip(dead.failed_at)) {
        *bars[bar_of(at)].entry(reason).or_default() += 1;
        *totals.entry(reason).or_default() += 1;
    }
    let top = ceiling(bars.iter().map(|bar| bar.values().sum()).max().unwrap_or(0));
    let oldest = dead.items.last().and_then(|dead| dead.failed_at);
    let uncounted = oldest.filter(|_| dead.next_cursor.is_some()).map(bar_of).filter(|bars| *bars > 0);
    let tick = |bar| utc(edge(bar))[if range.bar.as_secs() < 3600 { 11..16 } else { 5..10 }].to_string();
    let described =
        format!("{} in the last {}", plural(dead.items.len(), ("dead letter", "dead letters")), range.words);
    let drawing = html! {
        @if let Some(count) = uncounted {
            rect.uncounted width=(percent(count as f64, range.bars)) height="100%" {}
            text x="8" y="20" { "not counted" }
        }
        @for (n, bar) in bars.iter().enumerate().filter(|(_, bar)| !bar.is_empty()) {
            @let (since, until) = (Some(edge(n).into()), Some(Time(edge(n + 1).0 - 1).into()));
            a href=(links::filtered(links::DEAD_LETTERS, &TypedFilter { since, until, ..filter.clone() })) tabindex="-1" {
                title { "From " (utc(edge(n))) " UTC" @for (reason, count) in bar { "\n" (number(count)) " " (reason) } }
                rect.target x=(percent(n as f64, range.bars)) width=(percent(1.0, range.bars)) height="100%" {}
                (stack(bar, n, range.bars, top))
            }
        }
    };
    let caption = html! {
        @for (reason, count) in &totals {
            @let of_reason = TypedFilter { reason: Some(reason.to_string()), ..filter.clone() };
            a href=(links::filtered(links::DEAD_LETTERS, &of_reason)) { (badges::reason(*reason)) " " b { (number(count)) } }
        }
        span.quiet { "Times are UTC" }
    };
    figure(&described, top, drawing, |quarter| tick(range.bars * quarter / 4), caption)
}

fn stack(bar: &BTreeMap<Reason, usize>, n: usize, bars: usize, top: usize) -> Markup {
    let total = bar.values().sum::<usize>() as f64;
    // One dead letter beside thousands must still be seen.
    let stretch = (top as f64 / 60.0 / total).max(1.0);
    let pieces = bar.iter().scan(0.0, |height, (reason, count)| {
        *height += *count as f64 * stretch;
        Some(piece(reason.as_str(), (n, bars), *count as f64 * stretch, *height, top))
    });
    html! { @for piece in pieces { (piece) } }
}
