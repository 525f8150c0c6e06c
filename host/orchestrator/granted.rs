//! Lets a task that awaits a grant go on once its pattern has it.

use std::collections::HashMap;

use super::Worker;
use crate::config::Config;
use crate::model::approver::{Answer, BY_GRANT, Question};
use crate::model::state::Subject;
use crate::util::error::Result;

/// What each waiting task's question is about, by the question's id.
#[derive(Default)]
pub struct AwaitedGrants(HashMap<String, Subject>);

impl AwaitedGrants {
    pub async fn release(
        &mut self,
        worker: &Worker,
        waiting: &[Question],
        config: &Config,
    ) -> Result<()> {
        let (mut known, mut grants) = (std::mem::take(&mut self.0), HashMap::new());
        for Question { id, task_id, .. } in waiting {
            let subject = match known.remove(id) {
                Some(subject) => subject,
                None => match worker.store.task(task_id).await?.and_then(|state| state.question) {
                    Some(open) if open.question.id == *id => open.subject,
                    _ => continue,
                },
            };
            if let Subject::Grant { pattern, tools } = &subject {
                if !grants.contains_key(pattern) {
                    let plugin = worker.for_attempts.routing.registry.usable(pattern, config).await;
                    grants.insert(pattern.clone(), plugin.ok().map(|plugin| plugin.grant()));
                }
                if grants[pattern].as_ref().is_some_and(|grant| grant.missing(tools).is_empty()) {
                    // If it is not stored, the next round tries again.
                    let answer = Answer::new(true, BY_GRANT);
                    _ = worker.tasks.answer(task_id, Some(id.clone()), answer).await;
                }
            }
            self.0.insert(id.clone(), subject);
        }
        Ok(())
    }
}
