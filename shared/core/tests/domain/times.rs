//! Times and spans as people type them.

use std::time::Duration;

use doorstep_core::{
    domain::time::{Span, Time},
    store::filter::TypedFilter,
};

#[test]
fn a_time_is_a_span_back_a_date_or_rfc_3339() {
    let now = Time::try_from("2026-03-10T12:00:00Z".to_string()).unwrap();
    for (typed, meant) in [
        ("2h", "2026-03-10T10:00:00.000Z"),
        (" 1h 30m ago ", "2026-03-10T10:30:00.000Z"),
        ("3 days", "2026-03-07T12:00:00.000Z"),
        ("1W", "2026-03-03T12:00:00.000Z"),
        ("2026-03-01", "2026-03-01T00:00:00.000Z"),
        ("2026/03/01", "2026-03-01T00:00:00.000Z"),
        ("Now", "2026-03-10T12:00:00.000Z"),
        ("2026-03-01 08:15:09 UTC", "2026-03-01T08:15:09.000Z"),
        ("2026-03-01 08:15:09 utc (9 d ago) ", "2026-03-01T08:15:09.000Z"),
        ("2026-03-01 08:15", "2026-03-01T08:15:00.000Z"),
        ("2026-03-01T08:15:00.25+02:00", "2026-03-01T06:15:00.250Z"),
    ] {
        assert_eq!(Time::parse_typed(typed, now).unwrap().to_string(), meant, "{typed}");
    }
}

#[test]
fn a_time_that_could_be_misread_is_refused() {
    for typed in ["", "7", "03/01/2026", "2026-02-30", "soon", "-2h", "99999999999999999999d"] {
        let error = Time::parse_typed(typed, Time(0)).unwrap_err();
        assert!(error.starts_with(&format!("`{typed}` is not a time")), "{error}");
    }
}

#[test]
fn a_span_reads_back_from_how_it_is_shown() {
    for (ms, shown) in [(0, "0s"), (500, "500ms"), (5_400_000, "1h 30m"), (90_000_000, "25h"), (259_200_000, "3d")] {
        let span = Span(Duration::from_millis(ms));
        assert_eq!((span.to_string().as_str(), shown.parse()), (shown, Ok(span)));
    }
}

#[test]
fn stored_times_sort_as_text() {
    let shown = [0, 999, 1000, 1001, 1_800_000_000_000].map(|ms| Time(ms).to_string());
    assert!(shown.is_sorted(), "{shown:?}");
}

#[test]
fn they_are_stored_as_text_and_expire_by_whole_seconds() {
    let stored = serde_json::json!([Time(2999), Span(Duration::from_secs(90))]);
    assert_eq!((stored.to_string().as_str(), Time(2999).seconds()), (r#"["1970-01-01T00:00:02.999Z","1m 30s"]"#, 2));
}

#[test]
fn a_range_takes_in_the_second_that_was_printed_and_the_day_that_is_both_its_ends() {
    for (since, until, last) in [
        ("2026-03-01", "2026-03-01", "2026-03-01T23:59:59.999Z"),
        ("2026-03-01", "2026-03-02", "2026-03-02T00:00:00.000Z"),
        ("2026-03-01 08:15", "2026-03-01 08:15", "2026-03-01T08:15:59.999Z"),
        ("2026-03-01", "2026-03-01 08:15:09 UTC", "2026-03-01T08:15:09.999Z"),
        ("2026-03-01T08:15:09.250Z", "2026-03-01T08:15:09.250Z", "2026-03-01T08:15:09.250Z"),
        ("1s", "1s", "1970-01-01T00:00:08.000Z"),
    ] {
        let typed = TypedFilter { since: Some(since.into()), until: Some(until.into()), ..TypedFilter::default() };
        assert_eq!(typed.parse(Time(9000)).unwrap().until.unwrap().to_string(), last, "{since} to {until}");
    }
}
