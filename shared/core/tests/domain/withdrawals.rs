//! Who can bring back what is withdrawn, and who can move or end a wait.

use doorstep_core::domain::{
    record::{ActivityRef, Withdrawal, *},
    role::Authority::{self, *},
    status::Reason,
    time::Time,
};

use crate::records::*;

fn asking(record: &Record, authority: Authority, named: bool) -> Ask<'static> {
    Ask { authority, named, ..ask(record.updated_at) }
}

fn due(change: Result<Change, Refusal>) -> Result<Time, Refusal> {
    match *change?.record.state() {
        State::Waiting { due_at, .. } => Ok(due_at),
        ref other => panic!("it is {other:?}"),
    }
}

fn failed_with_an_expiry() -> Record {
    stored(happen(&scheduled(), Event::Fail { reason: Reason::Rejected, why: None }, after(1000)))
}

#[test]
fn only_a_replay_that_names_it_brings_back_what_is_withdrawn_and_never_a_customers() {
    let erased = stored(happen(&dead(), Event::Erase { by: "dana" }, after(2)));
    for (record, why, can_be_named) in [
        (cancelled(&waiting(), Tenant), Withdrawal::Cancelled, true),
        (dead_for(Reason::IdConflict), Withdrawal::Conflict, true),
        (failed_with_an_expiry(), Withdrawal::Expired, true),
        (erased, Withdrawal::Erased, false),
    ] {
        assert_eq!((record.withdrawal(after(2000)), record.is_its_receivers(after(2000))), (Some(why), false));
        for (authority, named, names) in
            [(Operator, true, true), (Tenant, true, true), (Customer, true, false), (Operator, false, false)]
        {
            let expected = if names && can_be_named { Ok(after(2000)) } else { Err(Refusal::Withdrawn(why)) };
            let replay = Event::Replay(asking(&record, authority, named));
            assert_eq!(due(happen(&record, replay, after(2000))), expected, "{why:?} {authority:?} {named}");
        }
    }
}

#[test]
fn a_replay_lifts_only_an_expiry_that_has_passed() {
    let record = failed_with_an_expiry();
    for (now, end) in [(after(1999), Some(after(2000))), (after(2000), None)] {
        assert_eq!(happen(&record, Event::Replay(ask(record.updated_at)), now).unwrap().record.schedule.end, end);
    }
}

#[test]
fn only_an_operator_undoes_an_operators_cancel() {
    for (owner, expected) in [(Operator, Err(Refusal::Operators)), (Tenant, Ok(()))] {
        let record = cancelled(&scheduled(), owner);
        let ask = asking(&record, Tenant, true);
        for event in [Event::Replay(ask), Event::Discard(ask), Event::Reschedule(ask, after(1500))] {
            assert_eq!(happen(&record, event, after(50)).map(drop), expected, "{event:?}");
        }
    }
}

#[test]
fn send_now_goes_before_the_time_only_if_it_is_named_and_never_after_the_expiry() {
    let record = scheduled();
    for (authority, named, now, expected) in [
        (Operator, true, after(5), Ok(after(5))),
        (Operator, false, after(5), Err(Refusal::Scheduled)),
        (Customer, true, after(5), Err(Refusal::Scheduled)),
        (Customer, false, after(1000), Ok(after(1000))),
        (Operator, true, after(2000), Err(Refusal::Withdrawn(Withdrawal::Expired))),
    ] {
        assert_eq!(due(happen(&record, Event::SendNow(asking(&record, authority, named)), now)), expected);
    }
    assert_eq!([after(999), after(1000)].map(|now| record.is_its_receivers(now)), [false, true]);
}

#[test]
fn a_reschedule_moves_what_is_scheduled_or_cancelled_to_a_time_before_its_expiry() {
    for (record, to, expected) in [
        (scheduled(), after(1999), Ok(after(1999))),
        (scheduled(), START, Ok(after(50))),
        (cancelled(&scheduled(), Operator), after(60), Ok(after(60))),
        (scheduled(), after(2000), Err(Refusal::TooLate(after(2000)))),
        (waiting(), after(60), Err(Refusal::NotScheduled)),
        (dead(), after(60), Err(Refusal::NotScheduled)),
        (cancelled(&in_line(), Operator), after(60), Err(Refusal::Ordered)),
    ] {
        assert_eq!(due(happen(&record, Event::Reschedule(ask(record.updated_at), to), after(50))), expected);
    }
}

#[test]
fn a_discarded_cancel_still_knows_its_own_message_for_an_hour() {
    let discarded = |record: Record| stored(happen(&record, Event::Discard(ask(record.updated_at)), after(50)));
    let (left, own) = (discarded(cancelled(&waiting(), Operator)), &arrival().activity);
    assert!(left.is_gone(after(50)) && left.reserved_for(after(50)).is_none());
    assert!(left.has_withdrawn(own, START, after(3649)));
    assert!(!left.has_withdrawn(own, START, after(3650)));
    assert!(!left.has_withdrawn(own, after(1), after(60)), "a later message may have the id");
    assert!(!left.has_withdrawn(&ActivityRef::of("{}"), START, after(60)));
    assert!(!discarded(dead()).has_withdrawn(own, Time(0), after(60)));
}
