//! Downloads a file into memory, so that a failure leaves nothing behind.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use reqwest::redirect::Policy;

use hermes_wasm::digest;
use hermes_web as web;

/// Returns the bytes, and their URL with no credentials in it.
pub async fn download(source: &str, limit: u64) -> Result<(Vec<u8>, String)> {
    let is_safe = |url: &Url| {
        url.scheme() == "https"
            || (url.scheme() == "http"
                && hermes_util::url::is_loopback(url.host_str().unwrap_or_default()))
    };
    let mut url: Url = source
        .parse()
        .ok()
        .filter(is_safe)
        .context("give a file, an https:// URL, a git repository or an oci:// reference")?;
    // A redirect may not leave https, unless the whole download stays on this machine.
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
    let mut builder = web::builder().redirect(redirects).read_timeout(STALL);
    if url.scheme() == "http" {
        // No proxy sees what stays on this machine.
        builder = builder.no_proxy();
    }
    let client = builder.build().map_err(failure)?;
    let mut response = client.get(url.clone()).send().await.map_err(failure)?;
    ensure!(
        response.status().is_success(),
        "the server answered {}. Check the URL",
        response.status()
    );
    check_size(response.content_length().unwrap_or(0), limit)?;
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        bytes.extend(chunk);
        check_size(bytes.len() as u64, limit)?;
    }
    if let Some(wanted) = url.fragment().filter(|it| it.starts_with("sha256")) {
        verify_digest(&bytes, wanted)?;
    }
    _ = (url.set_username(""), url.set_password(None), url.set_query(None), url.set_fragment(None));
    Ok((bytes, url.into()))
}

pub fn verify_digest(bytes: &[u8], wanted: &str) -> Result<()> {
    let (actual, wanted) = (digest(bytes), wanted.to_lowercase());
    let same = actual.trim_start_matches("sha256:")
        == wanted.trim_start_matches("sha256").trim_start_matches([':', '=']);
    ensure!(same, "its digest is {actual}, not {wanted}. Ask its publisher why");
    Ok(())
}

pub fn check_size(size: u64, limit: u64) -> Result<()> {
    ensure!(size <= limit, "it is more than {limit} bytes (limits.file-bytes)");
    Ok(())
}

pub const STALL: Duration = Duration::from_secs(30);
