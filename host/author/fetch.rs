//! Downloads a plugin into memory, so that a failure leaves nothing behind.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use reqwest::Url;
use reqwest::redirect::Policy;

use crate::plugin::digest;
use crate::util::web;

pub struct Download {
    pub wasm: Vec<u8>,
    /// Where it came from, with no credentials in it.
    pub source: String,
}

impl Download {
    pub fn is_remote(source: &str) -> bool {
        source.contains("://")
    }

    /// The plugin's name, unless the operator gives another.
    pub fn name(source: &str) -> &str {
        let last = source
            .split(['?', '#'])
            .next()
            .unwrap_or(source)
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        last.split([':', '@']).next().unwrap_or(last).trim_end_matches(".wasm")
    }
}

pub async fn fetch(source: &str, limit: u64) -> Result<Download> {
    let download = async {
        match source.strip_prefix("oci://") {
            Some(reference) => from_registry(reference, limit).await,
            None => from_url(source, limit).await,
        }
    };
    tokio::time::timeout(Duration::from_mins(5), download)
        .await
        .context("the download took over 5 minutes")?
}

async fn from_url(source: &str, limit: u64) -> Result<Download> {
    let is_safe = |url: &Url| {
        url.scheme() == "https"
            || (url.scheme() == "http" && web::is_loopback(url.host_str().unwrap_or_default()))
    };
    let mut url = source
        .parse()
        .ok()
        .filter(is_safe)
        .context("give a file, an https:// URL or an oci:// reference")?;
    // A redirect may not leave https, unless all of it stays on this machine.
    let redirects = Policy::custom(move |it| {
        match it.previous().len() < 6
            && is_safe(it.url())
            && (it.url().scheme() == "https" || it.previous()[0].scheme() == "http")
        {
            true => it.follow(),
            false => it.error("it redirects too often, or away from https"),
        }
    });
    let failure = |error: reqwest::Error| anyhow::anyhow!(web::cause(&error.without_url()));
    let client = web::builder().redirect(redirects).read_timeout(STALL).build().map_err(failure)?;
    let mut response = client.get(url.clone()).send().await.map_err(failure)?;
    ensure!(
        response.status().is_success(),
        "the server answered {}. Check the URL",
        response.status()
    );
    check_size(response.content_length().unwrap_or(0), limit)?;
    let mut wasm = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        wasm.extend(chunk);
        check_size(wasm.len() as u64, limit)?;
    }
    if let Some(wanted) = url.fragment().filter(|it| it.starts_with("sha256")) {
        Download::verify(&wasm, wanted)?;
    }
    _ = (url.set_username(""), url.set_password(None), url.set_query(None), url.set_fragment(None));
    Ok(Download { wasm, source: url.into() })
}

async fn from_registry(reference: &str, limit: u64) -> Result<Download> {
    let reference: Reference =
        reference.parse().context("write it like oci://registry.example.org/team/name:1.0")?;
    let registry = reference.resolve_registry();
    let is_local = web::is_loopback(registry.rsplit_once(':').map_or(registry, |(host, _)| host));
    web::install_tls();
    let client = Client::try_from(ClientConfig {
        protocol: ClientProtocol::HttpsExcept(
            is_local.then(|| registry.into()).into_iter().collect(),
        ),
        connect_timeout: Some(STALL),
        read_timeout: Some(STALL),
        ..ClientConfig::default()
    })?;
    let login = std::env::var("HERMES_HOST_REGISTRY_LOGIN").unwrap_or_default();
    let auth = login.split_once(':').map_or(RegistryAuth::Anonymous, |(user, password)| {
        RegistryAuth::Basic(user.into(), password.into())
    });
    let (manifest, manifest_digest) = client.pull_image_manifest(&reference, &auth).await?;
    let layer = match &manifest.layers[..] {
        [layer] if LAYER_TYPES.contains(&&*layer.media_type) => layer,
        _ => bail!(
            "it is not a Wasm artifact, which has exactly one layer, of type application/wasm"
        ),
    };
    check_size(layer.size.unsigned_abs(), limit)?;
    let (mut chunks, mut wasm) =
        (client.pull_blob_stream(&reference, layer.digest.as_str()).await?, Vec::new());
    while let Some(chunk) = chunks.next().await {
        wasm.extend(chunk?);
        check_size(wasm.len() as u64, limit)?;
    }
    Download::verify(&wasm, &layer.digest)?;
    Ok(Download {
        wasm,
        source: format!(
            "oci://{}/{}@{manifest_digest}",
            reference.registry(),
            reference.repository()
        ),
    })
}

impl Download {
    pub fn verify(wasm: &[u8], wanted: &str) -> Result<()> {
        let (actual, wanted) = (digest(wasm), wanted.to_lowercase());
        let same = actual.trim_start_matches("sha256:")
            == wanted.trim_start_matches("sha256").trim_start_matches([':', '=']);
        ensure!(same, "its digest is {actual}, not {wanted}. Ask its publisher why");
        Ok(())
    }
}

fn check_size(size: u64, limit: u64) -> Result<()> {
    ensure!(size <= limit, "it is more than {limit} bytes (limits.file-bytes)");
    Ok(())
}

const STALL: Duration = Duration::from_secs(30);
const LAYER_TYPES: [&str; 2] = ["application/wasm", "application/vnd.wasm.content.layer.v1+wasm"];
