//! The `Retry-After` parser.

use std::time::Duration;

use doorstep_adapters::retry_after::parse;
use doorstep_core::domain::time::{DAY, Time};
use proptest::prelude::*;

use crate::generated::seeded;

/// Sun, 06 Nov 1994 08:49:37 GMT
const NOW: Time = Time(784_111_777_000);

#[test]
fn seconds_and_all_three_forms_of_date_are_read() {
    for (value, seconds) in [
        (" 120 ", Some(120)),
        ("0", Some(1)),
        ("99999999999999999999", Some(86_400)),
        ("Sun, 06 Nov 1994 08:51:37 GMT", Some(120)),
        ("Sunday, 06-Nov-94 08:51:37 GMT", Some(120)),
        ("Sun Nov  6 08:51:37 1994", Some(120)),
        ("Thu, 01 Jan 1970 00:00:00 GMT", Some(1)),
        ("Fri, 31 Dec 9999 23:59:59 GMT", Some(86_400)),
        ("-1", None),
        ("+5", None),
        ("1.5", None),
        ("soon", None),
        ("", None),
    ] {
        assert_eq!(parse(value, NOW), seconds.map(Duration::from_secs), "{value}");
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_value_gives_nothing_or_a_wait_within_bounds(
        value in "\\PC{0,40}|[0-9]{1,30}|(Sun|Mon), [0-9]{2} (Feb|Nov) [0-9]{4} [0-9]{2}:[0-9]{2}:[0-9]{2} GMT",
        now in any::<i64>(),
    ) {
        prop_assert!(parse(&value, Time(now)).is_none_or(|wait| (Duration::from_secs(1)..=DAY).contains(&wait)));
    }

    #[test]
    fn a_date_and_its_seconds_agree(second in 0..86_400u64, millis in 0..1000i64) {
        let date = format!("Mon, 07 Nov 1994 {:02}:{:02}:{:02} GMT", second / 3600, second / 60 % 60, second % 60);
        let midnight = Time(784_166_400_000);
        prop_assert_eq!(parse(&date, midnight), parse(&second.to_string(), midnight));
        let now = Time(midnight.0 + millis);
        prop_assert!(now + parse(&date, now).unwrap() >= midnight + Duration::from_secs(second), "never early");
    }
}
