//! Consults a pattern's watcher through one run, and keeps what passes between consultations.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::model::agent::ToolCall;
use crate::model::pattern::{Advice, Brief, Step};
use crate::plugin::{Guarded, Plugin};
use crate::util::text::{clip, one_line};

pub struct Watch {
    pub name: String,
    pattern: Arc<Guarded>,
    brief: Brief,
    /// Holding this makes consultations come one at a time.
    turn: tokio::sync::Mutex<Notes>,
    steps: Mutex<Steps>,
}

#[derive(Default)]
struct Notes {
    text: String,
    failures_in_a_row: u32,
}

#[derive(Default)]
struct Steps {
    running: VecDeque<ToolCall>,
    finished: Vec<Step>,
}

pub enum Subject<'a> {
    Call(&'a ToolCall),
    Finish(&'a str),
}

impl Watch {
    /// `None` if the pattern has no watcher.
    pub fn new(plugin: &Plugin, brief: Brief) -> Option<Self> {
        let pattern = plugin.pattern().ok()?;
        pattern.watcher()?;
        let (turn, steps) = Default::default();
        Some(Self { name: plugin.name.clone(), pattern, brief, turn, steps })
    }

    pub fn started(&self, call: ToolCall) {
        let running = &mut self.steps().running;
        running.retain(|known| known.id != call.id);
        if running.len() == MOST_STEPS {
            running.pop_front();
        }
        running.push_back(call);
    }

    pub fn finished(&self, id: &str, output: &str, failed: bool) {
        let mut steps = self.steps();
        let position = steps.running.iter().position(|call| call.id == id);
        if let Some(call) = position.and_then(|position| steps.running.remove(position)) {
            steps.finished.push(Step { call, output: clip(output, LONGEST_OUTPUT).into(), failed });
        }
    }

    /// The advice, or why there is none. Repeated failure is advice to stop.
    pub async fn consult(&self, subject: Subject<'_>) -> Result<Advice, String> {
        let Some(watcher) = self.pattern.watcher() else { return Ok(Advice::Proceed) };
        let mut notes = self.turn.lock().await;
        // The steps stay until they have been seen, in case this fails or is dropped.
        let steps = self.steps().finished.clone();
        let answer = match subject {
            Subject::Call(call) => {
                watcher.before_call(&self.brief, call, &steps, &notes.text).await
            }
            Subject::Finish(words) => {
                watcher.before_finish(&self.brief, words, &steps, &notes.text).await
            }
        };
        let problem = match answer {
            Ok((_, text)) if text.len() > LONGEST_NOTES => {
                format!("its notes are over {LONGEST_NOTES} bytes")
            }
            Ok((advice, text)) => {
                *notes = Notes { text, failures_in_a_row: 0 };
                self.steps().finished.drain(..steps.len());
                return Ok(tidied(advice));
            }
            Err(reason) => one_line(&reason, 500),
        };
        notes.failures_in_a_row += 1;
        match notes.failures_in_a_row {
            times @ MOST_FAILURES.. => {
                Ok(Advice::Stop(format!("it failed {times} times in a row: {problem}")))
            }
            _ => Err(problem),
        }
    }

    fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock()
    }
}

fn tidied(advice: Advice) -> Advice {
    let tidy = |text: String| one_line(text.trim_start_matches("Supervisor:"), LONGEST_ADVICE);
    match advice {
        Advice::Proceed => Advice::Proceed,
        Advice::Nudge(text) => Advice::Nudge(tidy(text)),
        Advice::Confirm(text) => Advice::Confirm(tidy(text)),
        Advice::Stop(text) => Advice::Stop(tidy(text)),
    }
}

const MOST_FAILURES: u32 = 3;
const MOST_STEPS: usize = 256;
const LONGEST_OUTPUT: usize = 8000;
const LONGEST_NOTES: usize = 64 << 10;
const LONGEST_ADVICE: usize = 2000;
