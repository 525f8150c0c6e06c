//! From a pattern's plan to what the agent is started with.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::folder_view::FolderView;
use crate::config::{Config, ConfigSource};
use crate::delivery::Delivery;
use crate::launch::Launcher;
use crate::memory::{
    Audience, Briefing, FileMemory, Identity, Near, Query, Wait, hit, loop_threshold, recall,
};
use crate::model::agent::mcp_server_of;
use crate::model::event::{Observer, Progress};
use crate::model::history::TaskRecord;
use crate::model::pattern::{Brief, MemoryHit};
use crate::model::plan::Plan;
use crate::model::task::Task;
use crate::model::tools::{command_scopes, spoken_scopes, tool_names, unique};
use crate::model::workflow::WorkflowMemory;
use crate::plugin::Plugin;
use crate::plugin::grant::Grant;
use crate::routing::{Routing, may_pass_over};
use crate::runner::{RunSpec, Runners, Session, scratch_folder};
use crate::util::error::{Error, Result};
use crate::util::text::{shell_path, shell_word, without_bom};

/// What a run would start with.
#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// The pattern that would take the task, or `unknown`.
    pub pattern: String,
    /// The agent's first message.
    pub prompt: String,
    /// What is added to the agent's system prompt.
    pub system_prompt: String,
    /// The tools that are both requested and granted.
    pub allowed_tools: Vec<String>,
    /// The cost cap.
    pub max_cost_usd: f64,
    /// How many identical steps in a row are a loop.
    pub loop_threshold: u32,
    /// Why nothing would start without the operator, and the command that cures it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awaiting: Option<String>,
}

