//! The configuration as a file: what applying one would change, applying it, and exporting what is live.

mod apply;
mod diff;
mod export;
pub(super) mod plan;
mod planner;

pub use self::{
    apply::apply,
    export::{ExportedConfig, export},
    plan::{Change, ChangeKind, Plan},
    planner::{Planning, plan},
};
