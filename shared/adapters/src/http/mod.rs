//! The HTTP/1.1 client that the adapters share. It follows no redirect and uses no proxy.
//!
//! It stands on hyper's connections rather than on a whole client, for two things that those do not offer: a bound on
//! idle connections over all hosts, and telling a connection that died while idle from an endpoint that hung up.

mod dial;
mod exchange;
mod failure;
mod pool;
mod stream;
mod target;
mod tls;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use doorstep_core::{
    Fault, Result,
    ports::Request,
    settings::{Variables, variable},
};
use hyper::{HeaderMap, Method, header::HeaderValue};
use tokio::time::{Instant, timeout_at};

pub use self::{
    dial::{Resolver, SystemResolver},
    failure::Failure,
    target::{Target, basic_auth},
};
use crate::guard::{self, DefaultTargets, Guard};

pub struct Call<'a> {
    pub target: &'a Target,
    pub method: Method,
    /// These go over the defaults, which are a `user-agent` and the `content-type` of JSON.
    pub headers: HeaderMap,
    pub body: Bytes,
    pub reading: Reading,
}

#[derive(Clone, Copy)]
pub enum Reading {
    /// The status decides, so the body is waited for only briefly.
    Excerpt,
    /// The body holds the verdict, so it is waited for until the deadline.
    Whole,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Whether `body` is all of it.
    pub whole: bool,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

/// The `Authorization` value for a token, unless it holds what a header cannot.
pub fn bearer(token: &str) -> Option<HeaderValue> {
    HeaderValue::try_from(format!("Bearer {token}")).ok()
}

/// What all the calls of one attempt share.
#[derive(Clone, Copy)]
pub struct Limits {
    started: Instant,
    timeout: Duration,
    at_most_once: bool,
}

impl Limits {
    /// Starts the attempt's clock.
    pub fn of(request: &Request) -> Self {
        Self { started: Instant::now(), timeout: request.timeout, at_most_once: request.policy.max_attempts == 1 }
    }

    fn deadline(self) -> Instant {
        self.started + self.timeout
    }

    pub async fn within<T>(self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        timeout_at(self.deadline(), work).await.unwrap_or(Err(Failure::TimedOut(self.timeout)))
    }
}

pub struct Client {
    dialler: dial::Dialler,
    pool: pool::Pool,
}

impl Client {
    pub fn new(variables: Variables, default_targets: DefaultTargets, resolver: Arc<dyn Resolver>) -> Result<Self> {
        let guard = Guard::new(variable(variables, guard::VARIABLE).as_deref(), default_targets)?;
        let tls = tls::Tls::new(variable(variables, tls::VARIABLE).as_deref())?;
        Ok(Self { dialler: dial::Dialler { guard, resolver, tls }, pool: pool::Pool::default() })
    }

    /// Asks the guard about the URL under `key` of a channel that is being saved.
    pub fn check(&self, target: &Target, key: &str) -> Result<(), Fault> {
        self.dialler.guard.check_host(&target.host()).map_err(|cause| Fault::new(key, cause))
    }

    /// Sends the call. It goes out a second time only if the first met a pooled connection that was already dead, and
    /// then on a new connection, where any failure is final.
    pub async fn send(&self, call: &Call<'_>, limits: Limits) -> Result<Reply, Failure> {
        // An endpoint that reads a request and resets at once looks like a dead connection. A channel that asks for
        // at most one request cannot take that chance, so it always has a new connection.
        let pooled = if limits.at_most_once { None } else { self.pool.take(call.target) };
        let (mut stream, mut reused) = match pooled {
            Some(stream) => (stream, true),
            None => (self.dial(call.target, limits).await?, false),
        };
        loop {
            let began = Instant::now();
            match exchange::exchange(&mut stream, call, limits).await {
                Ok((reply, reusable)) => {
                    if reusable && !limits.at_most_once {
                        self.pool.put(call.target, stream);
                    }
                    return Ok(reply);
                }
                Err(failure @ Failure::Transport(_)) if reused => {
                    if !limits.within(async { Ok(stream.was_dead(began.elapsed()).await) }).await? {
                        return Err(failure);
                    }
                    // Dead is only the likeliest reading, so the first request may have arrived.
                    (stream, reused) = (self.dial(call.target, limits).await.map_err(Failure::after_a_request)?, false);
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    async fn dial(&self, target: &Target, limits: Limits) -> Result<stream::Stream, Failure> {
        // Boxed, because a TLS handshake is large and most requests need none.
        limits.within(Box::pin(self.dialler.dial(target))).await
    }
}
