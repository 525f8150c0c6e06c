//! Gathers what calls for a follow-up on a pull request: writers' remarks, red CI and conflicts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Error, Result};
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::case::{Case, Gathering, Outstanding, Stop, key_of};
use super::comment::is_own;
use super::{Poll, prompts};
use hermes_git::Mirror;
use hermes_util::text::regex;
use hermes_wasm::forge::{Check, CheckState, PullRequest, Remark, Subject};

#[derive(Default)]
pub struct Orders {
    events: BTreeSet<String>,
    pub remarks: Vec<Remark>,
    failed: Vec<Check>,
    /// The branch conflicts with this base.
    pub conflict: Option<String>,
    /// Checks that are still under way may add a failure, or excuse one.
    awaits_checks: bool,
}

impl Poll<'_> {
    /// Returns whether it has acted on any.
    pub(super) async fn take_orders(&self, case: &mut Case, pull: &PullRequest) -> Result<bool> {
        let orders = self.orders(case, pull).await?;
        let same = case.gathering.take().filter(|it| it.events == orders.events);
        if orders.events.is_empty() {
            return Ok(false);
        }
        let since = same.map_or_else(Timestamp::now, |it| it.since);
        let is_only_ci = orders.remarks.is_empty() && orders.conflict.is_none();
        let quiet =
            if is_only_ci && orders.awaits_checks { WAIT_FOR_CHECKS } else { WAIT_FOR_MORE };
        if Timestamp::now().duration_since(since) < quiet {
            case.outstanding =
                case.outstanding.or((quiet == WAIT_FOR_CHECKS).then_some(Outstanding::FailedCheck));
            case.gathering = Some(Gathering { events: orders.events, since });
            return Ok(false);
        }
        if case.rounds >= self.table.max_rounds {
            case.stop = Some(Stop::NoRoundsLeft);
            return Ok(true);
        }
        let mut logs = Vec::new();
        for (place, check) in orders.failed.iter().enumerate() {
            let log = match place < MOST_LOGS {
                true => self.forge.log(check).await.map_err(Error::msg)?,
                false => String::new(),
            };
            logs.push((check.name.as_str(), self.tasks.config.redactor.text(&log)));
        }
        let text = prompts::for_orders(&orders, &logs);
        self.follow_up(case, text, orders.events, true).await?;
        Ok(true)
    }

    async fn orders(&self, case: &mut Case, pull: &PullRequest) -> Result<Orders> {
        let (subject, mut orders) = (Subject::PullRequest(pull.id.clone()), Orders::default());
        orders.remarks = self.writers_remarks(&subject, &mut case.handled).await?;
        orders.remarks.retain(|remark| !ONLY_THANKS.is_match(&remark.text));
        case.outstanding = None;
        orders.events.extend(orders.remarks.iter().map(|remark| remark_key(&subject, remark)));
        if self.is_behind(case, pull).await? {
            return Ok(orders);
        }
        self.add_failures(&mut orders, case, pull).await?;
        let event = format!("conflict at {}", pull.commit);
        let is_known = case.handled.contains(&event);
        if !pull.is_mergeable && (is_known || self.conflicts(pull).await?) {
            case.outstanding = Some(Outstanding::Conflict);
            if !is_known {
                orders.conflict = Some(pull.base.clone());
                orders.events.insert(event);
            }
        }
        Ok(orders)
    }

    /// Returns the remarks that give orders, but for those `passed_over`. Those of outsiders join
    /// that set, so that nobody is asked about again.
    pub(super) async fn writers_remarks(
        &self,
        subject: &Subject,
        passed_over: &mut BTreeSet<String>,
    ) -> Result<Vec<Remark>> {
        let (service, mut writers, mut found) =
            (self.service_of(subject), BTreeMap::new(), Vec::new());
        for remark in service.remarks(subject).await.map_err(Error::msg)? {
            let key = remark_key(subject, &remark);
            let says_nothing = remark.kind == "approval" || remark.text.trim().is_empty();
            if says_nothing || is_own(&remark) || passed_over.contains(&key) {
                continue;
            }
            if !writers.contains_key(&remark.author) {
                let may_write = service.may_write(&remark.author).await.map_err(Error::msg)?;
                writers.insert(remark.author.clone(), may_write);
            }
            match writers[&remark.author] {
                true => found.push(remark),
                false => drop(passed_over.insert(key)),
            }
        }
        Ok(found)
    }

    /// For a moment after a push, a forge still shows the commit that the follow-up started from.
    async fn is_behind(&self, case: &Case, pull: &PullRequest) -> Result<bool> {
        let Some(task) = self.latest(case).await? else { return Ok(false) };
        let found = task.run.branch_start.and_then(|start| start.on_remote);
        let has_pushed = task.record.landed.is_some_and(|it| it.pushed && it.commit != pull.commit);
        Ok(has_pushed && found.as_ref() == Some(&pull.commit))
    }

    async fn add_failures(
        &self,
        orders: &mut Orders,
        case: &Case,
        pull: &PullRequest,
    ) -> Result<()> {
        let event = |check: &Check| format!("check {} at {}", check.name, pull.commit);
        let checks = self.forge.checks(&pull.commit).await.map_err(Error::msg)?;
        orders.awaits_checks = checks.iter().any(|check| check.state == CheckState::Pending);
        let is_news =
            |it: &Check| it.state == CheckState::Failed && !case.handled.contains(&event(it));
        orders.failed = checks.into_iter().filter(is_news).collect();
        if orders.failed.is_empty() {
            return Ok(());
        }
        let on_base = self.forge.checks(&pull.base).await.map_err(Error::msg)?;
        let is_on_base = |check: &Check, state| {
            on_base.iter().any(|it| it.name == check.name && it.state == state)
        };
        orders.failed.retain(|check| !is_on_base(check, CheckState::Failed));
        orders.awaits_checks |= orders.failed.iter().any(|it| is_on_base(it, CheckState::Pending));
        orders.events.extend(orders.failed.iter().map(event));
        Ok(())
    }

    /// A forge may call a draft unmergeable, or one that it is still looking at. So git decides.
    async fn conflicts(&self, pull: &PullRequest) -> Result<bool> {
        let (home, url) = (&self.tasks.config.home, &self.table.repo);
        let mirror = Mirror::new(self.config, url, Mirror::place(home, self.config, url)?);
        mirror.conflicts(home, &pull.base, &pull.commit).await
    }
}

pub fn remark_key(subject: &Subject, remark: &Remark) -> String {
    format!("{} remark {}", key_of(subject), remark.id)
}

/// Such a remark asks for nothing, so it is not worth a round.
static ONLY_THANKS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^([\W--\?]|\+1|thanks?( you| a lot)?|thx|lgtm|looks good( to me)?|nice|great|perfect|cool)+$",
    )
});

/// What arrives within this time of the last thing makes one follow-up with it.
const WAIT_FOR_MORE: SignedDuration = SignedDuration::from_secs(2);
/// A check that never reports must not hold the others' failures back for ever.
const WAIT_FOR_CHECKS: SignedDuration = SignedDuration::from_mins(20);
const MOST_LOGS: usize = 5;
