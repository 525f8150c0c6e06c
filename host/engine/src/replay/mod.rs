//! Runs the supervisor over a stored run, or over any stream-json file of the claude CLI.

mod reader;
mod repeats;

use std::path::Path;
use std::sync::mpsc::{channel, sync_channel};

use serde::{Deserialize, Serialize};

pub use self::reader::Replayed;
use self::reader::{Cue, read};
use hermes_core::supervisor::{Action, Finding, Kind, Supervisor};
use hermes_util::error::Result;

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    #[schema(value_type = String)]
    pub kind: Kind,
    pub tool_call: u64,
    pub reason: String,
}

/// A report holds a whole replay, as the API gives it.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ReplayReport {
    pub findings: Vec<Found>,
    #[serde(flatten)]
    pub replayed: Replayed,
}

/// Reports each finding as it is made.
pub fn replay(path: &Path, loop_threshold: u32, mut report: impl FnMut(Found)) -> Result<Replayed> {
    let ((sender, batches), (spent, returned)) = (sync_channel::<Vec<Cue>>(4), channel());
    // Parsing is about half of the work, so it has a thread of its own. The batches go back to that
    // thread, since memory is freed much sooner by the thread that allocated it.
    std::thread::scope(|scope| {
        let reading = scope.spawn(move || {
            read(path, loop_threshold, |steps| {
                _ = sender.send(steps);
                while returned.try_recv().is_ok() {}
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

impl Cue {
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
