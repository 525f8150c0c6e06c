//! Turns any source into a component's bytes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::collection::{Collection, some_of};
use super::download::{check_size, download};
use super::repository::{Address, Copied};
use super::{oci, signature};
use hermes_config::SandboxLimits;
use hermes_git::off_thread;
use hermes_wasm::skill::{self, Reading, Surroundings};
use hermes_wasm::{Origin, Receipt, read_bytes, stem};

/// This is what a source turns out to hold.
pub enum Found {
    Plugin(Fetched),
    Collection(Collection),
}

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

/// Fetches a source that must hold one plugin.
pub async fn fetch(origin: &Origin, limits: SandboxLimits) -> Result<Fetched> {
    match find(origin, limits).await? {
        Found::Plugin(fetched) => Ok(fetched),
        Found::Collection(collection) => {
            let paths: Vec<_> = collection.members.into_iter().map(|member| member.path).collect();
            bail!("it holds skills, so name one of them: {}", some_of(&paths))
        }
    }
}

pub async fn find(origin: &Origin, limits: SandboxLimits) -> Result<Found> {
    find_within(origin, None, limits).await
}

/// If `top` is given, a source on disk takes nothing from outside that real folder.
pub(super) async fn find_within(
    origin: &Origin,
    top: Option<&Path>,
    limits: SandboxLimits,
) -> Result<Found> {
    let found = async {
        if let Some(address) = Address::of(origin)? {
            from_git(address, limits).await
        } else if let Some(reference) = origin.source.strip_prefix("oci://") {
            from_registry(reference, limits).await.map(Found::Plugin)
        } else if origin.source.contains("://") {
            let mut fetched = from_url(&origin.source, limits).await?;
            fetched.receipt.had_query = origin.source.contains('?');
            Ok(Found::Plugin(fetched))
        } else {
            let place = std::path::absolute(&origin.source).context("the source is empty")?;
            let receipt = receipt_for(place.to_string_lossy().into());
            from_disk(&place, top, receipt, limits).with_context(|| origin.source.clone())
        }
    };
    let found = tokio::time::timeout(Duration::from_mins(5), found).await;
    let found = found.context("the download took over 5 minutes")??;
    if let Found::Plugin(fetched) = &found {
        check_size(fetched.wasm.len() as u64, limits.file_bytes)?;
    }
    Ok(found)
}

/// No link may leave `top`, if that is given.
fn from_disk(
    path: &Path,
    top: Option<&Path>,
    receipt: Receipt,
    limits: SandboxLimits,
) -> Result<Found> {
    let real = path.canonicalize().ok().filter(|real| top.is_none_or(|top| real.starts_with(top)));
    let real =
        real.context("it does not exist. Pass a .wasm file, a .md file or a folder of skills")?;
    if real.is_dir()
        && !skill::is_skill(&real)
        && let Some(collection) = Collection::read(&real, top.unwrap_or(&real), receipt.clone())?
    {
        return Ok(Found::Collection(collection));
    }
    let fetched = if real.is_dir() || skill::is_markdown(path) {
        Fetched::built(skill::read_in(path, Surroundings { top, plugin: None })?, String::new())
    } else {
        Fetched::ready(
            read_bytes(path, &limits).map_err(|why| anyhow!(why))?,
            stem(path),
            String::new(),
        )
    };
    Ok(Found::Plugin(Fetched { receipt, ..fetched }))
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

async fn from_git(address: Address, limits: SandboxLimits) -> Result<Found> {
    off_thread(move || {
        let scratch = tempfile::tempdir()?;
        let Copied { top, place, pinned, notes } =
            address.copy_into(scratch.path(), limits.file_bytes)?;
        let receipt = Receipt { origin: Some(address.origin()), ..receipt_for(pinned.clone()) };
        let mut found = from_disk(&place, Some(&top), receipt, limits).context(pinned)?;
        match &mut found {
            Found::Plugin(fetched) => fetched.notes.extend(notes),
            Found::Collection(collection) => collection.notes.extend(notes),
        }
        Ok(found)
    })
    .await
}

fn receipt_for(source: String) -> Receipt {
    Receipt { origin: Some(Origin::at(source.clone())), pinned: Some(source), ..Receipt::default() }
}

impl Fetched {
    fn ready(wasm: Vec<u8>, name: String, source: String) -> Self {
        let receipt = receipt_for(source);
        Self { wasm, name, receipt, is_built: false, text: None, notes: Vec::new() }
    }

    fn built(Reading { skill, notes }: Reading, source: String) -> Self {
        Self { is_built: true, notes, ..Self::ready(skill.component(), skill.card.name, source) }
    }
}
