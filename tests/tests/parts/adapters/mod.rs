//! The adapters, through the port that the engine uses, against servers that each test starts on loopback.

mod answers;
mod connections;
mod endpoint;
mod guard;
mod manual;
mod oauth;
mod requests;
mod retry_after;
mod secrets;
mod sender;
mod shortage;
mod slack;
mod sqs;
mod tls;
mod whatsapp;
