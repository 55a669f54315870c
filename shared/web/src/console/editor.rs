//! A form made from a list of fields, and read back into the JSON that the API would take. So the checks are the API's,
//! and an error that names a key is shown beside that key's field.

use doorstep_core::{
    Fault,
    domain::{ids, json, time::Time},
};
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use crate::html::{Draft, Fields, Notice, hidden};

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Text,
    /// It is set when the thing is made, and shown afterwards.
    Fixed,
    /// A list of texts, one on each line.
    Lines,
    Json,
    Flag,
    Choice(&'static [&'static str]),
}

/// Its key, with a dot if it is inside another; its label; its input; and a hint.
pub struct Field(pub &'static str, pub &'static str, pub Input, pub &'static str);

pub struct Editor {
    fields: &'static [Field],
    /// The texts that the form begins with.
    initial: Vec<String>,
    exists: bool,
}

fn slot<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    key.split('.').fold(object, |value, key| &mut value[key])
}

impl Editor {
    pub fn new(fields: &'static [Field], mut shown: Value, exists: bool) -> Self {
        let mut text = |Field(key, _, input, _): &Field| {
            let (object, own) = match key.split_once('.') {
                Some((parent, own)) => (shown[parent].as_object_mut(), own),
                None => (shown.as_object_mut(), *key),
            };
            match (object.and_then(|object| object.shift_remove(own)).unwrap_or_default(), input) {
                (Value::Null | Value::Bool(false), Input::Flag) | (Value::Null, _) => String::new(),
                (value, _) if value == json!({}) || value == json!([]) => String::new(),
                (Value::Array(items), Input::Lines) => {
                    Vec::from_iter(items.iter().filter_map(Value::as_str)).join("\n")
                }
                (Value::String(text), _) => text,
                (value, _) => format!("{value:#}"),
            }
        };
        Self { fields, initial: fields.iter().map(&mut text).collect(), exists }
    }

    /// Names what the form showed, so that it cannot overwrite a newer change.
    pub fn seen(&self) -> String {
        ids::hash(&Vec::from_iter(self.initial.iter().map(String::as_str)), 8)
    }

    pub fn inputs(&self, draft: Option<&Draft>) -> Markup {
        let none = Draft::default();
        html! {
            (hidden(&[("seen", self.seen())]))
            @for (Field(key, label, input, hint), initial) in self.fields.iter().zip(&self.initial) {
                @let name = format!("field.{key}");
                @let text = draft.map_or(initial.as_str(), |draft| draft.all(key).next().unwrap_or_default());
                @let (draft, id) = (draft.unwrap_or(&none), format!("field-{key}"));
                @let fault = draft.error_id(key);
                @let invalid = fault.as_ref().map(|_| "true");
                div.field.flag[*input == Input::Flag] {
                    label for=[(*input != Input::Fixed || !self.exists).then_some(&id)] { (label) }
                    @match input {
                        // An input would cut off a long id.
                        Input::Fixed if self.exists => { p.fixed.name { (text) } (hidden(&[(&name, text)])) }
                        Input::Text | Input::Fixed => {
                            input id=(id) name=(name) value=(text) autocapitalize="off"
                                spellcheck="false" aria-invalid=[invalid] aria-describedby=[fault] autofocus[invalid.is_some()];
                        }
                        Input::Lines | Input::Json => {
                            textarea id=(id) name=(name) rows=(text.lines().count().clamp(2, 16)) spellcheck="false"
                                aria-invalid=[invalid] aria-describedby=[fault] autofocus[invalid.is_some()] { "\n" (text) }
                        }
                        Input::Flag => { input id=(id) type="checkbox" name=(name) value="true" checked[!text.is_empty()]; }
                        Input::Choice(words) => {
                            select id=(id) name=(name) aria-invalid=[invalid] aria-describedby=[fault] {
                                option value="" { "default" }
                                @for word in *words { option selected[text == *word] { (word) } }
                            }
                        }
                    }
                    (draft.error_at(key))
                    @if !hint.is_empty() { p.hint { (hint) } }
                }
            }
        }
    }

    /// An empty field leaves its key out.
    fn read(&self, texts: &[impl AsRef<str>]) -> Result<Value, Fault> {
        let mut object = json!({});
        let typed = self.fields.iter().zip(texts.iter().map(AsRef::as_ref)).filter(|(_, text)| !text.trim().is_empty());
        // A key inside another comes before it in the form, and must be set after it.
        for (Field(key, _, input, _), text) in typed.rev() {
            let value = match input {
                Input::Lines => text.lines().map(str::trim).filter(|line| !line.is_empty()).collect(),
                Input::Json => json::parse(text).map_err(|error| Fault::new(*key, format!("is not JSON: {error}")))?,
                Input::Flag => true.into(),
                _ => text.trim().into(),
            };
            if let Some((parent, _)) = key.split_once('.') {
                Fault::unless(object[parent].is_null() || object[parent].is_object(), parent, "must be a JSON object")?;
            }
            *slot(&mut object, key) = value;
        }
        Ok(object)
    }

    fn texts<'a>(&self, posted: &'a Fields) -> Vec<&'a str> {
        self.fields.iter().map(|field| posted.get(&format!("field.{}", field.0)).unwrap_or_default()).collect()
    }

    /// A first field that is fixed names the thing.
    pub fn typed(&self, posted: &Fields) -> Result<Value, Fault> {
        let (Field(key, _, input, _), texts) = (&self.fields[0], self.texts(posted));
        Fault::unless(*input != Input::Fixed || !texts[0].trim().is_empty(), key, "is required")?;
        self.read(&texts)
    }

    /// A merge patch of what was changed. A mask that was left alone is not in it, so its secret stays.
    pub fn changes(&self, posted: &Fields) -> Result<Value, Fault> {
        Ok(difference(&self.read(&self.initial)?, self.typed(posted)?))
    }

    /// Brings the form back as it was typed.
    pub fn refusal(&self, posted: &Fields, why: &Fault) -> Notice {
        let typed =
            self.fields.iter().zip(self.texts(posted)).map(|(field, text)| (field.0.into(), text.into())).collect();
        let about = |Field(key, ..): &Field| match why.key.strip_prefix(key)? {
            "" => Some((key.to_string(), why.cause.clone())),
            inner => inner.starts_with(['.', '[']).then(|| (key.to_string(), why.to_string())),
        };
        let fault = self.fields.iter().find_map(about);
        let notice = if fault.is_some() { Notice::default() } else { Notice::refusal(&why.to_string()) };
        Notice { refused: true, draft: Some(Draft { typed, fault }), ..notice }
    }
}

/// A length of time from now, or a date.
pub fn time_ahead(key: &str, typed: &str, now: Time) -> Result<Time, Fault> {
    let ahead = Time::parse_ahead(typed, now);
    ahead.map_err(|_| Fault::new(key, "must be a length of time such as 90d, or a date such as 2030-01-01"))
}

fn difference(old: &Value, new: Value) -> Value {
    let (Some(old), Value::Object(new)) = (old.as_object(), new.clone()) else { return new };
    let mut patch: Map<_, _> =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new.into_iter().filter(|(key, value)| old.get(key) != Some(value)) {
        let inner = difference(old.get(&key).unwrap_or(&Value::Null), value);
        patch.insert(key, inner);
    }
    patch.into()
}
