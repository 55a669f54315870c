//! An erasure meets what no list shows, and a message that comes back.

use doorstep_core::{
    admin,
    domain::ids::DeliveryId,
    store::{
        filter::Filter,
        listing::View,
        origin::Subject,
        ports::{Incoming, Queue},
    },
};
use doorstep_tests::sim::{Setup, World};

use crate::scene::*;

/// A message whose endpoint has answered that. Its ticket or its notice is lost.
async fn failed(setup: Setup, status: u16) -> (World, DeliveryId, Vec<Incoming>) {
    let world = set_up(setup, "").await;
    Dial::on(&world, status);
    let (id, batch) = (world.send("m0", "orders"), world.take(Queue::Intake));
    assert!(first_attempt(&world.engine, &batch).await.is_empty());
    world.purge(Queue::Retry);
    assert!(has_its_activity(&world, &id).await);
    (world, id, batch)
}

async fn erase_all(world: &World) {
    let (who, engine) = (&world.admin.who, &world.engine);
    let mut job = admin::erasure::erase(who, engine, "default", Subject::All).await.unwrap();
    while !job.finished {
        world.advance(secs(5)).await;
        job = admin::jobs::advance(who, engine, &job).await.unwrap();
    }
}

async fn has_its_activity(world: &World, id: &DeliveryId) -> bool {
    let record = world.record(id);
    world.engine.ports.activities.get(&record.activity_key(), record.detail.activity.bytes).await.unwrap().is_some()
}

#[tokio::test(start_paused = true)]
async fn an_erasure_takes_a_dead_letter_that_is_not_filed_and_a_record_that_the_index_lacks() {
    for (status, index_lag) in [(400, secs(0)), (503, HOUR)] {
        let (world, id, _) = failed(Setup { index_lag, ..by_hand() }, status).await;
        assert_eq!(listed(&world, View::Deliveries, &Filter::default()).await, []);
        erase_all(&world).await;
        assert!(world.record(&id).detail.erased && !has_its_activity(&world, &id).await, "{status}");
    }
}

/// The process could end at any moment, so the text may not be stored and then removed.
#[tokio::test(start_paused = true)]
async fn a_message_that_comes_back_after_its_erasure_is_neither_stored_nor_sent() {
    let (world, id, batch) = failed(by_hand(), 503).await;
    erase_all(&world).await;
    for paused in [false, true] {
        if paused {
            pause(&world).await;
        }
        world.costs();
        assert!(first_attempt(&world.instance(), &batch).await.is_empty());
        assert_eq!((world.costs().get("activities.keep"), world.requests().len()), (None, 1));
        assert!(!has_its_activity(&world, &id).await);
    }
}
