//! Says who signed a plugin.

use serde_json::{Value, json};

use hermes_config::Config;
use hermes_distribution::spoken_signer;
use hermes_wasm::{Plugin, Source};

/// Adds the plugin's signer to both the JSON and the text of a command's result.
pub fn show_signer(plugin: &Plugin, config: &Config, all: &mut Value, text: &mut String) {
    let signer = plugin.receipt.signer.as_deref();
    all["signer"] = json!(signer);
    all["publisher"] = json!(signer.and_then(|key| config.publishers.name_of(key)));
    if plugin.source != Source::Bundled {
        *text += &format!("signed:   by {}\n", spoken_signer(config, signer));
    }
}
