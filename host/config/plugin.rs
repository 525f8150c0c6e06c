//! One `[plugins.NAME]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::template::TaskTemplate;
use crate::model::task::is_amount;
use crate::model::tools::valid_tool;
use crate::util::clock::{deserialize_duration, deserialize_optional_duration};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PluginConfig {
    tools: Option<Vec<String>>,
    max_cost_usd: Option<f64>,
    models: Option<Vec<String>>,
    runners: Option<Vec<String>>,
    origins: Option<Vec<String>>,
    hosts: Option<Vec<String>>,
    digest: Option<String>,
    signer: Option<String>,
    pub disabled: bool,
    pub(super) sandbox: Option<bool>,
    pub weight: Option<f32>,
    pub verify: Option<String>,
    pub runner: Option<String>,
    pub limits: SandboxLimits,
    settings: BTreeMap<String, toml::Value>,
    secrets: BTreeMap<String, Secret>,
    /// Whether a channel's answers count.
    pub approves: bool,
    /// Where a channel's tasks work, and with which options. With neither of these, it starts none.
    inbox: Option<TaskTemplate>,
    inboxes: BTreeMap<String, TaskTemplate>,
    /// Whether a channel's messages may also reach the tasks that it did not start.
    pub steers_all: bool,
}

/// The name that `inbox` has among `inboxes`.
pub const DEFAULT_INBOX: &str = "default";

impl PluginConfig {
    /// What the table grants, if it holds any key of a grant.
    pub fn grant(&self) -> Option<GrantRecord> {
        let record = GrantRecord {
            tools: self.tools.clone(),
            max_cost_usd: self.max_cost_usd,
            models: self.models.clone(),
            runners: self.runners.clone(),
            origins: self.origins.clone(),
            hosts: self.hosts.clone(),
            digest: self.digest.clone(),
            signer: self.signer.clone(),
        };
        (record != GrantRecord::default()).then_some(record)
    }

    /// The settings as a plugin gets them: strings as they are, anything else as JSON.
    pub fn settings(&self) -> BTreeMap<String, String> {
        let as_text = |value: &toml::Value| match value {
            toml::Value::String(text) => text.clone(),
            toml::Value::Datetime(time) => format!("\"{time}\""),
            other => serde_json::to_string(other).unwrap_or_default(),
        };
        self.settings.iter().map(|(key, value)| (key.clone(), as_text(value))).collect()
    }

    /// All of a channel's inboxes, by name.
    pub fn inboxes(&self) -> BTreeMap<String, TaskTemplate> {
        let default = self.inbox.clone().map(|template| (DEFAULT_INBOX.into(), template));
        self.inboxes.clone().into_iter().chain(default).collect()
    }

    /// For trying out a pattern as it would route with a grant.
    pub fn assume_granted(&mut self) {
        (self.digest, self.signer) = (None, None);
        self.tools.get_or_insert_default();
    }

    /// In place of the table's own grant.
    pub(super) fn set_grant(&mut self, grant: GrantRecord) {
        (self.tools, self.max_cost_usd) = (grant.tools, grant.max_cost_usd);
        (self.models, self.runners) = (grant.models, grant.runners);
        (self.origins, self.hosts) = (grant.origins, grant.hosts);
        (self.digest, self.signer) = (grant.digest, grant.signer);
    }

    /// Each secret's name and value.
    pub fn secrets(&self) -> Result<Vec<(String, String)>, String> {
        let read = |(name, Secret { env }): (&String, &Secret)| match std::env::var(env) {
            Ok(value) if !value.trim().is_empty() => Ok((name.clone(), value.trim().into())),
            _ => Err(format!("its secret {name} comes from the variable {env}, which is not set")),
        };
        self.secrets.iter().map(read).collect()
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

/// The keys that `plugin grant` writes and `plugin revoke` removes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GrantRecord {
    pub tools: Option<Vec<String>>,
    pub max_cost_usd: Option<f64>,
    pub models: Option<Vec<String>>,
    pub runners: Option<Vec<String>>,
    pub origins: Option<Vec<String>>,
    /// What a pattern's runs may reach from the OS sandbox, beyond the hosts that all may.
    pub hosts: Option<Vec<String>>,
    /// The bytes that it holds for. Without one, it follows updates.
    pub digest: Option<String>,
    /// The fingerprint of the only key whose bytes it holds for.
    pub signer: Option<String>,
}

impl GrantRecord {
    pub fn check(&self) -> Result<(), String> {
        for typed in self.tools.iter().flatten() {
            valid_tool(typed)?;
            if let Some(tool) =
                USUAL_TOOLS.iter().find(|it| *it != typed && it.eq_ignore_ascii_case(typed))
            {
                return Err(format!("no tool is named {typed:?}. Did you mean {tool:?}?"));
            }
        }
        if self.max_cost_usd.is_some_and(|cost| !is_amount(cost)) {
            return Err("the highest cost must be above 0, such as 2.50".into());
        }
        for host in self.hosts.iter().flatten() {
            host.parse::<super::HostRule>()?;
        }
        self.origins.iter().flatten().try_for_each(|text| origin(text).map(drop))
    }
}

const USUAL_TOOLS: [&str; 9] =
    ["Agent", "Bash", "Edit", "Glob", "Grep", "Read", "WebFetch", "WebSearch", "Write"];

/// An HTTP origin in its one spelling.
pub fn origin(text: &str) -> Result<String, String> {
    let is_bare = |url: &reqwest::Url| {
        url.as_str().trim_end_matches('/') == url.origin().ascii_serialization()
    };
    let url = text.parse().ok().filter(is_bare).filter(|url| url.scheme().starts_with("http"));
    let refusal = || {
        format!(
            "\"{}\" is not an origin. Write it like https://api.example.org, with no path",
            crate::util::text::one_line(text, 100)
        )
    };
    Ok(url.ok_or_else(refusal)?.origin().ascii_serialization())
}

/// What one plugin may use. All but the last three hold for each call.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxLimits {
    #[serde(deserialize_with = "deserialize_optional_duration")]
    call_timeout: Option<Duration>,
    pub memory_bytes: usize,
    pub handles: usize,
    pub return_bytes: usize,
    pub log_bytes: usize,
    pub http_bytes: usize,
    pub workspace_bytes: usize,
    pub workspace_calls: usize,
    pub storage_bytes: usize,
    pub file_bytes: u64,
    #[serde(deserialize_with = "deserialize_duration")]
    pub compile_timeout: Duration,
}

impl SandboxLimits {
    /// An adapter waits for a service, so it has longer.
    pub fn call_timeout(&self, is_pattern: bool) -> Duration {
        self.call_timeout.unwrap_or(Duration::from_secs(if is_pattern { 2 } else { 20 }))
    }
}

impl Default for SandboxLimits {
    fn default() -> Self {
        Self {
            call_timeout: None,
            http_bytes: 4 << 20,
            workspace_bytes: 4 << 20,
            workspace_calls: 1000,
            storage_bytes: 16 << 20,
            memory_bytes: 64 << 20,
            handles: 256,
            return_bytes: 2 << 20,
            log_bytes: 64 << 10,
            file_bytes: 64 << 20,
            compile_timeout: Duration::from_mins(5),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Secret {
    env: String,
}
