//! The formats of an export, and CSV that a spreadsheet reads as text.

use std::io::{self, Write};

use anyhow::Result;
use doorstep_core::store::delivery::Summary;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    /// CSV that starts with a byte order mark, without which Excel misreads accents
    Excel,
}

/// It holds its header, whose names have commas between them.
pub struct Sheet(&'static str);

impl Sheet {
    /// Writes the header. `None` for JSON Lines.
    pub fn start(format: Format, header: &'static str) -> io::Result<Option<Self>> {
        let mark = match format {
            Format::Jsonl => return Ok(None),
            Format::Csv => "",
            Format::Excel => "\u{FEFF}",
        };
        writeln!(io::stdout(), "{mark}{header}")?;
        Ok(Some(Self(header)))
    }

    /// Writes the values that the header names.
    pub fn row(&self, summary: &Summary, activity: Option<&str>, withheld: Option<&str>) -> Result<()> {
        let (mut record, mut line) = (json!(summary), csv::Writer::from_writer(Vec::new()));
        (record["activity"], record["withheld"]) = (activity.into(), withheld.into());
        line.write_record(self.0.split(',').map(|name| as_text(&record[name])))?;
        Ok(io::stdout().write_all(&line.into_inner()?)?)
    }
}

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe leads it.
fn as_text(value: &Value) -> String {
    let cell = if value.is_null() { String::new() } else { crate::output::unquoted(value) };
    let formula = cell.starts_with(['\t', '\r', '\n'])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if formula { format!("'{cell}") } else { cell }
}
