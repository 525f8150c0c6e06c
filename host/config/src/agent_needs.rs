//! Defines `[runners.NAME.sandbox]`, which says what an ACP agent gets in the sandbox and its
//! commands do not.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::host_rule::HostRule;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentNeeds {
    /// The agent inherits these variables, and its commands do not. A `*` at the end matches any
    /// rest.
    pub env: Vec<String>,
    /// These values override the profile's `env`. The agent's commands do not get them.
    pub set: BTreeMap<String, String>,
    /// The agent may read these paths in the user's home.
    pub read: Vec<PathBuf>,
    /// The agent may read and write these paths in the user's home.
    pub logins: Vec<PathBuf>,
    /// The agent's commands and file tools may also read these folders in the agent's own home.
    pub shared: Vec<PathBuf>,
    /// Only the agent may reach these hosts.
    pub hosts: Vec<HostRule>,
    /// These API keys stay outside the sandbox. Each is listed under the variable that holds it.
    pub keys: BTreeMap<String, KeyedApi>,
    /// These settings override the profile's `settings`.
    pub settings: serde_json::Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyedApi {
    /// This variable gives the agent the API's address.
    pub url_env: String,
    /// This is the API's address if that variable is not set.
    pub url: String,
}
