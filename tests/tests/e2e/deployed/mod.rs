//! What only a deployed stack has: AWS's queues, topics, buses and schedule, and their faults.

mod console;
mod destinations;
mod events;
mod faults;
