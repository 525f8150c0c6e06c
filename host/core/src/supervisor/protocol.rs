//! This module defines what goes into the supervisor and what comes out. Settings and inputs are
//! stored in `runs/`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::AgentEvent;
use crate::checkpoint::Tally;
use crate::task::Ending;

/// A limit of zero time is no limit.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The list of tools is `None` if the whitelist is not known.
    pub tools: Option<Vec<String>>,
    pub cost_cap_usd: f64,
    pub loop_threshold: u32,
    pub max_interventions: u32,
    pub max_withheld: u32,
    /// A limit on calls stands in for the cost cap where the cost is not known live.
    pub max_calls: Option<u64>,
    pub stuck_timeout: Duration,
    pub tool_timeout: Duration,
    /// Without a limit of its own, a request to the model counts as silence.
    #[serde(default)]
    pub request_timeout: Option<Duration>,
    pub time_limit: Duration,
    /// This limit takes the place of `time_limit` while the run is unmetered.
    #[serde(default)]
    pub unmetered_time_limit: Option<Duration>,
    /// The cost is known live, so `max_calls` and `unmetered_time_limit` do not apply.
    #[serde(default)]
    pub is_metered: bool,
    pub park: bool,
    /// The start time is given in seconds since 1970.
    pub started_at: i64,
    /// This tally says where the run stood when an earlier host was cut off.
    #[serde(default)]
    pub earlier: Tally,
}

impl Settings {
    pub fn unlimited() -> Self {
        Self {
            tools: None,
            cost_cap_usd: f64::MAX,
            loop_threshold: 3,
            max_interventions: u32::MAX,
            max_withheld: u32::MAX,
            max_calls: None,
            stuck_timeout: Duration::ZERO,
            tool_timeout: Duration::ZERO,
            request_timeout: None,
            time_limit: Duration::ZERO,
            unmetered_time_limit: None,
            is_metered: false,
            park: true,
            started_at: 0,
            earlier: Tally::default(),
        }
    }

    pub(super) fn tool_limit(&self) -> Option<Duration> {
        let is_on = !self.stuck_timeout.is_zero() && !self.tool_timeout.is_zero();
        is_on.then(|| self.tool_timeout.max(self.stuck_timeout))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Input {
    Agent(AgentEvent),
    /// The deadline has passed.
    Tick,
    /// A nudge or a prompt has been handed to the runner.
    Steering,
    /// The value says whether the agent is waiting for the host's decision on a call.
    Held(bool),
    /// The host has been frozen or asleep for this long. The clock has left that time out.
    Slept(Duration),
    /// The gate denied a call.
    Denied {
        id: String,
        reason: String,
    },
    /// The watcher withheld a call.
    Withheld {
        id: String,
        reason: String,
        message: String,
    },
    /// This input answers [`Action::Check`].
    Checked(Check),
    /// The runner has returned, so the reminder that is on its way will never arrive.
    Unheard,
    /// The operator has a message for the agent.
    Nudged(String),
    /// The watcher ends the run.
    Vetoed(String),
    /// The operator or the runner ends the run.
    Halt(Ending),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Passed,
    /// The watcher does not accept the finish.
    SentBack {
        reason: String,
        message: String,
    },
    /// The evidence speaks against the finish. The agent is told once, and that is no intervention.
    Reminder(String),
    /// A reminder has not helped, and the run fails for this reason.
    Refused(String),
    /// The operator's command could not be started, which more nudges seldom cure.
    CannotStart {
        reason: String,
        output: String,
    },
    /// The operator's command failed.
    Failed {
        reason: String,
        output: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Intervene(Finding),
    /// The host is to tell the agent this text. The agent has done nothing wrong, so a prompt is no
    /// intervention.
    Prompt(String),
    /// The agent is to hear this text at its next step, without being interrupted.
    Aside(String),
    /// The agent says that it is done, in these words. The host must answer with
    /// [`Input::Checked`].
    Check(String),
    /// A recovery says whether the agent made progress after an earlier intervention.
    Recovery {
        step: u32,
        recovered: bool,
    },
    /// The run waits for a usage limit to reset. The text says until when.
    Parked(String),
    /// Every run has this as its last action.
    End(Ending),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub step: u32,
    pub kind: Kind,
    pub effect: Effect,
    /// Calls are counted from 1, so the number is 0 before the first call.
    pub tool_call: u64,
    pub reason: String,
    pub message: String,
    /// A finding is early if only a loop threshold below the usual one brought it about.
    pub early: bool,
    /// The agent repeated a call or hung in one, as opposed to only talking or being silent.
    pub is_about_a_call: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Loop,
    OffTrack,
    Stuck,
    Cost,
    Time,
    Verify,
    Watcher,
    Withheld,
    Operator,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// The host interrupts the agent with the message.
    Nudge,
    /// The host denies the call under review, with the message as the reason.
    Withhold,
    Stop,
}
