//! This module gives a type to each kind of line in `memory.jsonl`.
//!
//! Reading is lenient, because the file may come from the original system, a later release, or a
//! script. A field of the wrong type counts as absent, and the rest of its line still counts.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::approver::Answer;
use super::changes::{Changes, Warning};
use super::commands::TriedCommand;
use super::event::Event;
use super::forge::Fate;
use super::landing::Landed;
use super::task::{Intervention, StageOutcome, Status};
use crate::proof::Proof;
use crate::reason::Reason;
use crate::review::Review;
use hermes_util::text::one_line;

#[derive(Clone, Debug)]
pub enum Record {
    Queued(Queued),
    Classified(Classified),
    Gated(Gated),
    Spawned(Spawned),
    Resumed(Resumed),
    Intervened(Intervention),
    Ended(Box<Ended>),
    Landed(Landed),
    Undone,
    /// An undo has been undone.
    Redone,
    /// The task's worktree has been removed.
    Discarded,
    Decided(Decided),
    Forgotten(Forgotten),
    /// The operator has deleted a lesson.
    Unlearned(Unlearned),
    /// `memory forget` has overwritten the line.
    Erased,
    /// The line is of a kind that this release does not write.
    Unknown(String),
}

/// A request says what was asked for.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub task_text: String,
    pub dir: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    /// The token of this name submitted the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Queued {
    #[serde(flatten)]
    pub request: Request,
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Classified {
    pub pattern: String,
    pub runner: String,
    pub confidence: f64,
    pub reasoning: String,
    #[serde(flatten)]
    pub request: Request,
    /// This is true if the operator chose the pattern.
    pub named: bool,
}

/// A tier says how freely an action may be taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all(serialize = "UPPERCASE", deserialize = "lowercase"))]
pub enum Tier {
    #[serde(alias = "AUTO")]
    Auto,
    #[serde(alias = "CONFIRM")]
    Confirm,
    #[serde(alias = "REFUSE")]
    Refuse,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gated {
    pub action: String,
    pub tier: Tier,
    pub reason: String,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The token of this name answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// This reason came with the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spawned {
    pub runner: String,
    pub run_id: String,
    pub pattern: String,
    pub cost_cap: Option<f64>,
    pub tools: Vec<String>,
    pub loop_threshold: u32,
    /// The pattern was given the past tasks with these ids.
    pub recalled: Vec<String>,
    pub sandboxed: bool,
    /// The task's repository is known by these marks in any checkout.
    pub repository: Vec<String>,
    /// This is true if the task's pattern is one that the operator has added.
    pub added_pattern: bool,
    pub branch: Option<String>,
    pub worktree: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Resumed {
    /// A task's resumptions are counted from 1.
    pub times: u32,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Ended {
    pub runner: String,
    pub pattern: String,
    pub model: Option<String>,
    pub status: Status,
    pub duration_ms: u64,
    /// The cost is `None` if the runner could not tell.
    pub cost_usd: Option<f64>,
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageOutcome>,
    pub verified: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reviews: Vec<Review>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// The run had this many interventions. Old lines may not say.
    pub interventions: Option<u32>,
    pub recovered: Vec<Option<bool>>,
    pub changes: Option<Changes>,
    pub warnings: Vec<Warning>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<TriedCommand>,
    pub branch: Option<String>,
    pub worktree: Option<String>,
    /// An ending holds the request only where no earlier line has given it.
    #[serde(flatten)]
    pub request: Option<Request>,
}

/// The task's pull request has been merged or closed, which is also the line's kind.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided {
    pub fate: Fate,
    /// The task is the pull request's first, so that statistics count each pull request once.
    pub is_first: bool,
}

/// A forgotten task's cost stays on record, so that forgetting does not refund the day's budget.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forgotten {
    pub cost_usd: f64,
    pub ended_at: String,
}

/// This record holds only digests, so nothing of a forgotten task stays behind in it.
#[derive(Clone, Debug, Serialize)]
pub struct Unlearned {
    pub lesson: String,
    pub repository: Vec<String>,
}

impl std::fmt::Display for Tier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Gated {
    /// Makes the record of the gate's own decision, for which nobody was asked.
    pub fn unasked(action: &str, tier: Tier, reason: &str) -> Self {
        let allowed = tier == Tier::Auto;
        Self {
            action: action.into(),
            tier,
            reason: reason.into(),
            allowed,
            by: None,
            token: None,
            said: None,
        }
    }

