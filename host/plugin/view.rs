//! A plugin as the operator sees it.

use serde::Serialize;

use crate::config::SandboxLimits;
use crate::grant::Grant;
use crate::pattern::Manifest;
use crate::plugin::{Plugin, PluginStatus, Source};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    name: String,
    kind: &'static str,
    version: String,
    digest: String,
    status: PluginStatus,
    reason: Option<String>,
    source: String,
    requested: Option<Manifest>,
    grant: Grant,
    has_watcher: bool,
    limits: SandboxLimits,
}

impl View {
    pub fn new(plugin: &Plugin) -> Self {
        let ((status, reason), usable) = (plugin.status(), plugin.loaded.as_ref().ok());
        Self {
            name: plugin.name.clone(),
            kind: if usable.is_some() { "pattern" } else { "unknown" },
            version: usable.map(|it| it.manifest.version.clone()).unwrap_or_default(),
            digest: plugin.digest.clone(),
            status,
            reason,
            source: match &plugin.source {
                Source::Bundled => "bundled".into(),
                Source::File(path) => path.to_string_lossy().into(),
            },
            requested: usable.map(|it| it.manifest.clone()),
            grant: plugin.grant(),
            has_watcher: usable.is_some_and(|it| it.pattern.watcher().is_some()),
            limits: plugin.config.limits,
        }
    }

    pub fn row(&self) -> Vec<String> {
        let description = self.requested.as_ref().map(|it| it.description.clone());
        let remark = self.reason.clone().or(description).unwrap_or_default();
        vec![
            self.name.clone(),
            self.kind.into(),
            self.version.clone(),
            self.status.to_string(),
            remark,
        ]
    }

    pub fn describe(&self) -> String {
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        let title = format!("{} {}", self.name, self.version);
        let mut text = format!(
            "{}\nstatus:   {}{reason}\nsource:   {}\n",
            title.trim_end(),
            self.status,
            self.source
        );
        if let Some(requested) = &self.requested {
            text += &format!(
                "digest:   {}\nabout:    {}\nasks for: {}\nhas:      {}{}\n",
                self.digest,
                requested.description,
                powers(&requested.tools, requested.max_cost_usd),
                powers(&self.grant.tools, Some(self.grant.max_cost_usd)),
                if self.grant.granted { "" } else { ", inside the task's folder" },
            );
        }
        text
    }

    /// The next step, if there is one. `command` starts a `hermes-host` command.
    pub fn advice(&self, command: &str) -> String {
        match self.status {
            PluginStatus::NeedsGrant => {
                format!("\nTo grant it: {command} plugin grant {} --requested", self.name)
            }
            _ => String::new(),
        }
    }
}

pub fn powers(tools: &[String], cost: Option<f64>) -> String {
    let tools = if tools.is_empty() { "no tools".into() } else { tools.join(", ") };
    cost.map_or(tools.clone(), |cost| format!("{tools}; up to ${cost:.2} a run"))
}