/// A pattern's plan for one task, before the grant is applied.
pub struct Prepared {
    pub plan: Plan,
    pub past: Vec<MemoryHit>,
    pub loop_threshold: u32,
    /// Why the threshold is lower than usual.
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
    /// The hits that a run would get: the memory plugin's, or else those of the file.
    async fn recall(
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
        // Lines that the original system wrote were never redacted.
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

    /// What [`recall`](Self::recall) would give a task with this text.
    pub async fn search(&self, query: Query) -> Result<Vec<MemoryHit>> {
        let (config, wanted) = (self.config.load()?, query.clone());
        let brief = Brief::for_runner("search", &query.text, &config.runner);
        let near = self.near(&config, &query, Wait::ForAll).await;
        let from_file =
            self.memory.ask(move |index| recall(index, &wanted, near.as_deref())).await?;
        Ok(self.recall(&config, &brief, query, from_file, |_| true).await)
    }

    pub async fn preview(&self, routing: &Routing, task: Task) -> Result<Preview> {
        let (mut task, mut config) = (task.checked()?, self.config.load()?);
        // Nothing is fetched for a preview, so such a task is planned for an empty folder.
        let empty =
            task.repo.as_ref().map(|_| scratch_folder()).transpose().map_err(Error::Usage)?;
        if let Some(empty) = &empty {
            task.dir = empty.path().into();
        }
        let task = &task;
        let runner = task.runner.clone().unwrap_or(config.runner.clone());
        self.runners.find(&runner, &config)?;
        let brief = Brief::for_runner("dry-run", &task.text, &runner).with_parameters(&task.params);
        let (plugin, prepared) = loop {
            let (route, plugin) = routing.choose(task, &brief, &config).await?;
            let Some(plugin) = plugin else {
                let (awaiting, loop_threshold) =
                    (Some(self.unclaimed(task)), config.loop_threshold);
                return Ok(Preview {
                    pattern: route.pattern,
                    awaiting,
                    loop_threshold,
                    ..Preview::default()
                });
            };
            let values = plugin.parameters(&task.params).map_err(Error::Usage)?;
            let mut brief = brief.clone().with_parameters(&values);
            let view = FolderView::open(&self.config.home, &config, &plugin, &task.dir);
            brief.workspace = view.map(FolderView::shared);
            match self.prepare(&plugin, &brief, task, &config).await {
                Ok(prepared) => break (plugin, prepared),
                Err(why) if empty.is_some() => {
                    return Err(Error::Usage(format!(
                        "--dry-run fetches nothing, so the folder was empty. {why}"
                    )));
                }
                Err(_) if may_pass_over(task, &plugin, &config) => config.disable(&plugin.name),
                Err(why) => return Err(Error::Usage(why)),
            }
        };
        let grant = plugin.grant();
        let missing = grant.missing(&prepared.plan.allowed_tools);
        let (spec, _) = self
            .spec(task, &config, &plugin.name, &grant, &prepared.plan, Launcher::default())
            .map_err(Error::Usage)?;
        Ok(Preview {
            pattern: plugin.name.clone(),
            prompt: spec.prompt,
            system_prompt: spec.system_prompt,
            allowed_tools: spec.scoped_tools,
            max_cost_usd: spec.cost_cap_usd,
            loop_threshold: prepared.loop_threshold,
            awaiting: (!missing.is_empty()).then(|| self.needs_grant(&plugin, &missing)),
        })
    }

    pub async fn prepare(
        &self,
        plugin: &Plugin,
        brief: &Brief,
        task: &Task,
        config: &Config,
    ) -> Result<Prepared, String> {
        let query = Query {
            text: brief.text.clone(),
            pattern: Some(plugin.name.clone()),
            dir: task.dir.to_string_lossy().into(),
            limit: MEMORY_HITS,
        };
        let (repository, audience) = (self.repository(task).await, audience(plugin));
        let (wanted, usual) = (query.clone(), config.loop_threshold);
        let (place, hearer) = (repository.clone(), audience.clone());
        let near = self.near(config, &query, Wait::ForNewest).await;
        let remembered = self.memory.try_ask(move |index| {
            let briefing = Briefing::gather(index, &wanted.text, &place, &hearer)?;
            let similar = recall(index, &wanted, near.as_deref())?;
            Ok((similar, briefing, loop_threshold(index, &hearer.pattern, usual)?))
        });
        let (similar, briefing, (loop_threshold, adaptation)) =
            remembered.await.unwrap_or_else(|error| {
                (self.observer)(Progress::Warning(&format!("going on without memory: {error}")));
                (Vec::new(), Briefing::default(), (usual, None))
            });
        let past = self.recall(config, brief, query, similar, |it| audience.may_hear_of(it)).await;
        let plan = plugin.pattern()?.prepare(brief, &past).await;
        let mut plan = plan.map_err(|why| {
            format!("The pattern {} made no plan: {why}. Name another with --pattern", plugin.name)
        })?;
        plugin.fit_tools(&mut plan);
        self.tell(&briefing, plugin, &mut plan);
        Ok(Prepared { plan, past, loop_threshold, adaptation, repository })
    }

    /// A workflow's stage has its plan already. The first was stored with its lessons.
    pub async fn prepare_stage(
        &self,
        plugin: &Plugin,
        task: &Task,
        workflow: &WorkflowMemory,
    ) -> Prepared {
        let (mut plan, repository) = (workflow.stage.plan.clone(), self.repository(task).await);
        if workflow.number > 1 {
            let (text, place, hearer) = (task.text.clone(), repository.clone(), audience(plugin));
            let briefing =
                self.memory.try_ask(move |index| Briefing::gather(index, &text, &place, &hearer));
            self.tell(&briefing.await.unwrap_or_default(), plugin, &mut plan);
        }
        let loop_threshold = workflow.loop_threshold;
        Prepared { plan, past: Vec::new(), loop_threshold, adaptation: None, repository }
    }

    async fn near(&self, config: &Config, query: &Query, wait: Wait) -> Option<Vec<Near>> {
        let meaning = self.memory.meaning(config, &self.config.redactor)?;
        meaning.near_examples(&query.text, query.pattern.clone(), wait).await
    }

    /// Has the vectors that memory lacks made while an agent works, or while a host serves.
    pub fn fill_vectors(&self, config: &Config) {
        if let Some(meaning) = self.memory.meaning(config, &self.config.redactor) {
            meaning.fill_in_background();
        }
    }

    async fn repository(&self, task: &Task) -> Identity {
        Identity::of(&self.config.home, &task.dir, task.repo.as_deref()).await
    }

    fn tell(&self, briefing: &Briefing, plugin: &Plugin, plan: &mut Plan) {
        let tools = plugin.grant().allow(plan, None).tools;
        plan.system_prompt += &self.config.redactor.text(&briefing.text(&tools));
    }

    /// What the agent is started with, and the runner that the pattern may ask for.
    pub fn spec(
        &self,
        task: &Task,
        config: &Config,
        pattern: &str,
        grant: &Grant,
        plan: &Plan,
        launcher: Launcher,
    ) -> Result<(RunSpec, Option<String>), String> {
        let mut allowance = grant.allow(plan, task.cost_cap_usd);
        if task.is_narrow {
            let usual = grant.allow(plan, None).cost_cap_usd;
            allowance.cost_cap_usd = allowance.cost_cap_usd.min(usual);
        }
        // The operator's own choice would have beaten the hint anyway.
        let is_overruled =
            |key: &str| if key == "model" { task.model.is_some() } else { task.runner.is_some() };
        for (key, wish) in allowance.dropped_hints.iter().filter(|(key, _)| !is_overruled(key)) {
            let (command, word) = (self.config.home.command(), shell_word(wish));
            (self.observer)(Progress::Warning(&format!(
                "{pattern} asks for the {key} {word}, which it has not been granted. To grant it: \
                 {command} plugin grant {pattern} --{key} {word}"
            )));
        }
        let server = |name: &str| match config.mcp_servers.get(name) {
            Some(server) => Ok((name.to_owned(), server.clone())),
            None => Err(format!(
                "The plan lists a tool of the MCP server `{name}`, which the agent does not have. Add \
             [mcp-servers.{name}] to config.toml"
            )),
        };
        let servers = allowance.tools.iter().filter_map(|tool| mcp_server_of(tool)).map(server);
        let mcp_servers = servers.collect::<Result<_, _>>()?;
        let trust_folder = grant.granted && config.trusts_task(task);
        let system_prompt = plan.system_prompt.clone() + &self.folder_instructions(&task.dir);
        let system_prompt = system_prompt + &host_instructions(plan, &allowance.tools);
        let spec = RunSpec {
            dir: task.dir.clone(),
            prompt: plan.prompt.clone(),
            system_prompt,
            tools: tool_names(&allowance.tools),
            scoped_tools: allowance.tools,
            cost_cap_usd: allowance.cost_cap_usd,
            model: task.model.clone().or(allowance.model).or(config.model.clone()),
            confined: !grant.granted,
            trust_folder,
            hidden_variables: config.secret_variables(),
            session: Session::fresh(),
            spent_usd: 0.0,
            attachments: task.attachments.clone(),
            scratch: Default::default(),
            describe_changes: None,
            recovery_waits: config.recovery_waits.clone(),
            launcher,
            mcp_servers,
        };
        Ok((spec, allowance.runner))
    }

    pub fn unclaimed(&self, task: &Task) -> String {
        let place = match &task.repo {
            Some(url) => format!("--repo {}", shell_word(url)),
            None => format!("--dir {}", shell_path(&task.dir)),
        };
        let mut command =
            format!("{} run --pattern general-task {place}", self.config.home.command());
        for (flag, value) in task.flags() {
            command += &format!(" --{flag}");
            command.extend(value.map(|value| format!("={}", shell_word(&value))));
        }
        command.extend(
            self.runners
                .claude_bin
                .iter()
                .map(|path| format!(" --claude-bin {}", shell_path(path))),
        );
        match task.text.len() > LONGEST_QUOTED_TASK {
            true => {
                format!("No pattern claims this task. To run it anyway, pipe it into:\n{command} -")
            }
            false => format!(
                "No pattern claims this task. To run it anyway:\n{command} -- {}",
                shell_word(&task.text)
            ),
        }
    }

    pub fn needs_grant(&self, plugin: &Plugin, missing: &[String]) -> String {
        let (grant, name) = (plugin.grant(), &plugin.name);
        let tools = shell_word(&unique([&grant.tools, missing].concat()).join(","));
        let asked = plugin.loaded.as_ref().ok().and_then(|usable| usable.manifest.max_cost_usd);
        let cost = asked.filter(|_| !grant.granted).unwrap_or(grant.max_cost_usd);
        format!(
            "The pattern {name} needs tools that it has not been granted: {}. To grant them:\n{} plugin \
         grant {name} --tools {tools} --max-cost {cost}",
            missing.join(", "),
            self.config.home.command(),
        )
    }

    /// The folder's notes for agents, as text: no import is followed, and no link out of the folder.
    fn folder_instructions(&self, dir: &Path) -> String {
        let warn = |text: String| (self.observer)(Progress::Warning(&text));
        let (mut instructions, mut read) = (String::new(), Vec::new());
        for name in ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md"] {
            let Some(path) = dir.join(name).canonicalize().ok().filter(|path| path.is_file())
            else {
                continue;
            };
            if !path.starts_with(dir) || path.starts_with(self.config.home.root()) {
                warn(format!(
                    "{name} is left out: it is a link to a file outside the task's folder"
                ));
                continue;
            }
            let mut bytes = Vec::new();
            match File::open(&path)
                .and_then(|file| file.take(LONGEST_INSTRUCTIONS).read_to_end(&mut bytes))
            {
                Err(error) => warn(format!("{name} is left out: {error}")),
                Ok(_) if read.contains(&path) => {}
                Ok(length) => {
                    if length as u64 == LONGEST_INSTRUCTIONS {
                        warn(format!(
                            "the agent gets only the first {LONGEST_INSTRUCTIONS} bytes of {name}"
                        ));
                    }
                    let text = String::from_utf8_lossy(&bytes);
                    instructions +=
                        &format!("\n\nThe project's {name} says:\n\n{}", without_bom(&text));
                }
            }
            read.push(path);
        }
        instructions
    }
}

fn audience(plugin: &Plugin) -> Audience {
    Audience { pattern: plugin.name.clone(), is_added: plugin.is_added() }
}

/// What the agent must know of the rules that the host holds it to.
pub fn host_instructions(plan: &Plan, tools: &[String]) -> String {
    let commands = command_scopes(tools).map(|scopes| {
        format!(
            "\n\nWith Bash you may run only these commands, where ... stands for any arguments: {}. That \
             holds for each part of a pipe, list or substitution. Assignments, loops and here-documents \
             are denied.",
            spoken_scopes(&scopes)
        )
    });
    let answer = plan.result_schema().ok().flatten().map(|schema| schema.instructions());
    commands.into_iter().chain(answer).collect()
}

const MEMORY_HITS: usize = 5;
const LONGEST_INSTRUCTIONS: u64 = 100_000;
const LONGEST_QUOTED_TASK: usize = 2000;
