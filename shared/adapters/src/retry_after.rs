//! The `Retry-After` header (RFC 9110, section 10.2.3).

use std::time::{Duration, UNIX_EPOCH};

use doorstep_core::domain::{policy::hold_retry_after, time::Time};

/// The wait that `value` asks for, held between a second and a day. `None` if it is neither seconds nor an HTTP date.
pub fn parse(value: &str, now: Time) -> Option<Duration> {
    let value = value.trim();
    let asked = if !value.is_empty() && value.bytes().all(|b| b.is_ascii_digit()) {
        // Digits fail to parse only by being too many.
        value.parse().map_or(Duration::MAX, Duration::from_secs)
    } else {
        let date = httpdate::parse_http_date(value).ok()?.duration_since(UNIX_EPOCH).ok()?;
        (Time(0) + date).since(now)
    };
    Some(hold_retry_after(asked))
}
