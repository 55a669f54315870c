//! Turns an activity into a Cloud API message. What the channel sets, the activity cannot change.

use doorstep_core::{
    Fault,
    domain::{activity::Activity, json, text::one_line},
};
use serde::Serialize;
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};

use crate::{
    config::Keys,
    content::{self, Recipient},
};

const TEXT_CHARACTERS: usize = 4096;

/// What a channel says about its messages.
pub struct Shape {
    to: Recipient<String>,
    template: Option<Template>,
}

struct Template {
    name: String,
    language: String,
    /// Dotted paths into the activity, each with the name of its placeholder unless those are numbered.
    parameters: Vec<(Option<String>, String)>,
}

#[derive(Serialize)]
struct Message {
    messaging_product: &'static str,
    recipient_type: &'static str,
    to: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    template: Option<Box<RawValue>>,
}

impl Shape {
    pub fn read(keys: Keys) -> Result<Self, Fault> {
        Ok(Self { to: Recipient::phone(keys)?, template: keys.section("template", Template::read)? })
    }

    pub fn body(&self, activity: &Activity) -> Result<String, String> {
        let (fields, to) = (activity.fields()?, self.to.of(activity)?);
        let template = match &self.template {
            Some(template) => Some(template.filled(activity)?),
            None => fields.get("template").filter(|raw| raw.get().starts_with('{')).map(|raw| (*raw).to_owned()),
        };
        let (kind, text) = if template.is_some() { ("template", None) } else { ("text", Some(text(activity)?)) };
        let message = Message { messaging_product: "whatsapp", recipient_type: "individual", to, kind, text, template };
        serde_json::to_string(&message).map_err(|error| error.to_string())
    }
}

impl Template {
    fn read(config: &Map<String, Value>) -> Result<Self, Fault> {
        let keys = Keys::of(config, &["name", "language", "parameters"])?;
        let parameters = match keys.get("parameters") {
            None => Some(Vec::new()),
            Some(Value::Array(paths)) => paths.iter().map(|path| Some((None, path.as_str()?.into()))).collect(),
            Some(Value::Object(paths)) => {
                paths.iter().map(|(name, path)| Some((Some(name.clone()), path.as_str()?.into()))).collect()
            }
            Some(_) => None,
        };
        let cause =
            "must be a list of paths into the activity, such as [metadata.order], or a mapping of names to paths";
        let parameters = parameters.ok_or_else(|| Fault::new("parameters", cause))?;
        Ok(Self { name: keys.required("name")?.into(), language: keys.required("language")?.into(), parameters })
    }

    fn filled(&self, activity: &Activity) -> Result<Box<RawValue>, String> {
        let mut parameters = Vec::new();
        for (name, path) in &self.parameters {
            let missing = || format!("the template needs text or a number at `{}` in the activity", one_line(path, 80));
            let text = text_at(activity, path).ok_or_else(missing)?;
            // Meta refuses a parameter with a line break, a tab or a run of spaces.
            let mut parameter =
                json!({"type": "text", "text": text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")});
            if let Some(name) = name {
                parameter["parameter_name"] = name.as_str().into();
            }
            parameters.push(parameter);
        }
        let mut template = json!({"name": self.name, "language": {"code": self.language}});
        if !parameters.is_empty() {
            template["components"] = json!([{"type": "body", "parameters": parameters}]);
        }
        to_raw_value(&template).map_err(|error| error.to_string())
    }
}

fn text(activity: &Activity) -> Result<Value, String> {
    let text = activity.text()?.filter(|text| !text.trim().is_empty());
    let text = text.ok_or("the activity has no `text` or `template` to send to WhatsApp")?;
    Ok(json!({"preview_url": false, "body": content::at_most(text, TEXT_CHARACTERS, "WhatsApp")?}))
}

/// A number is taken as it was written, so that `19.90` keeps its last digit.
fn text_at(activity: &Activity, path: &str) -> Option<String> {
    let mut steps = path.split('.');
    let first = *activity.fields().ok()?.get(steps.next()?)?;
    let found = steps.try_fold(first, json::child)?.get();
    match found.as_bytes().first()? {
        b'"' => json::parse(found).ok(),
        b'{' | b'[' | b'n' => None,
        _ => Some(found.into()),
    }
}
