//! This module makes the private `--settings` file, which says how to reach the model and what is
//! denied.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::deny::DenyRules;
use crate::{Login, RunSpec};
use hermes_config::{CREDENTIAL_HELPERS, ClaudeSettings};
use hermes_util::json::merge;
use hermes_util::text::shell_path;

/// The settings are read once for a run, so that the agent cannot change what its next process
/// starts with.
pub struct Settings {
    pub user: ClaudeSettings,
    /// The CLI reads these settings of a trusted folder by itself.
    folder: Vec<ClaudeSettings>,
    pub deny: DenyRules,
    /// In the sandbox, these values override the user's settings.
    pub sandboxed: Value,
}

impl Settings {
    /// Fails if the user's file cannot be read, since a gateway named in it would be skipped.
    pub fn load(spec: &RunSpec) -> Result<Self, String> {
        let trusted = spec.dir.ancestors().filter(|_| spec.trust_folder);
        let files = trusted.flat_map(ClaudeSettings::files_of);
        let users_file = ClaudeSettings::user_folder().map(|folder| folder.join("settings.json"));
        let files = files.filter(|file| Some(file) != users_file.as_ref());
        Ok(Self {
            user: ClaudeSettings::of_user()?,
            folder: files.filter_map(|file| ClaudeSettings::read(&file).ok()).collect(),
            deny: DenyRules::load(&spec.dir)?,
            sandboxed: json!({}),
        })
    }

    /// Returns the file's contents for a CLI that starts as this command.
    pub fn file(&self, spec: &RunSpec, command: &Command) -> Value {
        let mut file = json!({
            "env": self.variables(spec, command),
            "permissions": { "deny": self.deny.written() },
        });
        // A confined CLI has a fence of its own around the task's folder.
        if let Some(folder) = spec.skill_folder().filter(|_| spec.confined) {
            file["permissions"]["additionalDirectories"] = json!([folder.to_string_lossy()]);
        }
        let own_folder = ClaudeSettings::user_folder().unwrap_or_else(|| "/".into());
        for key in CREDENTIAL_HELPERS {
            match self.user.helper(key) {
                // The CLI would run the helper in the task's folder, which could then supply the
                // program.
                Some(helper) => file[key] = in_folder(&own_folder, helper).into(),
                None if spec.trust_folder => file[key] = "".into(),
                None => {}
            }
        }
        for key in ["model", "modelOverrides", "forceLoginMethod", "forceLoginOrgUUID"] {
            let folder_chooses =
                key == "model" && self.folder.iter().any(|it| it.get(key).is_some());
            if let Some(value) = self.user.get(key).filter(|_| !folder_chooses) {
                file[key] = value.clone();
            }
        }
        merge(&mut file, &self.sandboxed);
        file
    }

    /// Returns the private file's variables. That file overrides a trusted folder's, so it sets all
    /// that the folder must not, if only to nothing. There is a fixed list because the CLI also
    /// notices files that change while it runs.
    fn variables(&self, spec: &RunSpec, command: &Command) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        if spec.trust_folder {
            let set_there = self.folder.iter().flat_map(|it| it.connection_variables().into_keys());
            for name in set_there.chain(ALWAYS_PINNED.split_whitespace().map(String::from)) {
                if !name.contains("MODEL") && !name.contains("_MAX_") {
                    variables.insert(name.clone(), std::env::var(name).unwrap_or_default());
                }
            }
            variables.insert("CLAUDE_CODE_SIMPLE".into(), String::new());
        }
        if self.user.variable("ANTHROPIC_BASE_URL").is_some() {
            let unset = |(name, _): &(String, String)| std::env::var_os(name).is_none();
            variables.extend(patience(spec.request_timeout).into_iter().filter(unset));
        }
        variables.extend(self.user.connection_variables());
        // A variable that the launcher has changed or removed, such as the way out of a sandbox,
        // stays that way.
        for (name, value) in command.as_std().get_envs() {
            let is_changed = value != std::env::var_os(name).as_deref();
            let is_hidden = spec.hidden_variables.iter().any(|hidden| name == hidden.as_str());
            if let Some(ours) = variables.get_mut(&*name.to_string_lossy())
                && (is_changed || is_hidden)
            {
                *ours = value.unwrap_or_default().to_string_lossy().into();
            }
        }
        variables
    }
}

