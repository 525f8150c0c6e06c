//! Follows calls, results and words, each subagent's on their own, and reports loops.

use std::collections::VecDeque;
use std::time::Duration;

use super::fingerprint::{CallPrint, ResultPrint, hash};
use super::progress::{Lane, Sighting, StepContext, USUAL_THRESHOLD};
use crate::agent::ToolCall;
use hermes_util::text::one_line;

pub struct Loops {
    threshold: u32,
    pending: VecDeque<Pending>,
    /// The most recently used lane comes last.
    lanes: VecDeque<(u64, Lane)>,
    /// This count covers everyone's changes, since one subagent's edit is a reason for another to
    /// look again.
    changes: u64,
}

struct Pending {
    id: u64,
    lane: u64,
    number: u64,
    since: Duration,
    reply: Option<u64>,
    /// The call's lane had seen this many steps when the call was made.
    steps_before: u64,
    print: CallPrint,
}

impl Loops {
    pub fn new(threshold: u32) -> Self {
        Self { threshold, pending: VecDeque::new(), lanes: VecDeque::new(), changes: 0 }
    }

    pub fn call(&mut self, now: Duration, number: u64, call: &ToolCall) {
        if self.pending.len() == MOST_PENDING {
            self.pending.pop_front();
        }
        let (id, lane) = (hash(call.id.as_str()), hash(call.subagent.as_deref()));
        let (reply, steps_before) = (call.reply.as_ref().map(hash), self.lane(lane).steps);
        self.pending.push_back(Pending {
            id,
            lane,
            number,
            since: now,
            reply,
            steps_before,
            print: CallPrint::new(call),
        });
    }

    /// A call that was withheld has a cap of its own.
    pub fn forget(&mut self, id: &str) {
        self.pending.retain(|pending| pending.id != hash(id));
    }

    /// The same answer to a new message is no loop.
    pub fn interrupted(&mut self) {
        self.pending.clear();
        self.lane(hash(None::<&str>)).forget_words();
    }

    /// After compaction the agent has good reason to read things again.
    pub fn compacted(&mut self) {
        *self.lane(hash(None::<&str>)) = Lane::default();
    }

    pub fn text(&mut self, subagent: Option<&str>, text: &str) -> Option<Sighting> {
        let (threshold, text) =
            (self.threshold, Some(text.trim()).filter(|text| !text.is_empty())?);
        let times = self.lane(hash(subagent)).say(hash(text), threshold)?;
        let (who, text) = (who(subagent.is_some()), one_line(text, 200));
        let reason = format!("{who}loop: \"{text}\" was said {times} times in a row");
        Some(Sighting {
            call: None,
            reason,
            advice: super::progress::CHANGE_COURSE,
            early: times < USUAL_THRESHOLD,
        })
    }

    /// Returns whether the result was progress, and the loop that it completes, if any.
    pub fn result(
        &mut self,
        now: Duration,
        id: &str,
        output: &str,
        failed: bool,
    ) -> (bool, Option<Sighting>) {
        let position = self.pending.iter().position(|pending| pending.id == hash(id));
        let Some(pending) = position.and_then(|position| self.pending.remove(position)) else {
            return (false, None);
        };
        let result = ResultPrint::new(&pending.print, output, failed);
        let context = StepContext {
            changes: self.changes,
            threshold: self.threshold,
            took_long: now.saturating_sub(pending.since) >= LONG_CALL,
            reply: pending.reply,
            steps_before: pending.steps_before,
        };
        let judgement = self.lane(pending.lane).judge(&pending.print, &result, &context);
        self.changes += u64::from(judgement.changed_something);
        let sighting = judgement.found.map(|found| {
            let outcome = match one_line(result.excerpt, 200).as_str() {
                "" => "The result was empty".into(),
                text if result.failed => format!("The error was \"{text}\""),
                text => format!("The result was \"{text}\""),
            };
            let reason = format!(
                "{}loop: {}. {outcome}",
                who(pending.lane != hash(None::<&str>)),
                found.reason
            );
            Sighting { call: Some(pending.number), reason, ..found }
        });
        (judgement.is_progress, sighting)
    }

    fn lane(&mut self, key: u64) -> &mut Lane {
        let position = self.lanes.iter().position(|(known, _)| *known == key);
        let lane = position.and_then(|position| self.lanes.remove(position));
        if self.lanes.len() == MOST_LANES {
            self.lanes.pop_front();
        }
        &mut self.lanes.push_back_mut(lane.unwrap_or_else(|| (key, Lane::default()))).1
    }
}

fn who(is_subagent: bool) -> &'static str {
    if is_subagent { "a subagent's " } else { "" }
}

const LONG_CALL: Duration = Duration::from_secs(20);
const MOST_PENDING: usize = 256;
const MOST_LANES: usize = 64;
