//! Held deliveries: what they cost, how they are released, and how they end if they never are.

use std::time::Duration;

use doorstep_core::{
    domain::{
        ids::DeliveryId,
        status::{Reason, Status},
    },
    flow::Action,
    store::{
        ports::{Incoming, Queue},
        ticket::{Ticket, Wakes},
    },
};
use doorstep_tests::sim::{Reply, Setup, World};

use crate::scene::*;

#[tokio::test(start_paused = true)]
async fn a_held_delivery_costs_nothing_while_it_waits() {
    let world = world_with("").await;
    pause(&world).await;
    send_many(&world, 50);
    world.advance(MINUTE).await;
    world.costs();
    world.advance(HOUR * 24).await;
    assert_eq!((world.costs().len(), delivery_tickets(&world), count(&world, Status::Paused)), (0, 0, 50));
}

#[tokio::test(start_paused = true)]
async fn a_backlog_starts_at_once_oldest_first_and_ramps_up() {
    let world = world_with("index_shards: 4").await;
    pause(&world).await;
    let mut ids = Vec::new();
    for n in 0..150 {
        ids.push(world.send(&format!("m{n}"), "orders"));
        world.advance(Duration::from_millis(100)).await;
    }
    resume(&world).await;
    world.advance(Duration::from_millis(900)).await;
    for released in [10, 30, 70, 150] {
        let sent = ids.iter().take_while(|id| outcome(&world, id) == (Status::Sent, None, 1)).count();
        assert_eq!((sent, world.requests().len()), (released, released));
        world.advance(secs(1)).await;
    }
}

/// A world whose channel has just been resumed with so many held.
async fn resumed(setup: Setup, keys: &str, held: usize) -> World {
    let world = set_up(setup, keys).await;
    pause(&world).await;
    send_many(&world, held);
    world.advance(MINUTE).await;
    resume(&world).await;
    world
}

/// How many are released in each of the next seconds.
async fn waves(world: &World, seconds: usize) -> Vec<usize> {
    let (mut waves, mut held) = (Vec::new(), count(world, Status::Paused));
    for second in 0..seconds {
        world.advance(Duration::from_millis(if second == 0 && world.requests().is_empty() { 700 } else { 1000 })).await;
        let before = std::mem::replace(&mut held, count(world, Status::Paused));
        waves.push(before - held);
    }
    waves
}

#[tokio::test(start_paused = true)]
async fn waves_pass_500_while_the_endpoint_keeps_up() {
    let world = resumed(Setup { workers: 16, batch: 50, ..Setup::default() }, "", 2200).await;
    assert_eq!(waves(&world, 8).await, [10, 20, 40, 80, 160, 320, 500, 1000]);
}

#[tokio::test(start_paused = true)]
async fn waves_stay_at_500_while_the_last_has_not_started() {
    let world = set_up(by_hand(), "").await;
    pause(&world).await;
    send_many(&world, 2200);
    assert!(first_attempt(&world.engine, &world.take(Queue::Intake)).await.is_empty());
    resume(&world).await;
    for released in [10, 20, 40, 80, 160, 320, 500, 500] {
        let (held, mut visits) = (count(&world, Status::Paused), world.take(Queue::Retry));
        visits.retain(|ticket| ticket.body.contains("gate"));
        assert!(retry(&world.engine, &visits).await.is_empty());
        assert_eq!(held - count(&world, Status::Paused), released);
        world.advance(secs(2)).await;
    }
}

/// 60 are held. The first wave has been sent, and the second has only its tickets, which are returned.
async fn second_wave_is_out() -> (World, Vec<Incoming>) {
    let world = set_up(by_hand(), "").await;
    pause(&world).await;
    send_many(&world, 60);
    assert!(first_attempt(&world.engine, &world.take(Queue::Intake)).await.is_empty());
    resume(&world).await;
    while world.requests().len() < 10 {
        work(&world, &world.take(Queue::Retry)).await;
    }
    world.advance(secs(2)).await;
    work(&world, &world.take(Queue::Retry)).await;
    let tickets = world.take(Queue::Retry);
    assert_eq!((tickets.len(), count(&world, Status::Paused)), (20, 50), "they are not written");
    (world, tickets)
}

async fn work(world: &World, tickets: &[Incoming]) {
    assert!(retry(&world.engine, tickets).await.is_empty());
}