    pub fn answered(action: &str, reason: &str, answer: &Answer) -> Self {
        let by = (!answer.by.is_empty()).then(|| one_line(&answer.by, 200));
        let token = answer.token.clone();
        let said = answer.reason.as_ref().filter(|_| by.is_some()).map(|it| one_line(it, 1000));
        Self {
            allowed: answer.approved,
            by,
            token,
            said,
            ..Self::unasked(action, Tier::Confirm, reason)
        }
    }
}

impl Record {
    pub fn read(event: &Event) -> Self {
        let fields = Fields(&event.payload);
        match event.kind.as_str() {
            "queued" => {
                Self::Queued(Queued { request: fields.request(), pattern: fields.get("pattern") })
            }
            "classified" => Self::Classified(Classified {
                pattern: fields.or_default("pattern"),
                runner: fields.or_default("runner"),
                confidence: fields.number("confidence").unwrap_or(0.0),
                reasoning: fields.or_default("reasoning"),
                request: fields.request(),
                named: fields.or_default("named"),
            }),
            "gated" => Self::Gated(Gated {
                action: fields.or_default("action"),
                tier: fields.get("tier").unwrap_or(Tier::Confirm),
                reason: fields.or_default("reason"),
                allowed: fields.or_default("allowed"),
                by: fields.get("by"),
                said: fields.get("said"),
                token: fields.get("token"),
            }),
            "spawned" => Self::Spawned(Spawned {
                runner: fields.or_default("runner"),
                run_id: fields.or_default("runId"),
                pattern: fields.or_default("pattern"),
                cost_cap: fields.number("costCap"),
                tools: fields.or_default("tools"),
                loop_threshold: fields.or_default("loopThreshold"),
                recalled: fields.or_default("recalled"),
                sandboxed: fields.or_default("sandboxed"),
                repository: fields.or_default("repository"),
                added_pattern: fields.or_default("addedPattern"),
                branch: fields.get("branch"),
                worktree: fields.get("worktree"),
            }),
            "resumed" => Self::Resumed(Resumed { times: fields.or_default("times") }),
            "intervened" => Self::Intervened(fields.intervention(&event.occurred_at)),
            "completed" => Self::Ended(fields.ended(Status::Completed).into()),
            "failed" => Self::Ended(fields.ended(fields.original_failure()).into()),
            "forgotten" => Self::Forgotten(Forgotten {
                cost_usd: fields.number("costUsd").unwrap_or(0.0),
                ended_at: fields.or_default("endedAt"),
            }),
            "unlearned" => Self::Unlearned(Unlearned {
                lesson: fields.or_default("lesson"),
                repository: fields.or_default("repository"),
            }),
            "landed" => Self::Landed(Landed::deserialize(&event.payload).unwrap_or_default()),
            "undone" => Self::Undone,
            "redone" => Self::Redone,
            "discarded" => Self::Discarded,
            "merged" => Self::Decided(fields.decided(Fate::Merged)),
            "closed" => Self::Decided(fields.decided(Fate::Closed)),
            "erased" => Self::Erased,
            other => Self::Unknown(other.into()),
        }
    }

    /// Says whether the record tells what was done with a task after its end.
    pub fn is_review(&self) -> bool {
        matches!(
            self,
            Self::Landed(_) | Self::Undone | Self::Redone | Self::Discarded | Self::Decided(_)
        )
    }

    pub fn kind(&self) -> &str {
        match self {
            Self::Queued(_) => "queued",
            Self::Classified(_) => "classified",
            Self::Gated(_) => "gated",
            Self::Spawned(_) => "spawned",
            Self::Resumed(_) => "resumed",
            Self::Intervened(_) => "intervened",
            Self::Ended(ended) if ended.status == Status::Completed => "completed",
            Self::Ended(_) => "failed",
            Self::Forgotten(_) => "forgotten",
            Self::Unlearned(_) => "unlearned",
            Self::Landed(_) => "landed",
            Self::Undone => "undone",
            Self::Redone => "redone",
            Self::Discarded => "discarded",
            Self::Decided(Decided { fate: Fate::Merged, .. }) => "merged",
            Self::Decided(Decided { fate: Fate::Closed, .. }) => "closed",
            Self::Erased => "erased",
            Self::Unknown(kind) => kind,
        }
    }

