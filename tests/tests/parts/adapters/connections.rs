//! Reuse of connections. One that died while idle costs no attempt; a request that may have arrived is never sent again
//! within its attempt.

use doorstep_adapters::IDLE_CONNECTIONS;
use doorstep_core::domain::outcome::Outcome;
use futures_util::future::join_all;
use serde_json::json;
use tokio::net::{TcpSocket, TcpStream};

use super::{endpoint::*, sender::*};

/// Sends twice. The first connection answers one request and then meets `fate`; later ones behave.
/// Gives the second outcome, and how many connections and whole requests the endpoint saw.
async fn second_send<F>(fate: impl Fn(Peer) -> F + Copy + Send + 'static) -> (Outcome, usize, usize)
where
    F: Future<Output = ()> + Send + 'static,
{
    let endpoint = Endpoint::scripted(move |mut peer| async move {
        peer.answer_one().await;
        if peer.number == 0 { fate(peer).await } else { peer.answer_all(|_| reply(200, "")).await }
    })
    .await;
    let (sender, channel) = (Sender::new(), webhook(endpoint.url("/")));
    assert_eq!(sender.send(&channel).await.outcome, SENT);
    (sender.send(&channel).await.outcome, endpoint.connections(), endpoint.requests().len())
}

#[tokio::test]
async fn small_answers_keep_their_connection() {
    let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n".to_string();
    for (answer, connections) in [
        (reply(200, ""), 1),
        (reply(503, &"a".repeat(30_000)), 1),
        (chunked, 1),
        (reply_with(200, "connection: close", "ok"), 3),
        (reply(200, &"a".repeat(2_000_000)), 3),
        (reply(200, "ok") + "more than it declared", 3),
    ] {
        let (endpoint, sender) = (Endpoint::always(answer.clone()).await, Sender::new());
        for _ in 0..3 {
            assert!(sender.send(&webhook(endpoint.url("/"))).await.status.is_some());
        }
        assert_eq!(endpoint.connections(), connections, "{answer:.60}");
    }
}

#[tokio::test]
async fn a_connection_closed_while_idle_costs_no_attempt() {
    for farewell in ["", "HTTP/1.1 408 Idle\r\ncontent-length: 0\r\n\r\n"] {
        let idle = std::sync::Arc::new(tokio::sync::Notify::new());
        let signal = idle.clone();
        let endpoint = Endpoint::scripted(move |mut peer| {
            let idle = signal.clone();
            async move {
                peer.answer_one().await;
                idle.notified().await;
                peer.write(farewell).await;
            }
        })
        .await;
        let (sender, channel) = (Sender::new(), webhook(endpoint.url("/")));
        assert_eq!(sender.send(&channel).await.outcome, SENT);
        idle.notify_one();
        endpoint.until_open(0).await;
        assert_eq!((sender.send(&channel).await.outcome, endpoint.connections()), (SENT, 2));
    }
}

/// What a frozen process finds: no close arrived, and the first bytes that it sends bring a reset.
#[tokio::test]
async fn a_reused_connection_that_breaks_is_an_attempt_and_is_not_repeated() {
    let forgotten = async |peer: Peer| {
        peer.knock().await;
        peer.reset();
    };
    assert_eq!(second_send(forgotten).await, (stale("connection reset"), 1, 1));

    let reads_then_resets = async |mut peer: Peer| {
        peer.read().await;
        peer.reset();
    };
    assert_eq!(second_send(reads_then_resets).await, (stale("connection reset"), 1, 2));

    let hangs_up = async |mut peer: Peer| drop(peer.read().await);
    assert_eq!(second_send(hangs_up).await, (stale("connection closed before an answer"), 1, 2));
}

#[tokio::test]
async fn after_one_dead_connection_its_siblings_are_not_tried() {
    let endpoint = Endpoint::scripted(async |mut peer| {
        peer.answer_one().await;
        peer.knock().await;
        peer.reset();
    })
    .await;
    let (sender, channel) = (Sender::new(), webhook(endpoint.url("/")));
    join_all((0..5).map(|_| sender.send(&channel))).await;
    assert_eq!(sender.send(&channel).await.outcome, stale("connection reset"));
    assert_eq!(sender.send(&channel).await.outcome, SENT);
}

#[tokio::test]
async fn a_reset_on_a_new_connection_is_the_endpoints_failure() {
    let endpoint = Endpoint::scripted(async |mut peer| {
        peer.read().await;
        peer.reset();
    })
    .await;
    assert_eq!(Sender::new().send(&webhook(endpoint.url("/"))).await.outcome, retried("connection reset"));
    assert_eq!(endpoint.requests().len(), 1);
}

#[tokio::test]
async fn a_last_attempt_has_a_new_connection() {
    let (endpoint, mut sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    for (attempt, max_attempts, connections) in [(1, 3, 1), (2, 3, 1), (3, 3, 2), (3, 3, 3), (1, 1, 4), (1, 3, 4)] {
        sender.about.attempt = attempt;
        let channel = with_policy(webhook(endpoint.url("/")), json!({"max_attempts": max_attempts}));
        assert_eq!((sender.send(&channel).await.outcome, endpoint.connections()), (SENT, connections));
    }
    endpoint.until_open(1).await;
}

#[tokio::test]
async fn idle_connections_are_bounded_however_many_each_host_had() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    for host in 0..20 {
        let channel = webhook(format!("http://host-{host}.test:{}", endpoint.address.port()));
        assert!(join_all((0..70).map(|_| sender.send(&channel))).await.iter().all(|answer| answer.outcome == SENT));
        endpoint.until_open(IDLE_CONNECTIONS).await;
    }
    assert!(endpoint.connections() > 2 * IDLE_CONNECTIONS);
}

#[tokio::test]
async fn idle_connections_are_bounded_over_all_hosts() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    let hosts = IDLE_CONNECTIONS + 20;
    for host in (0..hosts).chain([hosts - 1]) {
        let channel = webhook(format!("http://host-{host}.test:{}", endpoint.address.port()));
        assert_eq!(sender.send(&channel).await.outcome, SENT);
    }
    assert_eq!(endpoint.connections(), hosts);
    endpoint.until_open(IDLE_CONNECTIONS).await;
}

#[tokio::test]
async fn a_dead_address_gives_way_to_the_next() {
    let endpoint = Endpoint::always(reply_with(200, "connection: close", "")).await;
    let (sender, port) = (Sender::new(), endpoint.address.port());
    let channel = with_policy(webhook(format!("http://shop.test:{port}")), json!({"timeout_ms": 4000}));
    let other = TcpSocket::new_v4().unwrap();
    other.bind(([127, 0, 0, 2], port).into()).unwrap();
    sender.resolves_next(&["127.0.0.2", "127.0.0.1"]);
    assert_eq!(sender.send(&channel).await.outcome, SENT, "after a refusal");

    let full = other.listen(1).unwrap();
    let address = full.local_addr().unwrap();
    let _backlog = [TcpStream::connect(address).await.unwrap(), TcpStream::connect(address).await.unwrap()];
    sender.resolves_next(&["127.0.0.2", "127.0.0.1"]);
    assert_eq!(sender.send(&channel).await.outcome, SENT, "after silence");
}
