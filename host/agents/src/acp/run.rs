//! This module holds what an ACP run remembers from one process of its agent to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::ContentBlock;

use super::calls::Call;
use crate::cost::CostMeter;
use crate::deny::DenyRules;
use crate::recovery::{Recovery, Remedy};
use crate::setback::Setback;
use crate::{Link, RunSpec, Session};
use hermes_config::Profile;
use hermes_core::agent::AgentEvent;

pub struct Run<'a> {
    pub profile: &'a Profile,
    pub spec: &'a RunSpec,
    pub link: &'a mut Link,
    pub deny: Arc<DenyRules>,
    pub recovery: Recovery,
    cost: CostMeter,
    /// The next process loads this session.
    pub session: Option<Saved>,
    /// A session has been given up, so a new one must be told what happened.
    pub starts_afresh: bool,
    /// This message goes in the next prompt.
    pub next: Option<Message>,
    /// The host's last message is kept for a fresh session that has to take over.
    pub last_told: Option<String>,
    /// The last prompt's blocks stay here until the agent has said or called something.
    pub unanswered: Vec<ContentBlock>,
    pub has_sent_attachments: bool,
    /// These calls belong to the turn under way.
    pub calls: HashMap<String, Call>,
    /// The agent owes an answer.
    pub is_working: bool,
    /// The host has asked for the end.
    pub is_over: bool,
}

pub struct Message {
    pub text: String,
    /// This says whether the host waits to hear that the message has gone out.
    pub is_awaited: bool,
}

/// An agent reports its session's whole cost, and on loading a session it does not say how much of
/// that cost is old. So the id that the host keeps carries the figure, as `ID` or `ID$USD`.
#[derive(Clone, Debug, PartialEq)]
pub struct Saved {
    pub id: String,
    usd: f64,
}

impl Saved {
    fn parse(handle: &str) -> Self {
        let with_cost = handle.rsplit_once('$').and_then(|(id, usd)| Some((id, usd.parse().ok()?)));
        let (id, usd) = with_cost.unwrap_or((handle, 0.0));
        Self { id: id.into(), usd }
    }

    fn handle(&self) -> String {
        if self.usd > 0.0 { format!("{}${}", self.id, self.usd) } else { self.id.clone() }
    }
}

impl<'a> Run<'a> {
    pub fn new(
        profile: &'a Profile,
        spec: &'a RunSpec,
        link: &'a mut Link,
    ) -> Result<Self, String> {
        let (session, next) = match &spec.session {
            Session::New(_) => (None, None),
            Session::Resume { id, message } => {
                (Some(Saved::parse(id)), Some(Message { text: message.clone(), is_awaited: false }))
            }
        };
        Ok(Self {
            profile,
            spec,
            link,
            deny: Arc::new(DenyRules::load(&spec.dir)?),
            recovery: Recovery::new(&spec.recovery_waits),
            cost: CostMeter::starting_at(spec.spent_usd),
            session,
            starts_afresh: false,
            next,
            last_told: None,
            unanswered: Vec::new(),
            has_sent_attachments: false,
            calls: HashMap::new(),
            is_working: true,
            is_over: false,
        })
    }

    pub async fn session_opened(&mut self, id: &str, remembered_usd: Option<f64>) {
        let usd = remembered_usd.or(self.session.as_ref().map(|it| it.usd)).unwrap_or(0.0);
        self.cost.baseline(usd);
        let saved = self.session.insert(Saved { id: id.into(), usd });
        self.link.report(AgentEvent::Session(saved.handle())).await;
    }

    /// Takes the session's total.
    pub async fn spent(&mut self, usd: f64) {
        let Some(saved) = &mut self.session else { return };
        // A total that falls means that the agent counts its cost for each process, not for the
        // session.
        if usd < saved.usd {
            self.cost.baseline(0.0);
        }
        saved.usd = usd;
        if let Some(total) = self.cost.report(usd) {
            self.link.report(AgentEvent::Cost(total)).await;
            self.link.report(AgentEvent::Session(saved.handle())).await;
        }
    }

    pub fn has_money_left(&self) -> bool {
        self.cost.total() < self.spec.cost_cap_usd
    }

    pub fn told(&mut self, text: String) {
        self.last_told = Some(text.clone());
        self.next = Some(Message { text, is_awaited: true });
    }

    pub async fn interrupt_calls(&mut self) {
        for (id, call) in std::mem::take(&mut self.calls) {
            if call.announced {
                self.link.report(AgentEvent::interrupted(id)).await;
            }
        }
    }

    /// Sets up the remedy, and returns the time until the next prompt. If the session has to go,
    /// `session` is `None` afterwards.
    pub async fn recover(&mut self, setback: &Setback) -> Result<Duration, String> {
        let remedy = self.recovery.remedy(setback);
        let delay = match &remedy {
            Remedy::GiveUp(message) => {
                if let Some(blame) = setback.blame() {
                    self.link.report(blame).await;
                }
                return Err(message.clone());
            }
            Remedy::GoOn { delay, message } => {
                if self.session.is_some() && self.next.is_none() {
                    self.next = Some(Message { text: (*message).into(), is_awaited: false });
                }
                *delay
            }
            Remedy::StartAfresh => {
                (self.session, self.starts_afresh) = (None, true);
                Duration::ZERO
            }
        };
        self.link.report(remedy.announcement(setback)).await;
        Ok(delay)
    }
}
