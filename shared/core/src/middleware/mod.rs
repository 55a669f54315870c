//! The middleware contract, and the registry that gives each type of step its meaning.

mod affix;
mod chain;
mod contain;
mod content_filter;
mod set_metadata;
mod text_replace;
mod truncate_text;

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

pub use self::chain::{CHAIN_TIME_LIMIT, Chain, Exception, Transformed};
pub use crate::domain::{
    activity::Activity,
    step::{Options, Step},
};
use crate::{
    Fault,
    domain::{channel::Channel, limits},
};

/// One kind of step. An extra middleware runs on a thread of its own and may block, within [`CHAIN_TIME_LIMIT`].
pub trait Middleware: Send + Sync + 'static {
    /// Called when a channel or a rule is saved.
    fn check(&self, _options: &Options) -> Result<(), Fault> {
        Ok(())
    }

    fn call(&self, activity: Activity, channel: &ChannelInfo, options: &Options) -> Result<Activity, Stop>;
}

/// Why a step gives no activity back.
#[derive(Debug, Clone, PartialEq)]
pub enum Stop {
    /// Ends the delivery as a dead letter.
    Halt(String),
    /// Uses an attempt, and tries again under the channel's retry policy.
    Retry(String),
    /// A fault of the step itself. It is reported like a panic.
    Crash(Crash),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Crash {
    /// `panic`, `timeout`, or a word of the middleware's own.
    pub kind: &'static str,
    pub reason: String,
    pub stacktrace: String,
}

/// An activity that a step cannot work on halts the delivery.
impl From<String> for Stop {
    fn from(why: String) -> Self {
        Stop::Halt(why)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Stop::Halt(format!("wrong options: {fault}"))
    }
}

/// What a step may know of its channel: no config and no secret.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ChannelInfo {
    pub id: String,
    pub name: String,
    pub tenant: String,
    #[serde(rename = "type")]
    pub kind: String,
}

impl From<&Channel> for ChannelInfo {
    fn from(channel: &Channel) -> Self {
        let (id, tenant, kind) = (channel.id.clone(), channel.tenant.clone(), channel.kind.clone());
        Self { id, name: channel.display_name().into(), tenant, kind }
    }
}

#[derive(Clone)]
struct Registered {
    middleware: Arc<dyn Middleware>,
    /// The Rust type, for telemetry.
    name: &'static str,
    /// Built-ins are known to be quick. Anything else runs under the time limit.
    inline: bool,
}

#[derive(Clone)]
pub struct Registry(BTreeMap<String, Registered>);

impl Default for Registry {
    /// The built-ins that need no script engine.
    fn default() -> Self {
        Self(BTreeMap::new())
            .insert("add_prefix", affix::AddPrefix, true)
            .insert("add_suffix", affix::AddSuffix, true)
            .insert("text_replace", text_replace::TextReplace, true)
            .insert("truncate_text", truncate_text::TruncateText, true)
            .insert("set_metadata", set_metadata::SetMetadata, true)
            .insert("content_filter", content_filter::ContentFilter, true)
    }
}

impl Registry {
    /// Adds a type of step.
    ///
    /// # Panics
    /// If the type is taken, so that nobody changes a built-in by accident. [`Registry::replace`] does it on purpose.
    pub fn register(self, kind: &str, middleware: impl Middleware) -> Self {
        assert!(
            !self.0.contains_key(kind),
            "the middleware `{kind}` is already registered: use `replace` to change it"
        );
        self.insert(kind, middleware, false)
    }

    /// # Panics
    /// If there is nothing of that type to replace.
    pub fn replace(self, kind: &str, middleware: impl Middleware) -> Self {
        assert!(self.0.contains_key(kind), "there is no middleware `{kind}` to replace: use `register` to add it");
        self.insert(kind, middleware, false)
    }

    fn insert<M: Middleware>(mut self, kind: &str, middleware: M, inline: bool) -> Self {
        self.0.insert(
            kind.into(),
            Registered { middleware: Arc::new(middleware), name: std::any::type_name::<M>(), inline },
        );
        self
    }

    /// Checks a chain before it is saved.
    pub fn check(&self, steps: &[Step]) -> Result<(), Fault> {
        let cause = format!("has more than the limit of {} steps", limits::STEPS_PER_CHAIN);
        Fault::unless(steps.len() <= limits::STEPS_PER_CHAIN, "transformations", &cause)?;
        steps.iter().enumerate().try_for_each(|(n, step)| {
            let checked = match self.0.get(&step.kind) {
                Some(known) => contain::catching(|| known.middleware.check(&step.options))
                    .unwrap_or_else(|panic| Err(Fault::new("", format!("the check crashed: {}", panic.message)))),
                None => {
                    let known = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
                    Err(Fault::new("type", format!("unknown type `{}`: use one of {known}", step.kind)))
                }
            };
            checked.map_err(|fault| fault.under(&format!("transformations[{n}]")))
        })
    }
}
