//! This crate speaks to coding agents. A [`Runner`] starts one, and translates between it and the
//! host. It decides nothing about a call or a task.

pub mod acp;
pub mod array;
mod catalog;
pub mod claude;
mod cost;
pub mod deny;
pub mod lines;
mod link;
mod pipes;
mod recovery;
mod sandboxed;
pub mod served;
mod setback;
mod spec;

use std::fmt;

use async_trait::async_trait;

pub use self::catalog::Runners;
pub use self::link::Link;
pub use self::spec::{DescribeChanges, place_for_skill, scratch_folder};
pub use self::spec::{RunSpec, Session};

/// A runner drives one kind of agent.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Runs the agent until [`Link::command`] yields `None`, then ends it and all that it started.
    ///
    /// No tool may run before the host has allowed its [`AgentEvent::Permission`](hermes_core::agent::AgentEvent::Permission). An error fails
    /// the task, and should name the cause and the cure.
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String>;

    /// Returns what the runner can enforce. The host makes up for what the runner cannot, or
    /// refuses the task.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Returns the agent's version, or why it cannot be started and what to do about that.
    async fn version(&self) -> Result<String, String> {
        Ok(String::new())
    }

    /// Returns the login and endpoint that a run would use, if the runner knows. An error here
    /// would fail a run too.
    fn login(&self) -> Result<Option<Login>, String> {
        Ok(None)
    }

    /// Returns a cheap model for the host's own small questions, if the runner knows of one.
    #[doc(hidden)]
    fn small_model(&self) -> Option<String> {
        None
    }
}

/// A login says how an agent reaches its model. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Login {
    /// The method names the kind of credential, and where it comes from.
    pub method: String,
    /// The endpoint is the origin of the model service, or the name of its provider.
    pub endpoint: Option<String>,
    /// If a proxy is set, this is its origin.
    pub proxy: Option<String>,
}

impl fmt::Display for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.method)?;
        for (label, place) in [("at", &self.endpoint), ("with the proxy", &self.proxy)] {
            if let Some(place) = place {
                write!(formatter, ", {label} {place}")?;
            }
        }
        Ok(())
    }
}

/// Abilities say what a runner can enforce. The default is everything.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Abilities {
    /// Every call waits for the host's decision.
    pub veto: bool,
    /// The runner reports what a run costs.
    pub cost: bool,
    /// The runner reports the cost after each reply, not only when the agent has finished.
    pub live_cost: bool,
    /// The runner can carry a session on in a new process.
    pub resume: bool,
}

impl Default for Abilities {
    fn default() -> Self {
        Self { veto: true, cost: true, live_cost: true, resume: true }
    }
}
