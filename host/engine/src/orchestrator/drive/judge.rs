//! Makes the decisions that come before a call runs, and before a finish counts.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;

use super::conductor::{Decision, FinishDecision, FinishStep};
use super::evidence::Evidence;
use super::serving::Serving;
use super::watch::{Watch, Watched};
use crate::orchestrator::operator::Operator;
use crate::orchestrator::recorder::Recorder;
use crate::reviewers::Reviewers;
use hermes_config::Tier;
use hermes_core::agent::{ToolCall, mcp_server_of};
use hermes_core::event::Progress;
use hermes_core::pattern::{Advice, Brief};
use hermes_core::record::Gated;
use hermes_core::state::{self, RunStep};
use hermes_core::supervisor::{Check, Input};
use hermes_gate::{Gate, Verdict};
use hermes_util::blocking::blocking;
use hermes_util::text::{clip, printable, short_digest};

pub struct Judge {
    pub gate: Arc<Gate>,
    pub watch: Option<Watch>,
    pub evidence: Evidence,
    pub operator: Operator,
    pub recorder: Recorder,
    pub serving: Serving,
    pub reviewers: Option<Reviewers>,
    /// Toolboxes and reviewers are told this of the task, which this pattern has taken.
    pub brief: Brief,
    pub pattern: String,
}

impl Judge {
    pub async fn call(&self, call: &ToolCall) -> Decision {
        match self.judge_call(call).await {
            // The agent's question holds the run as any other does.
            Decision::Allow if self.serving.is_question(call) => Decision::Ask(String::new()),
            Decision::Allow => self.allow(call).await,
            decision => decision,
        }
    }

    async fn allow(&self, call: &ToolCall) -> Decision {
        match self.serving.tools.find(&call.tool) {
            Some(_) => self.serving.give_pass(call, None),
            None => self.evidence.tracker.before_call(call).await,
        }
        Decision::Allow
    }

    async fn judge_call(&self, call: &ToolCall) -> Decision {
        let (gate, judged) = (self.gate.clone(), call.clone());
        let verdict =
            AssertUnwindSafe(blocking(move || Ok(gate.judge(&judged)))).catch_unwind().await;
        let verdict =
            verdict.ok().and_then(Result::ok).unwrap_or_else(|| Verdict::refuse("the gate failed"));
        if verdict.tier == Tier::Refuse {
            self.recorder.report(RunStep::Gate(Gated::unasked(
                &call.headline(),
                Tier::Refuse,
                &verdict.reason,
            )));
            return Decision::Deny(format!("the gate refused this call: {}", verdict.reason));
        }
        let gates_own = |verdict: Verdict| {
            if verdict.is_auto() { Decision::Allow } else { Decision::Ask(verdict.reason) }
        };
        let Some(watch) = &self.watch else { return gates_own(verdict) };
        let withhold = |what: String, message| {
            let reason = format!("the watcher of {} {what}", watch.name);
            Decision::Object(Input::Withheld { id: call.id.clone(), reason, message })
        };
        match watch.consult(Watched::Call(call)).await {
            Ok(Advice::Confirm(question)) => {
                let gates = if verdict.is_auto() { String::new() } else { verdict.reason + "; " };
                Decision::Ask(format!("{gates}{} asks: {question}", watch.name))
            }
            Ok(Advice::Nudge(message)) => {
                withhold(format!("withheld {}", call.headline()), message)
            }
            Ok(Advice::Stop(reason)) => Decision::Object(veto(watch, &reason)),
            Ok(_) => gates_own(verdict),
            Err(problem) => withhold(
                format!("failed on {}: {problem}", call.headline()),
                "this call was withheld because the pattern's watcher failed. Try it again.".into(),
            ),
        }
    }

