//! Cuts a pattern's plan down to its grant, and adds what the host tells every agent.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Planner, ServedTools};
use hermes_config::{Config, McpServer};
use hermes_core::agent::mcp_server_of;
use hermes_core::event::Progress;
use hermes_core::plan::Plan;
use hermes_core::task::Task;
use hermes_core::tools::{command_scopes, spoken_scopes};
use hermes_util::plain_text::{USUAL_LIMIT, read_text};
use hermes_util::text::shell_word;
use hermes_wasm::grant::Grant;

/// An agent runs on these terms, which both the plan and the grant allow.
pub struct Terms {
    /// The tools are listed with their scopes.
    pub tools: Vec<String>,
    pub cost_cap_usd: f64,
    pub model: Option<String>,
    /// The pattern asks for this runner, and is allowed to.
    pub wished_runner: Option<String>,
    /// The pattern has no grant, so nothing from outside the folder may reach the model.
    pub is_confined: bool,
    pub trusts_folder: bool,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub served: ServedTools,
}

impl Planner {
    pub async fn terms(
        &self,
        task: &Task,
        config: &Config,
        pattern: &str,
        grant: &Grant,
        plan: &Plan,
    ) -> Result<Terms, String> {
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
        let served = self.serve(&mut allowance.tools, task, config).await?;
        let mut mcp_servers = BTreeMap::new();
        for (name, server) in &config.mcp_servers {
            if allowance.tools.iter().any(|it| mcp_server_of(it) == Some(name)) {
                mcp_servers.insert(name.clone(), server.resolved(name)?);
            }
        }
        Ok(Terms {
            tools: allowance.tools,
            cost_cap_usd: allowance.cost_cap_usd,
            model: task.model.clone().or(allowance.model).or(config.model.clone()),
            wished_runner: allowance.runner,
            is_confined: !grant.granted,
            trusts_folder: grant.granted && config.trusts_task(task),
            mcp_servers,
            served,
        })
    }

    /// Returns the plan's system prompt, with the notes for agents in `dir` and the host's rules.
    pub fn system_prompt(&self, dir: &Path, plan: &Plan, tools: &[String]) -> String {
        plan.system_prompt.clone()
            + &self.folder_instructions(dir)
            + &host_instructions(plan, tools)
    }

    /// Returns the folder's notes for agents as text. It follows no import, and no link out of the
    /// folder.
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
            if read.contains(&path) {
                continue;
            }
            match read_text(&path, USUAL_LIMIT) {
                Ok(mut text) => {
                    if text.len() > LONGEST_INSTRUCTIONS {
                        text.truncate(text.floor_char_boundary(LONGEST_INSTRUCTIONS));
                        warn(format!(
                            "the agent gets only the first {LONGEST_INSTRUCTIONS} bytes of {name}"
                        ));
                    }
                    instructions += &format!("\n\nThe project's {name} says:\n\n{text}");
                }
                Err(error) => warn(format!("{name} is left out: {}", error.fault)),
            }
            read.push(path);
        }
        instructions
    }
}

/// Returns what the agent must know of the rules that the host holds it to.
pub fn host_instructions(plan: &Plan, tools: &[String]) -> String {
    let commands = command_scopes(tools).map(|scopes| {
        format!(
            "\n\nWith Bash you may run only these commands, where ... stands for any arguments: {}. That \
             holds for each part of a pipe, list or substitution. Assignments and loops are denied, and so is \
             a here-document, unless its tag is in quotes.",
            spoken_scopes(&scopes)
        )
    });
    let answer = plan.result_schema().ok().flatten().map(|schema| schema.instructions());
    commands.into_iter().chain(answer).collect()
}

const LONGEST_INSTRUCTIONS: usize = 100_000;
