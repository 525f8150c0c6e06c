//! Shows a plugin as the operator sees it.

use serde::Serialize;

use super::{Plugin, PluginStatus, Source};
use crate::grant::Grant;
use hermes_core::credits::Credits;
use hermes_core::parameters::Parameter;
use hermes_core::pattern::Manifest;
use hermes_core::toolbox::Tool;
use hermes_util::text::one_line;

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = Plugin)]
#[serde(rename_all = "camelCase")]
pub struct View {
    name: String,
    kind: &'static str,
    version: String,
    digest: String,
    status: PluginStatus,
    reason: Option<String>,
    warning: Option<String>,
    source: String,
    requested: Option<Manifest>,
    grant: Grant,
    /// A toolbox gives the agent these tools.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool>,
    has_watcher: bool,
    has_stages: bool,
    reads_workspace: bool,
    is_markdown: bool,
    /// The plugin has been installed with the collection of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    collection: Option<String>,
    #[serde(flatten)]
    credits: Credits,
}

impl View {
    pub fn new(plugin: &Plugin) -> Self {
        let ((status, reason), usable) = (plugin.condition(), plugin.loaded.as_ref().ok());
        Self {
            name: plugin.name.clone(),
            kind: plugin.kind(),
            warning: plugin.warning.clone(),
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
            tools: usable.map(|it| it.tools.clone()).unwrap_or_default(),
            is_markdown: plugin.card().is_some(),
            collection: plugin.receipt.collection.as_ref().map(|it| it.name.clone()),
            credits: usable.map(|it| it.manifest.credits.clone()).unwrap_or_default(),
            has_watcher: plugin.pattern().is_ok_and(|it| it.watcher().is_some()),
            has_stages: plugin.pattern().is_ok_and(|it| it.has_stages()),
            reads_workspace: plugin.kind() == "reviewer"
                || plugin.pattern().is_ok_and(|it| it.reads_workspace()),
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
            let Grant { granted, tools, max_cost_usd, origins, hosts, models, .. } =
                self.grant.clone();
            let has = match self.kind {
                "pattern" => {
                    let scope = if granted { "" } else { ", inside the task's folder" };
                    powers(&Manifest {
                        tools,
                        max_cost_usd: Some(max_cost_usd),
                        origins: hosts,
                        models,
                        ..Manifest::default()
                    }) + scope
                }
                _ => powers(&Manifest { origins, ..Manifest::default() }),
            };
            let (digest, about, asks) = (&self.digest, &requested.description, powers(requested));
            text += &format!(
                "digest:   {digest}\nabout:    {about}\nasks for: {asks}\nhas:      {has}\n"
            );
            text += &self.describe_abilities();
            text.extend(self.collection.iter().map(|name| format!("part of:  {name}\n")));
            text += &self.credits.describe();
            for Parameter { name, description, default, .. } in &requested.params {
                let default =
                    default.as_ref().map(|value| format!("default {:?}", one_line(value, 100)));
                let need = default.unwrap_or("required".into());
                text += &format!("--param:  {name} ({need}): {description}\n");
            }
        }
        text
    }

    fn describe_abilities(&self) -> String {
        let mut lines = Vec::new();
        lines.extend(self.grant.toolboxes.iter().map(|name| format!("toolbox:  {name}")));
        for Tool { name, description, read_only, .. } in &self.tools {
            let terms = match (read_only, self.grant.unasked.contains(name)) {
                (true, _) => "says that it only reads",
                (false, true) => "may change things, unasked",
                (false, false) => "may change things, so each call needs approval",
            };
            lines.push(format!("tool:     {name} ({terms}): {}", one_line(description, 200)));
        }
        let abilities = [
            (self.has_watcher, "watches each of its agent's calls"),
            (self.has_stages, "runs in stages"),
            (self.kind == "reviewer", "reads every change and its folder, if `reviewers` lists it"),
        ];
        let abilities = abilities.iter().filter(|(has, _)| *has);
        lines.extend(abilities.map(|(_, words)| format!("does:     {words}")));
        lines.iter().map(|line| format!("{line}\n")).collect()
    }

    /// Returns the next step, if there is one. `command` starts a `hermes-host` command.
    pub fn advice(&self, command: &str) -> String {
        match self.status {
            PluginStatus::NeedsGrant => {
                format!("\nTo grant it: {command} plugin grant {} --requested", self.name)
            }
            _ => String::new(),
        }
    }
}

/// Puts into words what a manifest asks for.
pub fn powers(manifest: &Manifest) -> String {
    let secrets = manifest.secrets.iter().map(|name| format!("the secret {name}"));
    let models = manifest.models.iter().map(|name| format!("the model {name}"));
    let cost = manifest.max_cost_usd.map(|cost| format!("up to ${cost:.2} a run"));
    let all: Vec<String> = manifest
        .tools
        .iter()
        .chain(&manifest.origins)
        .cloned()
        .chain(secrets)
        .chain(models)
        .chain(cost)
        .collect();
    if all.is_empty() { "nothing".into() } else { all.join(", ") }
}
