//! Counts interventions against their caps, and follows whether each one helped.

use super::limits::Limit;
use super::{Action, Effect, Finding, Kind, Supervisor};
use crate::reason::{Reason, ReasonCode};
use hermes_util::text::one_line;

pub struct OpenIntervention {
    step: u32,
    kind: Kind,
    progress: u32,
}

impl Supervisor {
    pub(super) fn nudge(&mut self, kind: Kind, call: u64, reason: String, advice: &str) {
        self.nudge_over(None, kind, call, reason, advice);
    }

    /// Nudges the agent. If no nudge is left, the stop names the `limit` that was passed.
    pub(super) fn nudge_over(
        &mut self,
        limit: Option<Limit>,
        kind: Kind,
        call: u64,
        reason: String,
        advice: &str,
    ) {
        if self.nudges >= self.settings.max_interventions {
            let mut why = Reason::new(code_of(kind), self.none_left());
            if let Some(limit) = limit {
                why.cause += " The time allowed may be too short.";
                why.remedy = Some(limit.remedy());
            }
            return self.stop_at(call, kind, &reason, why);
        }
        self.nudges += 1;
        self.closing_words = None;
        let message = format!("Supervisor: {reason}. {advice}");
        self.intervene(kind, Effect::Nudge, call, reason, message);
    }

    pub(super) fn none_left(&self) -> String {
        let most = self.settings.max_interventions;
        format!("No interventions are left (max-interventions is {most}).")
    }

    pub(super) fn watcher_objects(&mut self, effect: Effect, reason: &str, message: &str) {
        if self.count_withheld(reason) {
            let message = format!("Supervisor: {message}");
            self.intervene(Kind::Watcher, effect, self.calls, reason.into(), message);
        }
    }

    /// Counts a withheld action, and says whether the run goes on.
    pub(super) fn count_withheld(&mut self, reason: &str) -> bool {
        let most = self.settings.max_withheld;
        if self.withheld >= most {
            let reason = format!("more than {most} actions were withheld; the last: {reason}");
            self.stop(
                Kind::Withheld,
                &one_line(&reason, 600),
                Reason::new(ReasonCode::Withheld, "").with(Limit::Withheld.remedy()),
            );
            return false;
        }
        self.withheld += 1;
        true
    }

    /// Ends the run over what was `seen`. The reason's cause holds only what there is to add to that.
    pub(super) fn stop(&mut self, kind: Kind, seen: &str, reason: Reason) {
        self.stop_at(self.calls, kind, seen, reason);
    }

    fn stop_at(&mut self, call: u64, kind: Kind, seen: &str, mut reason: Reason) {
        reason.cause = format!("{seen}. {}", reason.cause).trim_end().into();
        let message = format!("Supervisor: stopped, {reason}");
        self.intervene(kind, Effect::Stop, call, seen.into(), message);
        reason.cause.insert_str(0, "Stopped by the supervisor: ");
        self.end(reason.into());
    }

    pub(super) fn intervene(
        &mut self,
        kind: Kind,
        effect: Effect,
        call: u64,
        reason: String,
        message: String,
    ) {
        self.settle(false, |open| open.kind == kind);
        self.steps += 1;
        if effect != Effect::Stop {
            self.open.push(OpenIntervention { step: self.steps, kind, progress: 0 });
        }
        let finding = Finding {
            step: self.steps,
            kind,
            effect,
            tool_call: call,
            reason,
            message,
            early: false,
            is_about_a_call: false,
        };
        self.actions.push(Action::Intervene(finding));
    }

    /// Returns the finding that has just been made, for its maker to add what only it knows.
    pub(super) fn last_finding(&mut self) -> Option<&mut Finding> {
        self.actions.iter_mut().rev().find_map(|action| match action {
            Action::Intervene(finding) => Some(finding),
            _ => None,
        })
    }

    pub(super) fn progressed(&mut self) {
        for open in &mut self.open {
            open.progress += 1;
        }
        // Only the next check can show that a failed one was put right.
        self.settle(true, |open| open.kind != Kind::Verify && open.progress >= RECOVERY_STEPS);
    }

    pub(super) fn settle(&mut self, recovered: bool, which: impl Fn(&OpenIntervention) -> bool) {
        let settled = self.open.extract_if(.., |open| which(open));
        self.actions.extend(settled.map(|open| Action::Recovery { step: open.step, recovered }));
    }
}

/// Returns the code for a run that needs a nudge of this kind when none is left.
fn code_of(kind: Kind) -> ReasonCode {
    match kind {
        Kind::Loop => ReasonCode::Loop,
        Kind::OffTrack => ReasonCode::OffTrack,
        Kind::Stuck => ReasonCode::Stuck,
        Kind::Cost => ReasonCode::CostCap,
        Kind::Time => ReasonCode::TimeLimit,
        Kind::Verify => ReasonCode::CheckFailed,
        Kind::Watcher => ReasonCode::Watcher,
        Kind::Withheld => ReasonCode::Withheld,
        Kind::Operator => ReasonCode::Cancelled,
    }
}

const RECOVERY_STEPS: u32 = 3;
