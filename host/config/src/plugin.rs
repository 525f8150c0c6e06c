//! Defines one `[plugins.NAME]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::grant::GrantRecord;
use super::limits::SandboxLimits;
use super::template::TaskTemplate;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginConfig {
    tools: Option<Vec<String>>,
    max_cost_usd: Option<f64>,
    models: Option<Vec<String>>,
    runners: Option<Vec<String>>,
    origins: Option<Vec<String>>,
    hosts: Option<Vec<String>>,
    toolboxes: Option<Vec<String>>,
    unasked: Option<Vec<String>>,
    digest: Option<String>,
    signer: Option<String>,
    pub disabled: bool,
    pub sandbox: Option<bool>,
    pub weight: Option<f32>,
    pub verify: Option<String>,
    pub runner: Option<String>,
    pub limits: SandboxLimits,
    settings: BTreeMap<String, toml::Value>,
    secrets: BTreeMap<String, Secret>,
    /// A channel's answers count only if this is set.
    pub approves: bool,
    /// `inbox` and `inboxes` say where a channel's tasks work, and with which options. With
    /// neither, the channel starts no task.
    inbox: Option<TaskTemplate>,
    inboxes: BTreeMap<String, TaskTemplate>,
    /// If this is set, a channel's messages may also reach the tasks that it did not start.
    pub steers_all: bool,
}

/// `inbox` has this name among `inboxes`.
pub const DEFAULT_INBOX: &str = "default";

impl PluginConfig {
    /// Returns what the table grants, if it holds any key of a grant.
    pub fn grant(&self) -> Option<GrantRecord> {
        let record = GrantRecord {
            tools: self.tools.clone(),
            max_cost_usd: self.max_cost_usd,
            models: self.models.clone(),
            runners: self.runners.clone(),
            origins: self.origins.clone(),
            hosts: self.hosts.clone(),
            toolboxes: self.toolboxes.clone(),
            unasked: self.unasked.clone(),
            digest: self.digest.clone(),
            signer: self.signer.clone(),
        };
        (record != GrantRecord::default()).then_some(record)
    }

    /// Says whether the table holds a grant that is not tied to one file's bytes.
    pub fn follows_updates(&self) -> bool {
        self.digest.is_none() && self.grant().is_some()
    }

    /// Returns the settings as a plugin gets them: strings as they are, anything else as JSON.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let as_text = |value: &toml::Value| match value {
            toml::Value::String(text) => text.clone(),
            toml::Value::Datetime(time) => format!("\"{time}\""),
            other => serde_json::to_string(other).unwrap_or_default(),
        };
        self.settings.iter().map(|(key, value)| (key.clone(), as_text(value))).collect()
    }

    /// Returns all of a channel's inboxes, by name.
    pub fn inboxes(&self) -> BTreeMap<String, TaskTemplate> {
        let default = self.inbox.clone().map(|template| (DEFAULT_INBOX.into(), template));
        self.inboxes.clone().into_iter().chain(default).collect()
    }

    /// Treats a pattern as granted, to try out how it would route with a grant.
    pub fn assume_granted(&mut self) {
        (self.digest, self.signer) = (None, None);
        self.tools.get_or_insert_default();
    }

    /// Puts a grant in place of the table's own.
    pub fn set_grant(&mut self, grant: GrantRecord) {
        (self.tools, self.max_cost_usd) = (grant.tools, grant.max_cost_usd);
        (self.models, self.runners) = (grant.models, grant.runners);
        (self.origins, self.hosts) = (grant.origins, grant.hosts);
        (self.toolboxes, self.unasked) = (grant.toolboxes, grant.unasked);
        (self.digest, self.signer) = (grant.digest, grant.signer);
    }

    /// Returns each secret's name and value.
    pub fn secrets(&self) -> Result<Vec<(String, String)>, String> {
        let read = |(name, Secret { env }): (&String, &Secret)| match std::env::var(env) {
            Ok(value) if !value.trim().is_empty() => Ok((name.clone(), value.trim().into())),
            _ => Err(format!("its secret {name} comes from the variable {env}, which is not set")),
        };
        self.secrets.iter().map(read).collect()
    }

    pub(super) fn secret_variable(&self, name: &str) -> Option<String> {
        self.secrets.get(name).map(|secret| secret.env.clone())
    }

    pub(super) fn secret_variables(&self) -> impl Iterator<Item = String> {
        self.secrets.values().map(|secret| secret.env.clone())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.weight.is_some_and(|weight| !weight.is_finite() || weight < 0.0) {
            return Err("weight must be 0 or more, such as 0.5 or 1.2".into());
        }
        if self.verify.as_ref().is_some_and(|command| command.trim().is_empty()) {
            return Err("verify is empty. Give a command, or remove the key".into());
        }
        if self.limits.call_timeout(true).is_zero() || self.limits.compile_timeout.is_zero() {
            return Err("a sandbox timeout cannot be turned off. Give it a value above 0".into());
        }
        self.check_inboxes()?;
        self.grant().map_or(Ok(()), |grant| grant.check())
    }

    fn check_inboxes(&self) -> Result<(), String> {
        if let Some(template) = &self.inbox {
            template.check().map_err(|problem| format!("inbox: {problem}"))?;
            if self.inboxes.contains_key(DEFAULT_INBOX) {
                return Err(format!("inbox and inboxes.{DEFAULT_INBOX} are the same. Remove one"));
            }
        }
        for (name, template) in &self.inboxes {
            if name.is_empty() || name.contains(char::is_whitespace) {
                return Err(format!("inboxes.{name:?}: a name must be one word"));
            }
            template.check().map_err(|problem| format!("inboxes.{name}: {problem}"))?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a variable's name, written like { env = \"NAME\" }")]
pub struct Secret {
    pub(super) env: String,
}
