//! Checks the promises that every history must keep.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};

use super::agent::{CAP_USD, Deed, REPLY_USD};
use super::night::{Job, Night, Receipts};
use hermes_agents::Session;
use hermes_core::event::Event;
use hermes_core::record::{Ended, Record};
use hermes_core::task::Status;

pub fn judge(
    night: &Night,
    receipts: &[Receipts],
    deeds: &HashMap<String, Deed>,
    memory: &str,
    has_crashed: bool,
) -> Result<()> {
    let events: Vec<Event> = memory.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let distinct = |key: fn(&Event) -> &str| events.iter().map(key).collect::<HashSet<_>>().len();
    ensure!(distinct(|event| event.text("eventId")) == events.len(), "an event is there twice");
    ensure!(distinct(|event| &event.task_id) == night.jobs.len(), "a submission became two tasks");

    let mut recorded_usd = Vec::new();
    for (job, receipts) in night.jobs.iter().zip(receipts) {
        let own = events.iter().filter(|event| Some(&event.task_id) == receipts.task_id.as_ref());
        let ending = only_ending(own.map(Record::read).collect())?;
        let deed = deeds.get(&job.text).cloned().unwrap_or_default();
        judge_starts(&deed, night.resume && has_crashed)?;
        judge_receipts(job, receipts, &deed, &ending)?;

        let is_failure_allowed = has_crashed && !night.resume;
        ensure!(ending.status != Status::Failed || is_failure_allowed, "a task failed for nothing");
        ensure!(ending.status != Status::Completed || deed.has_finished, "a task completed undone");
        // A crash can lose the one reply whose cost was on its way to the store.
        let unrecorded = deed.spent_usd - ending.cost_usd.context("the cost is unknown")?;
        let most = if has_crashed { REPLY_USD } else { 0.0 };
        ensure!(
            (-1e-9..most + 1e-9).contains(&unrecorded),
            "{unrecorded} dollars are not recorded"
        );
        recorded_usd.extend(ending.cost_usd.filter(|_| !deed.sessions.is_empty()));
    }
    // The later of two runs was admitted beside the earlier one's reservation, or else its spend.
    if let (Some(budget), [first, second]) = (night.budget_usd, &recorded_usd[..]) {
        ensure!(first.min(*second) + CAP_USD <= budget, "a run was admitted beyond the budget");
    }
    Ok(())
}

fn only_ending(mut records: Vec<Record>) -> Result<Ended> {
    let is_final = |record: &Record| matches!(record, Record::Ended(it) if it.status != Status::AwaitingConfirm);
    ensure!(
        records.iter().filter(|record| is_final(record)).count() == 1,
        "a task has not one ending"
    );
    match records.pop().filter(is_final) {
        Some(Record::Ended(ended)) => Ok(*ended),
        _ => bail!("a task went on after its ending"),
    }
}

fn judge_starts(deed: &Deed, may_resume: bool) -> Result<()> {
    match &deed.sessions[..] {
        [] | [Session::New(_)] => Ok(()),
        // The host may have died after it had stored the spawn, and before it started the agent.
        [Session::Resume { .. }] if may_resume => Ok(()),
        [Session::New(first), Session::Resume { id, .. }] if may_resume && id == first => Ok(()),
        _ => bail!("an agent started twice"),
    }
}

fn judge_receipts(job: &Job, receipts: &Receipts, deed: &Deed, ending: &Ended) -> Result<()> {
    ensure!(!receipts.cancelled || ending.status == Status::Aborted, "a cancel did not hold");
    ensure!(job.approves || deed.published == 0, "a denied call ran");
    if job.pattern == "guarded" && !job.approves {
        ensure!(deed.sessions.is_empty() && ending.status == Status::Aborted, "a denied task ran");
    }
    // Only a yes to a call is asked for again, since the resumed agent would make the call anew.
    let most = if job.approves && job.pattern == "plain" { deed.sessions.len() as u32 } else { 1 };
    ensure!(receipts.answers <= most, "an answered question was asked again");
    Ok(())
}
