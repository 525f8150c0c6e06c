//! All that the binary prints goes through here, where it is made safe for a terminal.

use std::io::{ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use serde::Serialize;

use hermes_util::text::{printable, printable_json};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a result: as one line of JSON, or as the text for people. A reader that has gone
    /// changes nothing, so the exit code still says how the task went.
    pub fn print(self, value: &impl Serialize, for_people: impl FnOnce() -> String) {
        write_bytes((self.render(value, for_people) + "\n").as_bytes());
    }

    pub fn render(self, value: &impl Serialize, for_people: impl FnOnce() -> String) -> String {
        match self.json {
            true => printable_json(&serde_json::to_string(value).unwrap_or_default()),
            false => printable(for_people().trim_end()),
        }
    }
}

/// Prints a rendered part of a result that may be endless, and exits quietly once nobody reads it.
pub fn stream(part: &str) {
    if !write_bytes(part.as_bytes()) {
        std::process::exit(0);
    }
}

/// Writes the bytes as they are, which suits a pipe or a file. Returns whether anybody still reads.
pub fn write_bytes(bytes: &[u8]) -> bool {
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => true,
        Err(error) if error.kind() == ErrorKind::BrokenPipe => false,
        Err(error) => {
            log(&format!("error: cannot write the result: {error}"));
            std::process::exit(super::FAILED.into());
        }
    }
}

#[derive(Clone, Copy)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Faint = 2,
    Alarm = 31,
    Attention = 33,
}

/// Writes a line to stderr. A run goes on if nobody reads the line.
pub fn log(text: &str) {
    log_styled(Style::Plain, text);
}

pub fn log_styled(style: Style, text: &str) {
    let (mut stderr, text) = (std::io::stderr(), printable(text));
    let is_coloured = AutoStream::choice(&stderr) != ColorChoice::Never;
    let line = match style as u8 {
        code @ 1.. if is_coloured => format!("\x1b[{code}m{text}\x1b[0m\n"),
        _ => format!("{text}\n"),
    };
    _ = stderr.write_all(line.as_bytes());
}

/// Lays rows out in columns. The last column is not padded.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = header.iter().map(|name| name.to_string()).collect();
    let rows: Vec<Vec<String>> = [header].into_iter().chain(rows).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Returns a text such as `1 intervention` or `2 interventions`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
