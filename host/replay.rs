//! Runs the supervisor over a stored run, or over any stream-json file of the claude CLI.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent::AgentEvent;
use crate::error::{Error, Result};
use crate::runner::claude::{Message, decode};
use crate::runner::lines::Lines;
use crate::store::{Line, RUN_LOG_VERSION};
use crate::supervisor::{Action, Input, Kind, Settings, Supervisor};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    pub kind: Kind,
    pub tool_call: u64,
    pub reason: String,
}

#[derive(Default)]
pub struct Replay {
    pub findings: Vec<Found>,
    /// Lines that could not be read.
    pub skipped: usize,
    understood: usize,
    supervisor: Option<Supervisor>,
    is_stored: bool,
}

pub fn replay(path: &Path, loop_threshold: u32) -> Result<Replay> {
    let refuse = |why: String| Error::Usage(format!("cannot replay {}: {why}", path.display()));
    let unreadable = |error| refuse(format!("{error}. Pass a task's id, or a stream-json file"));
    let mut file = File::open(path).map_err(unreadable)?;
    let (mut replay, mut lines, mut chunk) =
        (Replay::default(), Lines::default(), vec![0; 64 << 10]);
    loop {
        let length = file.read(&mut chunk).map_err(unreadable)?;
        let last = (length == 0).then(|| lines.finish()).flatten();
        for line in lines.feed(&chunk[..length]).into_iter().chain(last) {
            match line {
                Ok(line) => replay.line(&line, loop_threshold).map_err(refuse)?,
                Err(_) => replay.skipped += 1,
            }
        }
        // A file of another kind may be endless.
        if length == 0 || (replay.understood == 0 && replay.skipped > MOST_OPENING_JUNK) {
            break;
        }
    }
    if replay.understood == 0 {
        let cure = "Pass a file from runs/, or the output of `claude --output-format stream-json`";
        return Err(refuse(format!("it holds no line of an agent's run. {cure}")));
    }
    Ok(replay)
}

impl Replay {
    fn line(&mut self, line: &Value, loop_threshold: u32) -> Result<(), String> {
        if let Some(version) = line.get("hermesRun").filter(|_| self.understood == 0) {
            if version.as_u64().is_none_or(|version| version > RUN_LOG_VERSION.into()) {
                return Err(format!("it has format {version}. Update hermes-host"));
            }
            (self.is_stored, self.understood) = (true, 1);
        } else if self.is_stored {
            match Line::deserialize(line) {
                Ok(Line::Entry { at_ms, input }) => self.step(Duration::from_millis(at_ms), &input),
                Ok(Line::Start { settings }) => self.supervisor = Some(Supervisor::new(settings)),
                Ok(_) => {}
                Err(_) => self.skipped += 1,
            }
        } else if matches!(line["type"].as_str(), Some("assistant" | "user" | "system" | "result"))
        {
            self.understood += 1;
            decode(line).into_iter().for_each(|message| self.foreign(message, loop_threshold));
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
        self.supervisor.get_or_insert_with(|| {
            Supervisor::new(Settings { tools, loop_threshold, ..Settings::unlimited() })
        });
        if let Some(event) = event {
            self.step(Duration::ZERO, &Input::Agent(event));
        }
    }

    fn step(&mut self, now: Duration, input: &Input) {
        for action in self.supervisor.iter_mut().flat_map(|supervisor| supervisor.step(now, input))
        {
            if let Action::Intervene(it) = action {
                self.findings.push(Found {
                    kind: it.kind,
                    tool_call: it.tool_call,
                    reason: it.reason,
                });
            }
        }
    }
}

const MOST_OPENING_JUNK: usize = 1000;
