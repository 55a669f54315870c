//! What must happen, written by hand from the promises and the manual's tables. Nothing here asks the code.

use doorstep_core::{
    admin::Front,
    domain::{role::Role, status::Reason},
    flow::Action,
};

/// How an action is asked for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Id,
    All,
    /// For all, with the reasons that withdraw a delivery, or with `scheduled`.
    AllNamed,
    /// The one button of the portal and of Svix's clients, which replays, sends again or hurries.
    Resend,
    Channel,
    Tenant,
}

/// In the order of the letters in [`outcomes`], where the actions come as in `Action::ALL`.
pub fn ways(action: Action) -> &'static [Way] {
    match action {
        Action::Replay | Action::SendNow => &[Way::Id, Way::All, Way::AllNamed],
        Action::SendAgain => &[Way::Id, Way::Resend],
        Action::Reschedule => &[Way::Id],
        Action::Cancel | Action::Discard => &[Way::Id, Way::All],
        Action::Recover | Action::Backfill => &[Way::Channel],
        Action::Erase => &[Way::Tenant],
    }
}

#[derive(Debug, Clone, Copy, PartialEq, strum::EnumIter)]
pub enum Case {
    Retrying,
    RetryingPastExpiry,
    Scheduled,
    RateLimited,
    FirstAttemptUnderWay,
    RetryUnderWay,
    Held,
    InLine,
    Sent,
    Delivered,
    Read,
    SentPastExpiry,
    SentAndErased,
    Discarded,
    #[strum(disabled)]
    Dead(Reason),
    RejectedPastExpiry,
    ExpiredPastExpiry,
    CancelledByTenant,
    CancelledWhileScheduled,
    DeadAndErased,
    OnInternalChannel,
    OfAnotherTenant,
}

/// What an admin's action makes of a delivery: it is to be `S`ent now, `W`aits for its old time, has a new `T`ime, is
/// `C`ancelled, `D`iscarded or `E`rased, or stays as it was.
#[rustfmt::skip]
fn outcomes(case: Case) -> &'static str {
    use {Case::*, Reason::*};
    match case {
        //                            replay again now  resch. cancel discard recover backfill erase
        Retrying =>                   "...   .S    SSS  .      CC     ..      S       .        E",
        RetryingPastExpiry =>         "...   ..    ...  .      CC     ..      .       .        E",
        Scheduled =>                  "...   .S    S.S  T      CC     ..      .       .        E",
        // What they wait for is hurried, if anything is: the gate, or the head of the line.
        RateLimited | Held | InLine =>"...   ..    ...  .      CC     ..      .       .        E",
        // An erasure waits for the attempt to end.
        FirstAttemptUnderWay | RetryUnderWay
            =>                        "...   ..    ...  .      ..     ..      .       .        .",
        Sent | Delivered | Read =>    "...   SS    ...  .      ..     ..      .       S        E",
        SentPastExpiry =>             "...   SS    ...  .      ..     ..      .       .        E",
        SentAndErased | Discarded =>  "...   ..    ...  .      ..     ..      .       .        .",
        Dead(Halted | Rejected | Exhausted | UnknownChannel | Stranded | Undelivered | Unmatched)
            | OnInternalChannel | OfAnotherTenant
            =>                        "SS.   .S    ...  .      ..     DD      S       S        E",
        // This one was held for too long, and has no `expires_at`.
        Dead(Expired) =>              "SSS   .S    ...  .      ..     DD      S       S        E",
        Dead(Malformed) =>            "...   ..    ...  .      ..     DD      .       .        E",
        Dead(IdConflict) | ExpiredPastExpiry
            =>                        "S.S   .S    ...  .      ..     DD      .       .        E",
        RejectedPastExpiry =>         "S..   .S    ...  .      ..     DD      .       .        E",
        Dead(Cancelled) | CancelledByTenant
            =>                        "S.S   .S    ...  T      ..     DD      .       .        E",
        CancelledWhileScheduled =>    "W.W   .W    ...  T      ..     DD      .       .        E",
        DeadAndErased =>              "...   ..    ...  .      ..     DD      .       .        .",
    }
}

/// Whether its receiver has it, or is owed it by now. Nothing else is shown to a customer.
pub fn is_shown_to_a_customer(case: Case) -> bool {
    use Case::*;
    match case {
        Retrying | RateLimited | FirstAttemptUnderWay | RetryUnderWay | Held | InLine => true,
        Sent | Delivered | Read | SentPastExpiry => true,
        Dead(reason) => !matches!(reason, Reason::Cancelled | Reason::IdConflict),
        Scheduled | CancelledByTenant | CancelledWhileScheduled | SentAndErased | DeadAndErased | Discarded => false,
        RetryingPastExpiry | RejectedPastExpiry | ExpiredPastExpiry | OnInternalChannel | OfAnotherTenant => false,
    }
}

fn least_role(action: Action) -> Role {
    match action {
        Action::Replay | Action::SendAgain | Action::SendNow | Action::Recover => Role::Customer,
        Action::Reschedule | Action::Cancel | Action::Discard | Action::Backfill => Role::Tenant,
        Action::Erase => Role::Admin,
    }
}

/// Whether the front takes that role's credential.
fn admits(front: Front, role: Role) -> bool {
    match front {
        Front::Cli => role == Role::Admin,
        Front::Api | Front::Svix | Front::Console => role != Role::Customer,
        Front::Portal => role == Role::Customer,
        Front::AwsConsole => role == Role::Operator,
        Front::Library => true,
    }
}

fn offers(front: Front, action: Action, way: Way) -> bool {
    match front {
        Front::Cli | Front::Api => way != Way::Resend,
        Front::Console => way != Way::Resend && action != Action::Erase,
        Front::Svix => way == Way::Resend || matches!(action, Action::Recover | Action::Erase),
        Front::Portal => way == Way::Resend || action == Action::Recover,
        Front::AwsConsole => matches!(action, Action::Replay | Action::Recover | Action::Reschedule),
        Front::Library => true,
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Asker {
    pub front: Front,
    pub role: Role,
    pub read_only: bool,
}

pub fn outcome(Asker { front, role, read_only }: Asker, action: Action, way: Way, case: Case) -> char {
    let letters = Vec::from_iter(outcomes(case).split_whitespace());
    assert_eq!(
        Vec::from_iter(letters.iter().map(|it| it.len())),
        Vec::from_iter(Action::ALL.iter().map(|it| ways(*it).len()))
    );
    let letters = letters[Action::ALL.iter().position(|it| *it == action).unwrap()];
    let erases = action == Action::Erase;
    let as_a_customer = role == Role::Customer || (front == Front::Svix && !erases);
    let in_reach = match case {
        Case::OfAnotherTenant => role >= Role::Operator,
        // The last two were cancelled by an operator.
        Case::OnInternalChannel | Case::Dead(Reason::Cancelled) | Case::DeadAndErased => {
            role >= Role::Operator && !as_a_customer
        }
        Case::SentPastExpiry => !as_a_customer,
        _ => !as_a_customer || is_shown_to_a_customer(case),
    };
    match in_reach && !read_only && role >= least_role(action) && admits(front, role) && offers(front, action, way) {
        true => letters.chars().nth(ways(action).iter().position(|it| *it == way).unwrap()).unwrap(),
        false => '.',
    }
}
