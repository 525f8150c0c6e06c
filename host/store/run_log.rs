//! `runs/ID.jsonl`: all that happened in one task, including all that the supervisor was told.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::model::agent::AgentEvent;
use crate::model::event::Event;
use crate::supervisor::{Input, Settings};
use crate::util::error::{AtPath, Result};
use crate::util::files::{make_private_dir, private_file};

pub const RUN_LOG_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Line<I = Input> {
    /// An input of the supervisor's, and the time since its start.
    Entry { at_ms: u64, input: I },
    /// An event as in memory, or one that is only for those who follow the task.
    Event { event: Event },
    /// The supervisor starts.
    Start { settings: Settings },
    /// The first line, with the version of this format.
    Header { hermes_run: u32, task_id: String },
}

pub struct RunLog {
    file: File,
    path: PathBuf,
    /// Of a row of mere signs of life: when one was last written, and the newest since.
    alive: Option<(Duration, Option<Duration>)>,
}

impl RunLog {
    pub fn open(home: &Home, task_id: &str) -> Result<Self> {
        make_private_dir(&home.runs()).at(&home.runs())?;
        let path = run_log_path(home, task_id);
        let mut log =
            Self { file: private_file().append(true).open(&path).at(&path)?, path, alive: None };
        if log.file.metadata().at(&log.path)?.len() == 0 {
            log.write(&Line::Header { hermes_run: RUN_LOG_VERSION, task_id: task_id.into() })?;
        }
        Ok(log)
    }

    /// A streaming reply brings a sign of life with every word. Those that cannot change a replay
    /// are left out.
    pub fn input(&mut self, now: Duration, input: &Input) -> Result<()> {
        let is_alive = *input == ALIVE;
        match self.alive {
            Some((written, _)) if is_alive && now - written < ALIVE_GAP => {
                self.alive = Some((written, Some(now)));
                return Ok(());
            }
            Some((_, Some(skipped))) if now - skipped >= ALIVE_GAP => {
                self.entry(skipped, &ALIVE)?
            }
            _ => {}
        }
        self.alive = is_alive.then_some((now, None));
        self.entry(now, input)
    }

    pub fn write(&mut self, line: &Line<&Input>) -> Result<()> {
        let line = serde_json::to_string(line).map_err(Into::into);
        line.and_then(|line| self.file.write_all((line + "\n").as_bytes())).at(&self.path)
    }

    fn entry(&mut self, at: Duration, input: &Input) -> Result<()> {
        self.write(&Line::Entry { at_ms: at.as_millis() as u64, input })
    }
}

/// What the agent did in a stored run, each with the milliseconds since its start.
pub fn agent_events(home: &Home, task_id: &str) -> impl Iterator<Item = (u64, AgentEvent)> + use<> {
    let lines = File::open(run_log_path(home, task_id))
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).filter_map(|line| match serde_json::from_str(&line) {
        Ok(Line::Entry { at_ms, input: Input::Agent(event) }) => Some((at_ms, event)),
        _ => None,
    })
}

pub fn run_log_path(home: &Home, task_id: &str) -> PathBuf {
    // An id may come from an edited memory file, so it gets no say in the folder.
    home.runs().join(format!("{}.jsonl", task_id.replace('/', "_")))
}

const ALIVE: Input = Input::Agent(AgentEvent::Alive);
const ALIVE_GAP: Duration = Duration::from_millis(250);