async fn drain(world: &World) {
    for _ in 0..10 {
        world.advance(secs(1)).await;
        work(world, &world.take(Queue::Retry)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wave_whose_tickets_are_lost_or_late_is_released_and_sent_once() {
    let (world, late) = second_wave_is_out().await;
    drain(&world).await;
    assert_eq!(count(&world, Status::Sent), 60);
    work(&world, &late).await;
    assert_eq!(world.requests().len(), 60);
}

#[tokio::test(start_paused = true)]
async fn a_pause_stops_a_wave_that_has_its_tickets() {
    let (world, tickets) = second_wave_is_out().await;
    pause(&world).await;
    work(&world, &tickets).await;
    drain(&world).await;
    assert_eq!((world.requests().len(), count(&world, Status::Paused)), (10, 50));
    resume(&world).await;
    drain(&world).await;
    assert_eq!((world.requests().len(), count(&world, Status::Sent)), (60, 60));
}

/// Those whom a wave's ticket stands for.
fn sharers(ticket: &Incoming) -> Vec<DeliveryId> {
    match Ticket::parse(&ticket.body).unwrap().wakes {
        Wakes::Held { ids } => ids,
        _ => Vec::new(),
    }
}

/// The waves up to 500 have been sent, and that of 1,000 has only its tickets, which are returned.
async fn large_wave_is_out(held: usize) -> (World, Vec<Incoming>) {
    let world = set_up(by_hand(), "circuit_breaker: false").await;
    pause(&world).await;
    send_many(&world, held);
    assert!(first_attempt(&world.engine, &world.take(Queue::Intake)).await.is_empty());
    resume(&world).await;
    loop {
        let tickets = world.take(Queue::Retry);
        if tickets.iter().any(|ticket| sharers(ticket).len() > 1) {
            assert_eq!((world.requests().len(), tickets.len(), sharers(&tickets[0]).len()), (1130, 500, 2));
            return (world, tickets);
        }
        match tickets.is_empty() {
            true => world.advance(secs(1)).await,
            false => work(&world, &tickets).await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_shared_ticket_comes_back_until_each_of_its_deliveries_is_looked_after() {
    let (world, tickets) = large_wave_is_out(2130).await;
    let outcomes = |n: usize| Vec::from_iter(sharers(&tickets[n]).iter().map(|id| outcome(&world, id)));
    let (held, waiting, sent) = ((Status::Paused, None, 0), (Status::Pending, None, 1), (Status::Sent, None, 1));
    let returned = async |n: usize| retry(&world.engine, &tickets[n..=n]).await == [tickets[n].id.clone()];

    let unlucky = world.record(&sharers(&tickets[0])[1]).message_id.clone();
    world.fail_when(move |call, subject| (call, subject) == ("deliveries.put", &unlucky));
    assert!(returned(0).await);
    assert_eq!(outcomes(0), [sent, held]);
    world.fail_when(|_, _| false);
    assert!(!returned(0).await);
    assert!(outcomes(0) == [sent, sent] && each_was_requested_once(&world, 1130, 2));

    // Its process dies during both requests, and a copy of it takes over once the leases have ended.
    tokio::select! {
        biased;
        () = async { while world.requests().len() < 1134 { world.advance(Duration::from_millis(1)).await } } => {}
        _ = async { answer_in_turn(&world, vec![Reply::hang(); 2]); returned(1).await } => panic!(),
    }
    assert!(returned(1).await);
    world.advance(MINUTE * 5).await;
    assert!(!returned(1).await);
    assert!(outcomes(1).iter().all(|(status, ..)| *status == Status::Sent));

    // Both fail, and get no tickets of their own until the queue gives up on the shared one.
    let before = delivery_tickets(&world);
    answer_in_turn(&world, [Reply::status(500), Reply::status(500)]);
    world.fail_when(|call, _| call == "queues.send");
    assert!(returned(2).await);
    world.fail_when(|_, _| false);
    assert_eq!((outcomes(2), delivery_tickets(&world)), (vec![waiting; 2], before));
    assert!(dead_letter(&world.engine, &tickets[2..=3]).await.is_empty());
    assert_eq!((delivery_tickets(&world), outcomes(3)), (before + 2, vec![held; 2]));
}

#[tokio::test(start_paused = true)]
async fn a_large_wave_has_two_seconds_to_start_before_the_next_is_halved() {
    for (starts_in_time, next_wave) in [(true, 1070), (false, 500)] {
        let (world, tickets) = large_wave_is_out(3200).await;
        let visit = async || {
            world.advance(secs(1)).await;
            work(&world, &world.take(Queue::Retry)).await;
            world.take(Queue::Retry).iter().map(|ticket| sharers(ticket).len().max(1)).sum::<usize>()
        };
        assert_eq!(visit().await, 0);
        if starts_in_time {
            work(&world, &tickets).await;
        }
        assert_eq!(visit().await, next_wave);
    }
}

#[tokio::test(start_paused = true)]
async fn waves_halve_while_most_of_the_last_has_failed() {
    let world = resumed(Setup::default(), "circuit_breaker: false", 300).await;
    assert_eq!(waves(&world, 2).await, [10, 20]);
    let dial = Dial::on(&world, 500);
    assert_eq!(waves(&world, 4).await, [40, 20, 10, 10]);
    dial.turn(200);
    assert_eq!(waves(&world, 3).await, [10, 20, 40]);
}

#[tokio::test(start_paused = true)]
async fn a_channel_can_cap_its_waves() {
    let world = resumed(Setup::default(), "release_rate: 1500/m", 100).await;
    assert_eq!(waves(&world, 5).await, [10, 20, 25, 25, 20]);
}

#[tokio::test(start_paused = true)]
async fn no_race_between_holding_and_resuming_strands_a_delivery() {
    for offset in 0..60 {
        let world = set_up(Setup { seed: offset, ..Setup::default() }, "").await;
        pause(&world).await;
        send_many(&world, 20);
        world.advance(Duration::from_millis(offset)).await;
        resume(&world).await;
        world.advance(secs(5)).await;
        assert_eq!(count(&world, Status::Sent), 20, "resumed after {offset} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delivery_held_past_max_hold_expires_and_can_be_replayed() {
    let world = set_up(Setup { sweep_every: Some(MINUTE), ..Setup::default() }, "max_hold: 2h").await;
    pause(&world).await;
    let id = world.send("m0", "orders");
    world.advance(HOUR * 2 - secs(1)).await;
    assert_eq!(outcome(&world, &id), (Status::Paused, None, 0));
    world.advance(MINUTE * 2).await;
    let [dead] = &dead_letters(&world).await[..] else { panic!("not one dead letter") };
    assert!(dead.reason == Some(Reason::Expired) && dead.last_error.as_ref().unwrap().contains("maintenance"));
    resume(&world).await;
    world.admin.act(Action::Replay, &id).await.unwrap();
    world.settle().await;
    assert_eq!(outcome(&world, &id), (Status::Sent, None, 1));
}

#[tokio::test(start_paused = true)]
async fn ten_deferrals_use_no_attempt_and_leave_the_first_backoff() {
    let world = set_up(by_hand(), "retry_policy: {jitter: 0}").await;
    answer_in_turn(&world, [Reply::status(500)]);
    let id = world.send("m0", "orders");
    let retry = async || {
        world.advance(secs(1)).await;
        assert!(retry(&world.engine, &world.take(Queue::Retry)).await.is_empty());
    };
    for _ in 0..10 {
        pause(&world).await;
        first_attempt(&world.engine, &world.take(Queue::Intake)).await;
        retry().await;
        assert_eq!(outcome(&world, &id), (Status::Paused, None, 0));
        resume(&world).await;
        retry().await;
        assert_eq!(outcome(&world, &id), (Status::Pending, None, 0));
    }
    retry().await;
    let next = Summary::of(&world.record(&id)).next_attempt_at.unwrap();
    assert_eq!(
        (outcome(&world, &id), next.since(request_times(&world)[0]).as_secs()),
        ((Status::Pending, None, 1), 30)
    );
}

#[tokio::test(start_paused = true)]
async fn a_waiting_retry_and_a_new_message_survive_a_pause_a_deletion_or_both() {
    for (paused, delete) in [(true, false), (false, true), (true, true)] {
        let world = world_with("").await;
        answer_in_turn(&world, [Reply::status(500)]);
        let waiting = world.send("waiting", "orders");
        world.advance(secs(1)).await;
        if paused {
            pause(&world).await;
            world.advance(MINUTE).await;
        }
        if delete {
            delete_channel(&world, "orders").await.unwrap();
        }
        world.advance(secs(5)).await;
        let ids = [waiting, world.send("new", "orders")];
        world.advance(MINUTE).await;
        let resting = if delete { (Status::Failed, Some(Reason::UnknownChannel)) } else { (Status::Paused, None) };
        assert_eq!(ids.each_ref().map(|id| outcome(&world, id)), [1, 0].map(|tried| (resting.0, resting.1, tried)));

        world.apply("channels: [{id: orders}]").await;
        resume(&world).await;
        on_all(&world, Action::Replay).await;
        world.settle().await;
        assert!(count(&world, Status::Sent) == 2 && each_was_requested_once(&world, 1, 2));
    }
}
