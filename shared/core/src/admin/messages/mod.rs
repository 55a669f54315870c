//! Messages: publishing them, explaining where one would go, and those that the Svix routes keep.

mod explain;
pub mod kept;
mod publish;

pub use self::{
    explain::{ExplainedDelivery, Explanation, Fit, RuleTried, SubscriptionTried, explain},
    publish::{Prepared, Publisher, receipt},
};
