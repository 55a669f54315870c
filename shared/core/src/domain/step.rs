//! One transformation, as a channel or a rule lists it.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::Fault;

/// A step's keys other than `type` and `required`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Options(pub Map<String, Value>);

impl Options {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        Fault::parse(&Value::Object(self.0.clone()))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a mapping with a step's type and options")]
pub struct Step {
    #[serde(rename = "type")]
    pub kind: String,
    /// Halt, rather than skip the step, where its type is not registered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    #[serde(flatten)]
    pub options: Options,
}
