//! The decisions that come before a call runs, and before a finish counts.

use std::sync::Arc;

use super::operator::Operator;
use super::recorder::Recorder;
use super::verify::Verify;
use super::watch::{Subject, Watch};
use crate::config::Tier;
use crate::gate::{Gate, Verdict};
use crate::model::agent::ToolCall;
use crate::model::event::Progress;
use crate::model::pattern::Advice;
use crate::supervisor::{Check, Input};
use crate::util::text::{clip, printable};

pub struct Reviewer {
    pub gate: Arc<Gate>,
    pub watch: Option<Watch>,
    pub verify: Option<Verify>,
    pub operator: Operator,
    pub recorder: Recorder,
}

pub enum Decision {
    Allow,
    /// It is up to the operator, for this reason.
    Ask(Verdict),
    /// The gate says no. This is what the agent is told.
    Deny(String),
    /// The watcher says no. This is what the supervisor is told.
    Object(Input),
}

impl Reviewer {
    pub async fn call(&self, call: &ToolCall) -> Decision {
        let (gate, judged) = (self.gate.clone(), call.clone());
        let verdict = tokio::task::spawn_blocking(move || gate.judge(&judged)).await;
        let verdict = verdict.unwrap_or_else(|_| Verdict::refuse("the gate failed"));
        if verdict.tier == Tier::Refuse {
            self.recorder.gated(&call.headline(), &verdict, None);
            return Decision::Deny(format!("the gate refused this call: {}", verdict.reason));
        }
        let gates_own = |verdict: Verdict| {
            if verdict.is_auto() { Decision::Allow } else { Decision::Ask(verdict) }
        };
        let Some(watch) = &self.watch else { return gates_own(verdict) };
        let withhold = |what: String, message| {
            let reason = format!("the watcher of {} {what}", watch.name);
            Decision::Object(Input::Withheld { id: call.id.clone(), reason, message })
        };
        match watch.consult(Subject::Call(call)).await {
            Ok(Advice::Proceed) => gates_own(verdict),
            Ok(Advice::Confirm(question)) => {
                let gates = if verdict.is_auto() { String::new() } else { verdict.reason + "; " };
                Decision::Ask(Verdict::confirm(format!("{gates}{} asks: {question}", watch.name)))
            }
            Ok(Advice::Nudge(message)) => {
                withhold(format!("withheld {}", call.headline()), message)
            }
            Ok(Advice::Stop(reason)) => Decision::Object(veto(watch, &reason)),
            Err(problem) => withhold(
                format!("failed on {}: {problem}", call.headline()),
                "this call was withheld because the pattern's watcher failed. Try it again.".into(),
            ),
        }
    }

    pub async fn ask(&self, call: &ToolCall, verdict: Verdict) -> Decision {
        // A person must see all that they approve, so the question is not the headline.
        let subject = call.subject();
        let shown = match clip(&subject, LONGEST_QUESTION) {
            shown if shown == subject => printable(&shown),
            shown => format!("{} (cut; {} bytes in all)", printable(&shown), subject.len()),
        };
        let question =
            format!("{}: {shown}\nThis needs approval: {}. Allow it?", call.tool, verdict.reason);
        let answer = self.operator.ask(question, Vec::new()).await;
        self.recorder.gated(&call.headline(), &verdict, Some(&answer));
        match answer.approved {
            true => Decision::Allow,
            false => Decision::Deny(format!(
                "this call needs approval ({}), and {}",
                verdict.reason,
                answer.refusal()
            )),
        }
    }

    /// What to tell the supervisor, and the result of the operator's check if it ran.
    pub async fn finish(&self, summary: &str) -> (Input, Option<bool>) {
        if let Some(watch) = &self.watch
            && let Some(objection) = self.watcher_on_finish(watch, summary).await
        {
            return (objection, None);
        }
        let Some(verify) = &self.verify else { return (Input::Checked(Check::Passed), None) };
        self.recorder.show(Progress::Note(&format!("checking: {}", verify.command)));
        let check = verify.run().await;
        let passed = check == Check::Passed;
        (Input::Checked(check), Some(passed))
    }

    async fn watcher_on_finish(&self, watch: &Watch, summary: &str) -> Option<Input> {
        let message = loop {
            match watch.consult(Subject::Finish(summary)).await {
                Ok(Advice::Proceed) => return None,
                Ok(Advice::Stop(reason)) => return Some(veto(watch, &reason)),
                Ok(Advice::Nudge(message)) => break message,
                Ok(Advice::Confirm(question)) => {
                    let verdict = Verdict::confirm(format!("{} asks: {question}", watch.name));
                    let question = format!("The agent has finished, and {}", verdict.reason);
                    let answer = self.operator.ask(question, Vec::new()).await;
                    self.recorder.gated("finish", &verdict, Some(&answer));
                    if answer.approved {
                        return None;
                    }
                    break format!(
                        "finishing needs approval ({}), and {}.",
                        verdict.reason,
                        answer.refusal()
                    );
                }
                // The agent cannot mend the watcher, so it is not paid to finish again.
                Err(problem) => {
                    let warning = format!("the watcher of {} failed: {problem}", watch.name);
                    self.recorder.show(Progress::Warning(&warning));
                }
            }
        };
        let reason = format!("the watcher of {} did not accept the finish", watch.name);
        Some(Input::Checked(Check::SentBack { reason, message }))
    }
}

fn veto(watch: &Watch, reason: &str) -> Input {
    Input::Vetoed(format!("the watcher of {} ends the run: {reason}", watch.name))
}

const LONGEST_QUESTION: usize = 3000;
