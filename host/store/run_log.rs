//! `runs/ID.jsonl`: a header, then all that the supervisor was told, and when.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::AgentEvent;
use crate::error::{AtPath, Result};
use crate::home::{Home, make_private_dir, private_file};
use crate::supervisor::{Input, Settings};

pub const RUN_LOG_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// The version of this format.
    pub hermes_run: u32,
    pub task_id: String,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<I = Input> {
    /// Since the start of the run.
    pub at_ms: u64,
    pub input: I,
}

pub struct RunLog {
    file: File,
    path: PathBuf,
    /// Of a row of mere signs of life: when one was last written, and the newest since.
    alive: Option<(Duration, Option<Duration>)>,
}

impl RunLog {
    pub fn create(home: &Home, task_id: &str, settings: &Settings) -> Result<Self> {
        make_private_dir(&home.runs()).at(&home.runs())?;
        let path = run_log_path(home, task_id);
        let file = private_file().append(true).open(&path).at(&path)?;
        let mut log = Self { file, path, alive: None };
        log.write(&Header {
            hermes_run: RUN_LOG_VERSION,
            task_id: task_id.into(),
            settings: settings.clone(),
        })?;
        Ok(log)
    }

    /// A streaming reply brings a sign of life with every word. Those that cannot change a replay
    /// are left out.
    pub fn append(&mut self, now: Duration, input: &Input) -> Result<()> {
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

    fn entry(&mut self, at: Duration, input: &Input) -> Result<()> {
        self.write(&Entry { at_ms: at.as_millis() as u64, input })
    }

    fn write(&mut self, line: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(line).map_err(Into::into);
        line.and_then(|line| self.file.write_all((line + "\n").as_bytes())).at(&self.path)
    }
}

pub fn run_log_path(home: &Home, task_id: &str) -> PathBuf {
    // An id may come from an edited memory file, so it gets no say in the folder.
    home.runs().join(format!("{}.jsonl", task_id.replace('/', "_")))
}

const ALIVE: Input = Input::Agent(AgentEvent::Alive);
const ALIVE_GAP: Duration = Duration::from_millis(250);
