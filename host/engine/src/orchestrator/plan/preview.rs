//! Makes a dry run, which routes and plans a task but starts nothing.

use serde::{Deserialize, Serialize};

use super::{CheckFacts, Planner};
use crate::orchestrator::folder_view::FolderView;
use crate::routing::{Choice, Routing, SkillWishes, describe_skills, may_withdraw};
use crate::tasks::check_project_file;
use hermes_agents::scratch_folder;
use hermes_core::pattern::Brief;
use hermes_core::task::{Task, new_task_id};
use hermes_util::error::{Error, Result};

/// A preview shows what a run would start with.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// This names the pattern that would take the task, or is `unknown`.
    pub pattern: String,
    /// The prompt is the first message that the agent would get.
    pub prompt: String,
    /// This text is added to the agent's system prompt.
    pub system_prompt: String,
    /// These tools are both requested and granted.
    pub allowed_tools: Vec<String>,
    /// These skills would join the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// The run may cost at most this much.
    pub max_cost_usd: f64,
    /// This many identical steps in a row count as a loop.
    pub loop_threshold: u32,
    /// If nothing would start without the operator, this says why and gives the command that cures
    /// it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaiting: Option<String>,
}

impl Planner {
    pub async fn preview(&self, routing: &Routing, task: Task) -> Result<Preview> {
        let (mut task, config) = (task.checked()?, self.config.load()?);
        // Nothing is fetched for a preview, so a task with a repository's URL is planned for an
        // empty folder.
        let empty =
            task.repo.as_ref().map(|_| scratch_folder()).transpose().map_err(Error::Usage)?;
        if let Some(empty) = &empty {
            task.dir = empty.path().into();
        }
        check_project_file(&task.dir)?;
        let task = &task;
        let runner = task.runner.clone().unwrap_or(config.runner.clone());
        self.runners.find(&runner, &config)?;
        // A pattern that could tell a dry run might show one plan and run another.
        let brief =
            Brief::for_runner(&new_task_id(), &task.text, &runner).with_parameters(&task.params);
        let mut withdrawn = Vec::new();
        let (plugin, prepared, brief) = loop {
            let Choice { route, basis, plugin, fallback_problem } =
                routing.choose(task, &brief, &config, &withdrawn).await?;
            let Some(plugin) = plugin else {
                let offered = routing.on_offer(&config).await?;
                let awaiting =
                    Some(self.unclaimed(task, fallback_problem, &offered, None).to_string());
                return Ok(Preview {
                    pattern: route.pattern,
                    awaiting,
                    loop_threshold: config.loop_threshold,
                    ..Preview::default()
                });
            };
            let values = plugin.parameters(&task.params)?;
            let mut brief = brief.clone().with_parameters(&values);
            CheckFacts::presumed(task, &plugin, &task.dir).add_to(&mut brief);
            let view = FolderView::open(&self.config.home, &config, &plugin, &task.dir);
            brief.workspace = view.map(FolderView::shared);
            match self.prepare(&plugin, &brief, task, &config).await {
                Ok(prepared) => break (plugin, prepared, brief),
                Err(why) if empty.is_some() => {
                    return Err(Error::Usage(format!(
                        "--dry-run fetches nothing, so the folder was empty. {why}"
                    )));
                }
                Err(_) if may_withdraw(&plugin, basis) => withdrawn.push(plugin.name),
                Err(why) => return Err(why.into()),
            }
        };
        let grant = plugin.grant();
        let missing = grant.missing(&prepared.plan.allowed_tools);
        let terms = self
            .terms(task, &config, &plugin.name, &grant, &prepared.plan)
            .await
            .map_err(Error::Usage)?;
        let (plan, tools) = (&prepared.plan, &terms.tools);
        let wishes =
            SkillWishes { task, brief: &brief, pattern: &plugin, plan, tools, earlier: &[] };
        let skills = routing.skills(wishes, &config).await?;
        Ok(Preview {
            pattern: plugin.name.clone(),
            system_prompt: self.system_prompt(&task.dir, plan, tools)
                + &describe_skills(&skills, "skills".as_ref()),
            skills: skills.into_iter().map(|skill| skill.name).collect(),
            prompt: prepared.plan.prompt,
            allowed_tools: terms.tools,
            max_cost_usd: terms.cost_cap_usd,
            loop_threshold: prepared.loop_threshold,
            awaiting: (!missing.is_empty())
                .then(|| self.needs_grant(&plugin, &missing).to_string()),
        })
    }
}
