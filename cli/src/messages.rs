//! Cuts a file into messages as it is read: one message, an array, or JSON Lines, each compact or pretty-printed.
//! Memory is that of one message, however long the file.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result};
use doorstep_core::domain::limits;
use serde_json::value::RawValue;

const BOM: &[u8] = "\u{FEFF}".as_bytes();

pub struct Message {
    /// Where it begins, from 1.
    pub line: u64,
    /// Its place in the file, from 1.
    pub number: u64,
    /// Bytes of the file read so far.
    pub offset: u64,
    /// The message, or why the file cannot be read past this point.
    pub body: Result<String, String>,
}

pub struct Messages {
    input: BufReader<Box<dyn Read + Send>>,
    /// `None` for a pipe.
    pub length: Option<u64>,
    line: u64,
    number: u64,
    offset: u64,
    in_array: bool,
    broken: bool,
}

impl Messages {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let (input, length): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path).with_context(|| format!("could not open {}", path.display()))?;
            let length = file.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            (Box::new(file), length)
        };
        let input = BufReader::with_capacity(64 * 1024, input);
        Ok(Self { input, length, line: 1, number: 0, offset: 0, in_array: false, broken: false })
    }

    /// Moves to the next `{`. False at the end of the file.
    fn seek(&mut self) -> Result<bool, String> {
        loop {
            match self.input.fill_buf().map_err(|error| error.to_string())?.first() {
                None if self.in_array => return Err("the file ends before the array's closing ]".into()),
                None => return Ok(false),
                Some(b'{') => return Ok(true),
                Some(b'\n') => self.line += 1,
                Some(b'[') if !self.in_array => self.in_array = true,
                Some(b']') if self.in_array => self.in_array = false,
                Some(byte) if byte.is_ascii_whitespace() || *byte == b',' || BOM.contains(byte) => {}
                Some(_) => return Err("expected a message, which is a JSON object in UTF-8 and begins with {".into()),
            }
            self.input.consume(1);
            self.offset += 1;
        }
    }

    /// Reads to the brace that closes the message, or as far as it takes to know that none will.
    fn cut(&mut self) -> io::Result<Vec<u8>> {
        let (mut text, mut depth, mut in_string, mut escaped) = (Vec::new(), 0u32, false, false);
        loop {
            let chunk = self.input.fill_buf()?;
            let end = chunk.iter().position(|&byte| {
                match byte {
                    b'\n' if in_string => return true,
                    _ if escaped => escaped = false,
                    b'\\' => escaped = in_string,
                    b'"' => in_string = !in_string,
                    b'{' if !in_string => depth += 1,
                    b'}' if !in_string => depth -= 1,
                    _ => {}
                }
                depth == 0
            });
            let used = &chunk[..end.map_or(chunk.len(), |end| end + 1)];
            // JSON has no raw CR in a string, and between tokens it must not make this a different activity.
            used.split(|&byte| byte == b'\r').for_each(|piece| text.extend_from_slice(piece));
            let used = used.len();
            self.input.consume(used);
            self.offset += used as u64;
            if end.is_some() || used == 0 || text.len() > limits::MESSAGE_BYTES {
                return Ok(text);
            }
        }
    }

    fn read(&mut self) -> Result<String, String> {
        let (text, first) = (self.cut().map_err(|error| error.to_string())?, self.line);
        self.line += text.iter().filter(|&&byte| byte == b'\n').count() as u64;
        let too_large = text.len() > limits::MESSAGE_BYTES;
        match serde_json::from_slice::<&RawValue>(&text) {
            Ok(raw) => Ok(raw.get().into()),
            Err(error) if error.is_eof() && too_large => {
                Err(format!("the message is over the limit of 1 MiB ({} bytes)", limits::MESSAGE_BYTES))
            }
            Err(error) => {
                let cause = error.to_string();
                let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
                // serde counts a line break that it has just met as the next line's column 0.
                let line = first + error.line() as u64 - 1 - u64::from(error.column() == 0 && error.line() > 1);
                let place = if line == first { String::new() } else { format!(", at line {line}") };
                Err(format!("not JSON: {cause}{place}"))
            }
        }
    }
}

impl Iterator for Messages {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        let found = if self.broken { Ok(false) } else { self.seek() };
        if found == Ok(false) {
            return None;
        }
        let line = self.line;
        let body = found.and_then(|_| self.read());
        (self.number, self.broken) = (self.number + 1, body.is_err());
        Some(Message { line, number: self.number, offset: self.offset, body })
    }
}
