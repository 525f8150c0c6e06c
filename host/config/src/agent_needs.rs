//! Defines `[runners.NAME.sandbox]`, which says what an ACP agent gets in the sandbox and its
//! commands do not.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::host_rule::HostRule;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentNeeds {
    /// The agent inherits these variables. A `*` at the end matches any rest.
    pub env: Vec<String>,
    /// These values override the profile's `env`.
    pub set: BTreeMap<String, String>,
    /// These paths lie in the user's home. The agent may read those in `read`, and may also write
    /// those in `logins`.
    pub read: Vec<PathBuf>,
    pub logins: Vec<PathBuf>,
    /// The agent's commands and file tools may also read these folders in the agent's own home.
    pub shared: Vec<PathBuf>,
    pub hosts: Vec<HostRule>,
    /// These API keys stay outside the sandbox. Each is listed under the variable that holds it.
    pub keys: BTreeMap<String, KeyedApi>,
    /// These settings override the profile's `settings`.
    pub settings: serde_json::Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyedApi {
    /// This variable gives the agent the API's address. If it is not set, the address is `url`.
    pub url_env: String,
    pub url: String,
}
