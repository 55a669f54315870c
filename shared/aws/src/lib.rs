//! The engine's ports on DynamoDB, SQS and SNS, and what a Lambda function needs to run it.

mod api;
mod clock;
mod connection;
mod deployment;
pub mod dynamo;
pub mod lambda;
pub mod logs;
pub mod metrics;
mod named_secrets;
mod sealed;
mod sns;
mod sqs;

pub use self::{
    api::{Api, CallError},
    clock::SystemClock,
    connection::sdk_config,
    deployment::{stack_instance, with_secrets},
    sns::SnsTopic,
    sqs::SqsQueues,
};
