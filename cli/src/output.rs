//! What commands print. Other people's text is shown without its control characters.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::{Result, ensure};
use comfy_table::{Table, presets};
use doorstep_core::domain::{status::Reason, text::one_line, time::Time};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::Value;

const LISTED: usize = 50;

/// Prints for a person, or with `--json` for a program.
#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    pub fn say(self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { json(value) } else { line(text) }
    }

    /// A line that only a person needs.
    pub fn tell(self, text: impl Display) -> Result<()> {
        if self.json { Ok(()) } else { line(text) }
    }

    pub fn show<T: Serialize>(self, value: T, print: impl FnOnce(T) -> Result<()>) -> Result<()> {
        if self.json { json(&value) } else { print(value) }
    }

    pub fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        if_empty: &str,
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        match items {
            _ if self.json => items.iter().try_for_each(json),
            [] => line(if_empty),
            _ => table(header, items.iter().map(row)),
        }
    }

    /// How many a list has at most.
    pub fn limit(self, given: Option<usize>) -> usize {
        given.unwrap_or(if self.json { usize::MAX } else { LISTED })
    }
}

/// A value in a table. What is missing or empty is a dash, and a time is given to the second.
pub trait Cell {
    fn cell(&self) -> String;
}

impl<T: Cell> Cell for Option<T> {
    fn cell(&self) -> String {
        self.as_ref().map_or("-".into(), T::cell)
    }
}

impl Cell for Time {
    fn cell(&self) -> String {
        format!("{}Z", &self.to_string()[..19])
    }
}

macro_rules! displayed {
    ($($kind:ty),*) => {$(
        impl Cell for $kind {
            fn cell(&self) -> String {
                Some(self.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
            }
        }
    )*};
}
displayed!(str, String, u16, u32, u64, Reason);

macro_rules! row {
    ($($value:expr),*) => {{
        use crate::output::Cell as _;
        [$($value.cell()),*]
    }};
}
pub(crate) use row;

/// Unlike `println!`, this fails rather than panics when the reader has gone.
pub fn line(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn json(value: &impl Serialize) -> Result<()> {
    json_text(&serde_json::to_string(value)?)
}

/// An activity may be pretty-printed. In JSON a line break can stand only between tokens, so dropping it is safe.
pub fn json_text(json: &str) -> Result<()> {
    line(json.replace(['\n', '\r'], ""))
}

pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// For a diff, in which a control character may be all that has changed.
pub fn escaped(text: &str) -> String {
    text.chars().map(|c| if c.is_control() && c != '\t' { c.escape_debug().to_string() } else { c.into() }).collect()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_rows(rows.into_iter().map(|row| row.map(|cell| one_line(&cell, 500))));
    if header.iter().any(|name| !name.is_empty()) {
        table.set_header(header);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    line(table.trim_fmt())
}

/// Names and values, leaving out those whose value is missing or empty.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Result<()> {
    let rows = rows.into_iter().filter_map(|(name, value)| Some([name.to_string(), value?]));
    table(["", ""], rows.filter(|[_, value]| !value.is_empty()))
}

pub fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn count(number: u64, noun: &str) -> String {
    match (number, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ries"),
        (_, None) => format!("{number} {noun}s"),
    }
}

/// On standard error, and only if that is a terminal.
pub fn progress(length: Option<u64>, template: &str) -> Result<ProgressBar> {
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    Ok(bar.with_style(ProgressStyle::with_template(template)?).with_finish(indicatif::ProgressFinish::AndClear))
}

pub fn confirm(question: &str, yes: bool) -> Result<()> {
    if yes {
        return Ok(());
    }
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let confirmed = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    ensure!(confirmed, "not confirmed, so nothing was changed; --yes confirms without asking");
    Ok(())
}
