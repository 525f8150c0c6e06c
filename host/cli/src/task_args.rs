//! Reads a task's text and options from the command line.

use std::io::Read;

use clap::Args;

use hermes_core::task::{LONGEST_TASK, TaskOptions, too_long};
use hermes_util::error::{Error, Result};
use hermes_util::text::without_bom;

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
    if read.map_err(|error| Error::Usage(format!("cannot read the task from stdin: {error}")))?
        > LONGEST_TASK
    {
        return Err(too_long());
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => {
            Ok(without_bom(&text).trim_end().replace("\r\n", "\n").replace('\r', "\n"))
        }
        _ => {
            Err(Error::Usage("the task on stdin is not UTF-8 text. Save it again as UTF-8".into()))
        }
    }
}
