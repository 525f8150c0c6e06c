//! Handles the keys of a `[plugins.NAME]` table that all hosts of a fleet have in common.

use serde::{Deserialize, Serialize};

use super::edit::{rewrite, set, with_grant, with_keys};
use super::{Config, GrantRecord, Home};
use hermes_util::error::Result;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct SharedKeys {
    grant: GrantRecord,
    disabled: bool,
    sandbox: Option<bool>,
}

impl SharedKeys {
    /// Returns a plugin's shared keys, or `None` if its table sets none of them.
    pub fn of(config: &Config, name: &str) -> Option<Self> {
        let table = config.plugin(name);
        let grant = table.grant().unwrap_or_default();
        let keys = Self { grant, disabled: table.disabled, sandbox: table.sandbox };
        (keys != Self::default()).then_some(keys)
    }

    pub fn write(&self, home: &Home, name: &str) -> Result<()> {
        rewrite(home, |text| {
            with_keys(&with_grant(text, name, &self.grant)?, name, |table| {
                set(table, "disabled", self.disabled.then(|| true.into()))
                    + &set(table, "sandbox", self.sandbox.map(Into::into))
            })
        })
    }
}
