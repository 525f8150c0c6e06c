//! Gets a pattern's plan for a task, with what memory has to say about it.

mod advice;
mod check_facts;
mod past;
mod preview;
mod terms;
mod toolboxes;

use std::sync::Arc;

pub use self::check_facts::CheckFacts;
pub use self::preview::Preview;
pub use self::terms::{Terms, host_instructions};
pub use self::toolboxes::ServedTools;
use crate::delivery::Delivery;
use hermes_agents::Runners;
use hermes_config::{Config, ConfigSource};
use hermes_core::event::{Observer, Progress};
use hermes_core::history::TaskRecord;
use hermes_core::pattern::{Brief, MemoryHit};
use hermes_core::plan::Plan;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::task::{Task, only_asks};
use hermes_core::workflow::WorkflowMemory;
use hermes_memory::{
    Audience, Circle, FileMemory, Identity, Lessons, Query, Wait, loop_threshold, recall,
};
use hermes_wasm::Plugin;

/// This holds a pattern's plan for one task, before the grant is applied.
pub struct Prepared {
    pub plan: Plan,
    pub past: Vec<MemoryHit>,
    lessons: Lessons,
    pub loop_threshold: u32,
    /// If the threshold is lower than usual, this says why.
    pub adaptation: Option<String>,
    pub repository: Identity,
}

#[derive(Clone)]
pub struct Planner {
    pub config: ConfigSource,
    pub memory: FileMemory,
    pub delivery: Arc<Delivery>,
    pub runners: Arc<Runners>,
    pub observer: Observer,
}

impl Planner {
    pub async fn prepare(
        &self,
        plugin: &Plugin,
        brief: &Brief,
        task: &Task,
        config: &Config,
    ) -> Result<Prepared, Reason> {
        let query = Query {
            text: brief.text.clone(),
            pattern: Some(plugin.name.clone()),
            dir: task.dir.to_string_lossy().into(),
            limit: MEMORY_HITS,
        };
        let (repository, audience) = (self.repository(task).await, audience(plugin));
        let (wanted, usual) = (query.clone(), config.loop_threshold);
        let (place, hearer) = (repository.clone(), audience.clone());
        let circle = Circle::new(&repository, task.token.clone());
        let own_circle = circle.clone();
        let near = self.near(config, &query, Wait::ForNewest).await;
        let remembered = self.memory.try_ask(move |index| {
            let briefing = Lessons::gather(index, &wanted.text, &place, &hearer)?;
            let similar = recall(index, &wanted, Some(&own_circle), near.as_deref())?;
            Ok((similar, briefing, loop_threshold(index, &hearer.pattern, usual)?))
        });
        let (similar, briefing, (loop_threshold, adaptation)) =
            remembered.await.unwrap_or_else(|error| {
                (self.observer)(Progress::Warning(&format!("going on without memory: {error}")));
                (Vec::new(), Lessons::default(), (usual, None))
            });
        let may_hear_of = |past: &TaskRecord| audience.may_hear_of(past) && circle.holds(past);
        let past = self.recall(config, brief, query, similar, may_hear_of).await;
        let plan = Plan::default();
        let mut prepared =
            Prepared { plan, past, lessons: briefing, loop_threshold, adaptation, repository };
        self.plan(plugin, brief, task, &mut prepared).await.map(|()| prepared)
    }

    /// Has the pattern make its plan from what memory has said, in place of any earlier plan.
    pub async fn plan(
        &self,
        plugin: &Plugin,
        brief: &Brief,
        task: &Task,
        prepared: &mut Prepared,
    ) -> Result<(), Reason> {
        let broken = |cause: String| Reason::new(ReasonCode::PatternBroken, cause);
        let plan = plugin.pattern().map_err(broken)?.prepare(brief, &prepared.past).await;
        let mut plan = plan.map_err(|why| {
            broken(format!("The pattern {} made no plan: {why}.", plugin.name))
                .with(Remedy::OtherPattern)
        })?;
        plugin.fit_tools(&mut plan);
        let has_stages = plugin.pattern().is_ok_and(|pattern| pattern.has_stages());
        // A question may be about a check that fails. That check still runs if a file changes.
        if fit_to_question(&mut plan, task) && task.verify.is_none() && !has_stages {
            plan.hints.insert(0, ("check".into(), "none".into()));
        }
        self.tell(&prepared.lessons, plugin, &mut plan);
        prepared.plan = plan;
        Ok(())
    }

    /// Prepares a workflow's stage, which has its plan already. The first stage's plan was stored
    /// with its lessons.
    pub async fn prepare_stage(
        &self,
        plugin: &Plugin,
        task: &Task,
        workflow: &WorkflowMemory,
    ) -> Prepared {
        let (mut plan, repository) = (workflow.stage.plan.clone(), self.repository(task).await);
        if workflow.number > 1 {
            fit_to_question(&mut plan, task);
            let (text, place, hearer) = (task.text.clone(), repository.clone(), audience(plugin));
            let briefing =
                self.memory.try_ask(move |index| Lessons::gather(index, &text, &place, &hearer));
            self.tell(&briefing.await.unwrap_or_default(), plugin, &mut plan);
        }
        let loop_threshold = workflow.loop_threshold;
        Prepared {
            plan,
            past: Vec::new(),
            lessons: Lessons::default(),
            loop_threshold,
            adaptation: None,
            repository,
        }
    }

    async fn repository(&self, task: &Task) -> Identity {
        Identity::of(&self.config.home, &task.dir, task.repo.as_deref()).await
    }

    fn tell(&self, briefing: &Lessons, plugin: &Plugin, plan: &mut Plan) {
        let tools = plugin.grant().allow(plan, None).tools;
        plan.system_prompt += &self.config.redactor.text(&briefing.text(&tools));
    }
}

/// Lets an answer be enough for a task that only asks something. Says whether it is such a task.
fn fit_to_question(plan: &mut Plan, task: &Task) -> bool {
    let is_question = only_asks(&task.text);
    if is_question && (plan.expects_changes() || plan.expects_proof()) {
        plan.hints.retain(|(key, _)| key != "expects-proof");
        plan.expect_no_change();
        plan.system_prompt += ONLY_A_QUESTION;
    }
    is_question
}

fn audience(plugin: &Plugin) -> Audience {
    Audience { pattern: plugin.name.clone(), is_added: plugin.is_added() }
}

const ONLY_A_QUESTION: &str = "\n\nThis task only asks a question. An answer that changes no file \
    is a complete result.";
const MEMORY_HITS: usize = 5;
