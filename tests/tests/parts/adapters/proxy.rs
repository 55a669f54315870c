//! The egress proxy, against one that the test serves. It passes nothing on, and answers as the endpoint itself.

use doorstep_adapters::DefaultTargets;
use doorstep_core::domain::outcome::Outcome;

use super::{endpoint::*, sender::*, tls};

fn behind(proxy: &Endpoint, more: &[(&str, &str)]) -> Sender {
    let url = format!("http://ann:p%40ss@proxy.test:{}", proxy.address.port());
    Sender::build(&[&[("DOORSTEP_EGRESS_PROXY", url.as_str())], more].concat(), DefaultTargets::Public, no_aws())
        .unwrap()
}

#[tokio::test]
async fn requests_go_through_it_and_https_through_a_tunnel() {
    let authority = tls::authority("ours");
    let acceptor = tls::acceptor(&authority, 2100);
    let proxy = Endpoint::scripted(move |mut peer| {
        let acceptor = acceptor.clone();
        async move {
            let tunnel = peer.read().await.unwrap().method == "CONNECT";
            peer.write(reply(200, "")).await;
            if tunnel {
                peer.secured(&acceptor).await.unwrap().answer_one().await;
            }
        }
    })
    .await;
    let sender = behind(&proxy, &[("DOORSTEP_EXTRA_CA", &authority.pem())]);
    for url in ["http://shop.test/in", "https://shop.test/in"] {
        // Only the proxy knows the name.
        sender.resolves_next(&[]);
        assert_eq!(sender.send(&webhook(url)).await.outcome, SENT);
    }
    let seen = proxy.requests();
    let seen =
        Vec::from_iter(seen.iter().map(|request| (request.path.as_str(), request.header("proxy-authorization"))));
    let login = "Basic YW5uOnBAc3M=";
    assert_eq!(seen, [("http://shop.test/in", login), ("shop.test:443", login), ("/in", "")]);
}

#[tokio::test]
async fn the_guard_still_refuses_what_it_can_see() {
    let proxy = Endpoint::always(reply(200, "")).await;
    let sender = behind(&proxy, &[]);
    for url in [proxy.url("/"), "http://localhost/".into(), "https://shop.test/".into()] {
        let outcome = sender.send(&webhook(url)).await.outcome;
        assert!(matches!(&outcome, Outcome::Rejected(why) if why.contains("loopback address")), "{outcome:?}");
    }
    assert_eq!(proxy.connections(), 0);
}

#[tokio::test]
async fn its_refusals_are_named_and_retried() {
    let login = "through the egress proxy: the proxy asks for a login, or refuses ours";
    let tunnel = "through the egress proxy: the proxy would not connect to the endpoint";
    for (status, scheme, why) in [(407, "http", login), (407, "https", login), (403, "https", tunnel)] {
        let proxy = Endpoint::always(reply(status, "")).await;
        let sender = behind(&proxy, &[("DOORSTEP_ALLOWED_TARGETS", "shop.test")]);
        assert_eq!(sender.send(&webhook(format!("{scheme}://shop.test/"))).await.outcome, retried(why));
    }
}

#[test]
fn a_bad_setting_is_refused_without_its_password() {
    let built =
        Sender::build(&[("DOORSTEP_EGRESS_PROXY", "socks5://ann:s3cret@proxy.test")], DefaultTargets::Public, no_aws());
    assert_eq!(built.err().unwrap().to_string(), "DOORSTEP_EGRESS_PROXY must start with https:// or http://");
}
