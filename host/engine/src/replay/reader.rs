//! Turns a stored run, or the claude CLI's own stream, into steps for the supervisor.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::repeats::Repeats;
use hermes_agents::array::{Elements, opens_array};
use hermes_agents::claude::{Message, decode};
use hermes_agents::lines::{Lines, object};
use hermes_core::agent::AgentEvent;
use hermes_core::supervisor::{Input, Settings};
use hermes_store::{Line, RUN_LOG_VERSION};
use hermes_util::error::{Error, Result};

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Replayed {
    pub calls: usize,
    /// This many lines, or elements of an array, could not be read.
    pub skipped: usize,
}

pub enum Cue {
    Start(Settings),
    Input(Duration, Input),
}

#[derive(Default)]
struct Reader {
    steps: Vec<Cue>,
    counts: Replayed,
    repeats: Repeats,
    understood: usize,
    is_stored: bool,
    has_started: bool,
}

pub fn read(path: &Path, loop_threshold: u32, pass_on: impl Fn(Vec<Cue>)) -> Result<Replayed> {
    let refuse = |why: String| Error::Usage(format!("cannot replay {}: {why}", path.display()));
    let unreadable = |error| refuse(format!("{error}. Pass a task's id, or a stream-json file"));
    let mut file = File::open(path).map_err(unreadable)?;
    let opening = read_opening(&mut file).map_err(unreadable)?;
    let mut elements = (opens_array(&opening) == Some(true)).then(Elements::default);
    let mut file = opening.as_slice().chain(file);
    let (mut reader, mut lines, mut chunk) =
        (Reader::default(), Lines::default(), vec![0; 256 << 10]);
    loop {
        let length = file.read(&mut chunk).map_err(unreadable)?;
        if let Some(elements) = &mut elements {
            elements.put_on_lines(&mut chunk[..length]);
        }
        let last = (length == 0).then(|| lines.finish()).flatten().map(Ok);
        for line in lines.feed(&chunk[..length]).chain(last) {
            match line {
                Ok(line) => reader.line(&line, loop_threshold).map_err(refuse)?,
                Err(_) if reader.understood == 0 => return Err(refuse(NOT_A_RUN.into())),
                Err(_) => reader.counts.skipped += 1,
            }
        }
        pass_on(std::mem::take(&mut reader.steps));
        // A file of another kind may be endless.
        if length == 0 || (reader.understood == 0 && reader.counts.skipped > MOST_OPENING_JUNK) {
            break;
        }
    }
    match reader.understood {
        0 => Err(refuse(NOT_A_RUN.into())),
        _ => Ok(reader.counts),
    }
}

/// Reads enough of a file to tell an array from lines. The file may be a pipe, which cannot be read
/// twice.
fn read_opening(file: &mut File) -> std::io::Result<Vec<u8>> {
    let mut opening = Vec::new();
    while opens_array(&opening).is_none() && opening.len() < LONGEST_OPENING {
        if file.take(16).read_to_end(&mut opening)? == 0 {
            break;
        }
    }
    Ok(opening)
}

impl Reader {
    fn line(&mut self, text: &str, loop_threshold: u32) -> Result<(), String> {
        if self.is_stored {
            match serde_json::from_str(text) {
                Ok(Line::Entry { at_ms, input }) => self.input(Duration::from_millis(at_ms), input),
                Ok(Line::Start { settings }) => self.steps.push(Cue::Start(settings)),
                Ok(_) => {}
                Err(_) => self.counts.skipped += 1,
            }
            return Ok(());
        }
        let Ok(line) = object(text) else {
            self.counts.skipped += 1;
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
            let message_id = line.get("message").get("id").as_str().unwrap_or_default();
            for message in decode(&line) {
                self.foreign(message, message_id, loop_threshold);
            }
        }
        Ok(())
    }

    /// Takes a message from a stream that the host did not record. Such a stream has no clock and
    /// may hold many turns, so nothing in it ends the run.
    fn foreign(&mut self, message: Message, message_id: &str, loop_threshold: u32) {
        use AgentEvent::{Call, Compacted, Result, Text};
        let (tools, event) = match message {
            Message::Init { tools, .. } => (tools, None),
            Message::Event(event @ (Text { .. } | Call(_) | Result { .. } | Compacted)) => {
                (None, Some(event))
            }
            _ => return,
        };
        if !std::mem::replace(&mut self.has_started, true) {
            self.steps.push(Cue::Start(Settings {
                tools,
                loop_threshold,
                ..Settings::unlimited()
            }));
        }
        if let Some(event) = event.filter(|event| !self.repeats.is_repeat(event, message_id)) {
            self.input(Duration::ZERO, Input::Agent(event));
        }
    }

    fn input(&mut self, at: Duration, input: Input) {
        if matches!(input, Input::Agent(AgentEvent::Call(_))) {
            self.counts.calls += 1;
        }
        self.steps.push(Cue::Input(at, input));
    }
}

const NOT_A_RUN: &str = "it holds no line of an agent's run, and so no tool calls. Pass a file \
    from runs/, or the output of `claude --output-format stream-json` in UTF-8: one JSON object on \
    each line, or a JSON array of them";

const LONGEST_OPENING: usize = 4096;

const MOST_OPENING_JUNK: usize = 1000;
