//! Defines one `[plugins.NAME]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::grant::GrantRecord;
use super::limits::SandboxLimits;
use super::template::TaskTemplate;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginConfig {
    /// A pattern's runs may use these tools, such as `"Read"`, `"Bash(npm:*)"` or
    /// `"mcp__docs__search"`. With no grant they have Read, Grep and Glob.
    tools: Option<Vec<String>>,
    /// One of a pattern's runs may cost this much. With no grant it is 0.50.
    max_cost_usd: Option<f64>,
    /// A pattern may ask for these models.
    models: Option<Vec<String>>,
    /// A pattern may ask for these runners.
    runners: Option<Vec<String>>,
    /// A toolbox, forge, memory or channel may call these servers. `https://*.example.org` covers
    /// all subdomains, and no secret is sent to those.
    origins: Option<Vec<String>>,
    /// A pattern's runs may reach these hosts from the sandbox, beyond those that all runs may.
    hosts: Option<Vec<String>>,
    /// A pattern's runs get all tools of these toolboxes, whether or not its plans list them.
    toolboxes: Option<Vec<String>>,
    /// These tools of a toolbox run without approval, although they may change something.
    unasked: Option<Vec<String>>,
    /// The grant holds only for the bytes with this digest. Without a digest, it follows updates.
    digest: Option<String>,
    /// The grant holds only for bytes that are signed by the key with this fingerprint.
    signer: Option<String>,
    /// If this is set, the plugin is off, and keeps its file and its grant. The default is `false`.
    pub disabled: bool,
    /// For a pattern's tasks, this counts in place of the `sandbox` at the top of the file.
    pub sandbox: Option<bool>,
    /// This multiplies a pattern's confidence in routing, and is 1 by default. A Markdown pattern
    /// competes with the other patterns only if it has a weight.
    pub weight: Option<f32>,
    /// This command is the check for a pattern's tasks, unless a task names its own.
    pub verify: Option<String>,
    /// This agent does a pattern's tasks, unless a task names its own.
    pub runner: Option<String>,
    /// These limits say what the plugin's own code may use. Up to 128 calls run at once, and at
    /// most 32 of one plugin.
    pub limits: SandboxLimits,
    /// The plugin gets these values: strings as they are, and all else as JSON.
    settings: BTreeMap<String, toml::Value>,
    /// Each secret is written `NAME = { env = "VARIABLE" }`. The plugin sees only a placeholder,
    /// and agents do not inherit the variable.
    secrets: BTreeMap<String, Secret>,
    /// A channel's answers to questions count only if this is set. The default is `false`.
    pub approves: bool,
    /// With this table, a channel may start tasks, and nudge, continue and cancel them. It needs
    /// `dir` or `repo`, and takes the options of `run` as keys. Its name is `default`.
    inbox: Option<TaskTemplate>,
    /// These are further inboxes, by name. With no inbox at all, a channel starts no task.
    inboxes: BTreeMap<String, TaskTemplate>,
    /// If this is set, a channel with an inbox may also nudge, continue and cancel the tasks that
    /// it did not start, even unsandboxed ones. The default is `false`.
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
