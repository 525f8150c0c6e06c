//! Finds the earlier tasks that a pattern is shown.

use std::path::Path;

use super::Planner;
use hermes_config::Config;
use hermes_core::history::TaskRecord;
use hermes_core::pattern::{Brief, MemoryHit};
use hermes_git::top_of;
use hermes_memory::{Circle, Identity, Index, Near, Query, Wait, hit, recall};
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
        match self.records_of(&hits).await {
            Ok(tasks) => {
                for task in tasks.iter().filter(|it| it.is_set_aside() || !may_hear_of(it)) {
                    hits.retain(|hit| hit.task_id != task.task_id);
                }
            }
            // Any of the hits may be another repository's.
            Err(_) => hits.clear(),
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

    async fn records_of(&self, hits: &[MemoryHit]) -> Result<Vec<TaskRecord>> {
        if hits.is_empty() {
            return Ok(Vec::new());
        }
        let ids: Vec<String> = hits.iter().map(|hit| hit.task_id.clone()).collect();
        let known = self
            .memory
            .try_ask(move |index| ids.iter().filter_map(|id| index.task(id).transpose()).collect());
        known.await
    }

    /// Returns what `recall` would give a task with this text.
    pub async fn search(&self, query: Query) -> Result<Vec<MemoryHit>> {
        let (config, wanted) = (self.config.load()?, query.clone());
        let brief = Brief::for_runner("search", &query.text, &config.runner);
        let near = self.near(&config, &query, Wait::ForAll).await;
        let circle = self.circle_at(query.dir.as_ref()).await?;
        let own_circle = circle.clone();
        let find =
            move |index: &Index| recall(index, &wanted, own_circle.as_ref(), near.as_deref());
        let from_file = self.memory.ask(find).await?;
        let may_hear_of = |past: &TaskRecord| circle.as_ref().is_none_or(|it| it.holds(past));
        Ok(self.recall(&config, &brief, query, from_file, may_hear_of).await)
    }

    /// Returns the circle of a run in this folder. A folder that is outside git and has had no task
    /// is no project, so a search from there has no bounds.
    async fn circle_at(&self, dir: &Path) -> Result<Option<Circle>> {
        let Ok(dir) = dir.canonicalize() else { return Ok(None) };
        let circle = Circle::new(&Identity::of(&self.config.home, &dir, None).await, None);
        let own = circle.clone();
        let is_project = top_of(&dir).is_some()
            || self.memory.ask(move |index| index.has_tasks_of(&own)).await?;
        Ok(is_project.then_some(circle))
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
