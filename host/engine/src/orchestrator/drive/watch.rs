//! Consults a pattern's watcher through one run, and keeps what passes between consultations.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::orchestrator::FolderView;
use hermes_core::agent::ToolCall;
use hermes_core::checkpoint::{UnseenStep, WatcherMemory};
use hermes_core::pattern::{Advice, Brief, Step};
use hermes_git::{Moment, TaskSnapshots};
use hermes_util::text::{clip, one_line};
use hermes_wasm::{Guarded, Plugin};

pub struct Watch {
    pub name: String,
    pattern: Arc<Guarded>,
    brief: Brief,
    /// A pattern that reads its workspace has this view, with the changes up to the last finish.
    view: Mutex<Option<FolderView>>,
    /// While the check's last run has failed, this holds the end of what it printed.
    failed_check: Mutex<Option<String>>,
    /// This lock makes consultations come one at a time. Its number counts their failures in a row.
    turn: tokio::sync::Mutex<u32>,
    memory: Mutex<WatcherMemory>,
    running: Mutex<VecDeque<ToolCall>>,
}

pub enum Watched<'a> {
    Call(&'a ToolCall),
    Finish(&'a str),
}

impl Watch {
    /// Returns `None` if the pattern has no watcher.
    pub fn new(plugin: &Plugin, brief: Brief, memory: WatcherMemory) -> Option<Self> {
        let pattern = plugin.pattern().ok()?;
        pattern.watcher()?;
        let (turn, running, failed_check, view) = Default::default();
        Some(Self {
            name: plugin.name.clone(),
            pattern,
            brief,
            view,
            failed_check,
            turn,
            memory: memory.into(),
            running,
        })
    }

    pub fn looking_through(self, view: Option<FolderView>) -> Self {
        Self { view: view.into(), ..self }
    }

    /// Lets the watcher see all that the task has changed up to now.
    pub async fn show_changes(&self, snapshots: Option<TaskSnapshots>) {
        let Some(view) = self.view.lock().clone() else { return };
        let view = view.changed_until(snapshots, Moment::Latest).await;
        *self.view.lock() = Some(view);
    }

    pub fn memory(&self) -> WatcherMemory {
        self.memory.lock().clone()
    }

    pub fn hear_of_check(&self, failure: Option<String>) {
        *self.failed_check.lock() = failure;
    }

    pub fn started(&self, call: ToolCall) {
        let mut running = self.running.lock();
        running.retain(|known| known.id != call.id);
        if running.len() == MOST_STEPS {
            running.pop_front();
        }
        running.push_back(call);
    }

    pub fn finished(&self, id: &str, output: &str, failed: bool) {
        let mut running = self.running.lock();
        let position = running.iter().position(|call| call.id == id);
        if let Some(call) = position.and_then(|position| running.remove(position)) {
            let output = clip(output, LONGEST_OUTPUT).into();
            self.memory.lock().unseen.push(UnseenStep { call, output, failed });
        }
    }

    /// Returns the watcher's advice, or why there is none. Repeated failure counts as advice to
    /// stop.
    pub async fn consult(&self, subject: Watched<'_>) -> Result<Advice, String> {
        let Some(watcher) = self.pattern.watcher() else { return Ok(Advice::Proceed) };
        let mut failures_in_a_row = self.turn.lock().await;
        // The steps stay until the watcher has seen them, in case this consultation fails or is
        // dropped.
        let WatcherMemory { notes, unseen } = self.memory();
        let as_step = |UnseenStep { call, output, failed }| Step::new(call, output, failed);
        let steps: Vec<Step> = unseen.into_iter().map(as_step).collect();
        let mut brief = self.brief.clone();
        if let Watched::Finish(_) = subject
            && let Some(view) = self.view.lock().clone()
        {
            brief.workspace = Some(view.shared());
        }
        if let Some(output) = &*self.failed_check.lock() {
            brief.set("check", "failed");
            brief.set("check-output", output);
        }
        let answer = match subject {
            Watched::Call(call) => watcher.before_call(&brief, call, &steps, &notes).await,
            Watched::Finish(words) => watcher.before_finish(&brief, words, &steps, &notes).await,
        };
        let problem = match answer {
            Ok((_, notes)) if notes.len() > LONGEST_NOTES => {
                format!("its notes are over {LONGEST_NOTES} bytes")
            }
            Ok((advice, notes)) => {
                let mut memory = self.memory.lock();
                (memory.notes, *failures_in_a_row) = (notes, 0);
                memory.unseen.drain(..steps.len());
                return Ok(tidied(advice));
            }
            Err(reason) => one_line(&reason, 500),
        };
        *failures_in_a_row += 1;
        match *failures_in_a_row {
            times @ MOST_FAILURES.. => {
                Ok(Advice::Stop(format!("it failed {times} times in a row: {problem}")))
            }
            _ => Err(problem),
        }
    }
}

fn tidied(advice: Advice) -> Advice {
    let tidy = |text: String| one_line(text.trim_start_matches("Supervisor:"), LONGEST_ADVICE);
    match advice {
        Advice::Nudge(text) => Advice::Nudge(tidy(text)),
        Advice::Confirm(text) => Advice::Confirm(tidy(text)),
        Advice::Stop(text) => Advice::Stop(tidy(text)),
        other => other,
    }
}

const MOST_FAILURES: u32 = 3;
const MOST_STEPS: usize = 256;
const LONGEST_OUTPUT: usize = 8000;
const LONGEST_NOTES: usize = 64 << 10;
const LONGEST_ADVICE: usize = 2000;
