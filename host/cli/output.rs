//! All that the binary prints goes through here, where it is made safe for a terminal.

use std::io::{ErrorKind, IsTerminal, Write};

use serde::Serialize;

use crate::text::{printable, printable_json};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a result: as one line of JSON, or as the text for people.
    pub fn print(self, value: &impl Serialize, for_people: impl FnOnce() -> String) {
        let text = match self.json {
            true => printable_json(&serde_json::to_string(value).unwrap_or_default()),
            false => printable(for_people().trim_end()),
        };
        match writeln!(std::io::stdout(), "{text}") {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
            Err(error) => {
                log(&format!("error: cannot write the result: {error}"));
                std::process::exit(super::FAILED.into());
            }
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

/// A line on stderr. A run goes on if nobody reads it.
pub fn log(text: &str) {
    log_styled(Style::Plain, text);
}

pub fn log_styled(style: Style, text: &str) {
    let (mut stderr, text) = (std::io::stderr(), printable(text));
    let is_coloured = stderr.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
    let line = match style as u8 {
        code @ 1.. if is_coloured => format!("\x1b[{code}m{text}\x1b[0m\n"),
        _ => format!("{text}\n"),
    };
    _ = stderr.write_all(line.as_bytes());
}

/// Rows in columns. The last column is not padded.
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

/// Such as `1 intervention` or `2 interventions`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
