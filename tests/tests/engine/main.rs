//! The engine on a virtual clock: the simulation, scenarios with one point each, and the contracts of the ports.

mod backlog;
mod breaker;
mod contracts;
mod direct_rows;
mod fan_out;
mod formats;
mod intake;
mod isolation;
mod jobs;
mod listing;
mod order;
mod pacing;
mod rate_limit;
mod receipts;
mod replay;
mod reserved_ids;
mod retries;
mod rule_changes;
mod scene;
mod shared_commits;
mod simulation;
mod tenants;
mod times;
mod unchanged;
mod upkeep;
