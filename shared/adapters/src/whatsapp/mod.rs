//! The `whatsapp` adapter: Meta's Cloud API. Its error codes decide, since one status covers both passing and lasting
//! faults.

mod message;

use doorstep_core::{
    Fault,
    domain::{activity::Activity, channel::Tracking, outcome::Outcome},
};
use serde_json::Value;

use self::message::Shape;
use crate::{
    config::Keys,
    provider::{Address, Heard, Provider},
};

const BASE_URL: &str = "https://graph.facebook.com";
const API_VERSION: &str = "v25.0";

pub struct WhatsApp(Shape);

impl Provider for WhatsApp {
    const KEYS: &[&str] =
        &["phone_number_id", "access_token", "to", "template", "app_secret", "verify_token", "api_version", "base_url"];
    const SHOWN: &[&str] = &["phone_number_id", "to", "template", "api_version"];
    /// A failure comes later, as a receipt, and can be replayed only if the activity was kept.
    const TRACKING: Tracking = Tracking::Full;

    fn read(keys: Keys) -> Result<(Self, Address), Fault> {
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let sender = keys.required("phone_number_id")?;
        Fault::unless(digits(&sender), "phone_number_id", "must be Meta's id for the number, which is all digits")?;
        let version = keys.text("api_version")?.unwrap_or(API_VERSION.into());
        let numbered = version.strip_prefix('v').is_some_and(|number| number.split('.').all(digits));
        Fault::unless(numbered, "api_version", "must be a version such as v25.0")?;
        // The receipts callback reads these two.
        keys.text("app_secret").and(keys.text("verify_token"))?;
        let target = keys.api_url(BASE_URL, &format!("{version}/{sender}/messages"))?;
        let authorization = Some(keys.bearer("access_token")?);
        Ok((Self(Shape::read(keys)?), Address { target, authorization }))
    }

    fn body(&self, activity: &Activity) -> Result<String, String> {
        self.0.body(activity)
    }

    fn outcome(&self, heard: &Heard) -> Option<Outcome> {
        let error: &Value = &heard.json["error"];
        let Some(code) = error["code"].as_u64() else {
            let provider_id = heard.json["messages"][0]["id"].as_str().map(String::from);
            return heard.reply.is_success().then_some(Outcome::Accepted { provider_id });
        };
        let why = heard.why(
            format!("WhatsApp error {code}"),
            error["error_data"]["details"].as_str().or(error["message"].as_str()),
        );
        Some(match code {
            // Limits on the app, the business account and the sending number.
            4 | 80007 | 130429 => heard.throttled(why, None),
            // A limit on one recipient must not hold back the whole channel.
            131056 => heard.passing(why),
            // Faults on Meta's side, and maintenance.
            1 | 2 | 131000 | 131016 | 131057 | 133004 => heard.passing(why),
            // A missing permission, which comes with a 500.
            3 => Outcome::Rejected(why),
            _ if error["is_transient"] == true => heard.passing(why),
            _ => heard.by_status(why),
        })
    }
}
