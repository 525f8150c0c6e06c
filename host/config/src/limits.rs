//! Defines `[plugins.NAME.limits]`, which holds the bounds of a plugin's sandbox.

use std::time::Duration;

use serde::Deserialize;

use hermes_util::clock::{deserialize_duration, optional_duration};

/// These limits say what one plugin may use. All but the last three hold for each call.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxLimits {
    #[serde(with = "optional_duration")]
    call_timeout: Option<Duration>,
    pub memory_bytes: usize,
    pub handles: usize,
    pub return_bytes: usize,
    pub log_bytes: usize,
    pub http_bytes: usize,
    pub workspace_bytes: usize,
    pub workspace_calls: usize,
    pub storage_bytes: usize,
    pub file_bytes: u64,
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
