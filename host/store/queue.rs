//! The tasks that `serve` has accepted and not yet brought to an end.

use std::collections::BTreeMap;

use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Store;
use crate::model::approver::{Answer, Question};
use crate::model::task::Task;
use crate::util::error::Result;
use crate::util::json::from_column;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub task_id: String,
    pub task: Task,
    /// What it awaits an answer to.
    pub question: Option<Question>,
    /// The answers so far, each with the very words of its question.
    pub answers: Vec<(String, Answer)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum JobState {
    Queued,
    Running,
    Waiting,
}

pub enum Accepted {
    New,
    /// The key has been used for the same request, which became this task.
    Again(String),
    /// The key has been used for another request.
    Conflict,
    Full,
}

impl Store {
    pub fn accept(&self, job: &Job, key: Option<&str>, longest_queue: u32) -> Result<Accepted> {
        let digest = request_digest(&job.task);
        self.write(|db| {
            let select = "SELECT task_id, request_digest FROM submissions WHERE key = ?";
            match db.query_one(select, [key], |row| <(String, String)>::try_from(row)).optional()? {
                Some((task_id, same)) if same == digest => return Ok(Accepted::Again(task_id)),
                Some(_) => return Ok(Accepted::Conflict),
                None => {}
            }
            let length: u32 =
                db.query_one("SELECT count(*) FROM queue WHERE state != 'running'", [], |row| {
                    row.get(0)
                })?;
            if length >= longest_queue {
                return Ok(Accepted::Full);
            }
            let insert = "INSERT INTO queue (task_id, state, job) VALUES (?, 'queued', ?)";
            db.execute(insert, [&job.task_id, &json!(job).to_string()])?;
            if let Some(key) = key {
                db.execute(
                    "INSERT INTO submissions VALUES (?, ?, ?)",
                    [key, &job.task_id, &digest],
                )?;
            }
            Ok(Accepted::New)
        })
    }

    /// Marks the first queued job that `can_start` as running.
    pub fn claim(&self, mut can_start: impl FnMut(&Job) -> bool) -> Result<Option<Job>> {
        self.write(|db| {
            let mut select = db
                .prepare_cached("SELECT job FROM queue WHERE state = 'queued' ORDER BY position")?;
            let mut jobs = select.query_map([], |row| from_column::<Job>(row, 0))?;
            let job = jobs.find(|job| job.as_ref().map_or(true, &mut can_start)).transpose()?;
            drop(jobs);
            if let Some(job) = &job {
                db.execute("UPDATE queue SET state = 'running' WHERE task_id = ?", [&job.task_id])?;
            }
            Ok(job)
        })
    }

    pub fn job(&self, task_id: &str) -> Result<Option<(JobState, Job)>> {
        let read = |row: &Row| {
            let name: String = row.get(0)?;
            let state = [JobState::Queued, JobState::Waiting]
                .into_iter()
                .find(|state| state.name() == name);
            Ok((state.unwrap_or(JobState::Running), from_column(row, 1)?))
        };
        self.read(|db| {
            db.query_one("SELECT state, job FROM queue WHERE task_id = ?", [task_id], read)
                .optional()
        })
    }

    pub fn jobs(&self, state: JobState) -> Result<Vec<Job>> {
        let select = "SELECT job FROM queue WHERE state = ? ORDER BY position";
        self.read(|db| {
            db.prepare(select)?.query_map([state.name()], |row| from_column(row, 0))?.collect()
        })
    }

    pub fn count(&self, state: JobState) -> Result<u32> {
        self.read(|db| {
            db.query_one("SELECT count(*) FROM queue WHERE state = ?", [state.name()], |row| {
                row.get(0)
            })
        })
    }

    /// False, with no change, if the job is not in the state `from`.
    pub fn update(&self, job: &Job, from: JobState, to: JobState) -> Result<bool> {
        let update = "UPDATE queue SET state = ?, job = ? WHERE task_id = ? AND state = ?";
        self.write(|db| {
            Ok(db.execute(
                update,
                params![to.name(), json!(job).to_string(), job.task_id, from.name()],
            )? == 1)
        })
    }

    /// False, with no change, if the job is not in the state `from`.
    pub fn remove(&self, task_id: &str, from: JobState) -> Result<bool> {
        self.write(|db| {
            Ok(db.execute(
                "DELETE FROM queue WHERE task_id = ? AND state = ?",
                [task_id, from.name()],
            )? == 1)
        })
    }
}

/// Of only the options that are set, so that an option added in a later release does not change it.
fn request_digest(task: &Task) -> String {
    let (task, unset) = (json!(task), json!(Task::new("", "")));
    let fields = task.as_object().into_iter().flatten();
    let set: BTreeMap<_, _> = fields.filter(|(key, value)| **value != unset[key]).collect();
    hex::encode(Sha256::digest(json!(set).to_string()))
}

impl JobState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
        }
    }
}
