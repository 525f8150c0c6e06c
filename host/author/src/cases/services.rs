//! Tries a case on a plugin that reaches a service. It gets storage of its own, and canned replies
//! in place of a network.

use std::sync::Arc;

use super::{Case, Happening, ToolUse};
use crate::checks::Checks;
use hermes_config::Home;
use hermes_core::adapter::Adapter;
use hermes_core::event::Event;
use hermes_core::pattern::Brief;
use hermes_store::{Sqlite, Store};
use hermes_util::redact::Redactor;
use hermes_wasm::{CannedService, Plugin};

impl Case {
    pub(super) async fn try_with_service(
        &self,
        plugin: &Plugin,
        task: &Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        if self.is_for_a_pattern() {
            return Err("only a pattern claims, plans and watches".into());
        }
        let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
        let home = Home::open(Some(scratch.path().into())).map_err(|error| error.to_string())?;
        let storage = Sqlite::new(&home, Redactor::new()).plugin_data(&plugin.name);
        let service = Arc::new(CannedService::new(self.http.clone()));
        let canned_service = (!self.http.is_empty()).then(|| service.clone());
        let plugin = Plugin { canned_service, ..plugin.clone() };

        let tried = self.try_adapter(plugin.adapter(storage.clone())?, task, checks).await;
        if self.issues.is_some() {
            match plugin.forge(&self.repo, storage.clone())?.issues(&self.label).await {
                Ok(listed) => checks.equal(
                    "issues",
                    &self.issues,
                    &listed.into_iter().map(|it| it.id).collect(),
                ),
                Err(error) => checks.fail("the call", "a list".into(), error),
            }
        }
        if let Some(ToolUse { tool, input }) = &self.call {
            let toolbox = plugin.toolbox(storage)?.for_repositories(vec![self.repo.clone()]);
            match toolbox.call(task, tool, input).await {
                Ok(reply) if self.error_has.is_empty() => {
                    checks.holds("reply", &self.reply_has, &reply)
                }
                Ok(reply) => checks.fail("the call", "an error".into(), reply),
                Err(error) if self.error_has.is_empty() => {
                    checks.fail("the call", "a reply".into(), error)
                }
                Err(error) => checks.holds("error", &self.error_has, &error),
            }
        }
        for (expected, actual) in service.surprises() {
            checks.fail("request", expected, actual);
        }
        tried
    }

    async fn try_adapter(
        &self,
        adapter: Adapter,
        task: &Brief,
        checks: &mut Checks,
    ) -> Result<(), String> {
        for Happening { kind, payload } in &self.events {
            let event = Event::new("earlier", kind, payload.clone());
            if let Some(memory) = &adapter.memory {
                memory.remember(&event).await?;
            }
            if let Some(channel) = &adapter.channel {
                channel.status(&event, kind).await?;
                channel.firehose(&[event]).await?;
            }
        }
        if !self.hits_have.is_empty() {
            let memory = adapter.memory.ok_or("it is not a memory plugin")?;
            let hits = memory.retrieve(&self.pattern, task, 5).await?;
            let bodies: Vec<_> = hits.into_iter().map(|hit| hit.body).collect();
            checks.holds("hits", &self.hits_have, &bodies.join("\n"));
        }
        Ok(())
    }
}
