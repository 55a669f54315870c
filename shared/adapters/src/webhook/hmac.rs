//! `config.hmac`: one more signature, in the header and the form that a team's receivers check already.

use std::borrow::Cow;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use doorstep_core::{Fault, store::ports::Request};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use ring::hmac::{self, Algorithm, HMAC_SHA1_FOR_LEGACY_USE_ONLY, HMAC_SHA256, HMAC_SHA512};
use serde_json::{Map, Value};

use super::headers;
use crate::config::Keys;

/// All but `secret`.
pub const SHOWN: [&str; 6] = ["preset", "header", "algorithm", "encoding", "content", "value"];

#[derive(Clone, Copy)]
struct Preset {
    header: Option<&'static str>,
    base64: bool,
    content: &'static str,
    value: &'static str,
}

const PLAIN: Preset = Preset { header: None, base64: false, content: "{body}", value: "{signature}" };
const PRESETS: [(&str, Preset); 3] = [
    ("github", Preset { header: Some("x-hub-signature-256"), value: "sha256={signature}", ..PLAIN }),
    ("shopify", Preset { header: Some("x-shopify-hmac-sha256"), base64: true, ..PLAIN }),
    (
        "stripe",
        Preset {
            header: Some("stripe-signature"),
            content: "{timestamp}.{body}",
            value: "t={timestamp},v1={signature}",
            ..PLAIN
        },
    ),
];

pub struct Hmac<'a> {
    pub secret: Cow<'a, str>,
    pub header: HeaderName,
    algorithm: Algorithm,
    base64: bool,
    content: Cow<'a, str>,
    value: Cow<'a, str>,
}

impl<'a> Hmac<'a> {
    pub fn read(config: &'a Map<String, Value>) -> Result<Self, Fault> {
        let keys = Keys::of(config, &[&["secret"][..], &SHOWN].concat())?;
        let preset = keys.one_of("preset", &PRESETS)?.unwrap_or(PLAIN);
        let header = keys.text("header")?.or(preset.header.map(Cow::from));
        let header = header.ok_or_else(|| Fault::new("header", "is required, unless a preset gives it"))?;
        let header = HeaderName::from_bytes(header.as_bytes()).ok().filter(|name| !headers::is_reserved(name));
        let algorithms = [("sha256", HMAC_SHA256), ("sha512", HMAC_SHA512), ("sha1", HMAC_SHA1_FOR_LEGACY_USE_ONLY)];
        let template = |key, default: &'static str, needed: &str| {
            let text = keys.text(key)?.unwrap_or(default.into());
            let rest = text.replacen(needed, "", 1).replace("{id}", "").replace("{timestamp}", "");
            let sound = text.contains(needed) && !rest.contains(['{', '}']) && HeaderValue::from_str(&rest).is_ok();
            let cause = format!("must be one line that holds {needed} once; it may also hold {{id}} and {{timestamp}}");
            Fault::unless(sound, key, &cause).map(|()| text)
        };
        Ok(Self {
            secret: keys.required("secret")?,
            header: header.ok_or_else(|| Fault::new("header", "is not the name of a header that a channel may set"))?,
            algorithm: keys.one_of("algorithm", &algorithms)?.unwrap_or(HMAC_SHA256),
            base64: keys.one_of("encoding", &[("hex", false), ("base64", true)])?.unwrap_or(preset.base64),
            content: template("content", preset.content, "{body}")?,
            value: template("value", preset.value, "{signature}")?,
        })
    }

    pub fn sign(&self, request: &Request, headers: &mut HeaderMap) {
        let timestamp = request.now.seconds().to_string();
        let fill = |template: &str| template.replace("{timestamp}", &timestamp).replace("{id}", &request.id.0);
        let (before, after) = self.content.split_once("{body}").expect("it was checked when it was read");
        let mut context = hmac::Context::with_key(&hmac::Key::new(self.algorithm, self.secret.as_bytes()));
        [&fill(before), request.activity.as_str(), &fill(after)]
            .iter()
            .for_each(|part| context.update(part.as_bytes()));
        let signature = if self.base64 { STANDARD.encode(context.sign()) } else { hex::encode(context.sign()) };
        let value = HeaderValue::try_from(fill(&self.value).replace("{signature}", &signature));
        headers.extend(value.ok().map(|value| (self.header.clone(), value)));
    }
}
