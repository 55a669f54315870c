//! What a page says after a form has acted. It travels in the URL as a word and a number, so that a link cannot put
//! words of its own on a page.

use std::fmt;

use super::widgets::plural;

#[derive(Debug, Clone, Copy)]
pub enum Notice {
    Replayed(usize),
    SentAgain(usize),
    Discarded(usize),
    NothingSelected,
    Paused,
    Resumed,
}

impl Notice {
    pub fn parse(code: &str) -> Option<Self> {
        match code.split_once('.').unwrap_or((code, "")) {
            ("replayed", count) => count.parse().ok().map(Self::Replayed),
            ("sent-again", count) => count.parse().ok().map(Self::SentAgain),
            ("discarded", count) => count.parse().ok().map(Self::Discarded),
            ("none", _) => Some(Self::NothingSelected),
            ("paused", _) => Some(Self::Paused),
            ("resumed", _) => Some(Self::Resumed),
            _ => None,
        }
    }

    /// `url`, showing this notice.
    pub fn at(self, url: &str) -> String {
        let code = match self {
            Self::Replayed(count) => format!("replayed.{count}"),
            Self::SentAgain(count) => format!("sent-again.{count}"),
            Self::Discarded(count) => format!("discarded.{count}"),
            Self::NothingSelected => "none".into(),
            Self::Paused => "paused".into(),
            Self::Resumed => "resumed".into(),
        };
        format!("{url}{}notice={code}", if url.contains('?') { '&' } else { '?' })
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Replayed(count) => write!(f, "Replayed {}.", plural(count, "delivery", "deliveries")),
            Self::SentAgain(count) => write!(f, "Sending {} again.", plural(count, "delivery", "deliveries")),
            Self::Discarded(count) => write!(f, "Discarded {}.", plural(count, "dead letter", "dead letters")),
            Self::NothingSelected => f.write_str("Tick some dead letters first."),
            Self::Paused => f.write_str("Paused. Deliveries are held, and use no attempts."),
            Self::Resumed => f.write_str("Resumed. What was held goes out in growing waves."),
        }
    }
}
