//! The address guard. Addresses that are not loopback meet only the pure function and the check on save, which open
//! no connection.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use doorstep_adapters::{DefaultTargets, guard::Guard};
use doorstep_core::{domain::outcome::Outcome, store::ports::Destinations};
use proptest::prelude::*;
use serde_json::json;

use super::{endpoint::*, sender::*};
use crate::generated::seeded;

fn deployed(allowed: &str) -> Sender {
    Sender::build(&[("DOORSTEP_ALLOWED_TARGETS", allowed)], DefaultTargets::Public, no_aws()).unwrap()
}

fn saves(sender: &Sender, host: &str) -> bool {
    let checked = sender.adapters.check(&webhook(format!("http://{host}/")));
    checked.inspect_err(|fault| assert!(fault.cause.contains("DOORSTEP_ALLOWED_TARGETS"), "{host}: {fault}")).is_ok()
}

/// The ways to write one IPv4 address in a URL, or to reach it through IPv6.
fn spellings(address: Ipv4Addr) -> Vec<String> {
    let ([a, b, c, d], number) = (address.octets(), address.to_bits());
    vec![
        format!("{address}"),
        format!("{address}."),
        format!("{number}"),
        format!("0x{number:X}"),
        format!("0{number:o}"),
        format!("0{a:o}.0x{b:x}.{c}.0{d:o}"),
        format!("{a}.{}", number & 0xff_ffff),
        format!("{a}。{b}。{c}。{d}"),
        format!("{a}%2e{b}%2E{c}.{d}"),
        format!("public.test@{address}"),
        format!("[::ffff:{address}]"),
        format!("[64:ff9b::{address}]"),
        format!("[2002:{:x}:{:x}::1]", number >> 16, number & 0xffff),
    ]
}

#[test]
fn what_is_not_public_is_refused_on_save() {
    let sender = deployed("");
    let refused = "localhost LOCALHOST. app.localhost 0 0.0.0.0 127.1 10.0.0.1 100.64.0.1 169.254.0.1 172.31.255.255 \
        192.0.0.1 192.0.2.1 192.168.0.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255 [::] [::1] \
        [::10.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b:1::1] [100::1] [2001:0:1:2:0:0:f5ff:fffe] [2001:db8::1] [fd00::1] \
        [fe80::1] [fec0::1] [ff02::1]";
    for host in refused.split_whitespace() {
        assert!(!saves(&sender, host), "{host}");
    }
    for host in ["shop.test", "localhost.test", "172.32.0.1", "100.128.0.1", "[2600::1]", "[2001:200::1]"] {
        assert!(saves(&sender, host), "{host}");
    }
    assert_eq!(
        sender.refusal(&webhook("http://10.0.0.1")),
        "config.url: 10.0.0.1 is a private address, which is not allowed: add it to DOORSTEP_ALLOWED_TARGETS \
         (on a stack, AllowedTargets)"
    );
}

#[test]
fn the_embedded_default_adds_only_loopback() {
    let hosts =
        ["localhost", "127.9.9.9", "[::1]", "[::ffff:127.0.0.1]", "10.0.0.1", "[64:ff9b::127.0.0.1]", "0.0.0.0"];
    assert_eq!(hosts.map(|host| saves(&Sender::new(), host)), [true, true, true, true, false, false, false]);
    let listed = Sender::with(&[("DOORSTEP_ALLOWED_TARGETS", "10.0.0.0/8")]);
    assert_eq!(["10.0.0.1", "localhost"].map(|host| saves(&listed, host)), [true, false]);
}

#[test]
fn the_list_opens_what_it_names_and_no_more() {
    let list = "10.1.0.0/16, 192.168.1.5 fd00:1::/32,[fd00:2::1],Billing.Internal.,*.svc.test";
    let guard = Guard::new(Some(list), DefaultTargets::Public).unwrap();
    for (name, address, allowed) in [
        (None, "10.1.255.1", true),
        (None, "::ffff:10.1.0.1", true),
        (None, "10.2.0.1", false),
        (None, "192.168.1.5", true),
        (None, "192.168.1.6", false),
        (None, "fd00:1::9", true),
        (None, "fd00:2::1", true),
        (None, "fd00:2::2", false),
        (Some("billing.internal"), "10.2.0.1", true),
        (Some("billing.internal."), "10.2.0.1", true),
        (Some("x.billing.internal"), "10.2.0.1", false),
        (Some("a.b.svc.test"), "10.2.0.1", true),
        (Some("evilsvc.test"), "10.2.0.1", false),
    ] {
        assert_eq!(guard.check_address(name, address.parse().unwrap()).is_ok(), allowed, "{name:?} {address}");
    }
    for entry in ["10.0.0.0/33", "http://shop.test", "shop.test:80", "*", "10.1"] {
        let error = Guard::new(Some(entry), DefaultTargets::Public).unwrap_err().to_string();
        assert!(error.starts_with(&format!("DOORSTEP_ALLOWED_TARGETS: `{entry}` is not")), "{error}");
    }
}

