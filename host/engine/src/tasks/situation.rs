//! Gathers what a reviewer needs to know around one task: its thread, and what can be done with it
//! now.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Refusal, Tasks};
use hermes_core::history::TaskView;
use hermes_core::state::{Phase, TaskState};
use hermes_store::overlap;
use hermes_util::error::Result;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Situation {
    /// A nudge is taken only while a host has the task.
    can_nudge: bool,
    has_started: bool,
    is_dismissed: bool,
    /// Only a queued task has an obstacle.
    waits_for: Option<Obstacle>,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Obstacle {
    /// No task starts while `config.toml` is broken.
    Config {
        problem: String,
    },
    /// The daily budget has too little room for the task.
    #[serde(rename_all = "camelCase")]
    Budget {
        needed_usd: f64,
        left_usd: f64,
        budget_usd: f64,
    },
    /// The task comes after these, not all of which have ended.
    Earlier {
        tasks: Vec<String>,
    },
    /// Another task works in this task's folder.
    Folder {
        holder: String,
    },
    Place {
        running: u32,
        queued: u32,
    },
}

/// A turn is one task of a thread.
pub struct Turn {
    pub task: TaskView,
    /// A follow-up continues an earlier task. Any other turn is the first one, or a retry.
    pub is_follow_up: bool,
}

impl Tasks {
    pub async fn situation(&self, id: &str) -> Result<Situation, Refusal> {
        let state = match self.store.task(id).await {
            Ok(Some(state)) => state,
            _ => {
                TaskState { phase: Phase::Ended, ..TaskState::from_memory(self.record(id).await?) }
            }
        };
        Ok(Situation {
            can_nudge: state.takes_nudges(),
            has_started: state.record.has_spawned,
            is_dismissed: self.is_dismissed(id).await.unwrap_or(false),
            waits_for: match state.phase {
                Phase::Queued => Some(self.obstacle(&state).await?),
                _ => None,
            },
        })
    }

    /// Returns the tasks that led to this one, the task itself, and all that came of it.
    pub async fn turns(&self, id: &str) -> Result<Vec<Turn>, Refusal> {
        let mut tasks = vec![self.view(id).await?];
        while let Some(parent) = tasks[0].parent_id.as_ref().filter(|_| tasks.len() < MOST_TURNS) {
            // The parent may have been forgotten.
            let Ok(parent) = self.view(parent).await else { break };
            tasks.insert(0, parent);
        }
        let mut next = tasks.len() - 1;
        while let Some(task) = tasks.get(next).filter(|_| tasks.len() < 2 * MOST_TURNS) {
            let id = task.task_id.clone();
            // A busy index must not keep a running task from being seen.
            let children = self.memory.try_ask(move |index| index.children(&id)).await;
            for child in children.unwrap_or_default().into_iter().take(MOST_TURNS) {
                tasks.extend(self.view(&child.task_id).await.ok());
            }
            next += 1;
        }
        let mut turns = Vec::new();
        for task in tasks {
            let state = self.store.task(&task.task_id).await.ok().flatten();
            let continued = state.and_then(|state| state.task.continuation).map(|it| it.task_id);
            turns.push(Turn {
                is_follow_up: continued.is_some() && continued == task.parent_id,
                task,
            });
        }
        Ok(turns)
    }

    async fn obstacle(&self, state: &TaskState) -> Result<Obstacle> {
        let config = match self.config.load() {
            Ok(config) => config,
            Err(error) => return Ok(Obstacle::Config { problem: error.to_string() }),
        };
        if state.is_held {
            return Ok(Obstacle::Earlier { tasks: state.task.after.clone() });
        }
        if let Some(needed_usd) = state.awaited_usd
            && let Some(balance) = self.balance(&config).await?
            && needed_usd > balance.room()
        {
            let (left_usd, budget_usd) = (balance.left(), balance.budget);
            return Ok(Obstacle::Budget { needed_usd, left_usd, budget_usd });
        }
        for (holder, held) in self.store.folder_holders().await? {
            if holder != state.id && state.folder().is_some_and(|own| overlap(&held, own)) {
                return Ok(Obstacle::Folder { holder });
            }
        }
        let counts = self.store.counts().await?;
        Ok(Obstacle::Place { running: counts.running, queued: counts.queued })
    }
}

const MOST_TURNS: usize = 50;
