//! Defines `[sandbox-access]`, which says what a process in the OS sandbox may reach, and how much
//! it may use.

use std::path::PathBuf;

use serde::Deserialize;

use super::host_rule::HostRule;
use hermes_util::files::expand_tilde;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxAccess {
    /// A task may reach these hosts, beside the user's package mirrors. The default is the
    /// registries of PyPI, npm, Yarn, crates.io, Go, RubyGems, Maven, Gradle and NuGet, and
    /// `storage.googleapis.com`, to which Go's proxy sends large modules on.
    pub hosts: Vec<HostRule>,
    /// These are added to `hosts`. `example.com` allows ports 80 and 443, `example.com:8443` only
    /// that port, `*.example.com` any host below it, and `*` any public host. For a name with a
    /// private address, list the address too. `127.0.0.1:5432` allows any protocol to that port of
    /// this machine, which from 1024 up has the same number inside.
    pub more_hosts: Vec<HostRule>,
    /// A task may read these files and folders. The host's home is never shared.
    pub read: Vec<PathBuf>,
    /// A task may read and write these files and folders.
    pub write: Vec<PathBuf>,
    /// These variables are passed in. Plugins' secrets and `HERMES_HOST_TOKEN` never are.
    pub env: Vec<String>,
    /// A sandbox may have this many processes and threads together, and 0 sets no limit. Linux
    /// exempts root. The default is 4096.
    pub max_processes: u64,
    /// A process of a command is killed if it really uses more memory than this, and 0 sets no
    /// limit. The default is 8192.
    pub max_memory_mib: u64,
    /// Each in-memory folder, such as `/tmp`, `/dev/shm` and the home, has this size. The default
    /// is 2048.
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
