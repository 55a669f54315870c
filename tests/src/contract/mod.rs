//! What the engine relies on from its ports. One suite runs on every implementation, which is what lets the
//! simulation's in-memory ports stand for the real ones. Each case needs empty tables and queues.

pub mod activities;
pub mod config;
pub mod deliveries;
pub mod queues;

/// A test for each case of one port, or of `all`. `$run` is a macro that takes a case and its port, and makes the test.
#[macro_export]
macro_rules! contract {
    ($run:ident, all) => {
        $crate::contract!($run, deliveries);
        $crate::contract!($run, activities);
        $crate::contract!($run, config);
        $crate::contract!($run, queues);
    };
    ($run:ident, deliveries) => {
        $crate::contract!($run, deliveries:
            a_record_comes_back_as_it_was_written a_stale_writer_loses a_repeated_write_finds_itself
            one_of_many_writers_wins a_delete_needs_the_token a_record_is_listed_where_its_state_says
            a_page_keeps_to_its_bounds_order_and_limit the_due_come_oldest_first a_scan_finds_what_no_index_has);
    };
    ($run:ident, activities) => {
        $crate::contract!($run, activities:
            a_text_comes_back_whole a_missing_text_cannot_be_extended an_expiry_is_never_lowered
            a_repeat_does_not_hide_a_text_from_an_erasure_but_a_later_message_does);
    };
    ($run:ident, config) => {
        $crate::contract!($run, config:
            a_stale_writer_loses a_delete_needs_the_token a_list_is_of_one_kind_and_prefix_in_key_order
            reservations_never_overlap);
    };
    ($run:ident, queues) => {
        $crate::contract!($run, queues and a_delay_over_900_seconds_is_refused);
    };
    // LocalStack takes a delay that SQS refuses.
    ($run:ident, localstack_queues) => {
        $crate::contract!($run, queues and);
    };
    ($run:ident, queues and $($more:ident)*) => {
        $crate::contract!($run, queues:
            a_message_comes_back_until_it_is_deleted a_revealed_message_is_ready_at_once a_delay_is_never_cut_short
            what_sqs_refuses_is_refused a_send_may_be_larger_than_a_batch depth_tells_the_three_kinds_apart $($more)*);
    };
    ($run:ident, $port:ident: $($case:ident)+) => {
        mod $port {
            $($run!($case, $port);)+
        }
    };
}
