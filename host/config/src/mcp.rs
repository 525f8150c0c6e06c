//! Defines an `[mcp-servers.NAME]` table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::plugin::Secret;

/// In `config.toml` its values are [`McpValue`]s, and in a run they are text.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, bound = "Value: Deserialize<'de>")]
pub struct McpServer<Value = String> {
    /// This program is the server.
    pub command: Option<String>,
    /// The program gets these arguments.
    #[serde(default)]
    pub args: Vec<String>,
    /// The program gets these variables. A value is text, or `{ env = "NAME" }` to take a secret
    /// from the host's own variable, which agents then do not inherit.
    #[serde(default)]
    pub env: BTreeMap<String, Value>,
    /// A remote server has this address.
    pub url: Option<String>,
    /// Requests to that address have these headers, whose values are written as in `env`.
    #[serde(default)]
    pub headers: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "text, or a variable's name, written like { env = \"NAME\" }")]
pub enum McpValue {
    Text(String),
    Variable(Secret),
}

impl McpServer<McpValue> {
    /// Reads the variables that the server's values name.
    pub fn resolved(&self, name: &str) -> Result<McpServer, String> {
        let resolve = |(key, value): (&String, &McpValue)| match value {
            McpValue::Text(text) => Ok((key.clone(), text.clone())),
            McpValue::Variable(Secret { env }) => match std::env::var(env) {
                Ok(text) => Ok((key.clone(), text)),
                Err(_) => Err(format!(
                    "The MCP server {name} takes {key} from the variable {env}, which is not set. Set it."
                )),
            },
        };
        Ok(McpServer {
            command: self.command.clone(),
            args: self.args.clone(),
            env: self.env.iter().map(resolve).collect::<Result<_, _>>()?,
            url: self.url.clone(),
            headers: self.headers.iter().map(resolve).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn secret_variables(&self) -> impl Iterator<Item = String> {
        self.env.values().chain(self.headers.values()).filter_map(|value| match value {
            McpValue::Text(_) => None,
            McpValue::Variable(secret) => Some(secret.env.clone()),
        })
    }
}
