//! Finds where a case's latest task stands, and does what that calls for.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use super::Poll;
use super::case::{Case, RefusedLanding, ShownQuestion, Stop};
use super::comment::Standing;
use super::orders::remark_key;
use super::steps::is_at_work;
use crate::tasks::LandOptions;
use hermes_core::history::TaskStatus;
use hermes_core::reason::ReasonCode;
use hermes_core::state::TaskState;
use hermes_util::text::{clip, one_line};
use hermes_wasm::forge::PullRequest;

/// A reply is what writers have said since a question was shown.
struct Reply {
    text: String,
    by: String,
    events: BTreeSet<String>,
}

impl Poll<'_> {
    /// Returns `None` if the comment is to stay as it is.
    pub(super) async fn work(
        &self,
        case: &mut Case,
        pull: Option<PullRequest>,
    ) -> Result<Option<Standing>> {
        if case.is_at_rest {
            return Ok(None);
        }
        if let Some(fate) = case.fate {
            return Ok(self.conclude(case, fate).await?.then_some(Standing::Ended(fate)));
        }
        if case.stop == Some(Stop::Withdrawn) {
            self.cancel_latest(case).await?;
        }
        let latest = self.latest(case).await?;
        if latest.is_none() && !case.tasks.is_empty() {
            case.stop = Some(Stop::TakenOver);
        }
        let standing = match latest.filter(|_| case.stop.is_none()) {
            Some(task) if is_at_work(&task) => self.while_at_work(case, &task).await?,
            Some(task) => self.after_end(case, &task, pull).await?,
            None => None,
        };
        Ok(case.stop.map(Standing::Stopped).or(standing))
    }

    async fn while_at_work(&self, case: &mut Case, task: &TaskState) -> Result<Option<Standing>> {
        let Some(question) = task.view().question else { return Ok(Some(Standing::Working)) };
        if !question.from_agent {
            return Ok(Some(Standing::AwaitsOperator));
        }
        let Some(Reply { text, by, events }) = self.reply_to(case, &question.id).await? else {
            return Ok(Some(Standing::Asking { text: question.text, choices: question.choices }));
        };
        self.answer(case, question.id, text, by, events).await?;
        Ok(Some(Standing::Working))
    }

    async fn after_end(
        &self,
        case: &mut Case,
        task: &TaskState,
        pull: Option<PullRequest>,
    ) -> Result<Option<Standing>> {
        let record = &task.record;
        if let Some(reason) = record.reason.as_ref().filter(|it| it.code == ReasonCode::NeedsAnswer)
        {
            // A reply may have come just as the agent gave up waiting.
            let is_shown = case.question.is_some();
            case.question.iter_mut().for_each(|shown| shown.id.clone_from(&task.id));
            let Some(Reply { text, events, .. }) = self.reply_to(case, &task.id).await? else {
                let text = reason.cause.trim_start_matches("The agent asks: ").into();
                return Ok((!is_shown).then_some(Standing::Asking { text, choices: Vec::new() }));
            };
            self.follow_up(case, text, events, false).await?;
            return Ok(Some(Standing::Working));
        }
        let is_unlanded = |task: &TaskState| {
            let record = &task.record;
            let has_changes = record.changes.as_ref().is_some_and(|it| !it.is_empty());
            has_changes
                && !record.is_undone
                && record.landed.as_ref().is_none_or(|it| !it.is_complete())
        };
        let is_completed = record.status == TaskStatus::Completed;
        let is_taken_over = record.is_undone && case.pull.is_none();
        if is_completed && (is_taken_over || self.states(case).await?.iter().any(is_unlanded)) {
            return self.land(case, task).await;
        }
        if let Some(pull) = pull
            && self.take_orders(case, &pull).await?
        {
            return Ok(Some(Standing::Working));
        }
        Ok(Some(match &record.reason {
            _ if record.landed.is_some() => Standing::Landed,
            Some(reason) => Standing::Failed(reason.cause.clone()),
            None => Standing::ChangedNothing(record.summary.clone()),
        }))
    }

    /// A refused landing is tried again, less and less often, since the operator may mend its cause.
    async fn land(&self, case: &mut Case, task: &TaskState) -> Result<Option<Standing>> {
        if task.record.is_undone || task.record.is_discarded {
            case.stop = Some(Stop::TakenOver);
            return Ok(None);
        }
        let Some(reach) = self.table.land else { return Ok(Some(Standing::AwaitsOperator)) };
        if case.refused_landing.as_ref().is_some_and(|it| it.next_try > Timestamp::now()) {
            return Ok(None);
        }
        self.save(case).await?;
        let options = LandOptions { is_unattended: true, ..reach.into() };
        let Err(refusal) = Box::pin(self.tasks.land(&task.id, options)).await else {
            self.adopt_landings().await?;
            *case = Case { refused_landing: None, ..self.cases.find(case.clone()).await? };
            self.open_pull_request(case).await?;
            return Ok(Some(Standing::Landed));
        };
        let times = case.refused_landing.as_ref().map_or(0, |it| it.times);
        let pause = self.table.poll.saturating_mul(2u32.saturating_pow(times)).min(LONGEST_PAUSE);
        case.refused_landing =
            Some(RefusedLanding { times: times + 1, next_try: Timestamp::now() + pause });
        Ok(Some(Standing::NotLanded(refusal.to_string())))
    }

    /// A question's first look only notes which remarks were there before it is shown.
    async fn reply_to(&self, case: &mut Case, question: &str) -> Result<Option<Reply>> {
        let shown = case.question.clone().filter(|shown| shown.id == question);
        let is_new = shown.is_none();
        let mut earlier = shown.map(|shown| shown.earlier).unwrap_or_default();
        let (mut texts, mut events, mut by) = (Vec::new(), BTreeSet::new(), None);
        for subject in case.subjects() {
            for remark in self.writers_remarks(&subject, &mut earlier).await? {
                events.insert(remark_key(&subject, &remark));
                by = Some(format!("{}:{}", self.name, one_line(&remark.author, 100)));
                texts.push(remark.text);
            }
        }
        if is_new {
            earlier.append(&mut events);
        }
        case.question = Some(ShownQuestion { id: question.into(), earlier });
        let text = clip(&texts.join("\n\n"), LONGEST_REPLY).into_owned();
        Ok(by.filter(|_| !is_new).map(|by| Reply { text, by, events }))
    }
}

const LONGEST_PAUSE: std::time::Duration = std::time::Duration::from_mins(30);
/// This many characters always fit an answer's bytes.
const LONGEST_REPLY: usize = 2500;
