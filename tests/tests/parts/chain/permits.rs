//! Whose chain runs next. Every future here is polled by hand, with no runtime, clock or thread.

use std::task::{Context, Poll, Waker};

use doorstep_core::middleware::{Permit, Registry};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::json;

use super::channel;
use crate::steps;

/// Chains that ask for permits, each under the name `tenant/channel`.
struct Crowd {
    registry: Registry,
    waiting: Vec<(String, BoxFuture<'static, Permit>)>,
    running: Vec<(String, Permit)>,
}

impl Crowd {
    fn new() -> Self {
        Self { registry: doorstep_extensions::middleware(), waiting: Vec::new(), running: Vec::new() }
    }

    /// Answers how many of them may run at once.
    fn ask(&mut self, name: &str, kind: &str, count: usize) -> usize {
        for _ in 0..count {
            let (registry, channel, steps) =
                (self.registry.clone(), channel(name), steps::parse(json!([{"type": kind}])));
            self.waiting.push((name.into(), async move { registry.chain(&steps).admit(&channel).await }.boxed()));
        }
        self.admitted().len()
    }

    fn admitted(&mut self) -> Vec<String> {
        let before = self.running.len();
        self.waiting.retain_mut(|(name, asking)| match asking.poll_unpin(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(permit) => {
                self.running.push((name.clone(), permit));
                false
            }
            Poll::Pending => true,
        });
        self.running[before..].iter().map(|(name, _)| name.clone()).collect()
    }

    /// Ends chains, oldest first, and answers how many it took until `name` could run.
    fn ends_until(&mut self, name: &str) -> usize {
        let mut end_one = || {
            drop(self.running.remove(0));
            self.admitted().iter().any(|admitted| admitted == name)
        };
        (1..).find(|_| end_one()).unwrap()
    }
}

#[test]
fn a_backlog_leaves_permits_to_the_other_channels_of_its_tenant() {
    let mut crowd = Crowd::new();
    assert_eq!(["acme/a", "acme/b", "acme/c"].map(|name| crowd.ask(name, "script", 150)), [3, 2, 1]);
}

#[test]
fn a_tenant_with_many_channels_leaves_permits_to_the_others() {
    let mut crowd = Crowd::new();
    assert_eq!((0..50).map(|n| crowd.ask(&format!("acme/{n}"), "script", 3)).sum::<usize>(), 6);
    assert_eq!(["b/a", "c/a", "d/a"].map(|name| crowd.ask(name, "script", 5)), [1, 1, 0]);
    assert_eq!(crowd.ask("acme/0", "add_prefix", 20), 20, "built-ins need none");
}

#[test]
fn a_newcomer_waits_for_one_round_of_channels_and_not_for_their_backlogs() {
    let mut crowd = Crowd::new();
    for n in 0..10 {
        crowd.ask(&format!("acme/{n}"), "script", 150);
    }
    assert_eq!(crowd.ask("acme/good", "script", 1), 0);
    assert!(crowd.ends_until("acme/good") <= 11);
}

#[test]
fn a_newcomer_waits_for_one_round_of_tenants_and_not_for_their_channels() {
    let mut crowd = Crowd::new();
    for n in 0..200 {
        crowd.ask(&format!("tenant-{}/{n}", n % 10), "script", 2);
    }
    assert_eq!(crowd.ask("good/a", "script", 1), 0);
    assert!(crowd.ends_until("good/a") <= 11);
}

#[test]
fn a_chain_that_gives_up_loses_no_permit() {
    let mut crowd = Crowd::new();
    crowd.ask("acme/a", "script", 10);
    // Three of those that wait are granted a permit here, and never come to take it.
    crowd.running.clear();
    crowd.waiting.reverse();
    crowd.waiting.clear();
    assert_eq!(crowd.ask("acme/a", "script", 10), 3);
}
