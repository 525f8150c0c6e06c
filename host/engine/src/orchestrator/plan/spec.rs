//! Turns a pattern's plan and its grant into what the agent is started with.

use std::path::Path;

use super::Planner;
use hermes_agents::{RunSpec, Session};
use hermes_config::Config;
use hermes_core::agent::mcp_server_of;
use hermes_core::event::Progress;
use hermes_core::plan::Plan;
use hermes_core::task::Task;
use hermes_core::tools::{command_scopes, spoken_scopes, tool_names};
use hermes_sandbox::launch::Launcher;
use hermes_util::plain_text::{USUAL_LIMIT, read_text};
use hermes_util::text::shell_word;
use hermes_wasm::grant::Grant;

impl Planner {
    /// Returns what the agent is started with, and the runner that the pattern may ask for.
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
             holds for each part of a pipe, list or substitution. Assignments, loops and here-documents \
             are denied.",
            spoken_scopes(&scopes)
        )
    });
    let answer = plan.result_schema().ok().flatten().map(|schema| schema.instructions());
    commands.into_iter().chain(answer).collect()
}

const LONGEST_INSTRUCTIONS: usize = 100_000;
