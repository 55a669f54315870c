//! `channel.failing`, where no one instance sees enough failures.

use doorstep_core::store::ports::Queue;
use doorstep_tests::sim::Reply;

use crate::scene::*;

#[tokio::test(start_paused = true)]
async fn failures_in_a_row_count_across_instances_and_a_success_among_them_ends_the_run() {
    for (statuses, failing) in [
        (&[503, 503, 400, 503, 503][..], true),
        (&[503, 503, 503, 503], false),
        (&[503, 503, 200, 503, 503, 503], false),
    ] {
        let world = set_up(by_hand(), "").await;
        answer_in_turn(&world, Vec::from_iter(statuses.iter().copied().map(Reply::status)));
        for id in names("m", statuses.len()) {
            world.send(&id, "orders");
            first_attempt(&world.instance(), &world.take(Queue::Intake)).await;
            dead_letter(&world.instance(), &world.take(Queue::DeadLetter)).await;
            world.advance(secs(1)).await;
        }
        assert_eq!(health(&world).await.failing_since.is_some(), failing, "{statuses:?}");
    }
}
