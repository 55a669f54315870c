//! What an HTTP reply means for a delivery, by its status, and what of it may be kept.

use doorstep_core::{
    domain::{
        limits,
        outcome::{Answer, Outcome, Trouble},
        text::one_line,
    },
    store::ports::Request,
};
use reqwest::header::{LOCATION, RETRY_AFTER};

use crate::{
    http::{EndpointUrl, Reply},
    retry_after,
    scrub::Secrets,
};

/// More than an excerpt holds, since masking shortens it.
const SCRUBBED_BYTES: usize = 2 * limits::EXCERPT_BYTES;

impl Reply {
    /// The retry policy's verdict on the status.
    pub fn outcome(&self, request: &Request, target: &EndpointUrl, secrets: &Secrets) -> Outcome {
        if self.is_success() {
            return Outcome::Accepted { provider_id: None };
        }
        let why = match self.redirect(target, secrets) {
            Some(place) => format!("HTTP {}: redirects to {place}, and redirects are not followed", self.status),
            None => format!("HTTP {}", self.status),
        };
        self.failure(request, why)
    }

    /// The verdict on a status that is not 2xx, with `why` as its error.
    pub fn failure(&self, request: &Request, why: String) -> Outcome {
        match self.status {
            429 => self.unavailable(request, why, Trouble::Throttled),
            status if request.policy.retries(status) => self.unavailable(request, why, Trouble::Endpoint),
            410 => Outcome::Gone(why),
            _ => Outcome::Rejected(why),
        }
    }

    pub fn unavailable(&self, request: &Request, why: String, trouble: Trouble) -> Outcome {
        let asked = self.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        // A date is counted from the start of the request, so the wait can be a little long but never short.
        let retry_after = asked.and_then(|value| retry_after::parse(value, request.now));
        Outcome::Unavailable { why, retry_after, trouble }
    }

    pub fn answer(&self, outcome: Outcome, secrets: &Secrets) -> Answer {
        // A redirect's body repeats its location, with the query that the error leaves out.
        let worth_keeping = !self.body.is_empty() && !(300..400).contains(&self.status);
        let excerpt = worth_keeping.then(|| {
            let start = &self.body[..self.body.floor_char_boundary(SCRUBBED_BYTES)];
            let cut = !self.whole || start.len() < self.body.len();
            // Half a character at the cut would hide the start of a secret from the scrubber.
            let text = if cut { start.trim_end_matches(char::REPLACEMENT_CHARACTER) } else { start };
            one_line(&secrets.scrub(text, cut), limits::EXCERPT_BYTES)
        });
        Answer { outcome, status: Some(self.status), excerpt }
    }

    fn redirect(&self, target: &EndpointUrl, secrets: &Secrets) -> Option<String> {
        let location = self.headers.get(LOCATION).filter(|_| (300..400).contains(&self.status))?;
        let url = target.url().join(&String::from_utf8_lossy(location.as_bytes())).ok()?;
        let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
        let path = secrets.scrub(url.path(), false);
        Some(one_line(&format!("{}://{host}/{}", url.scheme(), path.trim_start_matches('/')), 200))
    }
}
