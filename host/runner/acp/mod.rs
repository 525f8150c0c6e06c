//! The runner for any agent that speaks the Agent Client Protocol. What differs between agents is
//! in their profiles.

mod calls;
mod session;

use std::collections::BTreeMap;
use std::time::Duration;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::{
    Agent, Client, Lines, UntypedMessage, on_receive_notification, on_receive_request,
};
use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use self::session::{Incoming, Session};
use super::lines::{BadLine, object};
use super::pipes::{self, Process};
use super::{Abilities, Link, RunSpec, Runner};
use crate::config::Profile;
use crate::launch::Launcher;
use crate::util::files::expand_tilde;
use crate::util::json::merge;

pub struct Acp {
    pub name: String,
    pub profile: Profile,
}

#[async_trait]
impl Runner for Acp {
    async fn run(&self, spec: &RunSpec, link: &mut Link) -> Result<(), String> {
        let has = |tool: &String| {
            self.profile.tools.values().any(|it| it == tool)
                || calls::KINDS.iter().any(|(_, tools)| tools.contains(&tool.as_str()))
        };
        if let Some(tool) = spec.tools.iter().find(|tool| !has(tool)) {
            return Err(format!(
                "The plan lists the tool {tool}, which {} does not have here. Use the claude runner.",
                self.name
            ));
        }
        let variables = self.variables(spec)?;
        let command = || {
            let mut command =
                spec.launcher.command(&expand_tilde(&self.profile.command), &spec.dir);
            command.args(&self.profile.args).envs(&variables);
            command
        };
        let Some(started) = link.during(Process::start(&spec.launcher, command)).await else {
            return Ok(());
        };
        let mut process = started.map_err(|error| self.cannot_start(&error))?;
        let ((to_agent, outgoing), (from_agent, mut arriving)) =
            (unbounded_channel::<String>(), unbounded_channel());
        let sink = futures_util::sink::unfold(
            to_agent,
            async |sender: UnboundedSender<String>, line: String| {
                sender.send(line).map(|()| sender).map_err(std::io::Error::other)
            },
        );
        let transport = Lines::new(
            Box::pin(sink),
            futures_util::stream::poll_fn(move |context| {
                arriving.poll_recv(context).map(|line| line.map(Ok))
            }),
        );

        let (requests, inbox) = unbounded_channel();
        let (updates, mut result) = (requests.clone(), Ok(()));
        let conversation = Client
            .v1()
            .on_receive_notification(
                async move |message: UntypedMessage, _| {
                    updates.send(Incoming::Update(message.params)).or(Ok(()))
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |message: UntypedMessage, responder, _| match message.method.as_str() {
                    "session/request_permission" => requests
                        .send(Incoming::Permission(message.params, Box::new(responder)))
                        .or(Ok(())),
                    _ => responder
                        .respond_with_error(agent_client_protocol::Error::method_not_found()),
                },
                on_receive_request!(),
            )
            .connect_with(transport, async |connection: ConnectionTo<Agent>| {
                result = Session::new(&self.profile, spec, link, connection, inbox).drive().await;
                Ok(())
            });
        let broke = tokio::select! {
            ended = conversation => ended.err().map(|error| format!("broke the protocol: {error}")),
            fault = relay(&mut process, outgoing, from_agent) => Some(fault),
        };

        // Closing stdin is the one way in which every agent ends cleanly.
        process.close_stdin();
        _ = tokio::time::timeout(EXIT_GRACE, async { while process.line().await.is_some() {} })
            .await;
        let how = process.reap().await;
        let command = self.profile.command.display();
        broke.map_or(result, |fault| Err(format!("The agent {fault} ({how}). Check that `{command}` works, with `hermes-host doctor`.")))
    }

    fn abilities(&self) -> Abilities {
        let Profile { veto, cost, live_cost, .. } = self.profile;
        Abilities { veto, cost, live_cost, resume: false }
    }

    async fn version(&self) -> Result<String, String> {
        pipes::version(&Launcher::default(), &expand_tilde(&self.profile.command), "/".as_ref())
            .await
            .map_err(|error| self.cannot_start(&error))
    }
}

impl Acp {
    fn variables(&self, spec: &RunSpec) -> Result<BTreeMap<String, String>, String> {
        let profile = &self.profile;
        let mut variables = profile.env.clone();
        for name in &profile.random_env {
            variables.insert(name.clone(), uuid::Uuid::new_v4().simple().to_string());
        }
        if let Some(variable) = &profile.settings_env {
            let own = profile
                .env
                .get(variable)
                .cloned()
                .or_else(|| std::env::var(variable).ok())
                .unwrap_or("{}".into());
            let settings = own.parse().ok().filter(Value::is_object);
            let mut settings = settings.ok_or_else(|| {
                format!("{variable} is not a JSON object. Correct it, or unset it.")
            })?;
            // Of the operator's own permissions, none may let a call pass the gate by.
            let mut ours = profile.settings.clone();
            if let Some(key) = &profile.permissions_key {
                settings[key] = Value::Null;
                let rule = |(name, tool): (&String, &String)| {
                    (
                        name.clone(),
                        Value::from(if spec.tools.contains(tool) { "ask" } else { "deny" }),
                    )
                };
                merge(
                    &mut ours,
                    &serde_json::json!({ key: Value::Object(profile.tools.iter().map(rule).collect()) }),
                );
            }
            merge(&mut settings, &ours);
            variables.insert(variable.clone(), settings.to_string());
        }
        Ok(variables)
    }

    fn cannot_start(&self, error: &std::io::Error) -> String {
        let setting = format!("`command` under [runners.{}] in config.toml", self.name);
        pipes::cannot_start(&self.profile.command, error, &self.profile.install, &setting)
    }
}

/// Carries lines both ways, and returns only with the agent's fault.
async fn relay(
    process: &mut Process,
    mut outgoing: UnboundedReceiver<String>,
    incoming: UnboundedSender<String>,
) -> String {
    loop {
        tokio::select! {
            Some(line) = outgoing.recv() => process.send(line.parse().unwrap_or_default()),
            line = process.line() => match line.map(rewritten) {
                Some(Ok(line)) => drop(incoming.send(line)),
                Some(Err(bad)) => return format!("printed {bad}"),
                None => return "exited with no result".into(),
            },
        }
    }
}

/// The protocol's library gets nothing but JSON objects.
fn rewritten(line: Result<String, BadLine>) -> Result<String, BadLine> {
    Ok(Value::from(object(&line?)?).to_string())
}

const EXIT_GRACE: Duration = Duration::from_secs(2);
