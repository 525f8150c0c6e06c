//! Turns any source into a component's bytes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::download::{check_size, download};
use super::repository::Address;
use super::{oci, signature};
use hermes_config::SandboxLimits;
use hermes_git::off_thread;
use hermes_wasm::skill::{self, Reading};
use hermes_wasm::{Origin, Receipt, read_bytes, stem};

pub struct Fetched {
    pub wasm: Vec<u8>,
    /// The plugin gets this name, unless the operator gives another.
    pub name: String,
    /// The receipt says where the plugin is from, with no credentials in it, and who signed the
    /// plugin.
    pub receipt: Receipt,
    /// This says whether the component was made here, from Markdown.
    pub is_built: bool,
    /// The Markdown is kept as it was downloaded, because its publisher's digest is of those bytes.
    pub text: Option<Vec<u8>>,
    pub notes: Vec<String>,
}

/// Returns the last part of a source, which names a plugin that is no skill.
pub fn name_in(source: &str) -> String {
    let Some((_, source)) = source.split_once("://") else { return stem(source.as_ref()) };
    let path = source.split(['?', '#']).next().unwrap_or(source).trim_end_matches('/');
    // If the URL has no path, what is left of it may start with a login.
    let last = path.rsplit_once('/').map_or("plugin", |(_, last)| last);
    last.split([':', '@']).next().unwrap_or(last).trim_end_matches(".wasm").into()
}

pub async fn fetch(origin: &Origin, limits: SandboxLimits) -> Result<Fetched> {
    let fetched = async {
        if let Some(address) = Address::of(origin)? {
            from_git(address, limits).await
        } else if let Some(reference) = origin.source.strip_prefix("oci://") {
            from_registry(reference, limits).await
        } else if origin.source.contains("://") {
            let mut fetched = from_url(&origin.source, limits).await?;
            fetched.receipt.had_query = origin.source.contains('?');
            Ok(fetched)
        } else {
            from_disk(origin.source.as_ref(), limits).with_context(|| origin.source.clone())
        }
    };
    let fetched = tokio::time::timeout(Duration::from_mins(5), fetched).await;
    let fetched = fetched.context("the download took over 5 minutes")??;
    check_size(fetched.wasm.len() as u64, limits.file_bytes)?;
    Ok(fetched)
}

fn from_disk(path: &Path, limits: SandboxLimits) -> Result<Fetched> {
    ensure!(path.exists(), "it does not exist. Pass a .wasm file, a .md file or a skill's folder");
    let place = std::path::absolute(path)?.to_string_lossy().into_owned();
    if path.is_dir() || skill::is_markdown(path) {
        return Ok(Fetched::built(skill::read(path)?, place));
    }
    let wasm = read_bytes(path, &limits).map_err(|why| anyhow!(why))?;
    Ok(Fetched::ready(wasm, stem(path), place))
}

async fn from_url(source: &str, limits: SandboxLimits) -> Result<Fetched> {
    let ((bytes, url), name) = (download(source, limits.file_bytes).await?, name_in(source));
    if !skill::is_markdown(name.as_ref()) {
        return Ok(Fetched::ready(bytes, name, url));
    }
    let is_part = name.eq_ignore_ascii_case(skill::SKILL_FILE);
    let name = if is_part { url.rsplit('/').nth(1).unwrap_or_default() } else { &name };
    let mut reading = skill::from_text(&bytes, &stem(name.as_ref()))?;
    if is_part {
        reading.notes.push("this is its text alone. Its git repository has any files".into());
    }
    Ok(Fetched { text: Some(bytes), ..Fetched::built(reading, url) })
}

async fn from_registry(reference: &str, limits: SandboxLimits) -> Result<Fetched> {
    let oci::Pulled { wasm, pinned, signature } = oci::pull(reference, limits.file_bytes).await?;
    let signer = signature.map(|signature| signature::verify(&wasm, &signature)).transpose()?;
    let source = format!("oci://{reference}");
    let mut fetched = Fetched::ready(wasm, name_in(&source), source);
    (fetched.receipt.pinned, fetched.receipt.signer) = (Some(pinned), signer);
    Ok(fetched)
}

async fn from_git(address: Address, limits: SandboxLimits) -> Result<Fetched> {
    off_thread(move || {
        let scratch = tempfile::tempdir()?;
        let (copy, pinned) = address.copy_into(scratch.path(), limits.file_bytes)?;
        let mut fetched = from_disk(&copy, limits).with_context(|| pinned.clone())?;
        (fetched.receipt.origin, fetched.receipt.pinned) = (Some(address.origin()), Some(pinned));
        Ok(fetched)
    })
    .await
}

impl Fetched {
    fn ready(wasm: Vec<u8>, name: String, source: String) -> Self {
        let origin = Some(Origin::at(source.clone()));
        let receipt = Receipt { origin, pinned: Some(source), ..Receipt::default() };
        Self { wasm, name, receipt, is_built: false, text: None, notes: Vec::new() }
    }

    fn built(Reading { skill, notes }: Reading, source: String) -> Self {
        Self { is_built: true, notes, ..Self::ready(skill.component(), skill.card.name, source) }
    }
}
