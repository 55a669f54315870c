//! Endpoints that limit their rate with 429 and `Retry-After`.

use doorstep_core::{
    domain::status::{Reason, Status},
    flow::gate::ChannelState,
    store::metrics::Count,
};
use doorstep_tests::sim::{Limiter, Reply, Setup};

use crate::scene::*;

#[tokio::test(start_paused = true)]
async fn everything_is_sent_at_close_to_the_endpoints_rate_with_few_refusals() {
    for (rate, messages) in [(1, 60), (5, 150), (40, 2000)] {
        for (kind, mut limiter) in Limiter::of_each_kind(rate).into_iter().enumerate() {
            let world = set_up(Setup { batch: 50, workers: 3, ..Setup::default() }, "").await;
            world.answer(move |seen| limiter.reply(seen.at));
            send_many(&world, messages);
            world.settle().await;
            let times = request_times(&world);
            let (took, refused) = (times[times.len() - 1].since(times[0]).as_secs_f64(), times.len() - messages);
            println!("{messages} at {rate}/s, counted in way {kind}: {took:.1} s, {refused} refused");
            assert_eq!(count(&world, Status::Sent), messages);
            // Each of the three instances may have ten requests out when the first 429 comes.
            assert!(took < 1.5 * (messages / rate) as f64 && refused <= 3 * 10 + messages / 10);
            assert_eq!(state(&world).await, ChannelState::Active);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_pace_rises_again_when_the_limit_is_lifted() {
    let world = world_with("").await;
    let ([mut limiter, ..], lifted) = (Limiter::of_each_kind(5), world.now() + MINUTE);
    world.answer(move |seen| if seen.at < lifted { limiter.reply(seen.at) } else { Reply::status(200) });
    send_many(&world, 3000);
    world.advance(MINUTE).await;
    let health = health(&world).await;
    assert!(health.state == ChannelState::Throttled && health.why.unwrap().contains("a second"));
    world.advance(secs(45)).await;
    assert_eq!((count(&world, Status::Sent), state(&world).await), (3000, ChannelState::Active));
}

#[tokio::test(start_paused = true)]
async fn a_configured_limit_that_is_too_high_is_paced_as_well() {
    let (world, [_, mut limiter, _]) = (world_with("rate_limit: 20/s").await, Limiter::of_each_kind(5));
    world.answer(move |seen| limiter.reply(seen.at));
    send_many(&world, 150);
    world.advance(MINUTE).await;
    assert!(count(&world, Status::Sent) == 150 && world.requests().len() < 200);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_only_ever_answers_429_ends_in_dead_letters() {
    let world = world_with("").await;
    world.answer(|_| Reply::throttle(secs(1)));
    send_many(&world, 150);
    world.advance(MINUTE * 5).await;
    assert_eq!((world.metric(Count::DeadLetteredFor(Reason::Exhausted)), world.requests().len()), (150, 750));
}