    pub fn to_event(&self, task_id: &str, at: Timestamp) -> Event {
        let payload = match self {
            Self::Queued(record) => json!(record),
            Self::Classified(record) => json!(record),
            Self::Gated(record) => json!(record),
            Self::Spawned(record) => json!(record),
            Self::Resumed(record) => json!(record),
            Self::Intervened(record) => json!(record),
            Self::Ended(record) => json!(record),
            Self::Forgotten(record) => json!(record),
            Self::Unlearned(record) => json!(record),
            Self::Landed(record) => json!(record),
            Self::Decided(record) => json!(record),
            Self::Undone | Self::Redone | Self::Discarded | Self::Erased | Self::Unknown(_) => {
                json!({})
            }
        };
        let mut event = Event::new(task_id, self.kind(), payload);
        event.occurred_at = format!("{at:.3}");
        if let Self::Intervened(_) = self {
            // Whether the agent recovered is known only later, and goes into the ending.
            event.payload.remove("recovered");
        }
        event
    }
}

/// Says whether an event is a line that `memory forget` has overwritten. It reads no payload.
pub fn is_erased(event: &Event) -> bool {
    event.kind == Record::Erased.kind()
}

/// Returns what takes the place of a forgotten event's line, in as many bytes.
pub fn erased_line(event: Event, length: usize) -> Vec<u8> {
    let stub = Event { kind: Record::Erased.kind().into(), payload: Map::new(), ..event };
    let stub = serde_json::to_vec(&stub).ok().filter(|stub| stub.len() < length);
    let mut line = stub.unwrap_or_default();
    line.resize(length - 1, b' ');
    line.push(b'\n');
    line
}

struct Fields<'a>(&'a Map<String, Value>);

impl Fields<'_> {
    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.0.get(key)?).ok()
    }

    fn or_default<T: DeserializeOwned + Default>(&self, key: &str) -> T {
        self.get(key).unwrap_or_default()
    }

    /// A file that has been through a spreadsheet or a script may hold `2.0` or `"2"` for `2`.
    fn number(&self, key: &str) -> Option<f64> {
        let value = self.0.get(key)?;
        let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
        number.filter(|number| number.is_finite())
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &Value> {
        self.0.get(key).and_then(Value::as_array).into_iter().flatten()
    }

    fn decided(&self, fate: Fate) -> Decided {
        Decided { fate, is_first: self.or_default("isFirst") }
    }

    fn request(&self) -> Request {
        Request {
            task_text: self.or_default("taskText"),
            dir: self.or_default("dir"),
            repo: self.get("repo"),
            origin: self.get("origin"),
            parent_id: self.get("parentId"),
            token: self.get("token"),
        }
    }

    fn intervention(&self, line_time: &str) -> Intervention {
        let own_time = self.get("occurredAt").filter(|time: &String| !time.is_empty());
        Intervention {
            step: self.number("step").unwrap_or(0.0) as u32,
            kind: self.or_default("kind"),
            reason: self.or_default("reason"),
            message: self.or_default("message"),
            stopped: self.or_default("stopped"),
            early: self.or_default("early"),
            acted: self.or_default("acted"),
            recovered: self.get("recovered"),
            about_call: self.get("aboutCall"),
            occurred_at: own_time.unwrap_or_else(|| line_time.into()),
        }
    }

    /// Works out the status of a failure from the original system, which wrote no status. That
    /// system marked an unclaimed task and a stop in the ways below.
    fn original_failure(&self) -> Status {
        let text = |key| self.0.get(key).and_then(Value::as_str).unwrap_or_default();
        if text("reason") == "unknown-pattern" {
            Status::AwaitingConfirm
        } else if text("summary").starts_with("killed by supervisor") {
            Status::Aborted
        } else {
            Status::Failed
        }
    }

    fn ended(&self, implied: Status) -> Ended {
        let is_cost_unknown = self.0.get("costUsd").is_some_and(Value::is_null);
        Ended {
            runner: self.or_default("runner"),
            pattern: self.or_default("pattern"),
            model: self.get("model"),
            status: self.get("status").unwrap_or(implied),
            duration_ms: self.number("durationMs").unwrap_or(0.0) as u64,
            cost_usd: (!is_cost_unknown).then(|| self.number("costUsd").unwrap_or(0.0).max(0.0)),
            summary: self.get("summary").unwrap_or_else(|| self.or_default("reason")),
            reason: self.get("reason"),
            result: self.or_default("result"),
            stages: self.or_default("stages"),
            verified: self.get("verified"),
            proof: self.get("proof"),
            reviews: self.or_default("reviews"),
            skills: self.or_default("skills"),
            interventions: self.number("interventions").map(|count| count as u32),
            recovered: self.list("recovered").map(Value::as_bool).collect(),
            changes: self.get("changes"),
            // A later release may know more kinds.
            warnings: self
                .list("warnings")
                .filter_map(|it| Warning::deserialize(it).ok())
                .collect(),
            commands: self.or_default("commands"),
            branch: self.get("branch"),
            worktree: self.get("worktree"),
            request: None,
        }
    }
}
