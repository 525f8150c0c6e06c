//! Reads Claude Code's own settings files, as far as they say how to reach the model or what is
//! denied.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use hermes_util::plain_text::read_text;

/// This holds what one settings file says.
#[derive(Clone, Default)]
pub struct ClaudeSettings(Map<String, Value>);

/// Each of these settings is a command that fetches a credential.
pub const CREDENTIAL_HELPERS: [&str; 5] =
    ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper"];

impl ClaudeSettings {
    /// Returns the folder with the user's settings, login and sessions.
    pub fn user_folder() -> Option<PathBuf> {
        match std::env::var_os("CLAUDE_CONFIG_DIR").filter(|folder| !folder.is_empty()) {
            Some(folder) => std::path::absolute(folder).ok(),
            None => Some(std::env::home_dir()?.join(".claude")),
        }
    }

    pub fn of_user() -> Result<Self, String> {
        match Self::user_folder() {
            Some(folder) => Self::read(&folder.join("settings.json")),
            None => Ok(Self::default()),
        }
    }

    /// Returns the shared and the personal settings file of a project.
    pub fn files_of(project: &Path) -> [PathBuf; 2] {
        ["settings.json", "settings.local.json"].map(|name| project.join(".claude").join(name))
    }

    /// A file that is missing or blank says nothing.
    pub fn read(path: &Path) -> Result<Self, String> {
        let refuse = |why: String| {
            format!("Cannot read {}: {why}. Correct the file, or remove it.", path.display())
        };
        match path.metadata() {
            Ok(found) if found.is_file() => {}
            Err(error)
                if ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) =>
            {
                return Err(refuse(error.to_string()));
            }
            _ => return Ok(Self::default()),
        }
        let text = read_text(path, LONGEST_FILE).map_err(|error| format!("{error}."))?;
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        match serde_json::from_str(&text) {
            Ok(Value::Object(settings)) => Ok(Self(settings)),
            Ok(_) => Err(refuse("it is not a JSON object".into())),
            Err(error) => Err(refuse(format!("it is not JSON ({error})"))),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    /// Returns the command of one of the [`CREDENTIAL_HELPERS`].
    pub fn helper(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str().filter(|command| !command.trim().is_empty())
    }

    /// Returns the variables of the `env` block that say how to reach the model, or that a helper
    /// names.
    pub fn connection_variables(&self) -> BTreeMap<String, String> {
        let helpers = CREDENTIAL_HELPERS.iter().filter_map(|key| self.helper(key));
        let named: Vec<&str> = helpers
            .flat_map(|command| command.split(|it: char| !it.is_alphanumeric() && it != '_'))
            .collect();
        let block = self.get("env").and_then(Value::as_object).into_iter().flatten();
        block
            .filter(|(name, _)| is_connection_variable(name) || named.contains(&name.as_str()))
            .filter_map(|(name, value)| match value {
                Value::String(text) => Some((name.clone(), text.clone())),
                Value::Number(_) | Value::Bool(_) => Some((name.clone(), value.to_string())),
                _ => None,
            })
            .collect()
    }

    /// Returns a connection variable as the CLI would see it: the settings override the
    /// environment.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.connection_variables().remove(name).or_else(|| std::env::var(name).ok());
        value.filter(|value| !value.is_empty())
    }

    /// Returns the rules of `permissions.deny`, as they are written.
    pub fn deny_rules(&self) -> impl Iterator<Item = &str> {
        let rules = self.get("permissions").and_then(|it| it["deny"].as_array());
        rules.into_iter().flatten().filter_map(Value::as_str)
    }
}

/// Says whether a variable names a provider, gateway, proxy, certificate or credential, or adapts
/// requests to one.
pub fn is_connection_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let starts = |prefixes: &str| prefixes.split_whitespace().any(|it| name.starts_with(it));
    let holds = |parts: &str| parts.split_whitespace().any(|it| name.contains(it));
    starts(CONNECTION_PREFIXES)
        || name.ends_with("_PROXY")
        || (name.starts_with("CLAUDE_") && holds(CLAUDE_CONNECTION_WORDS))
}

const CONNECTION_PREFIXES: &str = "ANTHROPIC_ AWS_ AZURE_ GOOGLE_ GCLOUD_ CLOUDSDK_ CLOUD_ML_ VERTEX_ \
    SSL_CERT_ NODE_EXTRA_CA_CERTS NODE_TLS_ API_TIMEOUT_MS MAX_THINKING_TOKENS ENABLE_TOOL_SEARCH \
    DISABLE_PROMPT_CACHING DISABLE_INTERLEAVED_THINKING DISABLE_TELEMETRY DISABLE_ERROR_REPORTING";
const CLAUDE_CONNECTION_WORDS: &str = "BEDROCK VERTEX FOUNDRY MANTLE ANTHROPIC GATEWAY PROVIDER PROXY \
    AUTH API_ CERT CLIENT_KEY CONFIG_DIR EXTRA_BODY BETAS ATTRIBUTION_HEADER SUBAGENT_MODEL \
    MAX_RETRIES MAX_OUTPUT_TOKENS MAX_CONTEXT_TOKENS NONESSENTIAL_TRAFFIC";
const LONGEST_FILE: usize = 4 << 20;