#[tokio::test]
async fn every_url_of_every_adapter_is_guarded_on_save_and_on_send() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, deployed(""));
    let by_name = format!("http://shop.test:{}", endpoint.address.port());
    for (url, literal) in [(endpoint.url(""), true), (by_name.clone(), false)] {
        let oauth2 = json!({"token_url": url, "client_id": "a", "client_secret": "b"});
        let whatsapp = json!({"base_url": url, "access_token": "a", "phone_number_id": 1, "to": "+16505551234"});
        let sms =
            json!({"base_url": url, "account_sid": "AC1", "auth_token": "a", "from": "Shop", "to": "+16505551234"});
        for (key, channel) in [
            ("config.url", webhook(&url)),
            ("config.oauth2.token_url", channel("webhook", json!({"url": by_name, "oauth2": oauth2}))),
            ("config.url", channel("slack", json!({"url": url}))),
            ("config.base_url", channel("slack", json!({"base_url": url, "token": "a", "channel": "b"}))),
            ("config.base_url", channel("whatsapp", whatsapp)),
            ("config.url", channel("discord", json!({"url": url}))),
            ("config.url", channel("teams", json!({"url": url}))),
            ("config.base_url", channel("telegram", json!({"base_url": url, "token": "1:a", "chat_id": 1}))),
            ("config.base_url", channel("sms", sms)),
        ] {
            assert_eq!(sender.adapters.check(&channel).err().map(|fault| fault.key), literal.then(|| key.into()));
            let outcome = sender.send(&channel).await.outcome;
            assert!(matches!(&outcome, Outcome::Rejected(why) if why.contains("loopback address")), "{outcome:?}");
        }
    }
    assert_eq!(endpoint.connections(), 0);
}

#[tokio::test]
async fn only_an_address_that_passed_is_dialled() {
    let endpoint = Endpoint::always(reply_with(200, "connection: close", "")).await;
    let (sender, port) = (deployed("127.0.0.1"), endpoint.address.port());
    let forbidden = std::net::TcpListener::bind(("127.0.0.2", port)).unwrap();
    forbidden.set_nonblocking(true).unwrap();
    let channel = webhook(format!("http://shop.test:{port}"));
    sender.resolves_next(&["127.0.0.2", "127.0.0.1"]);
    // The name changes its answer after the first lookup.
    sender.resolves_next(&["127.0.0.2"]);
    assert_eq!(sender.send(&channel).await.outcome, SENT);
    assert!(matches!(sender.send(&channel).await.outcome, Outcome::Rejected(_)));
    assert_eq!(forbidden.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    assert_eq!(deployed("shop.test").send(&channel).await.outcome, SENT);
}

fn near_special_ranges() -> impl Strategy<Value = Ipv4Addr> {
    let starts = prop::sample::select(vec![[10, 0], [127, 0], [169, 254], [172, 16], [172, 32], [192, 168], [9, 255]]);
    let near = (starts, any::<[u8; 2]>()).prop_map(|([a, b], [c, d])| Ipv4Addr::new(a, b, c, d));
    prop_oneof![near, any::<u32>().prop_map(Ipv4Addr::from)]
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn every_spelling_gets_the_same_verdict(address in near_special_ranges()) {
        let sender = deployed("");
        let verdict = saves(&sender, &address.to_string());
        let special = address.is_private() || address.is_loopback() || address.is_link_local() || address.is_multicast();
        prop_assert!(!(special && verdict));
        for host in spellings(address) {
            prop_assert_eq!(saves(&sender, &host), verdict, "{}", host);
        }
        let teredo = Ipv6Addr::from(0x2001 << 112 | u128::from(!address.to_bits()));
        for tunnel in [teredo, address.to_ipv6_compatible()] {
            let host = format!("[{tunnel}]");
            prop_assert!(!saves(&sender, &host), "{}", host);
        }
    }

    #[test]
    fn no_ipv6_address_outside_global_unicast_passes(bits in any::<u128>()) {
        let passes = Guard::default().check_address(None, IpAddr::V6(bits.into())).is_ok();
        prop_assert!(!passes || bits >> 125 == 1);
    }

    #[test]
    fn any_url_is_saved_or_refused_by_its_key(rest in "[a-f0-9x:@%./?#\\[\\]\\\\ é-]{0,24}") {
        let checked = deployed("").adapters.check(&webhook(format!("http://{rest}")));
        prop_assert!(checked.err().is_none_or(|fault| fault.key == "config.url"));
    }
}
