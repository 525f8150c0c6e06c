//! Gets the vectors that tasks still lack, the newest first. One process does that at a time.

use std::cmp::Reverse;
use std::fs::File;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::vector::Vector;
use super::{Embedded, Meaning, Wait};
use crate::index::Candidate;
use crate::terms::text_key;
use hermes_util::blocking::blocking;
use hermes_util::error::{AtPath, Error, Result};

impl Meaning {
    /// Gets the missing vectors in the background. The work may go on for as long as the process
    /// lives, and so gives a server time to load its model.
    pub fn fill_in_background(&self) {
        let meaning = self.clone();
        tokio::spawn(async move {
            if let Some(_turn) = meaning.try_turn()
                && let Err(error) = meaning.fill_missing(|_, _| {}).await
            {
                meaning.warn_once(&error.to_string());
            }
        });
    }

    /// Returns how many vectors it has made. `progress` hears that count and the total.
    pub async fn fill(&self, progress: impl Fn(usize, usize)) -> Result<usize> {
        let _turn = self.memory.home.wait_for_lock(LOCK).await?;
        self.fill_missing(progress).await
    }

    async fn fill_missing(&self, progress: impl Fn(usize, usize)) -> Result<usize> {
        let (model, _) = self.ask(&[], PATIENCE).await.map_err(Error::Usage)?;
        let file = self.memory.vector_file();
        // This step also reveals a file that cannot be written, before any text is sent for
        // nothing.
        let known = blocking(move || {
            file.add(&model, &[]).and_then(|()| file.cosines(&model, &model.sample)).at(&file.path)
        });
        let known = known.await?;
        let mut missing = self.memory.ask(|index| index.texts()).await?;
        missing.retain(|task| !known.contains_key(&task.text_key));
        let mut missing = in_order(missing);
        let total = missing.len();
        while !missing.is_empty() {
            self.fill_batch(&mut missing, PATIENCE).await.map_err(Error::Usage)?;
            progress(total - missing.len(), total);
        }
        if total > 0 {
            // A task may have been forgotten while its text was on its way.
            self.memory.erase_stray_vectors().await?;
        }
        Ok(total)
    }

    /// Takes a batch off the end of `missing`.
    async fn fill_batch(
        &self,
        missing: &mut Vec<Candidate>,
        limit: Duration,
    ) -> Result<Vec<(i64, Vector)>, String> {
        let ids: Vec<i64> = missing.iter().rev().take(MOST_TEXTS).map(|task| task.id).collect();
        let batch = self.memory.try_ask(move |index| {
            let (mut texts, mut taken, mut bytes) = (Vec::new(), 0, 0);
            while taken < ids.len() && bytes < MOST_BYTES {
                for task in index.select("WHERE id = ?", [ids[taken]])? {
                    bytes += task.task_text.len().min(MOST_BYTES / 4);
                    texts.push(task.task_text);
                }
                taken += 1;
            }
            Ok((texts, taken))
        });
        let (texts, taken) = batch.await.map_err(|error| error.to_string())?;
        missing.truncate(missing.len() - taken);
        self.store(&texts, limit).await
    }

    /// Embeds texts, and keeps their vectors if it can.
    async fn store(&self, texts: &[String], limit: Duration) -> Result<Vec<(i64, Vector)>, String> {
        let (model, vectors) = self.ask(texts, limit).await?;
        let keyed: Vec<_> = texts.iter().map(|text| text_key(text)).zip(vectors).collect();
        let (file, own) = (self.memory.vector_file(), keyed.clone());
        let added = blocking(move || file.add(&model, &own).at(&file.path)).await;
        added.map(|()| keyed).map_err(|error| error.to_string())
    }

    fn try_turn(&self) -> Option<File> {
        self.memory.home.lock_file(LOCK).ok().filter(|file| file.try_lock().is_ok())
    }
}

impl Embedded {
    /// Returns the cosines of those missing tasks whose vectors come in time. The rest can wait.
    pub(super) async fn top_up(&self, missing: Vec<Candidate>, wait: Wait) -> HashMap<i64, f32> {
        let (mut missing, mut cosines) = (in_order(missing), HashMap::default());
        let Some(_turn) = self.meaning.try_turn() else { return cosines };
        while let Ok(batch) = self.meaning.fill_batch(&mut missing, self.time_left()).await {
            cosines.extend(batch.iter().map(|(key, vector)| (*key, self.vector.cosine(vector))));
            if missing.is_empty() || wait == Wait::ForNewest || self.time_left().is_zero() {
                break;
            }
        }
        cosines
    }
}

/// Keeps one task for each text, and puts the newest last.
fn in_order(mut tasks: Vec<Candidate>) -> Vec<Candidate> {
    let mut seen = HashSet::default();
    tasks.sort_by_key(|task| Reverse(task.id));
    tasks.retain(|task| seen.insert(task.text_key));
    tasks.reverse();
    tasks
}

const LOCK: &str = "vectors";
/// This many texts and the sample make a batch that any server takes. A batch is small, since a
/// search may have to queue behind it.
const MOST_TEXTS: usize = 31;
const MOST_BYTES: usize = 4000;
/// Filling can be patient, because nobody waits for its answers, and a server may have to load its
/// model first.
const PATIENCE: Duration = Duration::from_mins(2);
