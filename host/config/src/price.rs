//! Defines `[prices.MODEL]`, which says what a model's tokens cost.

use serde::Deserialize;

/// A price is in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Price {
    /// This is the price of input. It is required, and may be 0.
    pub input: f64,
    /// This is the price of output. It is required, and may be 0.
    pub output: f64,
    /// This is the price of input that is read from the cache. The default is `input`.
    pub cache_read: Option<f64>,
    /// This is the price of input that is written to the cache. The default is `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    pub(super) fn is_valid(&self) -> bool {
        let rates = [Some(self.input), Some(self.output), self.cache_read, self.cache_write];
        rates.into_iter().flatten().all(|rate| rate.is_finite() && rate >= 0.0)
    }
}
