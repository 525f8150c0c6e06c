//! `[runners.NAME.sandbox]`: what an ACP agent gets in the sandbox, and its commands do not.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::host_rule::HostRule;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct AgentNeeds {
    /// The variables that it inherits. A `*` at the end matches any rest.
    pub env: Vec<String>,
    /// Goes over the profile's `env`.
    pub set: BTreeMap<String, String>,
    /// Paths in the user's home: those that it may read, and those that it may also write.
    pub read: Vec<PathBuf>,
    pub logins: Vec<PathBuf>,
    /// Folders in its own home that its commands and file tools may read too.
    pub shared: Vec<PathBuf>,
    pub hosts: Vec<HostRule>,
    /// By the variable that holds it: each API key that stays outside.
    pub keys: BTreeMap<String, KeyedApi>,
    /// Goes over the profile's `settings`.
    pub settings: serde_json::Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyedApi {
    /// The variable that gives the agent the API's address, and the address if that is not set.
    pub url_env: String,
    pub url: String,
}
