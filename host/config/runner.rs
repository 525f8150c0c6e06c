//! `[runners.NAME]`: how to start an ACP agent, and what it can be trusted to do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::util::json::merge;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub install: String,
    pub env: BTreeMap<String, String>,
    /// Variables that get a random value for each run.
    pub random_env: Vec<String>,
    pub veto: bool,
    pub cost: bool,
    pub live_cost: bool,
    pub accept_unvetoed: bool,
    /// The agent's names of tools, and of their inputs, and the host's for each.
    pub tools: BTreeMap<String, String>,
    pub keys: BTreeMap<String, String>,
    /// JSON pointers into a call: to its exit code, and to the error that stands for bad input.
    pub exit_code_at: Option<String>,
    pub rejection_at: Option<String>,
    /// A variable with the agent's settings as JSON. `settings` goes over what it already holds.
    pub settings_env: Option<String>,
    pub settings: Value,
    /// The key of those settings under which each of `tools` is set to `ask` or `deny`.
    pub permissions_key: Option<String>,
}

const BUILT_IN: &str = include_str!("runners.toml");

pub fn built_in() -> BTreeMap<String, Profile> {
    toml::from_str(BUILT_IN).expect("the built-in profiles are valid")
}

pub fn over_built_in<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, Profile>, D::Error> {
    use serde::de::Error;
    let mut all: Value = toml::from_str(BUILT_IN).map_err(Error::custom)?;
    merge(&mut all, &Value::deserialize(input)?);
    let profiles = BTreeMap::<String, Profile>::deserialize(all).map_err(Error::custom)?;
    match profiles
        .iter()
        .find(|(name, profile)| *name == "claude" || profile.command.as_os_str().is_empty())
    {
        Some((name, _)) => Err(Error::custom(format!(
            "[runners.{name}] needs a `command`, and a name other than claude"
        ))),
        None => Ok(profiles),
    }
}
