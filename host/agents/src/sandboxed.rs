//! This module holds what every runner does alike for a run in the OS sandbox.

use std::path::{Path, PathBuf};

use super::RunSpec;
use hermes_config::HostRule;
use hermes_sandbox::{AGENT_SCRATCH, AgentAccess, CONFINE, KEEP_VARIABLE};

impl RunSpec {
    /// Returns the same run with a launcher that starts the agent. Its MCP servers are confined as
    /// commands are.
    pub(super) fn for_agent(&self, mut access: AgentAccess) -> Result<Self, String> {
        let mut spec = self.clone();
        let Some(sandbox) = &self.launcher.sandbox else { return Ok(spec) };
        access.scratch = Some(self.scratch.clone());
        for server in spec.mcp_servers.values_mut() {
            access.hosts.extend(server.url.as_deref().and_then(HostRule::for_url));
            if let Some(program) = server.command.take() {
                access.programs.push(program.clone().into());
                server.args.insert(0, program);
                server.command = Some(CONFINE.into());
                let own: Vec<&str> = server.env.keys().map(String::as_str).collect();
                server.env.insert(KEEP_VARIABLE.into(), own.join(","));
            }
        }
        spec.launcher.sandbox = Some(sandbox.for_agent(access)?);
        Ok(spec)
    }

    /// Returns where the agent finds the files that its runner has written to
    /// [`scratch`](Self::scratch).
    pub(super) fn scratch_for_agent(&self) -> &Path {
        if self.is_sandboxed() { AGENT_SCRATCH.as_ref() } else { &self.scratch }
    }

    #[doc(hidden)]
    pub fn is_sandboxed(&self) -> bool {
        self.launcher.sandbox.is_some()
    }
}

/// Returns the path of a file in the user's home, and the same place in the agent's home.
pub(super) fn from_home(path: impl AsRef<Path>) -> Option<(PathBuf, PathBuf)> {
    Some((std::env::home_dir()?.join(&path), path.as_ref().into()))
}
