//! Lets a task that awaits a grant go on once its pattern has that grant.

use std::collections::HashMap;

use super::Worker;
use crate::tasks::KeptVersions;
use hermes_config::Config;
use hermes_core::approver::{Answer, BY_GRANT, Question};
use hermes_core::state::Subject;
use hermes_util::error::Result;

/// The host remembers what each waiting task's question is about, by the question's id.
#[derive(Default)]
pub struct AwaitedGrants(HashMap<String, Awaited>);

struct Awaited {
    subject: Subject,
    /// A task that is between two stages has its own version of the pattern.
    is_staged: bool,
}

impl AwaitedGrants {
    pub async fn release(
        &mut self,
        worker: &Worker,
        waiting: &[Question],
        config: &Config,
    ) -> Result<()> {
        let (mut known, mut grants) = (std::mem::take(&mut self.0), HashMap::new());
        let (registry, kept) = (&worker.routing.registry, KeptVersions::new(&*worker.store));
        for Question { id, task_id, .. } in waiting {
            let awaited = match known.remove(id) {
                Some(awaited) => awaited,
                None => match Awaited::read(worker, task_id, id).await? {
                    Some(awaited) => awaited,
                    None => continue,
                },
            };
            if let Subject::Grant { pattern, tools } = &awaited.subject {
                let key = (pattern.clone(), awaited.is_staged.then_some(task_id));
                if !grants.contains_key(&key) {
                    let grant = match awaited.is_staged {
                        true => kept.grant_of(task_id, pattern, registry, config).await,
                        false => registry.usable(pattern, config).await.map(|it| it.grant()),
                    };
                    grants.insert(key.clone(), grant.ok());
                }
                if grants[&key].as_ref().is_some_and(|grant| grant.missing(tools).is_empty()) {
                    // If the answer is not stored, the next round tries again.
                    let answer = Answer::new(true, BY_GRANT);
                    _ = worker.tasks.answer(task_id, Some(id.clone()), answer).await;
                }
            }
            self.0.insert(id.clone(), awaited);
        }
        Ok(())
    }
}

impl Awaited {
    /// Returns `None` if the task no longer has this question.
    async fn read(worker: &Worker, task_id: &str, question_id: &str) -> Result<Option<Self>> {
        let Some(state) = worker.store.task(task_id).await? else { return Ok(None) };
        let is_staged = state.run.workflow.is_some();
        let open = state.question.filter(|open| open.question.id == question_id);
        Ok(open.map(|open| Self { subject: open.subject, is_staged }))
    }
}
