//! Finds the earlier tasks that a pattern is shown.

use super::Planner;
use hermes_config::Config;
use hermes_core::history::TaskRecord;
use hermes_core::pattern::{Brief, MemoryHit};
use hermes_memory::{Near, Query, Wait, hit, recall};
use hermes_util::error::Result;

impl Planner {
    /// Returns the hits that a run would get: the memory plugin's, or else those of the file.
    pub(super) async fn recall(
        &self,
        config: &Config,
        brief: &Brief,
        query: Query,
        from_file: Vec<(TaskRecord, f32)>,
        may_hear_of: impl Fn(&TaskRecord) -> bool,
    ) -> Vec<MemoryHit> {
        let mut hits = match &query.pattern {
            Some(pattern) => self.delivery.retrieve(config, pattern, brief, query.limit).await,
            None => Vec::new(),
        };
        // A plugin may not know what has become of a task, but the file does.
        for task in self.records_of(&hits).await {
            if task.is_set_aside() || !may_hear_of(&task) {
                hits.retain(|hit| hit.task_id != task.task_id);
            }
        }
        // A service may take minutes to index what it was sent.
        if hits.is_empty() {
            let heard = from_file.iter().filter(|(task, _)| may_hear_of(task));
            hits = heard.map(|(task, score)| hit(task, *score)).collect();
        }
        // Lines that the original system wrote hold text that is not redacted.
        for hit in &mut hits {
            hit.body = self.config.redactor.text(&hit.body);
        }
        hits
    }

    async fn records_of(&self, hits: &[MemoryHit]) -> Vec<TaskRecord> {
        if hits.is_empty() {
            return Vec::new();
        }
        let ids: Vec<String> = hits.iter().map(|hit| hit.task_id.clone()).collect();
        let known = self
            .memory
            .try_ask(move |index| ids.iter().filter_map(|id| index.task(id).transpose()).collect());
        known.await.unwrap_or_default()
    }

    /// Returns what `recall` would give a task with this text.
    pub async fn search(&self, query: Query) -> Result<Vec<MemoryHit>> {
        let (config, wanted) = (self.config.load()?, query.clone());
        let brief = Brief::for_runner("search", &query.text, &config.runner);
        let near = self.near(&config, &query, Wait::ForAll).await;
        let from_file =
            self.memory.ask(move |index| recall(index, &wanted, near.as_deref())).await?;
        Ok(self.recall(&config, &brief, query, from_file, |_| true).await)
    }

    pub(super) async fn near(
        &self,
        config: &Config,
        query: &Query,
        wait: Wait,
    ) -> Option<Vec<Near>> {
        let meaning = self.memory.meaning(config, &self.config.redactor)?;
        meaning.near_examples(&query.text, query.pattern.clone(), wait).await
    }

    /// Starts making the vectors that memory lacks, while an agent works or while a host serves.
    pub fn fill_vectors(&self, config: &Config) {
        if let Some(meaning) = self.memory.meaning(config, &self.config.redactor) {
            meaning.fill_in_background();
        }
    }
}
