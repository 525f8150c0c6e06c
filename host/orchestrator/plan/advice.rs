//! Tells the operator which command lets a task start that cannot start by itself.

use super::Planner;
use crate::model::task::Task;
use crate::model::tools::unique;
use crate::plugin::Plugin;
use crate::util::text::{shell_path, shell_word};

impl Planner {
    pub fn unclaimed(&self, task: &Task) -> String {
        // A retry has its attachments from the store, and not from any file that could be named.
        let is_stored = task.attachments.iter().any(|attachment| !attachment.has_path());
        let retried = task.parent_id.as_ref().filter(|_| is_stored);
        let place = match &task.repo {
            Some(url) => format!("--repo {}", shell_word(url)),
            None => format!("--dir {}", shell_path(&task.dir)),
        };
        let verb = retried.map_or("run".into(), |id| format!("retry {id}"));
        let mut command =
            format!("{} {verb} --pattern general-task {place}", self.config.home.command());
        for (flag, value) in task.flags() {
            if flag == "attach" && retried.is_some() {
                continue;
            }
            command += &format!(" --{flag}");
            command.extend(value.map(|value| format!("={}", shell_word(&value))));
        }
        command.extend(
            self.runners
                .claude_bin
                .iter()
                .map(|path| format!(" --claude-bin {}", shell_path(path))),
        );
        if retried.is_some() {
            return format!("No pattern claims this task. To run it anyway:\n{command}");
        }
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
        // In the sandbox, its tools are of no use without the hosts that it asks for.
        let hosts = plugin.requested_hosts().filter(|_| !grant.granted);
        let hosts = hosts.map(|hosts| format!(" --hosts {}", shell_word(&hosts.join(","))));
        format!(
            "The pattern {name} needs tools that it has not been granted: {}. To grant them:\n{} plugin \
         grant {name} --tools {tools} --max-cost {cost}{}",
            missing.join(", "),
            self.config.home.command(),
            hosts.unwrap_or_default(),
        )
    }
}

const LONGEST_QUOTED_TASK: usize = 2000;
