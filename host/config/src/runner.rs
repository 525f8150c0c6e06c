//! Defines `[runners.NAME]`, which says how to start an ACP agent and what it can be trusted to do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::agent_needs::AgentNeeds;
use hermes_util::clock::deserialize_duration;
use hermes_util::json::merge;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Profile {
    pub command: PathBuf,
    pub args: Vec<String>,
    pub install: String,
    pub env: BTreeMap<String, String>,
    /// These variables get a random value for each run.
    pub random_env: Vec<String>,
    /// The first of these that exists gives values to variables that have none.
    pub env_files: Vec<PathBuf>,
    /// These variables are set to nothing if they have no value, so that no folder supplies one.
    pub pinned_env: Vec<String>,
    /// These files go into the run's temporary folder, which `args` and `env` name as `{scratch}`.
    pub files: BTreeMap<String, String>,
    pub veto: bool,
    pub cost: bool,
    pub live_cost: bool,
    pub resume: bool,
    pub no_mcp: bool,
    /// Such an agent drops a prompt that got no reply, so the prompt has to be sent again.
    pub forgets_unanswered: bool,
    pub accept_unvetoed: bool,
    /// These two maps turn the agent's names of tools, and of their inputs, into the host's.
    pub tools: BTreeMap<String, String>,
    pub keys: BTreeMap<String, String>,
    /// A call's id starts with the tool's name, up to this text.
    pub name_ends_at: Option<String>,
    /// These patterns find the inputs that a call has only in its title, or in its content. They
    /// are listed by the host's name of the tool.
    pub title_inputs: BTreeMap<String, InputPattern>,
    pub content_inputs: BTreeMap<String, InputPattern>,
    /// This JSON pointer leads to the model that answered, in the reply to a prompt.
    pub model_at: Option<String>,
    pub failed_turn: Option<Sign>,
    /// These two JSON pointers lead to a call's exit code, and to the error that stands for bad
    /// input.
    pub exit_code_at: Option<String>,
    pub rejection_at: Option<String>,
    /// This variable holds the agent's settings as JSON. `settings` overrides what it already
    /// holds.
    pub settings_env: Option<String>,
    pub settings: Value,
    /// Under this key of the agent's settings, each of `tools` is set to `ask` or `deny`.
    pub permissions_key: Option<String>,
    pub sandbox: AgentNeeds,
}

/// A sign matches an update that has the value `is` at the JSON pointer `at`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    pub at: String,
    pub is: Value,
}

/// An input pattern is a regular expression whose groups are named after inputs.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct InputPattern(String);

impl InputPattern {
    /// Returns the inputs that the pattern finds in a text. The pattern is compiled only here,
    /// because every command reads the profiles and few use one.
    pub fn inputs(&self, text: &str) -> Vec<(String, String)> {
        let Ok(pattern) = Regex::new(&self.0) else { return Vec::new() };
        let Some(found) = pattern.captures(text) else { return Vec::new() };
        let names = pattern.capture_names().flatten();
        names.filter_map(|name| Some((name.into(), found.name(name)?.as_str().into()))).collect()
    }
}

impl TryFrom<String> for InputPattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, regex::Error> {
        if !BUILT_IN_TEXT.contains(&format!("'{source}'")) {
            Regex::new(&source)?;
        }
        Ok(Self(source))
    }
}

/// `recovery-waits` defaults to these waits. Agents retry by themselves before each of them.
pub const RECOVERY_WAITS: [Duration; 5] = [
    Duration::from_secs(2),
    Duration::from_secs(5),
    Duration::from_secs(15),
    Duration::from_secs(30),
    Duration::from_secs(60),
];

pub fn waits<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Duration>, D::Error> {
    #[derive(Deserialize)]
    struct Wait(#[serde(deserialize_with = "deserialize_duration")] Duration);
    Ok(Vec::<Wait>::deserialize(input)?.into_iter().map(|wait| wait.0).collect())
}

const BUILT_IN_TEXT: &str = include_str!("runners.toml");
static BUILT_IN: LazyLock<Value> =
    LazyLock::new(|| toml::from_str(BUILT_IN_TEXT).expect("it is valid TOML"));

pub fn built_in() -> BTreeMap<String, Profile> {
    BTreeMap::deserialize(&*BUILT_IN).expect("the built-in profiles are valid")
}

pub fn over_built_in<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<BTreeMap<String, Profile>, D::Error> {
    use serde::de::Error;
    let mut all = BUILT_IN.clone();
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
