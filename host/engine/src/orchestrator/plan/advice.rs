//! Tells the operator which command starts a task that cannot start by itself.

use super::Planner;
use hermes_core::reason::{Reason, ReasonCode};
use hermes_core::remedy::Remedy;
use hermes_core::task::Task;
use hermes_core::tools::unique;
use hermes_util::text::{shell_path, shell_word};
use hermes_wasm::Plugin;

impl Planner {
    /// Returns the reason for a task that no pattern claims. `problem` is why the fallback has not
    /// taken the task. `approve` is the command that starts the task, if it is in a queue.
    pub fn unclaimed(
        &self,
        task: &Task,
        problem: Option<String>,
        offered: &[Plugin],
        approve: Option<String>,
    ) -> Reason {
        let why = match problem {
            Some(problem) => format!("No pattern claims this task, and {problem}."),
            None => "No pattern claims this task.".into(),
        };
        let Some(Plugin { name, .. }) = offered.first() else {
            let cause = format!("{why} No pattern is both enabled and granted.");
            return Reason::new(ReasonCode::Unclaimed, cause).with(Remedy::EnablePattern);
        };
        let run_with = |command, piped| {
            Reason::new(ReasonCode::Unclaimed, why).with(Remedy::ChoosePattern { command, piped })
        };
        if let Some(approve) = approve {
            return run_with(format!("{approve} --pattern {name}"), false);
        }
        // A retry has its attachments from the store, and not from any file that could be named.
        let is_stored = task.attachments.iter().any(|attachment| !attachment.has_path());
        let retried = task.parent_id.as_deref().filter(|_| is_stored);
        let command = self.run_command(task, name, retried);
        if retried.is_some() {
            return run_with(command, false);
        }
        match task.text.len() > LONGEST_QUOTED_TASK {
            true => run_with(format!("{command} -"), true),
            false => run_with(format!("{command} -- {}", shell_word(&task.text)), false),
        }
    }

    /// Returns the command that runs a task with this pattern, up to the task's text.
    fn run_command(&self, task: &Task, pattern: &str, retried: Option<&str>) -> String {
        let verb = retried.map_or("run".into(), |id| format!("retry {id}"));
        let place = match &task.repo {
            Some(url) => format!("--repo {}", shell_word(url)),
            None => format!("--dir {}", shell_path(&task.dir)),
        };
        let mut command =
            format!("{} {verb} --pattern {pattern} {place}", self.config.home.command());
        for (flag, value) in task.flags() {
            if flag == "--attach" && retried.is_some() {
                continue;
            }
            command += &format!(" {flag}");
            command.extend(value.map(|value| format!("={}", shell_word(&value))));
        }
        command.extend(
            self.runners
                .claude_bin
                .iter()
                .map(|path| format!(" --claude-bin {}", shell_path(path))),
        );
        command
    }

    pub fn needs_grant(&self, plugin: &Plugin, missing: &[String]) -> Reason {
        let (grant, name) = (plugin.grant(), &plugin.name);
        let tools = shell_word(&unique([&grant.tools, missing].concat()).join(","));
        let asked = plugin.loaded.as_ref().ok().and_then(|usable| usable.manifest.max_cost_usd);
        let cost = asked.filter(|_| !grant.granted).unwrap_or(grant.max_cost_usd);
        // In the sandbox, the pattern's tools are of no use without the hosts that it asks for.
        let hosts = plugin.requested_hosts().filter(|_| !grant.granted);
        let hosts = hosts.map(|hosts| format!(" --hosts {}", shell_word(&hosts.join(","))));
        let command = format!(
            "{} plugin grant {name} --tools {tools} --max-cost {cost}{}",
            self.config.home.command(),
            hosts.unwrap_or_default(),
        );
        let cause = format!(
            "The pattern {name} needs tools that it has not been granted: {}.",
            missing.join(", ")
        );
        let remedy = Remedy::Grant { plugin: name.clone(), tools: missing.to_vec(), command };
        Reason::new(ReasonCode::NeedsGrant, cause).with(remedy)
    }
}

const LONGEST_QUOTED_TASK: usize = 2000;
