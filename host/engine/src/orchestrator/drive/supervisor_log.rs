//! Writes to a task's log all that a replay needs of what the supervisor was told.

use std::time::Duration;

use crate::orchestrator::recorder::Recorder;
use hermes_core::agent::AgentEvent;
use hermes_core::supervisor::{Input, Settings};
use hermes_store::Line;

pub struct SupervisorLog {
    recorder: Recorder,
    /// The next inputs are logged with this time.
    pub now: Duration,
    /// During a row of mere signs of life, this holds when one was last written, and when the
    /// newest came since then.
    alive: Option<(Duration, Option<Duration>)>,
}

impl SupervisorLog {
    pub fn start(recorder: Recorder, settings: &Settings) -> Self {
        recorder.log(Line::Start { settings: settings.clone() });
        Self { recorder, now: Duration::ZERO, alive: None }
    }

    /// A streaming reply brings a sign of life with every word. Those that cannot change a replay
    /// are left out.
    pub fn input(&mut self, input: Input) {
        let (now, is_alive) = (self.now, input == ALIVE);
        match self.alive {
            Some((written, _)) if is_alive && now - written < ALIVE_GAP => {
                self.alive = Some((written, Some(now)));
                return;
            }
            Some((_, Some(skipped))) if now - skipped >= ALIVE_GAP => self.entry(skipped, ALIVE),
            _ => {}
        }
        self.alive = is_alive.then_some((now, None));
        self.entry(now, input);
    }

    fn entry(&self, at: Duration, input: Input) {
        self.recorder.log(Line::Entry { at_ms: at.as_millis() as u64, input });
    }
}

const ALIVE: Input = Input::Agent(AgentEvent::Alive);
const ALIVE_GAP: Duration = Duration::from_millis(250);
