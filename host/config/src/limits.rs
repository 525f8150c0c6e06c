//! Defines `[plugins.NAME.limits]`, which holds the bounds of a plugin's sandbox.

use std::time::Duration;

use serde::Deserialize;

use hermes_util::clock::{deserialize_duration, optional_duration};

/// These limits say what one plugin may use. All but the last three hold for each call.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxLimits {
    /// One call may take this long, with its start and any sleeps. The default is 2s for a pattern,
    /// and 20s for any other plugin.
    #[serde(with = "optional_duration")]
    call_timeout: Option<Duration>,
    /// All memories and tables of a call may hold this much together. Whatever the limit, a plugin
    /// has at most 16 memories, 16 tables of 100,000 elements, and 200 core instances. The default
    /// is 64 MiB.
    pub memory_bytes: usize,
    /// A call may hold this many resources at once. The default is 256.
    pub handles: usize,
    /// One returned value may be this large. The default is 2 MiB.
    pub return_bytes: usize,
    /// A call may log this much, and write as much again to stdout and stderr. The default is 64
    /// KiB.
    pub log_bytes: usize,
    /// One HTTP body may be this large. A call may make 32 requests. The default is 4 MiB.
    pub http_bytes: usize,
    /// A call may read this much from the task's folder. The default is 4 MiB.
    pub workspace_bytes: usize,
    /// A call may look at the task's folder this often. The default is 1,000.
    pub workspace_calls: usize,
    /// The plugin's storage may hold this much. The default is 16 MiB.
    pub storage_bytes: usize,
    /// The plugin's file may be this large. The default is 64 MiB.
    pub file_bytes: u64,
    /// Compiling the plugin may take this long, and may use 4 GiB. The default is 5m.
    #[serde(deserialize_with = "deserialize_duration")]
    pub compile_timeout: Duration,
}

impl SandboxLimits {
    /// Any other plugin waits for a service or reads a whole change, so it has longer.
    pub fn call_timeout(&self, is_pattern: bool) -> Duration {
        self.call_timeout.unwrap_or(Duration::from_secs(if is_pattern { 2 } else { 20 }))
    }
}

impl Default for SandboxLimits {
    fn default() -> Self {
        Self {
            call_timeout: None,
            http_bytes: 4 << 20,
            workspace_bytes: 4 << 20,
            workspace_calls: 1000,
            storage_bytes: 16 << 20,
            memory_bytes: 64 << 20,
            handles: 256,
            return_bytes: 2 << 20,
            log_bytes: 64 << 10,
            file_bytes: 64 << 20,
            compile_timeout: Duration::from_mins(5),
        }
    }
}
