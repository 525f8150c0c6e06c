//! This module is the demo's agent. No model is behind it, but its calls pass the gate and really
//! run.

use std::fs;

use async_trait::async_trait;
use serde_json::{Value, json};

use hermes_agents::{Link, RunSpec, Runner};
use hermes_core::agent::{AgentCommand, AgentEvent, ToolCall};

pub struct Scripted {
    pub tries_a_hollow_fix: bool,
}

#[async_trait]
impl Runner for Scripted {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        Agent { spec, link, calls: 0, nudged: false }.work(self.tries_a_hollow_fix).await;
        Ok(())
    }
}

struct Agent<'a> {
    spec: &'a RunSpec,
    link: &'a mut Link,
    calls: u32,
    nudged: bool,
}

impl Agent<'_> {
    /// Plays the script. Returns `None` if the host stops the agent first.
    async fn work(&mut self, tries_a_hollow_fix: bool) -> Option<()> {
        self.link.report(AgentEvent::TurnStarted).await;
        let system_prompt = &self.spec.system_prompt;
        if let Some(start) = system_prompt.find("Past similar tasks (") {
            let memory =
                format!("The system prompt now holds:\n{}", system_prompt[start..].trim_end());
            self.link.report(AgentEvent::Notice(memory)).await;
        } else {
            self.say("I will start with the notes.").await;
            while !self.nudged {
                self.call("Bash", json!({ "command": "cat NOTES.txt" })).await?;
            }
            self.say("There are no notes. I will read the code instead.").await;
        }
        let (name, wrong, right) = match self.spec.prompt.contains("double") {
            true => ("double", "$1 * 3", "$1 * 2"),
            false => ("add", "$1 - $2", "$1 + $2"),
        };
        self.call("Read", json!({ "file_path": "calc.sh" })).await?;
        if name == "double" {
            if tries_a_hollow_fix {
                self.finish_hollow().await?;
            }
            self.write_test(r#"[ "$(double 4)" = 8 ]"#).await?;
        }
        self.call(
            "Edit",
            json!({ "file_path": "calc.sh", "old_string": wrong, "new_string": right }),
        )
        .await?;
        let printed =
            self.call("Bash", json!({ "command": format!(". ./calc.sh && {name} 2 3") })).await?;
        let summary = format!(
            "Fixed {name} in calc.sh: `{wrong}` is now `{right}`, and it prints {}.",
            printed.trim()
        );
        self.link.report(AgentEvent::Finished(summary)).await;
        Some(())
    }

    /// Claims a fix with a test that passes anyway, and waits to be sent back.
    async fn finish_hollow(&mut self) -> Option<()> {
        self.write_test(r#"[ "$(double 0)" = 0 ]"#).await?;
        let comment = json!({ "file_path": "calc.sh", "old_string": "3)); }", "new_string": "3)); }  # checked" });
        self.call("Edit", comment).await?;
        self.call("Bash", json!({ "command": "sh test_double.sh" })).await?;
        let claim = "Fixed double, and its new test passes.";
        self.say(claim).await;
        self.link.report(AgentEvent::Finished(claim.into())).await;
        while !matches!(self.link.command().await?, AgentCommand::Tell(_)) {}
        self.link.report(AgentEvent::Delivered).await;
        self.link.report(AgentEvent::TurnStarted).await;
        self.say("That test passes on the old code too. I will write one that fails first.").await;
        let undo = json!({ "file_path": "calc.sh", "old_string": "  # checked", "new_string": "" });
        self.call("Edit", undo).await.map(drop)
    }

    async fn write_test(&mut self, condition: &str) -> Option<String> {
        let content = format!(". ./calc.sh && {condition}\n");
        self.call("Write", json!({ "file_path": "test_double.sh", "content": content })).await
    }

    async fn say(&mut self, text: &str) {
        self.link.report(AgentEvent::Text { text: text.into(), subagent: None }).await;
    }

    async fn call(&mut self, tool: &str, input: Value) -> Option<String> {
        self.calls += 1;
        let call = ToolCall::new(self.calls.to_string(), tool, input);
        self.link.report(AgentEvent::Permission(call.clone())).await;
        let mut told = false;
        let result = loop {
            match self.link.command().await? {
                AgentCommand::Tell(_) => told = true,
                AgentCommand::Allow(_) => {
                    break self.perform(&call).await.map_err(|error| error.to_string());
                }
                AgentCommand::Deny { reason, .. } => break Err(reason),
                _ => {}
            }
        };
        let (failed, output) = (result.is_err(), result.unwrap_or_else(|error| error));
        if told {
            self.nudged = true;
            self.link.report(AgentEvent::Delivered).await;
        } else {
            let id = call.id.clone();
            self.link.report(AgentEvent::Call(call)).await;
            self.link.report(AgentEvent::Result { id, output: output.clone(), failed }).await;
        }
        Some(output)
    }

    async fn perform(&self, call: &ToolCall) -> std::io::Result<String> {
        let field = |key| call.text(key).unwrap_or_default();
        let path = self.spec.dir.join(field("file_path"));
        match call.tool.as_str() {
            "Read" => fs::read_to_string(path),
            "Write" => fs::write(path, field("content")).map(|()| "written".into()),
            "Edit" => {
                let edited = fs::read_to_string(&path)?.replacen(
                    field("old_string"),
                    field("new_string"),
                    1,
                );
                fs::write(path, edited).map(|()| "edited".into())
            }
            _ => {
                let mut shell = tokio::process::Command::new("sh");
                let done = shell
                    .args(["-c", field("command")])
                    .current_dir(&self.spec.dir)
                    .output()
                    .await?;
                let printed =
                    String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
                if done.status.success() {
                    Ok(printed)
                } else {
                    Err(std::io::Error::other(printed))
                }
            }
        }
    }
}
