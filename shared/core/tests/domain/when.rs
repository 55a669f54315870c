//! A message's keys for order and time.

use doorstep_core::domain::{
    message::{Intake, When},
    time::{DAY, Time},
};
use serde_json::{Value, json};

/// 2030-01-01, midnight.
const QUEUED: Time = Time(1_893_456_000_000);

fn read(mut keys: Value) -> Result<(When, Option<Time>), String> {
    keys["activity"] = json!({});
    let (.., when) = Intake::read(&keys.to_string()).map_err(|malformed| malformed.why)?;
    when.start(QUEUED).map(|start| (when, start))
}

#[test]
fn a_time_is_the_same_however_it_is_spelled() {
    for keys in [
        json!({"deliver_at": "2030-01-02T00:00:00Z"}),
        json!({"deliver_at": " 2030-01-02t01:30:00.000+01:30 "}),
        json!({"deliver_at": "2030-01-02 00:00:00z", "delay": null}),
        json!({"delay": "24h"}),
        json!({"delay": "1 Day"}),
        json!({"delay": "PT1440M"}),
    ] {
        assert_eq!(read(keys.clone()).map(|(_, start)| start), Ok(Some(QUEUED + DAY)), "{keys}");
    }
    assert_eq!(read(json!({"deliver_at": "2001-01-01T00:00:00Z"})).unwrap().1, None);
    assert_eq!(read(json!({"delay": "365d"})).unwrap().1, Some(QUEUED + DAY * 365));
    assert_eq!(read(json!({"order_key": 1041})).unwrap().0.order_key.as_deref(), Some("1041"));
}

#[test]
fn what_cannot_be_kept_is_refused_with_its_cause() {
    for (keys, cause) in [
        (json!({"deliver_at": "2030-01-02T00:00:00"}), "`deliver_at` must be a time with an offset"),
        (json!({"expires_at": "2030-01-02"}), "`expires_at` must be a time with an offset"),
        (json!({"expires_at": 1_893_456_000}), "not `1893456000`"),
        (json!({"delay": 90}), "write it with a unit"),
        (json!({"delay": "-5m"}), "not a length of time"),
        (json!({"delay": "365d 1s"}), "`delay` can be at most a year ahead"),
        (json!({"deliver_at": "2031-01-01T00:00:01Z"}), "`deliver_at` can be at most a year ahead"),
        (json!({"delay": "1m", "deliver_at": "2030-01-02T00:00:00Z"}), "not both"),
        (json!({"delay": "1m", "order_key": "a"}), "an ordered message cannot have"),
        (json!({"delay": "2d", "expires_at": "2030-01-02T00:00:00Z"}), "could never be sent"),
        (json!({"order_key": "é".repeat(129)}), "1 to 256 bytes"),
        (json!({"order_key": ""}), "1 to 256 bytes"),
    ] {
        assert!(read(keys.clone()).is_err_and(|why| why.contains(cause)), "{keys}");
    }
}

#[test]
fn they_are_read_inside_a_notification_and_not_from_an_activity() {
    let inner = json!({"delay": "1m", "activity": {}}).to_string();
    let wrapped = json!({"Type": "Notification", "MessageId": "n", "TopicArn": "t", "Message": inner});
    assert!(Intake::read(&wrapped.to_string()).unwrap().2.is_scheduled());
    assert_eq!(Intake::read(r#"{"type": "invoice", "expires_at": 7}"#).unwrap().2, When::default());
}
