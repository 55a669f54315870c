//! The filters and paging options that listings and bulk commands share.

use anyhow::{Result, anyhow, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use doorstep_core::{domain::time::Time, store::filter::TypedFilter};
use serde::Serialize;
use utoipa::{IntoParams, openapi::path::Parameter};

use crate::output::Printer;

const READ_AT_ONCE: usize = 500;

/// An option for each key of the filter that every front takes, with that key's own description.
pub struct Filters(Vec<(String, String)>);

impl Filters {
    pub fn typed(self) -> Result<TypedFilter> {
        // An unset shell variable must not widen `discard --all --channel "$C"` to everything.
        ensure!(self.0.iter().all(|(_, value)| !value.is_empty()), "a filter has an empty value");
        Ok(TypedFilter::from_pairs(self.0)?)
    }
}

/// `--tenant` is a global option.
fn keys() -> impl Iterator<Item = Parameter> {
    TypedFilter::into_params(|| None).into_iter().filter(|key| key.name != "tenant")
}

impl clap::Args for Filters {
    fn augment_args(command: Command) -> Command {
        command.args(keys().map(|Parameter { name, description, .. }| {
            let option = Arg::new(&name).long(name.replace('_', "-")).help(description.unwrap_or_default());
            match name.as_str() {
                "status" => option.value_name("STATUS").action(ArgAction::Append),
                "since" | "until" => option.value_name("TIME"),
                "message_id" => option.value_name("ID").alias("message"),
                _ => option.value_name(name.to_uppercase()),
            }
            .help_heading("Filters")
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Filters {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |key: Parameter| Some((Vec::from_iter(matches.get_many::<String>(&key.name)?.cloned()), key.name));
        Ok(Self(keys().filter_map(given).map(|(values, name)| (name, values.join(","))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

/// The time to come that an option gives.
pub fn ahead(option: &str, typed: &str, now: Time) -> Result<Time> {
    Time::parse_ahead(typed, now).map_err(|why| anyhow!("{option}: {why}"))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Paging")]
pub struct Paging {
    /// At most this many [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// Go on from where an earlier list stopped
    #[arg(long)]
    pub cursor: Option<String>,
}

impl Paging {
    /// Prints what `read` gives after an id: as JSON Lines a page at a time, or else as one `list`.
    pub async fn print<T: Serialize>(
        self,
        out: Printer,
        read: impl AsyncFn(Option<&str>, usize) -> doorstep_core::Result<Vec<T>>,
        id: impl Fn(&T) -> String,
        list: impl Fn(&[T]) -> Result<()>,
    ) -> Result<()> {
        let (mut after, mut left, mut rows) = (self.cursor, out.limit(self.limit), Vec::new());
        let more = loop {
            let wanted = left.min(READ_AT_ONCE);
            let mut page = read(after.as_deref(), wanted + 1).await?;
            let more = page.len() > wanted;
            page.truncate(wanted);
            (after, left) = (page.last().map(&id).or(after), left - page.len());
            rows.append(&mut page);
            if out.json {
                list(&std::mem::take(&mut rows))?;
            }
            if !more || left == 0 {
                break more;
            }
        };
        list(&rows)?;
        after.filter(|_| more).inspect(|cursor| eprintln!("There are more: add --cursor {cursor}"));
        Ok(())
    }
}
