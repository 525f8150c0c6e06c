//! Decides what a pattern may have. Here, and nowhere else, a plan's requests are cut down to its
//! grant.

use serde::Serialize;

use hermes_config::GrantRecord;
use hermes_core::pattern::Manifest;
use hermes_core::plan::Plan;
use hermes_core::toolbox::{HOST_SERVER, full_name};
use hermes_core::tools::{shared_part, unique, valid_tool};

/// This word stands for the digest of whichever version of a plugin the host itself brings.
pub const BUNDLED_DIGEST: &str = "bundled";

const DEFAULT_TOOLS: [&str; 3] = ["Read", "Grep", "Glob"];
const DEFAULT_COST_USD: f64 = 0.50;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// This is false if the grant has only the defaults that any unknown plugin gets.
    pub granted: bool,
    pub tools: Vec<String>,
    pub max_cost_usd: f64,
    pub models: Vec<String>,
    pub runners: Vec<String>,
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
    /// A pattern's runs get all tools of these toolboxes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub toolboxes: Vec<String>,
    /// These tools of a toolbox run without approval, although they may change something.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unasked: Vec<String>,
}

/// An allowance is what takes effect, because it is both requested and granted.
#[derive(Clone, Debug, PartialEq)]
pub struct Allowance {
    pub tools: Vec<String>,
    pub cost_cap_usd: f64,
    pub model: Option<String>,
    pub runner: Option<String>,
    /// These hints would have needed a grant. Each is given as its key and value.
    pub dropped_hints: Vec<(&'static str, String)>,
}

impl Grant {
    pub fn none() -> Self {
        Self { granted: false, ..Self::recorded(GrantRecord::default()) }
    }

    pub fn recorded(record: GrantRecord) -> Self {
        let tools = record.tools.unwrap_or_else(|| DEFAULT_TOOLS.map(String::from).into());
        Self {
            granted: true,
            tools: tools.iter().filter_map(|tool| valid_tool(tool).ok()).collect(),
            max_cost_usd: record.max_cost_usd.unwrap_or(DEFAULT_COST_USD),
            models: record.models.unwrap_or_default(),
            runners: record.runners.unwrap_or_default(),
            origins: record.origins.unwrap_or_default(),
            hosts: record.hosts.unwrap_or_default(),
            toolboxes: record.toolboxes.unwrap_or_default(),
            unasked: record.unasked.unwrap_or_default(),
        }
    }

    /// Returns the grant of a bundled plugin, which has what it asks for except where the operator
    /// says otherwise.
    pub fn bundled(manifest: &Manifest, record: Option<GrantRecord>) -> Self {
        let record = record.unwrap_or_default();
        Self::recorded(GrantRecord {
            tools: record.tools.or_else(|| Some(manifest.tools.clone())),
            max_cost_usd: record.max_cost_usd.or(manifest.max_cost_usd),
            models: record.models.or_else(|| Some(manifest.models.clone())),
            origins: record.origins.or_else(|| Some(manifest.origins.clone())),
            ..record
        })
    }

    /// Returns the record that gives exactly this grant, for any bytes.
    pub fn into_record(self) -> GrantRecord {
        GrantRecord {
            tools: Some(self.tools),
            max_cost_usd: Some(self.max_cost_usd),
            models: Some(self.models),
            runners: Some(self.runners),
            origins: Some(self.origins),
            hosts: Some(self.hosts),
            toolboxes: Some(self.toolboxes),
            unasked: Some(self.unasked),
            digest: None,
            signer: None,
        }
    }

    /// Returns the part of this grant that the other gives too.
    pub fn within(self, other: &Self) -> Self {
        let common = |own: Vec<String>, others: &[String]| {
            own.into_iter().filter(|item| others.contains(item)).collect()
        };
        Self {
            granted: self.granted && other.granted,
            tools: unique(self.tools.iter().flat_map(|tool| shared_part(tool, &other.tools))),
            max_cost_usd: self.max_cost_usd.min(other.max_cost_usd),
            models: common(self.models, &other.models),
            runners: common(self.runners, &other.runners),
            origins: common(self.origins, &other.origins),
            hosts: common(self.hosts, &other.hosts),
            toolboxes: common(self.toolboxes, &other.toolboxes),
            unasked: common(self.unasked, &other.unasked),
        }
    }

    /// Returns those of `tools` of which no part is granted.
    pub fn missing(&self, tools: &[String]) -> Vec<String> {
        // Every run has the host's own tools.
        let own = [full_name(HOST_SERVER, "*")];
        let granted: Vec<_> =
            self.tools.iter().cloned().chain(self.added_tools()).chain(own).collect();
        tools.iter().filter(|tool| shared_part(tool, &granted).is_empty()).cloned().collect()
    }

    fn added_tools(&self) -> impl Iterator<Item = String> {
        self.toolboxes.iter().map(|name| full_name(name, "*"))
    }

    /// Returns what the plan gets. `cost_cap` is the operator's own cap for this one task.
    pub fn allow(&self, plan: &Plan, cost_cap: Option<f64>) -> Allowance {
        let cost_cap_usd = match cost_cap {
            Some(cap) if self.granted => cap,
            _ => cost_cap.into_iter().chain(plan.max_cost_usd).fold(self.max_cost_usd, f64::min),
        };
        let mut dropped_hints = Vec::new();
        let mut hint = |key: &'static str, granted: &[String]| {
            let (_, wish) = plan.hints.iter().find(|(name, _)| name == key)?;
            if !granted.contains(wish) {
                dropped_hints.push((key, wish.clone()));
                return None;
            }
            Some(wish.clone())
        };
        Allowance {
            tools: unique(
                plan.allowed_tools
                    .iter()
                    .flat_map(|tool| shared_part(tool, &self.tools))
                    .chain(self.added_tools()),
            ),
            cost_cap_usd,
            model: hint("model", &self.models),
            runner: hint("runner", &self.runners),
            dropped_hints,
        }
    }
}
