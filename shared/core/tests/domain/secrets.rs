//! Which of a channel's secrets sign, as one replaces another.

use std::time::Duration;

use doorstep_core::domain::{
    channel::{Channel, Grace, Secret},
    limits, named,
    secret::marked,
    time::DAY,
};
use serde_json::json;

use crate::records::{START, after};

fn with(secret: Option<&str>) -> Channel {
    Channel::parse(&json!({"id": "orders", "secret": secret})).unwrap()
}

fn lasting(seconds: u64) -> Grace {
    Grace { span: Duration::from_secs(seconds), revoke_older: false }
}

fn rotated(old: &Channel, secret: &str, grace: Grace) -> Channel {
    let next = with(Some(secret)).succeeding(old, grace, START).unwrap();
    serde_json::from_value(json!(next)).unwrap()
}

fn signing(channel: &Channel, seconds: u64) -> String {
    channel.signing_secrets(after(seconds)).map(Secret::expose).collect()
}

#[test]
fn each_old_secret_signs_until_its_own_grace_ends() {
    let channel = rotated(&rotated(&rotated(&with(Some("a")), "b", lasting(30)), "c", lasting(10)), "d", lasting(20));
    assert_eq!([0, 9, 10, 20, 30].map(|at| signing(&channel, at)), ["dcba", "dcba", "dca", "da", "d"]);
    assert_eq!(Grace::default(), Grace { span: DAY, revoke_older: false });
    for same in [None, Some("d")] {
        assert_eq!(with(same).succeeding(&channel, lasting(0), after(1)).unwrap(), channel);
    }
}

#[test]
fn a_grace_of_nothing_revokes_one_secret_and_the_older_only_if_asked() {
    let twice = rotated(&with(Some("a")), "b", lasting(30));
    assert_eq!(signing(&rotated(&twice, "c", lasting(0)), 0), "ca");
    assert_eq!(signing(&rotated(&twice, "c", Grace { revoke_older: true, ..lasting(5) }), 0), "cb");
    assert_eq!(signing(&rotated(&twice, "a", lasting(30)), 0), "ab");
}

#[test]
fn one_old_secret_too_many_is_refused_and_none_is_cut_off() {
    let mut channel = with(Some("0"));
    for n in 1..=limits::OLD_SECRETS {
        channel = rotated(&channel, &n.to_string(), lasting(60 + n as u64));
    }
    let refusal = with(Some("x")).succeeding(&channel, lasting(1), START).unwrap_err().to_string();
    assert!(refusal.contains(&format!("wait until {}", after(61))), "{refusal}");
    assert_eq!(signing(&rotated(&channel, "x", lasting(0)), 0), "x9876543210");
    assert!(with(Some("x")).succeeding(&channel, lasting(1), after(61)).is_ok());
}

#[test]
fn a_revoked_secret_is_recognised_and_no_longer_stored() {
    let channel = rotated(&rotated(&with(Some("whsec_first")), "whsec_second", lasting(0)), "whsec_third", lasting(0));
    let known =
        ["first", "second", "third", "other"].map(|it| channel.has_replaced(&Secret::new(format!("whsec_{it}"))));
    assert_eq!(known, [true, true, false, false]);
    assert!(!json!(channel).to_string().contains("whsec_first"));
    assert!(!rotated(&channel, "whsec_first", lasting(0)).has_replaced(&Secret::new("whsec_first")));
    assert_eq!(channel.as_written(), with(Some("whsec_third")));

    let earlier_release = json!({"id": "orders", "secret": "b", "retiring": {"secret": "a", "until": START}});
    assert!(serde_json::from_value::<Channel>(earlier_release).unwrap().has_replaced(&Secret::new("a")));
}

#[test]
fn two_masked_urls_can_be_told_apart() {
    let [one, other] = ["https://a.test/1", "https://a.test/2"].map(|real| marked("https://a.test/***", real));
    assert!(one != other && one.starts_with("https://a.test/***#") && one.len() == 23);
    assert_eq!(marked("https://a.test", "https://a.test"), "https://a.test");
}

#[test]
fn a_name_counts_only_once_a_save_has_added_one() {
    let naming = |headers| Channel::parse(&json!({"id": "orders", "config": {"headers": headers}})).unwrap();
    let planted = naming(json!({"A": "secretsmanager:doorstep/a", "B": "plain"}));
    assert_eq!(named::names(&planted), [("config.headers.A".into(), "doorstep/a".into())]);
    assert!(named::are_meant(&planted, None) && !named::are_meant(&naming(json!({})), None));
    assert!(
        !named::are_meant(&rotated(&planted, "b", lasting(5)), Some(&planted))
            && !named::are_meant(&planted, Some(&planted))
    );
    assert!(named::are_meant(&planted, Some(&Channel { names_secrets: true, ..planted.clone() })));

    let mut signing =
        rotated(&rotated(&with(Some("secretsmanager:a")), "secretsmanager:b", lasting(5)), "c", lasting(5));
    named::replace(&mut signing, &mut |key, name| format!("<{key} {name}>"));
    assert_eq!(self::signing(&signing, 0), "c<secret b><secret a>");
}
