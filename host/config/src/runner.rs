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
    /// This program is the agent. It is required.
    pub command: PathBuf,
    /// The program gets these arguments.
    pub args: Vec<String>,
    /// This command installs the agent. It is only shown in error messages.
    pub install: String,
    /// The program gets these variables.
    pub env: BTreeMap<String, String>,
    /// These variables get a random value for each run.
    pub random_env: Vec<String>,
    /// The first of these that exists gives values to variables that have none.
    pub env_files: Vec<PathBuf>,
    /// These variables are set to nothing if they have no value, so that no folder supplies one.
    pub pinned_env: Vec<String>,
    /// These files go into the run's temporary folder, which `args` and `env` name as `{scratch}`.
    pub files: BTreeMap<String, String>,
    /// The agent asks before every call, so a call that has run unasked fails the run. Like every
    /// switch of a profile, this is `false` by default.
    pub veto: bool,
    /// The agent reports its cost.
    pub cost: bool,
    /// The agent reports its cost as it works, so a cost cap can hold it.
    pub live_cost: bool,
    /// The agent can resume a session.
    pub resume: bool,
    /// The agent cannot use MCP servers, so it has no toolboxes and cannot ask questions.
    pub no_mcp: bool,
    /// Such an agent drops a prompt that got no reply, so the prompt has to be sent again.
    pub forgets_unanswered: bool,
    /// Patterns with no Bash grant may use the agent, although it has no veto.
    pub accept_unvetoed: bool,
    /// This map turns the agent's names of tools into the host's. Other tools map by their ACP
    /// kind.
    pub tools: BTreeMap<String, String>,
    /// This map turns the agent's names of tools' inputs into the host's.
    pub keys: BTreeMap<String, String>,
    /// A call's id starts with the tool's name, up to this text.
    pub name_ends_at: Option<String>,
    /// Each of these regular expressions has named groups that take inputs from a call's title.
    /// They are listed by the host's name of the tool.
    pub title_inputs: BTreeMap<String, InputPattern>,
    /// These do the same with the first text in a call's content.
    pub content_inputs: BTreeMap<String, InputPattern>,
    /// This JSON pointer leads to the model that answered, in the reply to a prompt.
    pub model_at: Option<String>,
    /// An update that has this sign marks a failed turn.
    pub failed_turn: Option<Sign>,
    /// This JSON pointer leads to a call's exit code, for an agent that reports failures as
    /// `completed`.
    pub exit_code_at: Option<String>,
    /// This JSON pointer leads to the error in a call that stands for bad input.
    pub rejection_at: Option<String>,
    /// This variable holds the agent's settings as JSON.
    pub settings_env: Option<String>,
    /// These settings override what that variable already holds.
    pub settings: Value,
    /// Under this key of the agent's settings, each of `tools` is set to `ask` or `deny`.
    pub permissions_key: Option<String>,
    /// This table says what the agent gets in the sandbox and its commands do not.
    pub sandbox: AgentNeeds,
}

/// A sign matches an update that has the value `is` at the JSON pointer `at`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sign {
    /// This JSON pointer leads into the update.
    pub at: String,
    /// The update has this value there.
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
