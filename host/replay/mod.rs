//! Runs the supervisor over a stored run, or over any stream-json file of the claude CLI.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::mpsc::{channel, sync_channel};
use std::time::Duration;

use serde::Serialize;

use crate::model::agent::AgentEvent;
use crate::runner::claude::{Message, decode};
use crate::runner::lines::{Lines, object};
use crate::store::{Line, RUN_LOG_VERSION};
use crate::supervisor::{Action, Finding, Input, Kind, Settings, Supervisor};
use crate::util::error::{Error, Result};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub kind: Kind,
    pub tool_call: u64,
    pub reason: String,
}

/// Reports each finding, and returns the number of lines that could not be read.
pub fn replay(path: &Path, loop_threshold: u32, mut report: impl FnMut(Found)) -> Result<usize> {
    let ((sender, batches), (spent, returned)) = (sync_channel::<Vec<Step>>(4), channel());
    // Parsing is about half of the work, so it has a thread of its own. The batches go back to it,
    // since memory is freed much sooner by the thread that allocated it.
    std::thread::scope(|scope| {
        let reading = scope.spawn(move || {
            read(path, loop_threshold, |steps| {
                _ = sender.send(steps);
                returned.try_iter().for_each(drop);
            })
        });
        let mut supervisor = None;
        for steps in batches {
            for action in steps.iter().flat_map(|step| step.take(&mut supervisor)) {
                if let Action::Intervene(Finding { kind, tool_call, reason, .. }) = action {
                    report(Found { kind, tool_call, reason });
                }
            }
            _ = spent.send(steps);
        }
        reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

enum Step {
    Start(Settings),
    Input(Duration, Input),
}

impl Step {
    fn take(&self, supervisor: &mut Option<Supervisor>) -> Vec<Action> {
        match self {
            Self::Input(now, input) => {
                supervisor.as_mut().map(|it| it.step(*now, input)).unwrap_or_default()
            }
            Self::Start(settings) => {
                *supervisor = Some(Supervisor::new(settings.clone()));
                Vec::new()
            }
        }
    }
}

#[derive(Default)]
struct Reader {
    steps: Vec<Step>,
    skipped: usize,
    understood: usize,
    is_stored: bool,
    has_started: bool,
}

fn read(path: &Path, loop_threshold: u32, pass_on: impl Fn(Vec<Step>)) -> Result<usize> {
    let refuse = |why: String| Error::Usage(format!("cannot replay {}: {why}", path.display()));
    let unreadable = |error| refuse(format!("{error}. Pass a task's id, or a stream-json file"));
    let mut file = File::open(path).map_err(unreadable)?;
    let (mut reader, mut lines, mut chunk) =
        (Reader::default(), Lines::default(), vec![0; 256 << 10]);
    loop {
        let length = file.read(&mut chunk).map_err(unreadable)?;
        let last = (length == 0).then(|| lines.finish()).flatten().map(Ok);
        for line in lines.feed(&chunk[..length]).chain(last) {
            match line {
                Ok(line) => reader.line(&line, loop_threshold).map_err(refuse)?,
                Err(_) if reader.understood == 0 => return Err(refuse(NOT_A_RUN.into())),
                Err(_) => reader.skipped += 1,
            }
        }
        pass_on(std::mem::take(&mut reader.steps));
        // A file of another kind may be endless.
        if length == 0 || (reader.understood == 0 && reader.skipped > MOST_OPENING_JUNK) {
            break;
        }
    }
    match reader.understood {
        0 => Err(refuse(NOT_A_RUN.into())),
        _ => Ok(reader.skipped),
    }
}

impl Reader {
    fn line(&mut self, text: &str, loop_threshold: u32) -> Result<(), String> {
        if self.is_stored {
            match serde_json::from_str(text) {
                Ok(Line::Entry { at_ms, input }) => {
                    self.steps.push(Step::Input(Duration::from_millis(at_ms), input))
                }
                Ok(Line::Start { settings }) => self.steps.push(Step::Start(settings)),
                Ok(_) => {}
                Err(_) => self.skipped += 1,
            }
            return Ok(());
        }
        let Ok(line) = object(text) else {
            self.skipped += 1;
            return Ok(());
        };
        if self.understood == 0
            && let version = line.get("hermesRun")
            && !version.is_null()
        {
            if version.as_u64().is_none_or(|version| version > RUN_LOG_VERSION.into()) {
                return Err(format!("it has format {version}. Update hermes-host"));
            }
            (self.is_stored, self.understood) = (true, 1);
        } else if matches!(
            line.get("type").as_str(),
            Some("assistant" | "user" | "system" | "result")
        ) {
            self.understood += 1;
            decode(&line).into_iter().for_each(|message| self.foreign(message, loop_threshold));
        }
        Ok(())
    }

    /// Another's stream has no clock and may hold many turns, so nothing in it ends the run.
    fn foreign(&mut self, message: Message, loop_threshold: u32) {
        use AgentEvent::{Call, Compacted, Result, Text};
        let (tools, event) = match message {
            Message::Init { tools, .. } => (tools, None),
            Message::Event(event @ (Text { .. } | Call(_) | Result { .. } | Compacted)) => {
                (None, Some(event))
            }
            _ => return,
        };
        if !std::mem::replace(&mut self.has_started, true) {
            self.steps.push(Step::Start(Settings {
                tools,
                loop_threshold,
                ..Settings::unlimited()
            }));
        }
        self.steps.extend(event.map(|event| Step::Input(Duration::ZERO, Input::Agent(event))));
    }
}

const NOT_A_RUN: &str = "it holds no line of an agent's run. Pass a file from runs/, or the output of \
    `claude --output-format stream-json`: one JSON object on each line, in UTF-8. For a JSON array, \
    `jq -c '.[]'` makes that";
const MOST_OPENING_JUNK: usize = 1000;
