//! Implements `plugin publish`.

use std::path::Path;

use anyhow::anyhow;
use serde_json::json;

use super::inspect::inspect;
use crate::output::Output;
use hermes_config::Config;
use hermes_distribution::refusal;
use hermes_util::error::Result;
use hermes_util::text::shell_word;
use hermes_wasm::Registry;

pub async fn publish(
    registry: &Registry,
    config: &Config,
    file: &Path,
    target: &str,
    key: Option<&Path>,
    output: Output,
) -> Result<u8> {
    let (plugin, wasm) = inspect(registry, file, config).await?;
    let refuse = |why: anyhow::Error| refusal("publish", &plugin.name, &why);
    let manifest = &plugin.loaded.as_ref().map_err(|why| refuse(anyhow!("{why}")))?.manifest;
    let signed =
        key.map(|key| hermes_distribution::sign(&wasm, key)).transpose().map_err(refuse)?;
    let (signature, signer) = signed.unzip();
    let pinned =
        hermes_distribution::publish(target, wasm, manifest, signature).await.map_err(refuse)?;

    let all = json!({ "reference": pinned, "digest": plugin.digest, "signer": signer });
    output.print(&all, || {
        format!(
            "Published {pinned}\ndigest:   {}\nsigned:   {}\n\nTo install it: hermes-host plugin install {}",
            plugin.digest,
            signer.as_deref().unwrap_or("no. --sign KEY signs it"),
            shell_word(target)
        )
    });
    Ok(0)
}
