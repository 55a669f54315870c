//! Whom we trust: Mozilla's authorities, those of `DOORSTEP_EXTRA_CA`, and a channel's own. And who a channel says it is.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use doorstep_core::{
    Error, Fault, Result,
    domain::{
        ids,
        settings::{Variables, variable},
    },
};
use rustls::{
    ClientConfig, InconsistentKeys, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Map, Value};

use super::in_words;
use crate::config::Keys;

const VARIABLE: &str = "DOORSTEP_EXTRA_CA";

/// A channel's `config.tls`, as PEM text. It is never a path, which would let a tenant have our files read.
pub struct ChannelTls<'a> {
    ca: Option<Cow<'a, str>>,
    identity: Option<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> ChannelTls<'a> {
    pub fn read(config: &'a Map<String, Value>) -> Result<Self, Fault> {
        let keys = Keys::of(config, &["ca", "cert", "key"])?;
        let wanted = keys.get("cert").or(keys.get("key")).is_some();
        let identity = if wanted { Some((keys.required("cert")?, keys.required("key")?)) } else { None };
        Ok(Self { ca: keys.text("ca")?, identity })
    }

    pub fn check(&self) -> Result<(), Fault> {
        build(RootCertStore::empty(), Some(self)).map(drop)
    }

    pub(super) fn digest(&self) -> String {
        let (cert, key) = self.identity.as_ref().map_or(("", ""), |(cert, key)| (cert, key));
        ids::hash(&[self.ca.as_deref().unwrap_or_default(), cert, key], 32)
    }
}

pub struct Tls {
    extra: RootCertStore,
    /// Built for the first request, to keep it out of a cold start.
    usual: OnceLock<ClientConfig>,
}

impl Tls {
    pub fn new(variables: Variables) -> Result<Self> {
        let (mut extra, refusal) = (RootCertStore::empty(), |why| Error::invalid(format!("{VARIABLE}: {why}")));
        if let Some(setting) = variable(variables, VARIABLE) {
            let pem = if setting.contains("-----BEGIN") { Ok(setting) } else { std::fs::read_to_string(setting) };
            let pem =
                pem.map_err(|error| refusal(format!("it is not PEM text, and cannot be read as a file: {error}")))?;
            trust(&mut extra, &pem).map_err(refusal)?;
        }
        Ok(Self { extra, usual: OnceLock::new() })
    }

    /// A channel's own has a session cache of its own, so that no other channel resumes as it.
    pub fn config(&self, own: Option<&ChannelTls>) -> Result<ClientConfig, Fault> {
        if own.is_some() {
            return build(self.extra.clone(), own);
        }
        Ok(self.usual.get_or_init(|| build(self.extra.clone(), None).expect("it has no PEM to read")).clone())
    }
}

// rustls deprecates ring for its lack of post-quantum key exchange. aws-lc has that, and can add a second to a cold
// start.
#[allow(deprecated)]
fn build(mut roots: RootCertStore, own: Option<&ChannelTls>) -> Result<ClientConfig, Fault> {
    roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    if let Some(ca) = own.and_then(|own| own.ca.as_deref()) {
        trust(&mut roots, ca).map_err(|why| Fault::new("ca", why))?;
    }
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions of TLS")
        .with_root_certificates(roots);
    let Some((cert, key)) = own.and_then(|own| own.identity.as_ref()) else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(cert).map_err(|why| Fault::new("cert", why))?;
    Fault::unless(!key.contains("ENCRYPTED"), "key", "has a passphrase: `openssl pkey -in key.pem` prints it without")?;
    let key = PrivateKeyDer::from_pem_slice(on_lines(key).as_bytes())
        .map_err(|_| Fault::new("key", "must be the PEM text of a private key"))?;
    builder.with_client_auth_cert(chain, key).map_err(|error| match error {
        rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => {
            Fault::new("key", "does not belong to `cert`")
        }
        rustls::Error::InvalidCertificate(_) => Fault::new("cert", "must be an X.509 certificate of version 3"),
        _ => Fault::new("key", "must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519"),
    })
}

fn trust(store: &mut RootCertStore, pem: &str) -> Result<(), String> {
    let refusal = |error: rustls::Error| format!("a certificate is not valid: {}", in_words(&error.to_string()));
    certificates(pem)?.into_iter().try_for_each(|certificate| store.add(certificate).map_err(refusal))
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(on_lines(pem).as_bytes()).collect();
    let found = found.map_err(|_| "the PEM is not valid: a block is cut short, or is not base64")?;
    if found.is_empty() { Err("found no `-----BEGIN CERTIFICATE-----`".into()) } else { Ok(found) }
}

/// A one-line field loses the line breaks that PEM needs around its markers, or has them as `\n`.
fn on_lines(pem: &str) -> String {
    let is_marker = |part: &str| part.starts_with("BEGIN ") || part.starts_with("END ");
    let line = |part: &str| if is_marker(part) { format!("\n-----{part}-----\n") } else { part.into() };
    pem.replace("\\n", "\n").split("-----").map(line).collect()
}
