//! Reads a task's text and options from the command line.

use std::io::Read;

use clap::Args;

use hermes_core::task::{LONGEST_TASK, TaskOptions, too_long};
use hermes_util::error::Result;
use hermes_util::plain_text::{TextFault, decode_text};

#[derive(Args)]
pub struct TaskArgs {
    /// What to do, in plain words; - reads it from stdin
    pub text: String,
    #[command(flatten)]
    pub options: TaskOptions,
}

/// Returns the argument itself or, for `-`, all of stdin.
pub fn task_text(argument: String) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let read = std::io::stdin().take(LONGEST_TASK as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(TextFault::Unreadable).and_then(|_| decode_text(&bytes, LONGEST_TASK)) {
        Ok(text) => Ok(text.trim_end().into()),
        Err(TextFault::TooLong(_)) => Err(too_long().into()),
        Err(fault) => Err(fault.in_file("the task on stdin").into()),
    }
}
