//! A loopback listener that speaks TLS, with a certificate that is made for the run.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock},
};

use anyhow::Result;
use axum::serve::Listener;
use rcgen::{CertifiedKey, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

static OWN: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).expect("the name is valid"));

/// What makes a process trust the listener.
pub fn variable() -> (&'static str, String) {
    ("DOORSTEP_EXTRA_CA", OWN.cert.pem())
}

pub struct Secured(TcpListener, TlsAcceptor);

impl Secured {
    #[allow(deprecated, reason = "ring is the provider that Doorstep is built with")]
    pub async fn bind() -> Result<Self> {
        let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![OWN.cert.der().clone()],
                PrivatePkcs8KeyDer::from(OWN.signing_key.serialize_der()).into(),
            )?;
        Ok(Self(TcpListener::bind("127.0.0.1:0").await?, Arc::new(config).into()))
    }
}

impl Listener for Secured {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, from) = Listener::accept(&mut self.0).await;
            stream.set_nodelay(true).ok();
            if let Ok(secured) = self.1.accept(stream).await {
                return (secured, from);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
