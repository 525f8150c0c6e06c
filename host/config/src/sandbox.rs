//! Defines `[sandbox-access]`, which says what a process in the OS sandbox may reach, and how much
//! it may use.

use std::path::PathBuf;

use serde::Deserialize;

use super::host_rule::HostRule;
use hermes_util::files::expand_tilde;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxAccess {
    pub hosts: Vec<HostRule>,
    /// These are added to `hosts`, so that one more host does not mean spelling out the default
    /// list.
    pub more_hosts: Vec<HostRule>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub env: Vec<String>,
    pub max_processes: u64,
    pub max_memory_mib: u64,
    pub max_temp_mib: u64,
}

impl Default for SandboxAccess {
    fn default() -> Self {
        Self {
            hosts: REGISTRIES.split_whitespace().filter_map(|host| host.parse().ok()).collect(),
            more_hosts: Vec::new(),
            read: Vec::new(),
            write: Vec::new(),
            env: Vec::new(),
            max_processes: 4096,
            max_memory_mib: 8192,
            max_temp_mib: 2048,
        }
    }
}

impl SandboxAccess {
    /// Returns a copy that also has the hosts of a pattern's grant. Those hosts were checked when
    /// the config was read.
    pub fn with_hosts(&self, hosts: &[String]) -> Self {
        let mut access = self.clone();
        access.more_hosts.extend(hosts.iter().filter_map(|host| host.parse().ok()));
        access
    }

    pub fn has_usual_hosts(&self) -> bool {
        self.hosts == Self::default().hosts
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let mut paths = self.read.iter().chain(&self.write);
        if let Some(path) = paths.find(|path| expand_tilde(path).is_relative()) {
            return Err(format!("[sandbox-access]: the path {path:?} must start with / or ~/"));
        }
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        };
        if let Some(entry) = self.env.iter().find(|entry| !is_name(entry)) {
            // What follows a `=` may be a secret.
            let name = entry.split('=').next().unwrap_or_default();
            return Err(format!(
                "[sandbox-access]: `env` takes the names of variables, with no value and no \
                 wildcard. Correct {name:?}"
            ));
        }
        if self.max_temp_mib == 0 {
            return Err("[sandbox-access]: max-temp-mib must be 1 or more".into());
        }
        Ok(())
    }
}

/// The usual package managers download from these hosts. Go's proxy sends large modules on to
/// Google's storage.
const REGISTRIES: &str = "pypi.org files.pythonhosted.org registry.npmjs.org registry.yarnpkg.com \
    repo.yarnpkg.com index.crates.io static.crates.io proxy.golang.org sum.golang.org \
    storage.googleapis.com rubygems.org index.rubygems.org repo.maven.apache.org repo1.maven.org \
    plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org api.nuget.org";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_host_is_a_rule() {
        assert_eq!(SandboxAccess::default().hosts.len(), REGISTRIES.split_whitespace().count());
    }
}