    pub async fn confirm_call(&self, call: &ToolCall, reason: String) -> Decision {
        if self.serving.is_question(call) {
            self.serving.give_pass(call, Some(self.ask_for_agent(call).await));
            return Decision::Allow;
        }
        // A person must see all that they approve, so the question shows more than the call's
        // headline.
        let is_mcp = mcp_server_of(&call.tool).is_some();
        let subject = if is_mcp { call.input.to_string().into() } else { call.subject() };
        let shown = match clip(&subject, LONGEST_QUESTION) {
            shown if shown == subject => printable(&shown),
            shown => format!("{} (cut; {} bytes in all)", printable(&shown), subject.len()),
        };
        let question = format!("{}: {shown}\nThis needs approval: {reason}. Allow it?", call.tool);
        // The words that the model adds to a command do not make it another command.
        let effect = call
            .text("command")
            .filter(|_| !is_mcp)
            .map_or_else(|| call.input.to_string(), String::from);
        let subject =
            state::Subject::Call(short_digest(&format!("{} {:?} {effect}", call.tool, call.cwd)));
        let answer =
            self.operator.confirm(subject, question, call.headline(), reason.clone()).await;
        if !answer.approved {
            return Decision::Deny(format!(
                "this call needs approval ({reason}), and {}",
                answer.refusal()
            ));
        }
        self.allow(call).await
    }

    pub async fn finish(&self, step: FinishStep) -> FinishDecision {
        if let FinishStep::Watch(words) = &step {
            self.evidence.last_words.lock().clone_from(words);
        }
        match (step, &self.watch) {
            (FinishStep::Watch(summary), Some(watch)) => self.watch_finish(watch, &summary).await,
            (FinishStep::Confirm(reason), Some(watch)) => self.confirm_finish(watch, reason).await,
            (FinishStep::ConfirmReviews(verified), _) => self.confirm_reviews(verified).await,
            _ => self.check().await,
        }
    }

    async fn watch_finish(&self, watch: &Watch, summary: &str) -> FinishDecision {
        watch.show_changes(self.evidence.snapshots.clone()).await;
        loop {
            return match watch.consult(Watched::Finish(summary)).await {
                Ok(Advice::Stop(reason)) => FinishDecision::Done(veto(watch, &reason), None),
                Ok(Advice::Nudge(message)) => send_back(watch, message),
                Ok(Advice::Confirm(question)) => FinishDecision::Next(FinishStep::Confirm(
                    format!("{} asks: {question}", watch.name),
                )),
                Ok(_) => FinishDecision::Next(FinishStep::Check),
                // The agent cannot mend the watcher, so no money is spent on having the agent
                // finish again.
                Err(problem) => {
                    let warning = format!("the watcher of {} failed: {problem}", watch.name);
                    self.recorder.show(Progress::Warning(&warning));
                    continue;
                }
            };
        }
    }

    async fn confirm_finish(&self, watch: &Watch, reason: String) -> FinishDecision {
        let question = format!("The agent has finished, and {reason}");
        let answer = self
            .operator
            .confirm(state::Subject::Finish, question, "finish".into(), reason.clone())
            .await;
        match answer.approved {
            true => FinishDecision::Next(FinishStep::Check),
            false => send_back(
                watch,
                format!("finishing needs approval ({reason}), and {}.", answer.refusal()),
            ),
        }
    }

    pub fn tell_watcher_of_check(&self) {
        if let Some(watch) = &self.watch {
            watch
                .hear_of_check(self.evidence.notes.lock().last_failure.clone().map(|it| it.output));
        }
    }

    async fn check(&self) -> FinishDecision {
        let (check, verified) = self.evidence.judge().await;
        self.tell_watcher_of_check();
        match check {
            Check::Passed => Box::pin(self.review_finish(verified)).await,
            check => FinishDecision::Done(Input::Checked(check), verified),
        }
    }
}

fn send_back(watch: &Watch, message: String) -> FinishDecision {
    let reason = format!("the watcher of {} did not accept the finish", watch.name);
    FinishDecision::Done(Input::Checked(Check::SentBack { reason, message }), None)
}

fn veto(watch: &Watch, reason: &str) -> Input {
    Input::Vetoed(format!("the watcher of {} ends the run: {reason}", watch.name))
}

const LONGEST_QUESTION: usize = 3000;
