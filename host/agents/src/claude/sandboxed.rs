//! This module sets up how the CLI reaches its model from inside the OS sandbox.
//!
//! An API key stays outside. A subscription or cloud login stays with the CLI, which then speaks
//! TLS to its provider, so the host never sees that login.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::settings::{MANAGED_SETTINGS, PROVIDERS, Settings, in_folder};
use crate::RunSpec;
use crate::sandboxed::from_home;
use hermes_config::{ClaudeSettings, HostRule, is_connection_variable};
use hermes_sandbox::{
    AGENT_HOME, AgentAccess, ModelRoute, Network, PATH_SCRIPT, SHELL, SHELL_PREFIX,
};

impl Settings {
    /// Returns the spec with which the CLI is to be started for this run.
    pub fn fit_to_sandbox(&mut self, spec: &RunSpec) -> Result<RunSpec, String> {
        if !spec.is_sandboxed() {
            return Ok(spec.clone());
        }
        let (access, key_helper) = access(spec, &self.user)?;
        self.sandboxed = json!({
            "apiKeyHelper": key_helper,
            // Otherwise WebFetch asks Anthropic about each host, with no way to get there.
            "skipWebFetchPreflight": true,
            // A command could otherwise send the CLI a prompt.
            "crossSessionInbound": "refuse",
        });
        spec.for_agent(access)
    }
}

/// Returns what the CLI gets, and the `apiKeyHelper` that it is to have in place of the user's.
fn access(spec: &RunSpec, user: &ClaudeSettings) -> Result<(AgentAccess, String), String> {
    let mut variables: BTreeMap<String, String> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| is_connection_variable(name))
        .collect();
    variables.extend(user.connection_variables());
    let mut access = AgentAccess {
        variables,
        network: Network::of(&user.connection_variables()),
        system_settings: vec![MANAGED_SETTINGS.into()],
        // The CLI saves long results in this folder.
        shared_folders: vec![".claude/projects".into()],
        shell_folder: Some(".claude/shell-snapshots".into()),
        ..AgentAccess::default()
    };

    let is_on =
        |name: &str| user.variable(name).is_some_and(|it| !["0", "false"].contains(&it.as_str()));
    let mut helper = String::new();
    if PROVIDERS.iter().any(|(switch, ..)| is_on(switch)) {
        leave_cloud_login(&mut access, user);
    } else {
        // The cloud providers' variables would otherwise enter the sandbox for nothing.
        for (name, value) in &mut access.variables {
            if CLOUD_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                value.clear();
            }
        }
        helper = reach_anthropic(&mut access, user)?;
    }

    let mut set = |name: &str, value: &str| access.variables.insert(name.into(), value.into());
    set("CLAUDE_CONFIG_DIR", &format!("{AGENT_HOME}/.claude"));
    set("CLAUDE_CODE_SHELL", SHELL);
    set("CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS", "1");
    // The CLI's snapshot of the shell holds the CLI's own PATH.
    set("CLAUDE_ENV_FILE", PATH_SCRIPT);
    // Each nonessential request would be a question for the operator.
    set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    if spec.trust_folder {
        // The folder's hooks and MCP servers do not start through the shell above.
        set("CLAUDE_CODE_SHELL_PREFIX", SHELL_PREFIX);
    }
    Ok((access, helper))
}

/// Returns the `apiKeyHelper` for the CLI.
fn reach_anthropic(access: &mut AgentAccess, user: &ClaudeSettings) -> Result<String, String> {
    let base_url =
        user.variable("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());
    let mut route = ModelRoute::new(&base_url, "ANTHROPIC_BASE_URL")?;
    let own_folder = ClaudeSettings::user_folder().unwrap_or_else(|| "/".into());
    let mut keys: Vec<(&str, String)> =
        KEY_VARIABLES.iter().filter_map(|name| Some((*name, user.variable(name)?))).collect();
    let helper = user.helper("apiKeyHelper");
    if keys.is_empty() && helper.is_none() {
        let login = own_folder.join(".credentials.json");
        match stored_key(&own_folder).filter(|_| user.variable("CLAUDE_CODE_OAUTH_TOKEN").is_none())
        {
            Some(key) => keys.push(("ANTHROPIC_API_KEY", key)),
            None => {
                access.logins.push((login, ".claude/.credentials.json".into()));
                access.hosts.extend(HostRule::for_url(&base_url));
                access.hosts.extend(LOGIN_HOSTS.iter().filter_map(|host| host.parse().ok()));
                return Ok(String::new());
            }
        }
    }
    // A variable that only a credential helper needs stays outside the sandbox with that helper.
    for (name, value) in &mut access.variables {
        if !is_connection_variable(name) || name == "CLAUDE_CODE_OAUTH_TOKEN" {
            value.clear();
        }
    }
    for (name, key) in keys {
        access.variables.insert(name.into(), route.placeholder_for(&key));
    }
    let helper = helper.map(|command| {
        route.placeholder_for_output(in_folder(&own_folder, command), user.connection_variables())
    });
    access.variables.insert("ANTHROPIC_BASE_URL".into(), route.base_url());
    access.models.push(route);
    Ok(helper.map(|placeholder| format!("echo {placeholder}")).unwrap_or_default())
}

/// Returns the API key that a login to the Console leaves in the CLI's state file.
fn stored_key(own_folder: &Path) -> Option<String> {
    let files = [own_folder.join(".claude.json"), own_folder.with_extension("json")];
    let state = ClaudeSettings::read(files.iter().find(|file| file.exists())?).ok()?;
    state.get("primaryApiKey")?.as_str().map(String::from)
}

fn leave_cloud_login(access: &mut AgentAccess, user: &ClaudeSettings) {
    access.settings.extend(CLOUD_FILES.iter().filter_map(from_home));
    for name in CLOUD_FILE_VARIABLES {
        if let Some(file) = user.variable(name).and_then(|file| std::path::absolute(file).ok()) {
            access.settings.push((file, name.into()));
            access.variables.insert(name.into(), format!("{AGENT_HOME}/{name}"));
        }
    }
    let aws = user.variable("AWS_REGION").or_else(|| user.variable("AWS_DEFAULT_REGION"));
    let hosts = CLOUD_HOSTS
        .replace("{aws}", aws.as_deref().unwrap_or("us-east-1"))
        .replace("{google}", user.variable("CLOUD_ML_REGION").as_deref().unwrap_or("us-east5"));
    access.hosts.extend(hosts.split_whitespace().filter_map(|host| host.parse().ok()));
    access
        .hosts
        .extend(PROVIDERS.iter().filter_map(|(.., url)| HostRule::for_url(&user.variable(url)?)));
}

const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
/// The CLI renews a subscription's token at these hosts.
const LOGIN_HOSTS: [&str; 3] =
    ["api.anthropic.com", "platform.claude.com", "console.anthropic.com"];

const CLOUD_PREFIXES: [&str; 5] = ["AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_"];
const CLOUD_FILES: [&str; 2] = [".aws", ".config/gcloud/application_default_credentials.json"];
const CLOUD_FILE_VARIABLES: [&str; 4] = [
    "GOOGLE_APPLICATION_CREDENTIALS",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];
const CLOUD_HOSTS: &str = "bedrock-runtime.{aws}.amazonaws.com bedrock.{aws}.amazonaws.com \
    sts.{aws}.amazonaws.com portal.sso.{aws}.amazonaws.com oidc.{aws}.amazonaws.com \
    aiplatform.googleapis.com {google}-aiplatform.googleapis.com oauth2.googleapis.com";
