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
use super::index::{Among, Candidate};
use super::terms::text_key;
use hermes_config::{Config, Home};
use hermes_core::event::Progress;
use hermes_util::blocking::blocking;
use hermes_util::clock::{spoken, within};
use hermes_util::error::{AtPath, Result};
use hermes_util::files::make_private_dir;
use hermes_util::redact::Redactor;

#[derive(Clone)]
pub struct Meaning {
    memory: FileMemory,
    endpoint: Endpoint,
}

/// An outage holds the time at which the endpoint last failed, unless it has answered since.
pub(super) type Outage = Arc<Mutex<Option<Instant>>>;

/// An embedded text has its vector.
pub struct Embedded {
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
    pub async fn embed(&self, text: &str) -> Option<Embedded> {
        // An endpoint that has just failed is not asked, since one wait is enough for the steps of
        // one task, or for a file of tasks to route.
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
        let examples =
            self.memory.try_ask(move |index| index.candidates(Among::Examples(pattern.as_deref())));
        let compared = async {
            let embedded = self.embed(text).await?;
            let cosines = embedded.cosines(self.memory.vector_file()).await;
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
    /// Returns the text of the nearest task whose pattern the operator chose, that pattern, and the
    /// cosine of the two texts.
    pub async fn nearest_taught(&self) -> Option<(String, String, f32)> {
        let memory = &self.meaning.memory;
        let taught = memory.try_ask(|index| index.candidates(Among::Named)).await.ok()?;
        if taught.is_empty() {
            return None;
        }
        let cosines = self.cosines(memory.vector_file()).await;
        let near = self.near(taught, cosines, Wait::ForAll).await.into_iter();
        let (cosine, id) = near
            .filter_map(|it| Some((it.cosine?, it.task.id)))
            .max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)))?;
        let task = memory.try_ask(move |index| index.select("WHERE id = ? AND named", [id])).await;
        task.ok()?.pop().map(|task| (task.task_text, task.pattern, cosine))
    }

    /// Returns this text's cosine with each of some texts that seldom change.
    pub async fn compare_with(&self, descriptions: &[String]) -> Option<Vec<f32>> {
        let cache = self.meaning.memory.home.cache();
        _ = make_private_dir(&cache);
        let file = VectorFile { path: cache.join("descriptions.vectors") };
        let mut cosines = self.cosines(file.clone()).await;
        let is_new = |text: &&String| !cosines.contains_key(&text_key(text));
        let missing: Vec<String> = descriptions.iter().filter(is_new).cloned().collect();
        for texts in missing.chunks(filling::MOST_TEXTS) {
            let stored = self.meaning.store(&file, texts, self.time_left()).await;
            let stored = stored.inspect_err(|why| self.meaning.warn_once(why)).ok()?;
            cosines.extend(stored.iter().map(|(key, vector)| (*key, self.vector.cosine(vector))));
        }
        descriptions.iter().map(|text| cosines.get(&text_key(text)).copied()).collect()
    }

    /// Returns this text's cosine with a text that has nothing to do with it.
    pub fn with_unrelated(&self) -> f32 {
        self.vector.cosine(&self.model.sample)
    }

    async fn cosines(&self, file: VectorFile) -> HashMap<i64, f32> {
        let (model, vector) = (self.model.clone(), self.vector.clone());
        blocking(move || file.cosines(&model, &vector).at(&file.path)).await.unwrap_or_default()
    }

    async fn near(
        &self,
        tasks: Vec<Candidate>,
        cosines: HashMap<i64, f32>,
        wait: Wait,
    ) -> Vec<Near> {
        let with_cosine =
            |task: Candidate| Near { cosine: cosines.get(&task.text_key).copied(), task };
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

/// An endpoint that has failed is left alone for this long.
const REST: Duration = Duration::from_secs(10);
