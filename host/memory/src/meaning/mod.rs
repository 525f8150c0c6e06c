//! This module searches by meaning. It finds how near a text is to earlier tasks, by the vectors of
//! `[embeddings]`.
//!
//! Nothing here fails a search. Without an answer in time, the caller goes on by words alone.

mod endpoint;
mod filling;
mod vector;
mod vector_file;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::endpoint::Endpoint;
use self::vector::{Model, Vector};
use self::vector_file::VectorFile;
use super::FileMemory;
use super::index::Candidate;
use hermes_config::{Config, Home};
use hermes_core::event::Progress;
use hermes_util::blocking::blocking;
use hermes_util::clock::{spoken, within};
use hermes_util::error::{AtPath, Result};
use hermes_util::redact::Redactor;

#[derive(Clone)]
pub struct Meaning {
    memory: FileMemory,
    endpoint: Endpoint,
}

/// An outage holds the time at which the endpoint last failed, unless it has answered since.
pub(super) type Outage = Arc<Mutex<Option<Instant>>>;

/// An embedded text has its vector.
struct Embedded {
    meaning: Meaning,
    model: Model,
    vector: Vector,
    /// The caller waits for further vectors until this time.
    deadline: Instant,
}

/// This pairs a task with its cosine with the text, if the task has a vector yet.
pub struct Near {
    pub(super) task: Candidate,
    pub(super) cosine: Option<f32>,
    /// The task resembles the text if its cosine is at least this.
    floor: f32,
}

impl Near {
    pub(super) fn is_alike(&self) -> bool {
        self.cosine.is_some_and(|cosine| cosine >= self.floor)
    }
}

/// This says how many of the missing vectors a search waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    /// A run that is about to start waits only for the vectors of the last few tasks.
    ForNewest,
    /// The search waits for as many vectors as the timeout allows.
    ForAll,
}

impl FileMemory {
    /// Returns the search by meaning, or `None` unless `[embeddings]` is set.
    pub fn meaning(&self, config: &Config, redactor: &Redactor) -> Option<Meaning> {
        let endpoint =
            Endpoint { settings: config.embeddings.clone()?, redactor: redactor.clone() };
        Some(Meaning { memory: self.clone(), endpoint })
    }

    /// Copies another home's vectors, so that a copy of its memory need not make them again. The
    /// vectors of tasks that the copy lacks do no harm, since a vector is only ever looked up by a
    /// task's text.
    pub async fn copy_vectors_from(&self, other: &Home) {
        let (from, to) = (vector_file_of(other).path, self.vector_file().path);
        _ = blocking(move || std::fs::copy(&from, &to).at(&from)).await;
    }

    /// Erases the vectors of texts that no task has any more.
    pub(super) async fn erase_stray_vectors(&self) -> Result<()> {
        let file = self.vector_file();
        if !file.path.exists() {
            return Ok(());
        }
        let keys = self.ask(|index| index.texts()).await?.iter().map(|it| it.text_key).collect();
        blocking(move || file.retain(&keys).at(&file.path)).await
    }

    fn vector_file(&self) -> VectorFile {
        vector_file_of(&self.home)
    }
}

fn vector_file_of(home: &Home) -> VectorFile {
    VectorFile { path: home.index().with_extension("vectors") }
}

impl Meaning {
    async fn embed(&self, text: &str) -> Option<Embedded> {
        // An endpoint that has just failed is not asked, since one wait is enough for the steps of
        // one task.
        if text.trim().is_empty() || self.is_resting() {
            return None;
        }
        let timeout = self.endpoint.settings.timeout();
        let deadline = Instant::now() + timeout;
        let answer = self.ask(&[text.into()], timeout).await;
        let (model, mut vectors) = answer.inspect_err(|why| self.warn_once(why)).ok()?;
        self.memory.outage.lock().take();
        Some(Embedded { meaning: self.clone(), model, vector: vectors.pop()?, deadline })
    }

    /// Returns the tasks that a run may be given, of one pattern or of all.
    pub async fn near_examples(
        &self,
        text: &str,
        pattern: Option<String>,
        wait: Wait,
    ) -> Option<Vec<Near>> {
        let examples = self.memory.try_ask(move |index| index.examples(pattern.as_deref()));
        let compared = async {
            let embedded = self.embed(text).await?;
            let cosines = embedded.cosines().await;
            Some((embedded, cosines))
        };
        let (examples, compared) = tokio::join!(examples, compared);
        let (embedded, cosines) = compared?;
        Some(embedded.near(examples.ok()?, cosines, wait).await)
    }

    async fn ask(&self, texts: &[String], limit: Duration) -> Result<(Model, Vec<Vector>), String> {
        let late = || format!("it has not answered within {}", spoken(limit));
        let answer = within(limit, self.endpoint.embed(texts)).await.unwrap_or_else(|| Err(late()));
        answer.map_err(|why| {
            let origin =
                self.endpoint.settings.endpoint().map(|it| it.origin().ascii_serialization());
            format!(
                "no vectors come from {}: {why}. Start it, or mend [embeddings] in config.toml",
                origin.unwrap_or_default()
            )
        })
    }

    fn is_resting(&self) -> bool {
        self.memory.outage.lock().is_some_and(|since| since.elapsed() < REST)
    }

    /// Warns once for each spell of failure.
    fn warn_once(&self, why: &str) {
        if self.memory.outage.lock().replace(Instant::now()).is_none() {
            let warning = format!("going by words alone (BM25), because {why}");
            (self.memory.observer)(Progress::Warning(&warning));
        }
    }
}

impl Embedded {
    async fn cosines(&self) -> HashMap<i64, f32> {
        let file = self.meaning.memory.vector_file();
        let (model, vector) = (self.model.clone(), self.vector.clone());
        blocking(move || file.cosines(&model, &vector).at(&file.path)).await.unwrap_or_default()
    }

    async fn near(
        &self,
        tasks: Vec<Candidate>,
        cosines: HashMap<i64, f32>,
        wait: Wait,
    ) -> Vec<Near> {
        // Some models put even unrelated texts close together. The fixed sentence shows how close.
        let unrelated = self.vector.cosine(&self.model.sample).clamp(0.0, 0.9);
        let floor = unrelated + LEAST_NEARNESS * (1.0 - unrelated);
        let with_cosine =
            |task: Candidate| Near { cosine: cosines.get(&task.text_key).copied(), task, floor };
        let mut near: Vec<Near> = tasks.into_iter().map(with_cosine).collect();
        let missing: Vec<_> =
            near.iter().filter(|it| it.cosine.is_none()).map(|it| it.task).collect();
        if missing.is_empty() {
            return near;
        }
        let fresh = self.top_up(missing, wait).await;
        for it in &mut near {
            it.cosine = it.cosine.or(fresh.get(&it.task.text_key).copied());
        }
        let left = near.iter().filter(|it| it.cosine.is_none()).count();
        if left > 0 {
            let command = self.meaning.memory.home.command();
            (self.meaning.memory.observer)(Progress::Warning(&format!(
                "{left} of the past tasks have no vector yet, and are found by their words. `{command} \
                 memory embed` makes them all"
            )));
            self.meaning.fill_in_background();
        }
        near
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

/// A task resembles a text from this part of the way between an unrelated text and the same text.
const LEAST_NEARNESS: f32 = 0.3;
/// An endpoint that has failed is left alone for this long.
const REST: Duration = Duration::from_secs(10);
