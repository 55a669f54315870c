//! Why a request got no answer, in short words that stay the same from one failure to the next, so that dead letters
//! can be filtered by them. None holds any part of a URL but its host.

use std::{error::Error, io, time::Duration};

use doorstep_core::{
    decide::{Outcome, Trouble},
    time::Span,
};
use rustls::CertificateError;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    /// By the address guard.
    #[error("{0}")]
    Refused(String),
    #[error("timed out after {}", Span(Duration::from_millis(.0.as_millis() as u64)))]
    TimedOut(Duration),
    #[error("{0}")]
    Transport(String),
    /// We ran out of this before any byte of the request left.
    #[error("Doorstep reached its own limit on {0}")]
    Local(&'static str),
}

impl Failure {
    pub fn outcome(&self) -> Outcome {
        match self {
            Failure::Refused(why) => Outcome::Rejected(why.clone()),
            Failure::TimedOut(_) => Outcome::unavailable(self.to_string(), Trouble::TimedOut),
            Failure::Transport(why) => Outcome::unavailable(why, Trouble::Endpoint),
            Failure::Local(_) => Outcome::unavailable(self.to_string(), Trouble::Local),
        }
    }

    /// The same failure, in an attempt whose earlier request may have reached the endpoint and so must count.
    pub fn after_a_request(self) -> Self {
        if let Failure::Local(_) = self { Failure::Transport(self.to_string()) } else { self }
    }
}

const CLOSED: &str = "connection closed before an answer";

impl From<&io::Error> for Failure {
    fn from(error: &io::Error) -> Self {
        use io::ErrorKind::*;
        if let Some(tls) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return Self::Transport(tls_cause(tls));
        }
        Self::Transport(match error.kind() {
            ConnectionRefused => "connection refused".into(),
            ConnectionReset | ConnectionAborted | BrokenPipe => "connection reset".into(),
            UnexpectedEof => CLOSED.into(),
            HostUnreachable | NetworkUnreachable => "host unreachable".into(),
            _ => format!("connection failed: {error}"),
        })
    }
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        match error.source().and_then(|source| source.downcast_ref::<io::Error>()) {
            Some(cause) => cause.into(),
            None if error.is_parse() => Self::Transport("the answer is not valid HTTP".into()),
            None => Self::Transport(CLOSED.into()),
        }
    }
}

fn tls_cause(error: &rustls::Error) -> String {
    use CertificateError::*;
    match error {
        rustls::Error::InvalidCertificate(fault) => match fault {
            UnknownIssuer => "TLS certificate is not from a trusted authority (DOORSTEP_EXTRA_CA adds one)".into(),
            Expired | ExpiredContext { .. } => "TLS certificate has expired".into(),
            NotValidYet | NotValidYetContext { .. } => "TLS certificate is not valid yet".into(),
            NotValidForName | NotValidForNameContext { .. } => "TLS certificate is for another host name".into(),
            other => format!("TLS certificate is not valid: {other}"),
        },
        rustls::Error::InvalidMessage(_) => "TLS failed: the endpoint does not speak TLS on this port".into(),
        other => format!("TLS failed: {other}"),
    }
}
