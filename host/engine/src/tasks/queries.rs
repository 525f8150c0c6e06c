//! Reads tasks. The store answers for the tasks that it has, and memory answers for all the others.

use std::collections::HashMap;

use jiff::ZonedDateTime;

use super::{Refusal, Tasks};
use hermes_config::Config;
use hermes_core::budget::{Balance, DailyLimits};
use hermes_core::history::{TaskRecord, TaskView};
use hermes_core::state::TaskState;
use hermes_memory::{Listing, hit};
use hermes_store::{Counts, Selection};
use hermes_util::error::Result;

impl Tasks {
    /// Returns `start` if it is a whole id, or else the id of the only task whose id starts with
    /// it.
    pub async fn whole_id(&self, start: &str) -> Result<String, Refusal> {
        let stored = self.stored(Selection::StartingWith(start.into())).await;
        let mut ids: Vec<String> = stored.into_iter().map(|state| state.id).collect();
        if !ids.iter().any(|id| id == start) {
            let start = start.to_owned();
            let question = move |index: &hermes_memory::Index| index.starting_with(&start);
            // A busy index must not keep a running task from being cancelled.
            let remembered = match ids.is_empty() {
                true => self.memory.ask(question).await?,
                false => self.memory.try_ask(question).await.unwrap_or_default(),
            };
            ids.extend(remembered.into_iter().map(|task| task.task_id));
        }
        ids.sort();
        ids.dedup();
        match ids.as_slice() {
            [] => Err(Refusal::NoSuchTask(start.into())),
            [id] => Ok(id.clone()),
            [first, ..] if first == start => Ok(first.clone()),
            _ => Err(Refusal::Invalid(format!(
                "several tasks' ids start with {start:?}. Give more of the id"
            ))),
        }
    }

    pub async fn view(&self, id: &str) -> Result<TaskView, Refusal> {
        match self.stored(Selection::Ids(vec![id.into()])).await.pop() {
            Some(state) => Ok(state.view()),
            None => Ok(self.record(id).await?.view()),
        }
    }

    /// Lists tasks, the newest first.
    pub async fn list(&self, listing: Listing) -> Result<Vec<TaskView>> {
        let is_first_page = listing.before.is_none() && listing.text.is_none();
        let ahead = match is_first_page {
            true => self.stored(Selection::AheadOfMemory).await,
            false => Vec::new(),
        };
        let (wanted, ahead_ids) =
            (listing.clone(), ahead.iter().map(|it| it.id.clone()).collect::<Vec<_>>());
        let (records, missing) = self
            .memory
            .ask(move |index| Ok((index.list(&wanted)?, index.lacking(&ahead_ids)?)))
            .await?;

        let ids = records.iter().map(|record| record.task_id.clone()).collect();
        let stored = self.stored(Selection::Ids(ids)).await.into_iter();
        let stored: HashMap<_, _> = stored.map(|state| (state.id.clone(), state)).collect();
        let view = |record: &TaskRecord| {
            stored.get(&record.task_id).map_or_else(|| record.view(), TaskState::view)
        };
        let unrecorded =
            ahead.iter().rev().filter(|state| missing.contains(&state.id) && !state.is_off_record);
        let unrecorded = unrecorded.map(TaskState::view).filter(|task| {
            listing.pattern.as_ref().is_none_or(|pattern| *pattern == task.pattern)
                && listing.status.as_ref().is_none_or(|status| *status == task.status.to_string())
        });
        Ok(unrecorded.chain(records.iter().map(view)).take(listing.limit).collect())
    }

    /// Returns the past tasks that this task's pattern was given, each with its text as memory has
    /// it now. So a forgotten task's text is gone from here too.
    pub async fn recalled(&self, id: &str) -> Result<Vec<(String, Option<String>)>, Refusal> {
        self.view(id).await?;
        let mut hits = Vec::new();
        for past_id in self.memory.task(id).await?.unwrap_or_default().recalled {
            let past = self.memory.task(&past_id).await?;
            hits.push((past_id, past.map(|task| self.config.redactor.text(&hit(&task, 0.0).body))));
        }
        Ok(hits)
    }

    /// Returns the limits that hold today, which are this config's or the fleet's.
    pub async fn daily_limits(&self, config: &Config) -> Result<DailyLimits> {
        let midnight = ZonedDateTime::now().start_of_day();
        let own = DailyLimits {
            since: midnight.map_or(0, |time| time.timestamp().as_millisecond()),
            budget_usd: config.daily_budget_usd,
            attempts: config.daily_attempts,
        };
        self.store.daily_limits(own).await
    }

    /// Returns where today's budget stands, if there is one. It does not wait long for a busy
    /// index.
    pub async fn balance(&self, config: &Config) -> Result<Option<Balance>> {
        let limits = self.daily_limits(config).await?;
        let Some(budget) = limits.budget_usd else { return Ok(None) };
        let stored = self.store.charges(limits.since).await?;
        let remembered = self.memory.try_ask(move |index| index.ledger(&limits, &[])).await?;
        Ok(Some(Balance::of(budget, stored.iter().chain(&remembered.charges))))
    }

    pub async fn counts(&self) -> Result<Counts> {
        self.store.counts().await
    }

    pub(super) async fn record(&self, id: &str) -> Result<TaskRecord, Refusal> {
        self.memory.task(id).await?.ok_or_else(|| Refusal::NoSuchTask(id.into()))
    }

    /// Returns no tasks if the store cannot be read, so that the history stays readable. Recovery
    /// warns of such a store.
    async fn stored(&self, selection: Selection) -> Vec<TaskState> {
        self.store.tasks(selection).await.unwrap_or_default()
    }
}
