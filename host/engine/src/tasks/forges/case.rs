//! Keeps what the host knows of each issue and pull request. None of it is anybody's words, so a
//! forgotten task leaves no text here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::health::Health;
use hermes_core::forge::Fate;
use hermes_store::{NO_QUOTA, PluginData};
use hermes_util::text::short_digest;
use hermes_wasm::forge::Subject;

/// A case is an issue with its pull request, or a pull request that was opened by hand.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Case {
    pub key: String,
    pub issue: Option<String>,
    pub look: Option<Look>,
    pub pull: Option<String>,
    pub pull_url: Option<String>,
    /// The thread's tasks have these ids, oldest first.
    pub tasks: Vec<String>,
    /// The rounds and the budget count from when the case had this many tasks.
    pub counted_from: usize,
    pub rounds: u32,
    /// The events with these keys have had their effect.
    pub handled: BTreeSet<String>,
    pub step: Option<Step>,
    pub question: Option<ShownQuestion>,
    pub gathering: Option<Gathering>,
    /// This is what is still wrong with the pull request, as of the last look.
    pub outstanding: Option<Outstanding>,
    pub refused_landing: Option<RefusedLanding>,
    pub stop: Option<Stop>,
    pub fate: Option<Fate>,
    /// The host keeps one comment on the issue, and at most one on the pull request.
    pub comments: BTreeMap<String, OwnComment>,
    /// Nothing is left to do until the issue is labelled again.
    pub is_at_rest: bool,
}

/// The host has read the issue at this revision, between these times.
#[derive(Clone, Serialize, Deserialize)]
pub struct Look {
    revision: String,
    first: Timestamp,
    last: Timestamp,
}

