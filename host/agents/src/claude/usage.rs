//! Works out what the CLI has spent. For a model that it does not know, the CLI's own figure is a
//! guess at its default model's price, which must not count.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use hermes_config::Price;

/// This is the CLI's account of a whole session.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    pub total_usd: f64,
    models: BTreeMap<String, ModelUsage>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ModelUsage {
    input_tokens: f64,
    output_tokens: f64,
    cache_read_input_tokens: f64,
    cache_creation_input_tokens: f64,
    #[serde(rename = "costUSD")]
    cost_usd: f64,
    /// A process gives the basis only for the models that it has called.
    cost_basis: Option<String>,
}

impl Usage {
    /// `models` is the CLI's table of the models that it has used.
    pub fn new(total_usd: f64, models: &Value) -> Self {
        Self { total_usd, models: Deserialize::deserialize(models).unwrap_or_default() }
    }

    /// Returns what has to be added to the CLI's total for the work since `start`, so that the
    /// operator's prices count and no guess does.
    pub fn correction(&self, start: &Self, prices: &BTreeMap<String, Price>) -> f64 {
        let mut correction = 0.0;
        for (name, now) in &self.models {
            let price = prices.get(name);
            if price.is_some() || now.is_guessed() {
                let error = |it: &ModelUsage| price.map_or(0.0, |price| it.at(price)) - it.cost_usd;
                correction += error(now) - start.models.get(name).map_or(0.0, error);
            }
        }
        correction
    }

    /// Returns a model that has worked, and whose price nobody knows.
    pub fn unpriced(&self, prices: &BTreeMap<String, Price>) -> Option<&str> {
        let mut guessed = self.models.iter().filter(|(_, usage)| usage.is_guessed());
        guessed.find(|(name, _)| !prices.contains_key(*name)).map(|(name, _)| name.as_str())
    }
}

impl ModelUsage {
    fn is_guessed(&self) -> bool {
        self.cost_basis.as_deref() == Some("unknown")
    }

    fn at(&self, price: &Price) -> f64 {
        let usd_by_million = self.input_tokens * price.input
            + self.output_tokens * price.output
            + self.cache_read_input_tokens * price.cache_read.unwrap_or(price.input)
            + self.cache_creation_input_tokens * price.cache_write.unwrap_or(price.input);
        usd_by_million / 1e6
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_guess_is_replaced_from_the_start_of_the_process_on() {
        let local = |millions: f64, basis: Value| json!({ "inputTokens": millions * 1e6, "costUSD": millions * 4.0, "costBasis": basis });
        let known = json!({ "inputTokens": 1e6, "costUSD": 1.0, "costBasis": "list" });
        let start = Usage::new(4.0, &json!({ "local": local(1.0, Value::Null) }));
        let now =
            Usage::new(13.0, &json!({ "local": local(3.0, "unknown".into()), "known": known }));
        let spent = |prices| now.total_usd - start.total_usd + now.correction(&start, prices);

        let none = BTreeMap::new();
        assert_eq!((spent(&none), now.unpriced(&none)), (1.0, Some("local")));
        let price = Price { input: 0.5, output: 2.0, cache_read: None, cache_write: None };
        let given = BTreeMap::from([("local".into(), price)]);
        assert_eq!((spent(&given), now.unpriced(&given)), (2.0, None));
    }
}
