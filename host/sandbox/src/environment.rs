//! This module chooses the variables of a sandboxed process. None comes in unless it is listed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::Policy;
use super::agent::AgentAccess;
use super::layout::{AGENT_HOME, AGENT_RUNTIME, PROXY_PORT, SHELL, WRAPPERS};
use super::mounts::Mounts;
use super::toolchains::Toolchains;
use crate::launch::lookup::{joined, search_path};

pub type Variables = BTreeMap<String, OsString>;

pub struct Environment {
    pub for_commands: Variables,
    /// Of those, the agent does not get these. It must load nothing from a cache that commands fill.
    pub only_for_commands: BTreeMap<String, String>,
    /// The agent's PATH has no folder that a command could put a program in.
    agent_path: OsString,
    hidden: Vec<String>,
}

impl Environment {
    pub fn new(policy: &Policy, home: &Path, mounts: &Mounts, toolchains: &Toolchains) -> Self {
        let mut variables = inherited(HARMLESS.split_whitespace(), &policy.hidden_variables);
        variables.extend(toolchains.variables.iter().map(|(name, it)| (name.clone(), it.into())));
        let listed = policy.access.env.iter().map(String::as_str);
        variables.extend(inherited(listed, &policy.hidden_variables));

        let proxy = format!("http://127.0.0.1:{PROXY_PORT}");
        for (name, value) in [
            ("HTTP_PROXY", &*proxy),
            ("HTTPS_PROXY", &proxy),
            ("NO_PROXY", "localhost,127.0.0.1,::1,0.0.0.0"),
        ] {
            variables.insert(name.into(), value.into());
            variables.insert(name.to_lowercase(), value.into());
        }
        for (name, value) in FIXED {
            variables.insert(name.into(), value.into());
        }
        variables.insert("HOME".into(), home.into());
        variables.insert("PATH".into(), joined(search_path()));

        let unchangeable = search_path().into_iter().filter(|folder| !mounts.is_writable(folder));
        let agent_path = joined([WRAPPERS.into()].into_iter().chain(unchangeable));
        let with_value = |name: &String| (name.clone(), variables[name].to_string_lossy().into());
        Self {
            only_for_commands: toolchains.variables.keys().map(with_value).collect(),
            for_commands: variables,
            agent_path,
            hidden: policy.hidden_variables.clone(),
        }
    }

    pub fn for_agent(&self, access: &AgentAccess) -> Variables {
        let mut variables = inherited(access.inherits.iter().map(String::as_str), &self.hidden);
        variables.extend(self.for_commands.clone());
        for (name, value) in access.variables.iter().filter(|(name, _)| !self.hidden.contains(name))
        {
            // No other proxy can be reached from inside.
            match name.to_uppercase().ends_with("_PROXY") {
                true => drop(variables.entry(name.clone()).or_default()),
                false => drop(variables.insert(name.clone(), value.into())),
            }
        }
        variables.retain(|name, _| !self.only_for_commands.contains_key(name));
        variables.insert("HOME".into(), AGENT_HOME.into());
        variables.insert("XDG_RUNTIME_DIR".into(), AGENT_RUNTIME.into());
        variables.insert("SHELL".into(), SHELL.into());
        // SIGUSR1 from a command would open Node's debugger. The debugger cannot open on a port
        // that is taken.
        variables.insert("NODE_OPTIONS".into(), format!("--inspect-port={PROXY_PORT}").into());
        variables.insert("PATH".into(), self.agent_path.clone());
        variables
    }
}

fn inherited<'a>(patterns: impl Iterator<Item = &'a str> + Clone, hidden: &[String]) -> Variables {
    let is_listed = |name: &str| patterns.clone().any(|pattern| matches_name(pattern, name));
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| is_listed(name) && !hidden.contains(name))
        .collect()
}

/// Says whether a variable's name fits a pattern, in which one `*` stands for any text.
pub fn matches_name(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    }
}

/// These variables give the locale, the terminal, and where toolchains and certificates are.
const HARMLESS: &str = "LANG LANGUAGE LC_* TZ TERM COLORTERM NO_COLOR CI USER LOGNAME \
    RUSTUP_HOME RUSTUP_TOOLCHAIN PYENV_ROOT PYENV_VERSION VIRTUAL_ENV CONDA_PREFIX \
    CONDA_DEFAULT_ENV UV_PYTHON_INSTALL_DIR NVM_DIR NVM_BIN RBENV_ROOT RBENV_VERSION JAVA_HOME GOROOT \
    CC CXX CGO_ENABLED \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
    GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";

const FIXED: [(&str, &str); 4] = [
    ("TMPDIR", "/tmp"),
    ("SHELL", "/bin/bash"),
    // Without this variable, Node's own `fetch` ignores the proxy.
    ("NODE_USE_ENV_PROXY", "1"),
    // A `git status` that rewrote the index would look like a change to carry over.
    ("GIT_OPTIONAL_LOCKS", "0"),
];