/// A step is about to be taken, or has been. Once it has, its events count as handled.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub deed: Deed,
    pub events: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Deed {
    Start { task: String, is_round: bool },
    Answer { question: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ShownQuestion {
    pub id: String,
    /// The remarks with these keys were there before it, so they do not answer it.
    pub earlier: BTreeSet<String>,
}

/// These events call for a follow-up, and no other has joined them since this time.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gathering {
    pub events: BTreeSet<String>,
    pub since: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RefusedLanding {
    pub times: u32,
    pub next_try: Timestamp,
}

#[derive(Clone, Copy, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outstanding {
    Conflict,
    /// A check has failed, and its follow-up waits for the others.
    FailedCheck,
}

/// The host looks out for the reopening of a pull request that was closed unmerged.
#[derive(Serialize, Deserialize)]
pub struct Lookout {
    pub case: String,
    pub since: Timestamp,
    pub last: Timestamp,
}

/// A stop says why the host takes no more orders for a case.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Withdrawn,
    EditedByOutsider,
    NoRoundsLeft,
    NoMoneyLeft,
    /// Its task has been forgotten, or its worktree discarded.
    TakenOver,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct OwnComment {
    /// The comment starts with this, so it can be found if its id was never stored.
    pub marker: String,
    pub id: Option<String>,
    pub digest: String,
}

impl Case {
    pub fn of_issue(id: &str) -> Self {
        Self {
            key: format!("issue {id}"),
            issue: Some(id.into()),
            is_at_rest: true,
            ..Self::default()
        }
    }

    pub fn of_pull_request(id: &str) -> Self {
        Self { key: format!("pull request {id}"), ..Self::default() }
    }

    /// Makes the case as it was before its first task, but for its comment on the issue.
    pub fn begin_afresh(&mut self) {
        let Self { key, issue, mut comments, .. } = std::mem::take(self);
        comments.retain(|subject, _| *subject == key);
        *self = Self { key, issue, comments, ..Self::default() };
    }

    pub fn subjects(&self) -> Vec<Subject> {
        let pull = self.pull.clone().map(Subject::PullRequest);
        self.issue.clone().map(Subject::Issue).into_iter().chain(pull).collect()
    }

    /// Says whether the issue need not be read. A forge counts whole seconds, so a revision tells
    /// that only once it has lasted for longer.
    pub fn knows(&self, revision: &str) -> bool {
        let has_lasted =
            |look: &Look| look.last.duration_since(look.first) > SignedDuration::from_secs(2);
        self.look.as_ref().is_some_and(|look| look.revision == revision && has_lasted(look))
    }

    /// `began` is when the host asked for the issue.
    pub fn note_look(&mut self, revision: &str, began: Timestamp) {
        let same = self.look.take().filter(|look| look.revision == revision);
        let first = same.map_or(began, |look| look.first);
        self.look = Some(Look { revision: revision.into(), first, last: began });
    }
}

pub fn key_of(subject: &Subject) -> String {
    match subject {
        Subject::Issue(id) => format!("issue {id}"),
        Subject::PullRequest(id) => format!("pull request {id}"),
    }
}

/// This holds one forge's cases. Those at rest lie apart, so that a poll does not read them all.
#[derive(Clone)]
pub struct Cases(pub Arc<dyn PluginData>);

impl Cases {
    pub async fn open(&self) -> Result<Vec<Case>> {
        self.read_all(OPEN).await
    }

    /// Returns the stored case with this one's key, or else this one.
    pub async fn find(&self, new: Case) -> Result<Case> {
        match self.read(format!("{OPEN}{}", new.key)).await? {
            Some(case) => Ok(case),
            None => Ok(self.read(format!("{AT_REST}{}", new.key)).await?.unwrap_or(new)),
        }
    }

    pub async fn save(&self, case: &Case) -> Result<()> {
        let open = format!("{OPEN}{}", case.key);
        if !case.is_at_rest {
            return self.write(open, case).await;
        }
        self.write(format!("{AT_REST}{}", case.key), case).await?;
        Ok(self.0.delete(open).await?)
    }

    /// A landing cannot wait for the forge's lock, which its own poll may hold. So it leaves a note.
    pub async fn note_landing(&self, task_id: &str, pull: &str) -> Result<()> {
        self.write(format!("{LANDED}{task_id}"), &pull).await
    }

    /// Returns each note's task and pull request.
    pub async fn landings(&self) -> Result<Vec<(String, String)>> {
        let mut landings = Vec::new();
        for key in self.0.keys(LANDED.into()).await? {
            let task_id = key[LANDED.len()..].to_owned();
            landings.extend(self.read(key).await?.map(|pull| (task_id, pull)));
        }
        Ok(landings)
    }

    pub async fn clear_landing(&self, task_id: &str) -> Result<()> {
        Ok(self.0.delete(format!("{LANDED}{task_id}")).await?)
    }

    pub async fn lookouts(&self) -> Result<Vec<Lookout>> {
        self.read_all(LOOKOUT).await
    }

    pub async fn keep_lookout(&self, lookout: &Lookout) -> Result<()> {
        self.write(format!("{LOOKOUT}{}", lookout.case), lookout).await
    }

    pub async fn end_lookout(&self, lookout: &Lookout) -> Result<()> {
        Ok(self.0.delete(format!("{LOOKOUT}{}", lookout.case)).await?)
    }

    /// Returns the id of the pull request that the host has opened for a branch.
    pub async fn pull_of(&self, branch: &str) -> Result<Option<String>> {
        self.read(format!("{BRANCH}{}", short_digest(branch))).await
    }

    pub async fn note_branch(&self, branch: &str, pull: &str) -> Result<()> {
        self.write(format!("{BRANCH}{}", short_digest(branch)), &pull).await
    }

    pub async fn health(&self) -> Result<Health> {
        Ok(self.read(HEALTH.into()).await?.unwrap_or_default())
    }

    pub async fn set_health(&self, health: &Health) -> Result<()> {
        self.write(HEALTH.into(), health).await
    }

    async fn read_all<T: DeserializeOwned>(&self, prefix: &str) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for key in self.0.keys(prefix.into()).await? {
            all.extend(self.read(key).await?);
        }
        Ok(all)
    }

    async fn read<T: DeserializeOwned>(&self, key: String) -> Result<Option<T>> {
        Ok(self.0.get(key).await?.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    async fn write(&self, key: String, value: &(impl Serialize + Sync)) -> Result<()> {
        let bytes = serde_json::to_vec(value)?;
        if self.0.get(key.clone()).await?.as_ref() != Some(&bytes) {
            self.0.set(key, bytes, NO_QUOTA).await?;
        }
        Ok(())
    }
}

const OPEN: &str = "open ";
const AT_REST: &str = "at rest ";
const LANDED: &str = "landed ";
const LOOKOUT: &str = "lookout ";
const BRANCH: &str = "branch ";
const HEALTH: &str = "health";
