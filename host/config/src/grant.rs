//! Defines the keys of a `[plugins.NAME]` table that make up its grant.

use serde::{Deserialize, Serialize};

use super::host_rule::HostRule;
use hermes_core::task::is_amount;
use hermes_core::toolbox::check_server_name;
use hermes_core::tools::valid_tool;

/// `plugin grant` writes these keys, and `plugin revoke` removes them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GrantRecord {
    pub tools: Option<Vec<String>>,
    pub max_cost_usd: Option<f64>,
    pub models: Option<Vec<String>>,
    pub runners: Option<Vec<String>>,
    pub origins: Option<Vec<String>>,
    /// A pattern's runs may reach these hosts from the OS sandbox, beyond those that all runs may.
    pub hosts: Option<Vec<String>>,
    /// A pattern's runs get all tools of these toolboxes, whether or not its plans list them.
    pub toolboxes: Option<Vec<String>>,
    /// These tools of a toolbox run without approval, although they may change something.
    pub unasked: Option<Vec<String>>,
    /// The grant holds for the bytes with this digest. Without a digest, it follows updates.
    pub digest: Option<String>,
    /// The grant holds only for bytes that are signed by the key with this fingerprint.
    pub signer: Option<String>,
}

impl GrantRecord {
    pub fn check(&self) -> Result<(), String> {
        for typed in self.tools.iter().flatten() {
            valid_tool(typed)?;
            if let Some(tool) =
                USUAL_TOOLS.iter().find(|it| *it != typed && it.eq_ignore_ascii_case(typed))
            {
                return Err(format!("no tool is named {typed:?}. Did you mean {tool:?}?"));
            }
        }
        if self.max_cost_usd.is_some_and(|cost| !is_amount(cost)) {
            return Err("the highest cost must be above 0, such as 2.50".into());
        }
        self.toolboxes.iter().flatten().try_for_each(|name| check_server_name(name))?;
        for host in self.hosts.iter().flatten() {
            host.parse::<HostRule>()?;
        }
        self.origins.iter().flatten().try_for_each(|text| origin(text).map(drop))
    }
}

const USUAL_TOOLS: [&str; 9] =
    ["Agent", "Bash", "Edit", "Glob", "Grep", "Read", "WebFetch", "WebSearch", "Write"];

/// Returns an HTTP origin in its one spelling.
pub fn origin(text: &str) -> Result<String, String> {
    let is_bare =
        |url: &url::Url| url.as_str().trim_end_matches('/') == url.origin().ascii_serialization();
    let url = text.parse().ok().filter(is_bare).filter(|url| url.scheme().starts_with("http"));
    let refusal = || {
        format!(
            "\"{}\" is not an origin. Write it like https://api.example.org, with no path",
            hermes_util::text::one_line(text, 100)
        )
    };
    Ok(url.ok_or_else(refusal)?.origin().ascii_serialization())
}