/// Returns the variables that make the CLI wait for a reply for longer than the host does. By itself
/// it sends a request again after five minutes, and a slow local server then starts over.
fn patience(limit: Duration) -> [(String, String); 3] {
    let limit = if limit.is_zero() { LONGEST_WAIT } else { limit.clamp(USUAL_WAIT, LONGEST_WAIT) };
    let milliseconds = (limit + Duration::from_secs(30)).as_millis().to_string();
    [
        ("API_FORCE_IDLE_TIMEOUT".into(), "0".into()),
        ("API_TIMEOUT_MS".into(), milliseconds.clone()),
        ("CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS".into(), milliseconds),
    ]
}

pub fn in_folder(folder: &Path, command: &str) -> String {
    format!("cd {} 2>/dev/null || cd /; {command}", shell_path(folder))
}

/// Returns the login that the CLI would choose, in its own order of preference.
pub fn login(user: &ClaudeSettings) -> Login {
    let is_on = |name| user.variable(name).is_some_and(|it| !["0", "false"].contains(&it.as_str()));
    let origin = |name: &str| {
        let url = user.variable(name)?;
        // A key may be anywhere in a URL but its origin.
        let parsed = [url.clone(), format!("http://{url}")]
            .iter()
            .find_map(|url| reqwest::Url::parse(url).ok().filter(reqwest::Url::has_host));
        Some(parsed.map_or(format!("{name}, which is not a URL"), |url| {
            let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
            format!("{}://{}{port}", url.scheme(), url.host_str().unwrap_or_default())
        }))
    };
    let (method, endpoint) = match PROVIDERS.iter().find(|(switch, ..)| is_on(switch)) {
        Some((_, provider, url)) => {
            (format!("{provider} credentials"), origin(url).unwrap_or((*provider).into()))
        }
        None => (
            anthropic_login(user),
            origin("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into()),
        ),
    };
    let proxy =
        ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"].into_iter().find_map(origin);
    Login { method, endpoint: Some(endpoint), proxy }
}

fn anthropic_login(user: &ClaudeSettings) -> String {
    let from_variable = |name: &str| {
        let in_settings = user.connection_variables().contains_key(name);
        let place = if in_settings { "your Claude settings" } else { "the environment" };
        user.variable(name).map(|_| format!("{name} from {place}"))
    };
    let is_stored =
        || ClaudeSettings::user_folder().is_some_and(|it| it.join(".credentials.json").exists());
    from_variable("ANTHROPIC_AUTH_TOKEN")
        .or_else(|| from_variable("ANTHROPIC_API_KEY"))
        .or_else(|| {
            user.helper("apiKeyHelper").map(|_| "apiKeyHelper from your Claude settings".into())
        })
        .or_else(|| from_variable("CLAUDE_CODE_OAUTH_TOKEN"))
        .unwrap_or_else(|| match is_stored() {
            true => "the login that `claude` has stored".into(),
            false => "no key or token found; the login of `claude`, if it has one".into(),
        })
}

/// `API_TIMEOUT_MS` also limits a whole reply that is not streamed, so it is never set below its
/// default.
const USUAL_WAIT: Duration = Duration::from_mins(10);
const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// The CLI reads the administrator's folder whatever it is told.
pub const MANAGED_SETTINGS: &str = match cfg!(target_os = "macos") {
    true => "/Library/Application Support/ClaudeCode",
    false => "/etc/claude-code",
};
/// Each provider has a switch, a name, and a variable that holds its address.
pub const PROVIDERS: [(&str, &str, &str); 5] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock", "ANTHROPIC_BEDROCK_BASE_URL"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry", "ANTHROPIC_FOUNDRY_BASE_URL"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude on AWS", "ANTHROPIC_AWS_BASE_URL"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock Mantle", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI", "ANTHROPIC_VERTEX_BASE_URL"),
];
const ALWAYS_PINNED: &str = "ANTHROPIC_BASE_URL ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN \
    ANTHROPIC_CUSTOM_HEADERS ANTHROPIC_UNIX_SOCKET CLAUDE_CODE_OAUTH_TOKEN CLAUDE_CODE_USE_GATEWAY \
    CLAUDE_CODE_USE_BEDROCK CLAUDE_CODE_USE_FOUNDRY CLAUDE_CODE_USE_ANTHROPIC_AWS \
    CLAUDE_CODE_USE_MANTLE CLAUDE_CODE_USE_VERTEX ANTHROPIC_BEDROCK_BASE_URL \
    ANTHROPIC_FOUNDRY_BASE_URL ANTHROPIC_AWS_BASE_URL ANTHROPIC_BEDROCK_MANTLE_BASE_URL \
    ANTHROPIC_VERTEX_BASE_URL CLAUDE_CODE_HTTP_PROXY CLAUDE_CODE_HTTPS_PROXY \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy";
