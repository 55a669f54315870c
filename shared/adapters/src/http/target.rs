//! A URL as a user pasted it, made ready for a request. All of it but the scheme, host and port is a secret.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use doorstep_core::domain::channel::MASK;
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderValue;
use url::{Host, Position, Url};

use crate::scrub::Secrets;

pub struct EndpointUrl {
    url: Url,
}

impl EndpointUrl {
    /// The error never quotes `text`.
    pub fn parse(text: &str) -> Result<Self, String> {
        const SCHEME: &str = "must start with https:// or http://";
        let url = Url::parse(text.trim()).map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => SCHEME.into(),
            error => format!("is not a URL: {error}"),
        })?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(SCHEME.into());
        }
        if url.port() == Some(0) {
            return Err("is not a URL: port 0 cannot be reached".into());
        }
        // A request cannot carry every URL, such as one of more than 64 KB.
        hyper::Uri::try_from(&url[Position::BeforePath..Position::AfterQuery])
            .map_err(|error| format!("is not a URL: {error}"))?;
        Ok(Self { url })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn host(&self) -> Host<&str> {
        self.url.host().expect("an http or https URL has a host")
    }

    pub fn is_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// The host, with the port unless it is the scheme's own.
    pub fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// The login goes in a header.
    pub fn without_login(&self) -> Url {
        let mut url = self.url.clone();
        if self.has_credentials() {
            url.set_username("").and(url.set_password(None)).expect("a URL with a host can lose its login");
        }
        url
    }

    pub fn has_credentials(&self) -> bool {
        !self.url.username().is_empty() || self.url.password().is_some()
    }

    /// The `Authorization` value for `user:password@`.
    pub fn basic_auth(&self) -> Option<HeaderValue> {
        self.has_credentials().then(|| {
            let pair = format!("{}:{}", self.url.username(), self.url.password().unwrap_or_default());
            basic_auth(&percent_decode_str(&pair).collect::<Vec<u8>>())
        })
    }

    /// The origin. If anything is hidden it ends in the mask, so that it cannot be saved back by mistake.
    pub fn masked(&self) -> String {
        let login = if self.has_credentials() { format!("{MASK}@") } else { String::new() };
        let rest = if self.has_credentials() || &self.url[Position::BeforePath..] != "/" { MASK } else { "" };
        format!("{}://{login}{}/{rest}", self.url.scheme(), self.authority())
    }

    pub fn add_secrets(&self, secrets: &mut Secrets) {
        let path = Some(self.url.path()).filter(|path| *path != "/");
        for secret in [path, self.url.query(), Some(self.url.username()), self.url.password()].into_iter().flatten() {
            secrets.add(secret);
        }
        if let Some(value) = self.basic_auth() {
            secrets.add_header(&value);
        }
    }
}

/// The `Authorization` value for the bytes of `user:password`.
pub fn basic_auth(pair: &[u8]) -> HeaderValue {
    HeaderValue::try_from(format!("Basic {}", STANDARD.encode(pair))).expect("base64 is valid in a header")
}
