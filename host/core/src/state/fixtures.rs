//! Makes the steps and questions that the tests of states and of stores share.

use std::time::Duration;

use super::{OpenQuestion, Reserve, RunStep, Spawn, Subject};
use crate::approver::Question;
use crate::budget::{DailyLimits, Ledger};
use crate::record::Spawned;
use crate::task::Ending;

pub fn spawn() -> RunStep {
    RunStep::Spawn(Spawn {
        record: Spawned::default(),
        session: Some("s".into()),
        has_live_cost: true,
        project: None,
        workflow: None,
        scratch: None,
    })
}

pub fn done() -> RunStep {
    RunStep::End(Ending::completed("Done."))
}

pub fn reserve(usd: f64, budget_usd: Option<f64>) -> RunStep {
    let limits = DailyLimits { budget_usd, ..DailyLimits::default() };
    RunStep::Reserve(Reserve { usd, is_for_routing: false, limits, remembered: Ledger::default() })
}

pub fn question(subject: Subject) -> OpenQuestion {
    let question = Question::new("a", "May it?".into(), Vec::new(), Duration::ZERO);
    OpenQuestion { question, subject, gated: Some(("call".into(), "why".into())), answer: None }
}
