//! Starts and cancels work as an issue's label comes and goes.

use std::collections::BTreeSet;

use anyhow::{Error, Result};
use jiff::Timestamp;

use super::case::{Case, Stop};
use super::{Poll, prompts};
use hermes_core::forge::ForgeLink;
use hermes_core::task::Task;
use hermes_util::text::one_line;
use hermes_wasm::forge::{Issue, Labelling, Subject};

impl Poll<'_> {
    pub(super) async fn heed_issue(
        &self,
        case: &mut Case,
        revision: Option<&String>,
    ) -> Result<()> {
        let Some(id) = case.issue.clone() else { return Ok(()) };
        let is_known = match revision {
            Some(revision) => case.knows(revision),
            None => case.stop == Some(Stop::Withdrawn),
        };
        // A pull request that has just ended gets its verdict before a new label counts.
        if is_known || (case.fate.is_some() && !case.is_at_rest) {
            return Ok(());
        }
        // A list may miss an issue while its pages shift, so only the issue itself withdraws one.
        let began = Timestamp::now();
        let issue = self.tracker.issue(&id, &self.table.label).await.map_err(Error::msg)?;
        let issue = issue.filter(|issue| issue.is_open);
        match issue.and_then(|issue| issue.labelling.clone().zip(Some(issue))) {
            Some((labelling, _)) if case.handled.contains(&key_of(&labelling)) => {}
            Some((labelling, issue)) => self.take(case, &id, &issue, &labelling).await?,
            None if case.is_at_rest => {}
            None => case.stop = Some(Stop::Withdrawn),
        }
        revision.inspect(|revision| case.note_look(revision, began));
        Ok(())
    }

    /// Acts on a label that has been put on since the last look.
    async fn take(
        &self,
        case: &mut Case,
        id: &str,
        issue: &Issue,
        labelling: &Labelling,
    ) -> Result<()> {
        let event = key_of(labelling);
        if !self.tracker.may_write(&labelling.by).await.map_err(Error::msg)? {
            case.stop = case.stop.or((!case.is_at_rest).then_some(Stop::Withdrawn));
            case.handled.insert(event);
            return Ok(());
        }
        if case.pull.is_some() && case.fate.is_none() && case.stop != Some(Stop::TakenOver) {
            (case.stop, case.rounds, case.counted_from) = (None, 0, case.tasks.len());
            case.handled.insert(event);
            return Ok(());
        }
        let is_outsiders = !self.tracker.may_write(&issue.author).await.map_err(Error::msg)?;
        let remarks =
            self.writers_remarks(&Subject::Issue(id.into()), &mut BTreeSet::new()).await?;
        self.cancel_latest(case).await?;
        case.begin_afresh();
        if is_outsiders && labelling.is_edited_since {
            case.stop = Some(Stop::EditedByOutsider);
            case.handled.insert(event);
            return Ok(());
        }
        let task = self.table.options.task(&prompts::for_issue(issue, is_outsiders, &remarks))?;
        let link = ForgeLink {
            forge: self.name.into(),
            issue: Some(id.into()),
            closing_line: Some(one_line(&issue.closing_line, 200)).filter(|line| !line.is_empty()),
        };
        // An issue may hold a stranger's words, so only its own table can turn the sandbox off.
        let task = Task { forge: Some(link), sandbox: task.sandbox.or(Some(true)), ..task };
        self.start(case, task, BTreeSet::from([event]), false).await
    }
}

fn key_of(labelling: &Labelling) -> String {
    format!("label {}", labelling.id)
}
